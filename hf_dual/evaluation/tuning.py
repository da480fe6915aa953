"""What is tuned on validation data: each direction's ranker, that of other systems' lists, and a table's search."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NotRequired, TypedDict

import numpy as np

from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import SentencePair
from hf_dual.decoding.candidates import FORWARD, LENGTH, LM, REVERSE, TABLE_FEATURES, Candidate, NBestLists
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.generators import TABLE_CANDIDATES
from hf_dual.decoding.lists import CandidateList
from hf_dual.decoding.ranker import TABLE_ALONE, Ranker
from hf_dual.decoding.reranker import given_lists
from hf_dual.evaluation.metrics import BLEU, Metric, Output
from hf_dual.evaluation.tuner import Tuner
from hf_dual.models.base import BaseDualModel
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.runtime.processes import is_main_process, map_shared
from hf_dual.runtime.progress import progress_bar
from hf_dual.runtime.workers import spread

logger = logging.getLogger(__name__)
FEWEST_SENTENCES = 100  # for the many weights of a phrase table to be more than chance
MOST_SENTENCES = 1200  # more would cost more time than they gain
_ALPHAS = [tenths / 10 for tenths in range(10, -1, -1)]
# The features of each kind of ranker, with the weights that tuning starts from.
_TWO_TERMS = {FORWARD: 0.5, REVERSE: 0.5}
_NOISY_CHANNEL = {FORWARD: 0.7, REVERSE: 0.3, LM: 0.2, LENGTH: 0.2}
_FIRST_PASS = dict.fromkeys((LENGTH, *TABLE_FEATURES), 0.0) | {
    "table_lag": 0.5,
    "table_words": 0.2,
    "table_bigrams": 0.2,
}
_WITH_TABLE = {FORWARD: 0.2, REVERSE: 0.2} | _FIRST_PASS  # beside the n-gram models, the neural one adds nothing
_SEARCH_ROUNDS, _SHARPNESS = 2, 3.0  # the second makes logits of a table's scores


class AlphaCurves(TypedDict):
    """One direction's validation scores."""

    plain: float
    alphas: list[float]
    two_terms: list[float]
    tuned: list[float]  # with the chosen LM and length terms
    chosen: float | None
    metric: NotRequired[str]  # BLEU, if it is missing


def tune(
    model: BaseDualModel,
    validation: Sequence[SentencePair],
    two_term: bool = False,
    metric: Metric = BLEU,
    cache: Any = None,
) -> dict[str, AlphaCurves]:
    """Put each direction's best rankers into the model's config: one without its phrase table, and one with it."""
    config, curves = model.config, {}
    rankers, with_table = dict(config.inference_weights), dict(config.table_weights)
    for direction, sources, references in model.by_direction(evenly_spaced(validation, MOST_SENTENCES)):
        label, texts = direction.label, Output(direction.target_lang, sources, references, [])
        with progress_bar(f"tuning, {label}" if is_main_process() else None, unit="sentence", leave=False) as bar:
            decoder = Decoder(model, texts.lang, cache={} if cache is None else cache, on_batch=bar.update)
            plain = Ranker(
                uses_lexicon=bool(direction.lexicon) and not two_term and _lexicon_helps(decoder, texts, metric)
            )
            tuner = _tuner(replace(decoder, ranker=plain), texts, metric, [FORWARD, REVERSE, *[LM] * (not two_term)])
            starts = [_TWO_TERMS, *[_NOISY_CHANNEL] * (not two_term)]
            found = [(plain, tuner.score({})), *(_fitted(tuner, plain, start) for start in starts)]
            ranker, score = _keep_best(rankers, decoder, texts, metric, found)
            curves[label] = _curves(tuner, ranker)
            if direction.phrases and not two_term:
                found = [(ranker, score), *_with_table(replace(decoder, ranker=plain), texts, metric)]
                if "table" not in _keep_best(with_table, decoder, texts, metric, found)[0].generators:
                    with_table.pop(label, None)
    config.inference_weights, config.table_weights = rankers, with_table
    return curves


def tune_for_lists(
    model: BaseDualModel, tgt_lang: str, lists: Sequence[CandidateList], two_term: bool, metric: Metric
) -> None:
    """Put the best ranker for such lists into the model's config. None of them may be empty."""
    sources, texts, references = map(list, zip(*lists, strict=True))
    decoder = Decoder(model, tgt_lang, Ranker({FORWARD: 1.0}))
    decoder.add(LM, sources, candidates := given_lists(decoder, sources, texts))
    tuner = Tuner(candidates, output := Output(decoder.forward.target_lang, sources, references, []), metric)
    found = [_fitted(tuner, Ranker(), start) for start in [_TWO_TERMS, *[_NOISY_CHANNEL] * (not two_term)]]
    _keep_best(model.config.list_weights, decoder, output, metric, found, tuner)


