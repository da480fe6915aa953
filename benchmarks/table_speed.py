"""The time and the memory of one direction's phrase table: to make it, to open it and to translate with it.

python benchmarks/table_speed.py --train DATA --target_mono FILE --input FILE --source_lang en --target_lang de

Opening counts up to the first translated sentence, in a process that has imported the code and nothing else.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

from hf_dual.data.text import read_lines
from hf_dual.runtime.console import command
from hf_dual.runtime.speed import gc_disabled
from hf_dual.storage.table_files import read_table, write_table


def use(path: Path, lines: list[str]) -> str:
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    with gc_disabled():
        (table := read_table(path)).translate(lines[:1], 16)
        opened, memory = time.perf_counter(), psutil.Process().memory_info().rss
        table.translate(lines, 16)
    each, most = (time.perf_counter() - opened) / len(lines), psutil.Process().memory_info().rss
    return (
        f"Opening takes {opened - started:.2f} s and {(memory - before) / 1e6:.0f} MB. {len(lines):,} lines take "
        f"{1000 * each:.1f} ms each, and the memory is then {(most - before) / 1e6:.0f} MB."
    )


@command
def main(argv: Sequence[str] | None = None) -> None:
    from hf_dual.data.corpus import open_corpus  # none of which the measuring process needs
    from hf_dual.data.loading import evaluation_pairs
    from hf_dual.data.request import Request
    from hf_dual.phrases.corpus import align_corpus
    from hf_dual.phrases.decoder import train_phrases

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("train", "target_mono", "input", "source_lang", "target_lang"):
        parser.add_argument(f"--{flag}", required=True)
    flags = parser.parse_args(argv)
    rows = evaluation_pairs(open_corpus(flags.train, Request((flags.source_lang, flags.target_lang))))
    text, started = [y for _, y in rows] + list(read_lines(Path(flags.target_mono), None)), time.perf_counter()
    corpus, aligned = align_corpus(rows), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        with gc_disabled():
            write_table(train_phrases(corpus, text), path := Path(folder, "table.npy"))
        print(
            f"Aligning {len(rows):,} sentence pairs takes {aligned - started:.1f} s. With {len(text):,} lines for the "
            f"n-grams, the table takes {time.perf_counter() - aligned:.1f} s, in {path.stat().st_size / 1e6:.0f} MB."
        )
        print(fresh.submit(use, path, list(read_lines(Path(flags.input), None))).result())


if __name__ == "__main__":
    main()
