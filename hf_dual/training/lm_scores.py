"""The frozen language models' scores of a corpus, computed once for all epochs."""

import math
from collections.abc import Sequence
from functools import partial

from hf_dual.data.batching import POOL_SIZE
from hf_dual.data.request import Pair
from hf_dual.models.pair import DualModel, LmScores
from hf_dual.processes import is_main_process, map_shared, on_main_process
from hf_dual.progress import progress_bar


def with_lm_scores(pair: DualModel, rows: Sequence[Pair]) -> list[tuple[Pair, LmScores]]:
    """The main process has the `rows`, and gets them back with their scores; all processes share the work.

    The order is fixed, so a resumed training gets the very same scores.
    """
    scored: list[tuple[Pair, LmScores]] = []
    size = on_main_process(lambda: len(rows))
    with progress_bar("LM scores" if is_main_process() else None, total=size, unit="pair", leave=False) as bar:
        for start in range(0, size, POOL_SIZE):
            some = on_main_process(partial(_pool, rows, start))
            columns = [map_shared(lm.score, [row[side] for row in some]) for side, lm in enumerate(pair.lms)]
            if is_main_process():
                scored += zip(some, map(LmScores, *(map(_comparable, column) for column in columns)), strict=True)
            bar.update(len(some))
    return scored


def _pool(rows: Sequence[Pair], start: int) -> Sequence[Pair]:
    return rows[start : start + POOL_SIZE]


def _comparable(score: float) -> float:
    """The batcher looks rows up, and NaN equals nothing. Unless its pair is too long, −∞ stops the training too."""
    return -math.inf if math.isnan(score) else score
