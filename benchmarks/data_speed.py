"""Peak memory and speed of streamed training data, for corpora of two sizes.

    python benchmarks/data_speed.py [--train DATA] [--sizes 500000 5000000] [--json]

Each corpus repeats the pairs of --train, and is measured in a process of its own. The time covers reading,
filtering, mixing, tokenising for all four models, batching and padding; it leaves out training the tokenizer.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import datasets
import pyarrow
from pyarrow import parquet

from hf_dual import DualModel
from hf_dual.data.batching import Batcher
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.loading import evaluation_pairs, training_rows
from hf_dual.data.mixing import chunks, shuffled
from hf_dual.data.request import Request, SentencePair
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.plan.presets import PRESETS

REQUEST = Request(("en", "de"))
MAX_GROWTH, MIN_SPEED = 1.2, 10_000


def write_corpus(kind: str, pairs: list[SentencePair], size: int, folder: Path) -> None:
    if kind == "files":
        for side, lang in enumerate(REQUEST.languages):
            with open(folder / f"train.{lang}", "w", encoding="utf-8", newline="\n") as file:
                file.writelines(f"{pair[side]}\n" for pair in islice(cycle(pairs), size))
        return
    for shard, part in enumerate(chunks(islice(cycle(pairs), size), 250_000)):
        table = pyarrow.Table.from_pylist([{"translation": {"de": y, "en": x}} for x, y in part])
        parquet.write_table(table, folder / f"train-{shard:05}.parquet", row_group_size=5000)


def measure(kind: str, pairs: list[SentencePair], folder: Path, batched: int) -> dict[str, float]:
    """Stream the whole corpus once, then turn `batched` of its pairs into batches."""
    tokenizer, tiny = train_tokenizer((sentence for pair in pairs for sentence in pair), 5000), PRESETS["tiny"]
    xy, yx, x, y = ((size.build(tokenizer, 0.0), tokenizer) for size in (tiny.marian, tiny.marian, tiny.lm, tiny.lm))
    model = DualModel.from_models(xy, yx, source_lang="en", target_lang="de", source_lm=x, target_lm=y)

    started = time.perf_counter()
    data = folder / "train" if kind == "files" else datasets.load_dataset(str(folder), split="train", streaming=True)
    rows = training_rows(open_corpus(data, REQUEST), RowFilter(), streaming=True)
    opened = time.perf_counter()
    size = sum(1 for _ in shuffled(rows, "benchmark"))
    streamed, supplied = time.perf_counter(), 0
    for examples in Batcher(rows, model.encode, lambda ids: [*map(len, ids[:4])], tiny.max_tokens_per_batch):
        supplied += len(model.collate(examples)["xy"]["labels"])
        if supplied >= batched:
            break
    # The batcher's time includes streaming; the pass that checks the corpus is added to it, pair for pair.
    seconds_per_pair = (time.perf_counter() - streamed) / supplied + (opened - started) / size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"pairs": size, "peak_mib": round(peak), "pairs_per_second": round(1 / seconds_per_pair)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", metavar="DATA", help="English–German pairs. By default generated ones.")
    parser.add_argument("--sizes", type=int, nargs=2, default=[500_000, 5_000_000])
    parser.add_argument("--kinds", nargs="+", choices=["files", "parquet"], default=["files", "parquet"])
    parser.add_argument("--batched", type=int, default=300_000, help="Pairs to tokenise and batch.")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    pairs = evaluation_pairs(open_corpus(arguments.train, REQUEST)) if arguments.train else generate_pairs(30_000)

    results: dict[str, list[dict[str, float]]] = {kind: [] for kind in arguments.kinds}
    # A child's peak starts from its parent's, so the parent leaves the writing to children too.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for kind, runs in results.items():
            for size in arguments.sizes:
                with tempfile.TemporaryDirectory() as folder:
                    fresh.submit(write_corpus, kind, pairs, size, Path(folder)).result()
                    runs.append(fresh.submit(measure, kind, pairs, Path(folder), arguments.batched).result())
    met = all(
        large["peak_mib"] <= MAX_GROWTH * small["peak_mib"]
        and min(small["pairs_per_second"], large["pairs_per_second"]) >= MIN_SPEED
        for small, large in results.values()
    )
    if arguments.json:
        print(json.dumps({**results, "targets_met": met}, indent=2))
    else:
        for kind, runs in results.items():
            for run in runs:
                print(
                    f"{kind:8}{run['pairs']:>11,} pairs{run['peak_mib']:>7,} MiB{run['pairs_per_second']:>9,} pairs/s"
                )
        print(f"Memory within {MAX_GROWTH - 1:.0%} and at least {MIN_SPEED:,} pairs/s: {'met' if met else 'MISSED'}")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
