"""Judging given sentence pairs with both directions."""

import math
from collections.abc import Sequence
from typing import Any

from hf_dual.decoding.engines.choice import AUTO, EngineChoice
from hf_dual.losses import dual_cross_entropy
from hf_dual.models.pair import DualModel


def score_pairs(pair: DualModel, pairs: Sequence[Any], engine: EngineChoice = AUTO) -> list[dict[str, float]]:
    """What `DualModel.score` gives, and the `dual_cross_entropy`, which is NaN for a pair with an empty side."""
    examples = {direction: direction.encode(direction.oriented(pairs)) for direction in pair.directions}
    scores = [engine.open(one).score_examples(examples[one], engine.batch_size) for one in examples]
    rows = pair.with_gaps(pairs, *scores)
    for row, sentences, xy, yx in zip(rows, pairs, *examples.values(), strict=True):
        entropy = dual_cross_entropy(row["log_p_y_given_x"], len(xy.target), row["log_p_x_given_y"], len(yx.target))
        row["dual_cross_entropy"] = entropy if all(sentences) else math.nan
    return rows
