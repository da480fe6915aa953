"""Tuning a phrase table's own search, and its part in dual inference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hf_dual.decoding.proposals import PROPOSALS
from hf_dual.decoding.reranker import Beams
from hf_dual.decoding.rules import TABLE_ALONE, Evidence, Weights
from hf_dual.evaluation.expected import fit_weights, padded_index
from hf_dual.evaluation.measures import Measure, Output
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.runtime.workers import spread

_ROUNDS, _FOLDS = 2, 5
_SHARPNESS = 3.0  # of the table's scores, as the logits of its candidates
FEWEST_SENTENCES = 100  # for either tuning to be more than chance
_EXCLUDED = -1e9
# The first four are the forward direction's, the reverse one's, the language model's and the length's.
_START = np.array([0.2, 0.2, 0.0, 0.0, *Evidence(table_lag=0.5, table_words=0.2, table_bigrams=0.2)])


def tune_search(decoder: PhraseDecoder, texts: Output, measure: Measure) -> None:
    """Each round adds the candidates of the weights before it."""
    pools: list[dict[str, list[float]]] = [{} for _ in texts.sources]
    for _ in range(_ROUNDS if len(pools) >= FEWEST_SENTENCES else 0):
        for pool, found in zip(pools, spread(partial(decoder.translate, most=PROPOSALS), texts.sources), strict=True):
            pool |= {one.text: one.features for one in found}
        statistics, index, is_real = candidate_statistics(pools, texts, measure)
        features = np.array([row for pool in pools for row in pool.values()])[index]
        start, models = (
            _SHARPNESS * np.array(decoder.weights),
            [0, 1, len(decoder.weights) - 2, len(decoder.weights) - 1],
        )
        weights = fit_weights(features, statistics, np.where(is_real, 0, _EXCLUDED), start, measure, models)
        decoder.set_weights((weights * start[models].sum() / weights[models].sum() / _SHARPNESS).round(4).tolist())


def combination(beams: Beams, texts: Output, measure: Measure, hints: bool) -> tuple[Weights, float, float]:
    """The best rule that has the table in it, its score on sentences that did not choose it, and the table's own."""
    statistics, index, is_real = candidate_statistics([[one.text for one in beam] for beam in beams], texts, measure)
    candidates = [one for beam in beams for one in beam]
    rows = [[*one.features, *(one.evidence or Evidence())] for one in candidates]
    features = np.maximum(np.array(rows, dtype=float), -1e4)[index]
    offsets = np.where(is_real & ~np.array([one.is_copy for one in candidates])[index], 0, _EXCLUDED)

    def picked(weights: np.ndarray) -> np.ndarray:
        return statistics[np.arange(len(beams)), (features @ weights + offsets).argmax(axis=1)]

    def fitted(some: np.ndarray) -> np.ndarray:
        if len(beams) < FEWEST_SENTENCES:
            return _START
        return fit_weights(features[some], statistics[some], offsets[some], _START, measure, positive=[0, 1, 2])

    alone = float(measure.from_statistics(picked(np.array([1, 0, 0, 0, *(TABLE_ALONE.table or ())])).sum(axis=0)))
    folds = np.arange(len(beams)) % _FOLDS
    held_out = sum(picked(fitted(folds != fold))[folds == fold].sum(axis=0) for fold in range(_FOLDS))
    together = float(measure.from_statistics(np.asarray(held_out)))
    if measure.sign * together <= measure.sign * alone:
        return replace(TABLE_ALONE, hints=hints), alone, alone
    weights = fitted(folds >= 0)
    alpha, _, lm_weight, length_bonus, *table = (weights / weights[:2].sum()).round(4).tolist()
    has_lm = any(one.log_p_y for one in candidates)
    return Weights(alpha, lm_weight if has_lm else 0.0, length_bonus, hints, Evidence(*table)), together, alone


def candidate_statistics(
    lists: Sequence[Sequence[str] | dict[str, list[float]]], texts: Output, measure: Measure
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(sentences, candidates, statistics), and what `padded_index` gives."""
    rows = [(x, y, text) for x, y, some in zip(texts.sources, texts.references, lists, strict=True) for text in some]
    sources, references, translations = map(list, zip(*rows, strict=True))
    index, is_real = padded_index([len(some) for some in lists])
    return measure.statistics(Output(texts.lang, sources, references, translations))[index], index, is_real
