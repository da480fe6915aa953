"""Strict F1 of `hf-dual align`, against gold links or on documents that are made from a parallel corpus.

    python benchmarks/align_quality.py a.de a.fr --gold a.gold
    python benchmarks/align_quality.py train.de train.hsb --documents 200 [--unnamed] [--output_dir DIR]

A gold file has one link on each line, such as `[9, 10]:[9]`, counted from 0. Links with an empty side are not scored.
"""

import argparse
import json
import random
import time
from pathlib import Path

from hf_dual.bitext.aligner import align_documents
from hf_dual.data.text import read_lines

Gold = set[tuple[int, tuple[int, ...], tuple[int, ...]]]  # the document, and its sentences on both sides
Documents = list[list[str]]


def damaged(pairs: list[tuple[str, str]], count: int, share: float = 0.1) -> tuple[Documents, Documents, Gold]:
    """On one side, a `share` of the sentences is dropped, joined to the next, or given an unrelated neighbour."""
    rng, gold = random.Random(0), Gold()
    sides: tuple[Documents, Documents] = [], []
    for number in range(count):
        rows, own = pairs[number * len(pairs) // count : (number + 1) * len(pairs) // count], (list[str](), list[str]())
        while rows:
            side, fault = rng.randrange(2), rng.choice(["drop", "join", "add"]) if rng.random() < share else ""
            taken = 1 + (fault == "join")
            texts, rows = [list(texts) for texts in zip(*rows[:taken], strict=True)], rows[taken:]
            texts[side] = [] if fault == "drop" else [" ".join(texts[side])]
            own[side].extend([rng.choice(pairs)[side]] * (fault == "add"))
            xs, ys = (tuple(range(len(done), len(done) + len(new))) for done, new in zip(own, texts, strict=True))
            gold.add((number, xs, ys))
            for done, new in zip(own, texts, strict=True):
                done.extend(new)
        for documents, document in zip(sides, own, strict=True):
            documents.append(document)
    return *sides, gold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs=2, type=Path)
    parser.add_argument("--gold", type=Path)
    parser.add_argument("--documents", type=int, default=1)
    parser.add_argument("--unnamed", action="store_true", help="pair the documents by their content alone")
    parser.add_argument("--output_dir", type=Path, help="gets the made documents, in the folders x and y")
    flags = parser.parse_args()
    x_lines, y_lines = ([line.strip() for line in read_lines(path, None)] for path in flags.files)
    if flags.gold:
        links = (map(json.loads, line.split(":")[:2]) for line in read_lines(flags.gold, None))
        xs, ys, gold = [x_lines], [y_lines], {(0, tuple(x), tuple(y)) for x, y in links}
    else:
        xs, ys, gold = damaged(list(zip(x_lines, y_lines, strict=True)), flags.documents)
    for name, documents in {"x": xs, "y": ys}.items() if flags.output_dir else ():
        (flags.output_dir / name).mkdir(parents=True, exist_ok=True)
        for number, document in enumerate(documents):
            (flags.output_dir / name / f"{number}.txt").write_text("\n".join(document) + "\n", encoding="utf-8")
    started = time.perf_counter()
    aligned = align_documents(xs, ys, [] if flags.unnamed else [(number, number) for number in range(len(xs))])
    seconds, gold = time.perf_counter() - started, {link for link in gold if link[1] and link[2]}
    found = {(x if x == y else -1, tuple(link.xs), tuple(link.ys)) for x, y, links in aligned for link in links}
    right = len(found & gold)
    print(
        f"F1 {2 * right / (len(found) + len(gold)):.3f}: {right:,} of {len(found):,} links are among the {len(gold):,} "
        f"right ones, in {len(aligned):,} of {len(xs):,} documents and {seconds:.1f} seconds"
    )


if __name__ == "__main__":
    main()
