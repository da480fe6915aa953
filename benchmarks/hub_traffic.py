"""How many bytes one pass over a streamed Hub data set fetches, against the data set's size.

    python benchmarks/hub_traffic.py [--megabytes 80] [--rows 1000]

The data set is Parquet in wmt14's layout, with random words for text. The tests' stand-in for the Hub serves it on
loopback, and a process of its own reads it through the real `load_dataset`, as a recipe does.
"""

import argparse
import random
import string
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import pyarrow
from pyarrow import parquet

REPO, FILES, MAX_RATIO = "wmt/wmt14", 3, 1.2
READER = """
import sys
import datasets.config
datasets.config.USE_PARQUET_EXPORT = False  # or it asks a second host for the data set's sizes
from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request
corpus = open_corpus(sys.argv[1], Request(("en", "de")))
print(sum(1 for _ in (corpus.read_mixed("benchmark") if sys.argv[2] == "mixed" else corpus)))
"""


def write_data_set(folder: Path, size: float, rows: int) -> int:
    """Of at least `size` bytes, in groups of so many `rows`. Gives the number of pairs."""
    rng, pairs = random.Random(0), 0
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(50_000)]

    def group() -> pyarrow.Table:
        texts = [{lang: " ".join(rng.choices(words, k=20)) for lang in ("de", "en")} for _ in range(rows)]
        return pyarrow.table({"translation": texts})

    for number in range(FILES):
        path = folder / f"train-{number:05}-of-{FILES:05}.parquet"
        with parquet.ParquetWriter(path, group().schema) as writer:
            while path.stat().st_size < size / FILES:
                writer.write_table(group())
                pairs += rows
    (folder / "README.md").write_text("---\npretty_name: Random words\n---\n")
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=80)
    parser.add_argument("--rows", type=int, default=1000, help="In each row group.")
    arguments = parser.parse_args()
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    hub, ratios = import_module("hub_server"), []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        pairs = write_data_set(Path(folder), arguments.megabytes * 1e6, arguments.rows)
        size = sum(path.stat().st_size for path in Path(folder).glob("*.parquet"))
        print(f"{pairs:,} pairs in {size / 1e6:.1f} MB")
        for order in ("mixed", "stored"):
            sent: list[int] = []
            with hub.serving(Path(folder), REPO, sent) as endpoint:
                command, variables = [sys.executable, "-c", READER, REPO, order], hub.environment(endpoint, home)
                if (read := int(subprocess.check_output(command, env=variables))) != pairs:
                    sys.exit(f"The pass gave {read:,} pairs.")
            ratios.append(sum(sent) / size)
            print(f"{order} order: {sum(sent) / 1e6:.1f} MB in {len(sent):,} requests, {ratios[-1]:.2f} times its size")
    print(f"Under {MAX_RATIO} times: {'met' if max(ratios) < MAX_RATIO else 'MISSED'}")
    sys.exit(0 if max(ratios) < MAX_RATIO else 1)


if __name__ == "__main__":
    main()
