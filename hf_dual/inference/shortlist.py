"""Sparing the reverse model and the language model those candidates that will hardly win."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hf_dual.inference.rules import Hypothesis, Weights, dual_score, rank
from hf_dual.models.config import DualConfig

_WINNERS_KEPT = 0.95  # the others win narrowly, so that their runners-up are almost as good
_LEAST_SENTENCES = 200  # from which that share can be trusted


@dataclass(frozen=True)
class Shortlist:
    """It estimates a candidate's score as log P(y|x) + `bonus`·|y|, and keeps those within `margin` of the best."""

    bonus: float
    margin: float

    def of(self, beam: Sequence[Hypothesis]) -> list[Hypothesis]:
        estimates = rank(beam, Weights(1, length_bonus=self.bonus))
        bar = (estimates[0].score or 0) - self.margin
        kept = {one.text for one in estimates if (one.score or 0) >= bar}
        return [one for one in beam if one.text in kept]

    def stored(self, weights: Weights) -> dict[str, float]:
        """With the weights for which it holds."""
        return weights.stored() | vars(self)


def stored_shortlist(config: DualConfig, label: str) -> Shortlist | None:
    """That of the direction's tuned weights, unless someone has changed those since."""
    entries = dict(config.shortlists.get(label, {}))
    own = {name: entries.pop(name) for name in ("bonus", "margin") if name in entries}
    is_valid = len(own) == 2 and own["margin"] >= 0 and entries == (config.inference_weights or {}).get(label)
    return Shortlist(**own) if is_valid else None


def fit_shortlist(beams: Sequence[Sequence[Hypothesis]], weights: Weights) -> Shortlist | None:
    """From fully scored beams: the estimate by least squares, and the margin that keeps most of the true winners."""
    tables = [
        np.array([[one.log_p_y_given_x, len(one.text), dual_score(one, weights)] for one in beam])
        for beam in beams
        if len(beam) > 1 and not any(one.is_copy or one.log_p_y_given_x is None for one in beam)
    ]
    tables = [table - table.mean(axis=0) for table in tables if np.isfinite(table).all()]
    if len(tables) < _LEAST_SENTENCES:
        return None
    rows = np.concatenate(tables)
    forward, characters = np.linalg.lstsq(rows[:, :2], rows[:, 2], rcond=None)[0]
    if forward <= 0:  # the search says nothing of who wins
        return None
    bonus = round(float(characters / forward), 3)
    estimates = (table[:, :2] @ [1, bonus] for table in tables)
    behind = [row.max() - row[table[:, 2].argmax()] for row, table in zip(estimates, tables, strict=True)]
    return Shortlist(bonus, round(float(np.quantile(behind, _WINNERS_KEPT)), 3))
