"""Choosing the weights of dual inference on validation data.

Each candidate is scored once. After that, trying a weight is an argmax and a sum of BLEU's sufficient statistics.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TypedDict

import numpy as np

from hf_dual.evaluation.metrics import bleu_from_statistics, bleu_statistics
from hf_dual.evaluation.systems import by_direction, search_shared
from hf_dual.inference.engines import AUTO, EngineChoice
from hf_dual.inference.rules import Weights
from hf_dual.inference.translation import Candidates, decide
from hf_dual.models.pair import DualModel

logger = logging.getLogger(__name__)

# In order of preference among equals.
_ALPHAS = [tenths / 10 for tenths in range(10, -1, -1)]
_LM_WEIGHTS = [twentieths / 20 for twentieths in range(13)]
_BONUSES = [fortieths / 40 for fortieths in range(17)]  # for each byte, since a character may be a whole word
_FOLDS, _REPEATS = 5, 4
_IMPOSSIBLE = -1e9  # in place of −∞, which a zero weight would turn into NaN


class AlphaCurves(TypedDict):
    """One direction's validation BLEU."""

    plain: float
    alphas: list[float]
    two_terms: list[float]
    tuned: list[float]  # with the chosen LM and length terms
    chosen: float | None


def tune(
    pair: DualModel, validation: Sequence[tuple[str, str]], two_term: bool = False, engine: EngineChoice = AUTO
) -> dict[str, AlphaCurves]:
    """Put each direction's best weights into the pair's config."""
    stored, curves, keep = {}, {}, "all" if two_term else "all with LM"
    for direction, sources, references in by_direction(pair, validation):
        candidates = search_shared(pair, direction, sources, "tuning", keep=keep, engine=engine)
        weights, curves[direction.label] = best_weights(candidates, references, direction.target_lang, two_term)
        if weights:
            stored[direction.label] = weights.stored()
    pair.config.inference_weights = stored
    return curves


def best_weights(
    candidates: Sequence[Candidates], references: Sequence[str], lang: str, two_term: bool = False
) -> tuple[Weights | None, AlphaCurves]:
    """The weights to keep, or None for plain beam search, and what other α would have scored.

    The best of thousands of settings would mostly have been lucky. So the choice is a central one among the good
    settings, and a rule is judged by what such a choice scores on sentences that had no part in it.
    """
    features, statistics = _tabulate(candidates, references, lang)
    plain = float(bleu_from_statistics(statistics[:, 0].sum(axis=0)))
    grids = [(_ALPHAS, [0.0], [0.0])]
    if not two_term:
        text = "".join(references)
        bonuses = [round(bonus * round(len(text.encode()) / max(1, len(text))), 3) for bonus in _BONUSES]
        grids.append((_ALPHAS, _LM_WEIGHTS if features[:, 0, 2].any() else [0.0], bonuses))
    best, outcome, bar = None, "no weights beat it, so it stays", plain
    for grid in grids:
        weights, fitted, held_out = _search(features, statistics, grid)
        if held_out > bar and fitted > plain:
            best, bar = weights, held_out
            outcome = f"{fitted:.2f} with the weights {weights}, and {held_out:.2f} under cross-validation"
    logger.info(f"Validation BLEU into {lang}: {plain:.2f} with plain beam search; {outcome}.")

    def curve(rule: Weights) -> list[float]:
        picked = (_picked(features, statistics, replace(rule, alpha=alpha)) for alpha in _ALPHAS)
        return [float(bleu_from_statistics(rows.sum(axis=0))) for rows in picked]

    two_terms, tuned = curve(Weights(1)), curve(best or Weights(1))
    chosen = best.alpha if best else None
    return best, AlphaCurves(plain=plain, alphas=_ALPHAS, two_terms=two_terms, tuned=tuned, chosen=chosen)


def _picked(features: np.ndarray, statistics: np.ndarray, weights: Weights) -> np.ndarray:
    """The statistics of each sentence's best candidate."""
    scores = features @ [weights.alpha, 1 - weights.alpha, weights.lm_weight, weights.length_bonus]
    return statistics[np.arange(len(features)), scores.argmax(axis=1)]


def _tabulate(candidates: Sequence[Candidates], references: Sequence[str], lang: str) -> tuple[np.ndarray, np.ndarray]:
    """(sentences, candidates, 4 terms) and (sentences, candidates, statistics). A short list repeats its first."""
    beams = decide(candidates, None)
    width = max(map(len, beams))
    features, statistics = [], []
    for beam, reference in zip(beams, references, strict=True):
        values = [[one.log_p_y_given_x or 0, one.log_p_x_given_y or 0, one.log_p_y or 0, len(one.text)] for one in beam]
        counts = bleu_statistics([one.text for one in beam], reference, lang)
        features.append(values + values[:1] * (width - len(beam)))
        statistics.append(counts + counts[:1] * (width - len(beam)))
    return np.maximum(np.array(features, dtype=float), _IMPOSSIBLE), np.array(statistics)


def _search(features: np.ndarray, statistics: np.ndarray, grid: Sequence[list[float]]) -> tuple[Weights, float, float]:
    """The grid's best weights, their BLEU, and the cross-validated BLEU of choosing so."""
    settings, shape = [Weights(*values) for values in product(*grid)], [len(axis) for axis in grid]
    random = np.random.default_rng(0)
    folds = np.stack([random.permutation(len(features)) % _FOLDS for _ in range(_REPEATS)])
    membership = (folds[:, None] == np.arange(_FOLDS)[:, None]).astype(float)  # (repeats, folds, sentences)
    # (settings, repeats, folds, statistics)
    totals = np.stack([membership @ _picked(features, statistics, weights) for weights in settings])
    whole = totals[:, 0].sum(axis=1)

    def choose(sums: np.ndarray) -> int:
        return _central_best(bleu_from_statistics(sums).reshape(shape))

    held_out = [
        bleu_from_statistics(
            sum(totals[choose(whole - totals[:, repeat, fold]), repeat, fold] for fold in range(_FOLDS))
        )
        for repeat in range(_REPEATS)
    ]
    chosen = choose(whole)
    return settings[chosen], float(bleu_from_statistics(whole[chosen])), float(np.mean(held_out))


def _central_best(bleu: np.ndarray) -> int:
    """Of the best hundredth of the grid, the flat index of the setting nearest to their middle."""
    best = np.argsort(-bleu, axis=None, kind="stable")[: max(1, bleu.size // 100)]
    places = np.stack(np.unravel_index(best, bleu.shape), axis=1)
    return int(best[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()])
