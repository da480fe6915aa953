"""The frozen language models' scores of a corpus, computed once for all epochs."""

import math
from collections.abc import Sequence
from functools import partial
from operator import getitem
from typing import Any

from hf_dual.data.batching import POOL_SIZE, Batcher
from hf_dual.data.request import SentencePair
from hf_dual.runtime.processes import is_main_process, map_shared, on_main_process
from hf_dual.runtime.progress import progress_bar


def batcher_with_scores(trainer: Any) -> Batcher:
    """If pairs will come more than once, the LMs score them all beforehand. A stream's are scored in each step.

    The main process has the rows, and all share the work. The order is fixed, so resuming gets the same scores.
    """
    plain, args = trainer.batcher_of(trainer.train_dataset, trainer.encode), trainer.args
    if not trainer.model.lms or (epoch := plain.batches_per_epoch()) is None:
        return plain
    batches = trainer.real_steps() * args.world_size * args.gradient_accumulation_steps
    if (batches / epoch if args.max_steps > 0 else args.num_train_epochs) <= 1:
        return plain
    scored: list[tuple[SentencePair, float, float]] = []
    size, title = on_main_process(trainer.train_dataset.__len__), "LM scores" if is_main_process() else None
    with progress_bar(title, total=size, unit="pair", leave=False) as bar, trainer.accelerator.autocast():
        for start in range(0, size, POOL_SIZE):
            pairs: Any = on_main_process(partial(getitem, trainer.train_dataset, slice(start, start + POOL_SIZE)))
            x, y = map(map_shared, (lm.score for lm in trainer.model.lms), zip(*pairs, strict=True))
            if is_main_process():
                scored += zip(pairs, map(_comparable, x), map(_comparable, y), strict=True)
            bar.update(len(pairs))

    def encode(rows: Sequence[tuple[SentencePair, float, float]]) -> list[Any]:
        examples = trainer.encode([pair for pair, _, _ in rows])
        return [ids and ids._replace(x=x, y=y) for ids, (_, x, y) in zip(examples, rows, strict=True)]

    return trainer.batcher_of(scored, encode)


def _comparable(score: float) -> float:
    """The batcher looks rows up, and NaN equals nothing. Unless its pair is too long, −∞ stops the training too."""
    return -math.inf if math.isnan(score) else score
