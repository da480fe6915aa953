"""Judging given sentence pairs with both directions."""

import math
from collections.abc import Sequence
from typing import Any

from hf_dual.inference.engines import AUTO, EngineChoice
from hf_dual.models.equations import dual_cross_entropy
from hf_dual.models.pair import DualModel


def score_pairs(pair: DualModel, pairs: Sequence[Any], engine: EngineChoice = AUTO) -> list[dict[str, float]]:
    """What `DualModel.score` gives, and the `dual_cross_entropy`, which is NaN for a pair with an empty side."""
    there, back = pair.xy.encode(pairs), pair.yx.encode([(y, x) for x, y in pairs])
    rows = pair.with_gaps(pairs, engine.open(pair.xy).score(there), engine.open(pair.yx).score(back))
    for row, sentences, (_, y), (_, x) in zip(rows, pairs, there, back, strict=True):
        entropy = dual_cross_entropy(row["log_p_y_given_x"], len(y), row["log_p_x_given_y"], len(x))
        row["dual_cross_entropy"] = entropy if all(sentences) else math.nan
    return rows
