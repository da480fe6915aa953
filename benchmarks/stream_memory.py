"""The peak memory of `check`, `rerank` and the cleaner, at one size of the input and at ten times that.

    python benchmarks/stream_memory.py PAIR --data DATA [--rows 2500]

The pairs of DATA are repeated, each time with another number at their end.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from hf_dual.console import command
from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request
from hf_dual.models.storage import find_pair, read_config


def peak_mebibytes(*words: object) -> float:
    with subprocess.Popen([sys.executable, "-m", "hf_dual", *map(str, words)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise OSError(f"hf-dual {words[0]} failed.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pair", metavar="PAIR")
    parser.add_argument("--data", metavar="DATA", required=True)
    parser.add_argument("--rows", type=int, default=2500)
    flags = parser.parse_args(argv)
    source, target = languages = read_config(find_pair(flags.pair)).languages
    pairs = list(islice(open_corpus(flags.data, Request(languages)), 10 * flags.rows))
    for size in (flags.rows, 10 * flags.rows):
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "rows.jsonl")).open("w") as file:
                for number, row in enumerate(islice(cycle(pairs), size)):
                    x, y = (f"{text} {number // len(pairs)}" for text in row)
                    print(json.dumps({source: x, target: y, "source": x, "candidates": [y]}), file=file)
            commands = {
                "check": ["--data", path, "--to", target, "--html", path.with_suffix(".html")],
                "rerank": ["--input", path, "--to", target],
                "score": ["--data", path, "--no_lm", "--keep_best", "80%"],
            }
            for name, words in commands.items():
                print(f"{name}, {size:,} rows: {peak_mebibytes(name, flags.pair, *words):,.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
