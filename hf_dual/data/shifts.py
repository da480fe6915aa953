"""Noticing that one side of a corpus has slipped against the other, from the lengths of its sentences.

A sentence's length follows that of its translation (Gale and Church 1993). So where a line was lost or moved, a stretch
of rows fits the rows a few places further on much better than it fits itself.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from hf_dual.data.mixing import chunks
from hf_dual.data.request import Row

_BLOCK = 20_000  # rows that are judged together
_OFFSETS = [sign * distance for distance in range(1, 11) for sign in (1, -1)]
_FEWEST_ROWS = 40
_EVIDENCE = 25.0  # nats, which about thirty shifted rows give, and chance practically never
_ODD_SHARE = 0.1  # of right translations, whose lengths say nothing
_LEAST_SPREAD = 0.05
_NUMBER = re.compile(r"\d+")


def with_shifts(rows: Iterable[Row]) -> Iterator[tuple[Row, int]]:
    """Each row with how many rows further on the translation of its first side stands, which is 0 where all is well."""
    for block in chunks(rows, _BLOCK):
        lengths = np.array([list(map(len, row)) for row in block])
        offsets = shifts(*lengths.T).tolist() if lengths.shape[1] == 2 else [0] * len(block)
        for offset, stretch in groupby(range(len(block)), offsets.__getitem__):
            places = list(stretch)
            # In a list of dates, say, the lengths can mislead, but the numbers do not.
            is_shifted = offset and _shared_numbers(block, places, offset) >= _shared_numbers(block, places, 0)
            yield from ((block[place], offset if is_shifted else 0) for place in places)


def _shared_numbers(rows: list[Row], places: list[int], offset: int) -> int:
    sides = ((rows[place][0], rows[(place + offset) % len(rows)][1]) for place in places)
    return sum(len({*_NUMBER.findall(x)} & {*_NUMBER.findall(y)}) for x, y in sides)


def first_shift(rows: Iterable[Row], name: str, unit: str = "line") -> str | None:
    """A message about the first place where the sides slip, if they do. `unit` is what a row is called."""
    found = ((number, offset) for number, (_, offset) in enumerate(with_shifts(rows), start=1) if offset)
    return next((describe_shift(name, unit, number, offset) for number, offset in found), None)


def describe_shift(name: str, unit: str, number: int, offset: int) -> str:
    return (
        f"{name}: from about {unit} {number:,}, the two sides look shifted. By their lengths, the sentences "
        f"of the first side fit those that stand {abs(offset)} {unit}{'s' if abs(offset) > 1 else ''} "
        f"{'later' if offset > 0 else 'earlier'} in the second. Look there for one that was lost, split or moved."
    )


def shifts(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From their lengths: for each source, how many rows further on its target stands."""
    if len(sources) < _FEWEST_ROWS:
        return np.zeros(len(sources), int)
    x, y = np.log(sources + 3), np.log(targets + 3)
    usual, offsets = np.median(y) - np.median(x), np.array([0, *_OFFSETS])
    misfits = np.stack([np.abs(np.roll(y, -offset) - x - usual) for offset in offsets], axis=1)
    # The scales of two Laplace distributions: for right translations, and for unrelated neighbours.
    spreads = np.maximum(_LEAST_SPREAD, np.median(misfits, axis=0) / np.log(2))
    narrow, wide = min(spreads), max(spreads)
    evidence = np.log((1 - _ODD_SHARE) * wide / narrow * np.exp(misfits * (1 / wide - 1 / narrow)) + _ODD_SHARE)
    leads = np.cumsum(np.pad(evidence - evidence[:, :1], ((1, 0), (0, 0))), axis=0)
    if (leads - np.minimum.accumulate(leads)).max() <= _EVIDENCE:
        return np.zeros(len(sources), int)
    return offsets[_best_path(evidence)]


def _best_path(evidence: np.ndarray) -> np.ndarray:
    """Viterbi's search for each row's offset. Every change costs, so a shifted stretch must have `_EVIDENCE`."""
    columns, cost = np.arange(evidence.shape[1]), _EVIDENCE / 2
    scores, origins = np.where(columns == 0, 0, -cost), np.empty(evidence.shape, int)
    for row, own in enumerate(evidence):
        changed = scores.max() - cost
        origins[row] = np.where(scores >= changed, columns, scores.argmax())
        scores = np.maximum(scores, changed) + own
    path = np.empty(len(evidence), int)
    column = (scores - cost * (columns > 0)).argmax()
    for row in reversed(range(len(evidence))):
        path[row], column = column, origins[row, column]
    return path