def tune_search(table: PhraseDecoder, texts: Output, metric: Metric) -> None:
    """Each round adds the candidates of the weights before it.

    Weights that rank those well may still lead the search to much worse ones, so the best that were searched with stay.
    """
    if len(texts.sources) < FEWEST_SENTENCES:
        return
    pools: list[dict[str, Candidate]] = [{} for _ in texts.sources]
    names = [f"weight {number}" for number in range(len(table.weights))]
    models = [*names[:2], *names[-2:]]  # the two translation probabilities and the two n-gram models
    tried: list[tuple[float, list[float]]] = []
    while True:
        lists = spread(partial(table.translate, most=TABLE_CANDIDATES), texts.sources)
        score = metric.score(replace(texts, translations=[found[0].text for found in lists]))
        tried.append((metric.sign * score, table.weights))
        if len(tried) > _SEARCH_ROUNDS:
            break
        for pool, found in zip(pools, lists, strict=True):
            pool |= {text: Candidate(text, dict(zip(names, values, strict=True))) for text, *_, values in found}
        start = {name: _SHARPNESS * weight for name, weight in zip(names, table.weights, strict=True)}
        fitted = Tuner([[*pool.values()] for pool in pools], texts, metric).fit(start, positive=models)
        scale = sum(map(start.__getitem__, models)) / sum(map(fitted.__getitem__, models)) / _SHARPNESS
        table.weights = np.round([scale * weight for weight in fitted.values()], 4).tolist()
    table.weights = max(tried)[1]


def _lexicon_helps(decoder: Decoder, texts: Output, metric: Metric) -> bool:
    """Lexicon substitution must beat plain search by itself, before any reranking."""
    greedy = (replace(decoder, ranker=Ranker(uses_lexicon=is_on), num_beams=1) for is_on in (False, True))
    without, with_it = (_score(own, texts, metric) for own in greedy)
    logger.info(
        f"Greedy validation {metric.label} into {texts.lang}: {without:.2f}, and {with_it:.2f} with the lexicon."
    )
    return metric.sign * with_it > metric.sign * without


def _with_table(decoder: Decoder, texts: Output, metric: Metric) -> list[tuple[Ranker, float]]:
    """The table alone, and the ranker of both kinds of candidate, each with its score."""
    both = replace(decoder.ranker, generators=("beam", "table"))
    tuner = _tuner(replace(decoder, ranker=both), texts, metric, [])
    first_pass = tuner.fit(_FIRST_PASS, []) if len(tuner.lists) >= FEWEST_SENTENCES else _FIRST_PASS
    both = replace(both, first_pass={name: round(weight, 4) for name, weight in first_pass.items()})
    alone = TABLE_ALONE, tuner.score({"table_lag": 1.0, "not_in_table": -1e3})
    tuner = _tuner(replace(decoder, ranker=both), texts, metric, [FORWARD, REVERSE])
    return [alone, _fitted(tuner, both, _WITH_TABLE, FEWEST_SENTENCES)]


def _tuner(decoder: Decoder, texts: Output, metric: Metric, features: list[str]) -> Tuner:
    """On the decoder's lists without their outsiders, and with these further `features`."""

    def complete(sources: Sequence[str]) -> NBestLists:
        lists = [[own for own in some if "outsider" not in own.violations] for some in decoder.candidates(sources)]
        for feature in features:
            decoder.add(feature, sources, lists)
        return lists

    return Tuner(map_shared(complete, texts.sources), texts, metric)


def _fitted(tuner: Tuner, ranker: Ranker, start: dict[str, float], fewest: int = 0) -> tuple[Ranker, float]:
    """With weights of which the two directions' add up to 1, and with its score under cross-validation."""
    start = {name: weight for name, weight in start.items() if name != LM or tuner.has(LM)}
    if len(tuner.lists) < fewest:
        weights, score = start, tuner.score(start)
    else:
        weights, score = tuner.fit(start, [FORWARD, REVERSE, LM]), tuner.held_out_score(start, [FORWARD, REVERSE, LM])
    total = weights[FORWARD] + weights[REVERSE]
    return replace(ranker, weights={name: round(weight / total, 4) for name, weight in weights.items()}), score


def _keep_best(
    stored: dict[str, Any],
    decoder: Decoder,
    texts: Output,
    metric: Metric,
    found: list[tuple[Ranker, float]],
    lists: Any = None,
) -> tuple[Ranker, float]:
    """Put the best of the rankers into `stored`. Of equals the first wins, and before all the one that is there."""
    label = decoder.forward.label
    if label in stored:
        old = Ranker.from_stored(stored[label])
        found = [
            (old, lists.score(old.weights) if lists else _score(replace(decoder, ranker=old), texts, metric)),
            *found,
        ]
    best, score = max(found, key=lambda entry: metric.sign * entry[1])
    scores = "; ".join(f"{own:.2f} with {ranker if ranker.stored() else 'plain beam search'}" for ranker, own in found)
    kept = "The weights that the model has stay" if label in stored and best is found[0][0] else f"Chose {best}"
    logger.info(
        f"Validation {metric.label} into {texts.lang}, with new weights under cross-validation: {scores}. {kept}."
    )
    stored.pop(label, None)
    stored |= {label: best.stored()} if best.stored() else {}
    return best, score


def _score(decoder: Decoder, texts: Output, metric: Metric) -> float:
    return metric.score(
        replace(texts, translations=[best.text for (best,) in map_shared(decoder.translate, texts.sources)])
    )


def _curves(tuner: Tuner, chosen: Ranker) -> AlphaCurves:
    alpha = chosen.weights.get(FORWARD)
    alphas = sorted({*_ALPHAS, *[alpha or 0.0] * (alpha is not None)}, reverse=True)
    two_terms, tuned = (
        [tuner.score({**others, FORWARD: own, REVERSE: 1 - own}) for own in alphas] for others in ({}, chosen.weights)
    )
    return AlphaCurves(
        plain=tuner.score({}), alphas=alphas, two_terms=two_terms, tuned=tuned, chosen=alpha, metric=tuner.metric.label
    )
