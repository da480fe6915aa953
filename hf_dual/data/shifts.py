"""Noticing that one side of a corpus has slipped against the other, from the lengths of its sentences.

A sentence's length follows that of its translation (Gale and Church 1993). So where a line was lost or moved, a stretch
of rows fits the rows a few places further on much better than it fits itself.
"""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from hf_dual.data.request import Row

logger = logging.getLogger(__name__)

_BLOCK = 20_000  # rows that are judged together
_OFFSETS = [sign * distance for distance in range(1, 11) for sign in (1, -1)]
_FEWEST_ROWS = 40
_EVIDENCE = 25.0  # nats, which about thirty shifted rows give, and chance practically never
_ODD_SHARE = 0.1  # of right translations, whose lengths say nothing
_LEAST_SPREAD = 0.05


def watching_for_shifts(rows: Iterable[Row], name: str, unit: str = "line") -> Iterator[Row]:
    """The same rows, with a warning at the first place where their sides slip. `unit` is what a row is called."""
    rows, lengths, done = iter(rows), list[int](), 0
    for row in rows:
        yield row
        lengths += map(len, row) if len(row) == 2 else ()
        if len(lengths) == 2 * _BLOCK:
            if _warn(lengths, done, name, unit):
                yield from rows
                return
            lengths, done = [], done + _BLOCK
    _warn(lengths, done, name, unit)


def first_shift(sources: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
    """From their lengths: about where a shift starts, and how many rows further on each source's target then stands."""
    if len(sources) < _FEWEST_ROWS:
        return None
    x, y = np.log(sources + 3), np.log(targets + 3)
    usual = np.median(y) - np.median(x)
    misfits = {offset: np.abs(np.roll(y, -offset) - x - usual) for offset in (0, *_OFFSETS)}
    # The scales of two Laplace distributions: for right translations, and for unrelated neighbours.
    spreads = [max(_LEAST_SPREAD, np.median(misfit) / np.log(2)) for misfit in misfits.values()]
    narrow, wide = min(spreads), max(spreads)

    def evidence(offset: int) -> np.ndarray:
        odds = wide / narrow * np.exp(misfits[offset] * (1 / wide - 1 / narrow))
        return np.log((1 - _ODD_SHARE) * odds + _ODD_SHARE)

    found = []
    for offset in _OFFSETS:
        totals = np.cumsum([0, *evidence(offset) - evidence(0)])
        if len(ends := np.flatnonzero(totals - np.minimum.accumulate(totals) > _EVIDENCE)):
            found.append((int(ends[0]), int(totals[: ends[0]].argmin()), offset))
    return min(found)[1:] if found else None


def _warn(lengths: list[int], done: int, name: str, unit: str) -> bool:
    if not (shift := first_shift(np.array(lengths[::2]), np.array(lengths[1::2]))):
        return False
    start, offset = shift
    logger.warning(
        f"{name}: from about {unit} {done + start + 1:,}, the two sides look shifted. By their lengths, the sentences "
        f"of the first side fit those that stand {abs(offset)} {unit}{'s' if abs(offset) > 1 else ''} "
        f"{'later' if offset > 0 else 'earlier'} in the second. Look there for one that was lost, split or moved."
    )
    return True
