"""Choosing the weights of dual inference on validation data.

Each candidate is scored once. After that, trying a weight is an argmax and a sum of the metric's sufficient statistics.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NotRequired, TypedDict

import numpy as np

from hf_dual.data.mixing import evenly_spaced
from hf_dual.decoding.engines.choice import AUTO, EngineChoice
from hf_dual.decoding.lists import CandidateList
from hf_dual.decoding.reranker import Beams, CandidateScorer
from hf_dual.decoding.rules import Hypothesis, Weights, with_fragments_marked
from hf_dual.decoding.segments import Segment
from hf_dual.decoding.translation import Candidates, Keep, decide, helpers_of, search
from hf_dual.evaluation.measures import Measure, Output
from hf_dual.evaluation.systems import by_direction
from hf_dual.evaluation.table_tuning import candidate_statistics, combination
from hf_dual.models.pair import DualModel
from hf_dual.runtime.processes import is_main_process, map_shared

logger = logging.getLogger(__name__)

# In order of preference among equals.
_ALPHAS = [tenths / 10 for tenths in range(10, -1, -1)]
_LM_WEIGHTS = [twentieths / 20 for twentieths in range(13)]
_BONUSES = [fortieths / 40 for fortieths in range(17)]  # for each byte, since a character may be a whole word
_FOLDS, _REPEATS = 5, 4
_MOST_SENTENCES = 1200  # more would cost more time than they gain
_IMPOSSIBLE = -1e9  # in place of −∞, which a zero weight would turn into NaN
_BLEU = Measure("bleu")


class AlphaCurves(TypedDict):
    """One direction's validation scores."""

    plain: float
    alphas: list[float]
    two_terms: list[float]
    tuned: list[float]  # with the chosen LM and length terms
    chosen: float | None
    held_out: NotRequired[float]  # the chosen rule's score, under cross-validation
    metric: NotRequired[str]  # BLEU, if it is missing


def tune(
    pair: DualModel,
    validation: Sequence[tuple[str, str]],
    two_term: bool = False,
    engine: EngineChoice = AUTO,
    measure: Measure = _BLEU,
) -> dict[str, AlphaCurves]:
    """Put each direction's best weights into the pair's config: for itself, and with its phrase table.

    Those that it has stay, unless the new ones beat them on sentences that had no part in their choice.
    """
    stored, with_table, curves = dict(pair.config.inference_weights), dict(pair.config.table_weights), {}
    for direction, sources, references in by_direction(pair, evenly_spaced(validation, _MOST_SENTENCES)):
        lang, label = direction.target_lang, direction.label
        title, texts = f"tuning, {label}" if is_main_process() else None, Output(lang, sources, references, [])
        searching = partial(search, pair, tgt_lang=lang, engine=engine, description=title)
        # Hints must beat plain search by themselves, before any reranking.
        hints = False
        if direction.lexicon and not two_term:
            greedy = [
                map_shared(partial(searching, num_beams=1, keep="first", hints=on), sources) for on in (False, True)
            ]
            without, hinted = (_score(decide(found, None), texts, measure) for found in greedy)
            logger.info(
                f"Validation {measure.label} into {lang}: {without:.2f} by greedy search, and {hinted:.2f} with hints."
            )
            hints = measure.sign * hinted > measure.sign * without

        table = bool(direction.phrases) and not two_term
        keep: Keep = "all" if two_term else "all with LM"
        candidates = map_shared(partial(searching, keep=keep, hints=hints, table=table), sources)
        own = [[Segment(x, [one for one in beam if one.beam_rank]) for x, beam in segments] for segments in candidates]
        weights, curve = best_weights(own, references, lang, two_term, measure, sources, is_own_beam=not hints)
        settled = partial(_settled, label, searching, texts, measure)
        bar = settled(stored, weights and replace(weights, hints=hints), curve["held_out"])
        if table:
            rule, score, alone = combination(decide(candidates, None), texts, measure, hints)
            logger.info(
                f"The phrase table alone has {alone:.2f}, and with the directions {score:.2f} under cross-validation."
            )
            settled(with_table, *((rule, score) if measure.sign * score > measure.sign * bar else (None, bar)))
        curves[label] = curve
    pair.config.inference_weights, pair.config.table_weights = stored, with_table
    return curves


def _settled(
    label: str,
    searching: Callable[..., list[Candidates]],
    texts: Output,
    measure: Measure,
    stored: dict[str, dict[str, float]],
    new: Weights | None,
    score: float,
) -> float:
    """Put the `new` weights, which have that `score`, into `stored` if they win. Gives the winner's score."""
    if "alpha" in stored.get(label, ()):
        old = Weights.from_stored(stored[label])
        found = map_shared(partial(searching, keep=old, **helpers_of(old)), texts.sources)
        if _stays(old, own := _score(decide(found, None), texts, measure), score, measure):
            return own
    stored.pop(label, None)
    stored |= {label: new.stored()} if new else {}
    return score


def _stays(old: Weights, score: float, rival: float, measure: Measure) -> bool:
    if stays := measure.sign * score >= measure.sign * rival:
        logger.info(f"The weights that the pair has, {old}, give {score:.2f}, so they stay.")
    return stays


def _score(beams: Beams, texts: Output, measure: Measure) -> float:
    return measure.score(replace(texts, translations=[beam[0].text for beam in beams]))


def tune_for_lists(
    pair: DualModel,
    tgt_lang: str,
    lists: Sequence[CandidateList],
    two_term: bool,
    engine: EngineChoice,
    measure: Measure,
) -> None:
    """Put the best weights for reranking such lists into the pair's config. None may be empty."""
    scorer, (sources, texts, references) = CandidateScorer(pair, tgt_lang, engine), zip(*lists, strict=True)
    stored, label, lang = pair.config.list_weights, scorer.forward.label, scorer.forward.target_lang
    old = Weights.from_stored(stored[label]) if label in stored else None
    with_lm = not two_term or bool(old and old.lm_weight)
    beams = scorer.complete(sources, [list(map(Hypothesis, some)) for some in texts], with_lm)
    candidates = [[Segment(source, with_fragments_marked(beam))] for source, beam in zip(sources, beams, strict=True)]
    weights, curve = best_weights(candidates, references, lang, two_term, measure, sources, is_own_beam=False)
    assert weights is not None
    output = Output(lang, list(sources), list(references), [])
    if not (old and _stays(old, _score(decide(candidates, old), output, measure), curve["held_out"], measure)):
        stored[label] = weights.stored()


def best_weights(
    candidates: Sequence[Candidates],
    references: Sequence[str],
    lang: str,
    two_term: bool = False,
    measure: Measure = _BLEU,
    sources: Sequence[str] = (),
    is_own_beam: bool = True,
) -> tuple[Weights | None, AlphaCurves]:
    """The weights to keep, or None for plain beam search, and what other α would have scored.

    The best of thousands of settings would mostly have been lucky. So the choice is a central one among the good
    settings, and a rule is judged by what such a choice scores on sentences that had no part in it.
    """
    texts = Output(lang, list(sources or [""] * len(references)), list(references), [])
    features, statistics = _tabulate(decide(candidates, None), texts, measure)
    plain = float(measure.from_statistics(statistics[:, 0].sum(axis=0)))
    grids = [(_ALPHAS, [0.0], [0.0])]
    if not two_term:
        text = "".join(references)
        bonuses = [round(bonus * round(len(text.encode()) / max(1, len(text))), 3) for bonus in _BONUSES]
        grids.append((_ALPHAS, _LM_WEIGHTS if features[:, 0, 2].any() else [0.0], bonuses))
    best, outcome, bar = None, "no weights beat it, so it stays", measure.sign * plain if is_own_beam else -np.inf
    for grid in grids:
        weights, fitted, held_out = _search(features, statistics, grid, measure)
        if measure.sign * held_out > bar and (measure.sign * (fitted - plain) > 0 or not is_own_beam):
            best, bar = weights, measure.sign * held_out
            outcome = f"{fitted:.2f} with the weights {weights}, and {held_out:.2f} under cross-validation"
    first = "plain beam search" if is_own_beam else "the first candidates"
    logger.info(f"Validation {measure.label} into {lang}: {plain:.2f} with {first}; {outcome}.")

    def curve(rule: Weights) -> list[float]:
        picked = (_picked(features, statistics, replace(rule, alpha=alpha)) for alpha in _ALPHAS)
        return [float(measure.from_statistics(rows.sum(axis=0))) for rows in picked]

    two_terms, tuned = curve(Weights(1)), curve(best or Weights(1))
    chosen = best.alpha if best else None
    curves = AlphaCurves(plain=plain, alphas=_ALPHAS, two_terms=two_terms, tuned=tuned, chosen=chosen)
    curves["metric"], curves["held_out"] = measure.label, measure.sign * float(bar)
    return best, curves


def _picked(features: np.ndarray, statistics: np.ndarray, weights: Weights) -> np.ndarray:
    """The statistics of each sentence's best candidate."""
    scores = features @ [weights.alpha, 1 - weights.alpha, weights.lm_weight, weights.length_bonus]
    return statistics[np.arange(len(features)), scores.argmax(axis=1)]


def _tabulate(beams: Beams, texts: Output, measure: Measure) -> tuple[np.ndarray, np.ndarray]:
    """(sentences, candidates, 4 terms) and (sentences, candidates, statistics). A short list repeats its first."""
    statistics, index, _ = candidate_statistics([[one.text for one in beam] for beam in beams], texts, measure)
    hypotheses = [one for beam in beams for one in beam]
    features = [one.features for one in hypotheses]
    table = np.maximum(np.array(features, dtype=float), _IMPOSSIBLE)
    table[[one.is_copy for one in hypotheses], :2] += 4 * _IMPOSSIBLE
    table[[one.is_fragment for one in hypotheses], :2] += 2 * _IMPOSSIBLE
    return table[index], statistics


def _search(
    features: np.ndarray, statistics: np.ndarray, grid: Sequence[list[float]], measure: Measure
) -> tuple[Weights, float, float]:
    """The grid's best weights, their score, and the cross-validated score of choosing so."""
    settings, shape = [Weights(a, lm, bonus) for a, lm, bonus in product(*grid)], [len(axis) for axis in grid]
    random = np.random.default_rng(0)
    folds = np.stack([random.permutation(len(features)) % _FOLDS for _ in range(_REPEATS)])
    membership = (folds[:, None] == np.arange(_FOLDS)[:, None]).astype(float)  # (repeats, folds, sentences)
    # (settings, repeats, folds, statistics)
    totals = np.stack([membership @ _picked(features, statistics, weights) for weights in settings])
    whole = totals[:, 0].sum(axis=1)

    def choose(sums: np.ndarray) -> int:
        return _central_best(measure.sign * measure.from_statistics(sums).reshape(shape))

    held_out = [
        measure.from_statistics(
            np.sum([totals[choose(whole - totals[:, repeat, fold]), repeat, fold] for fold in range(_FOLDS)], axis=0)
        )
        for repeat in range(_REPEATS)
    ]
    chosen = choose(whole)
    return settings[chosen], float(measure.from_statistics(whole[chosen])), float(np.mean(held_out))


def _central_best(scores: np.ndarray) -> int:
    """Of the best hundredth of the grid, the flat index of the setting nearest to their middle."""
    best = np.argsort(-scores, axis=None, kind="stable")[: max(1, scores.size // 100)]
    places = np.stack(np.unravel_index(best, scores.shape), axis=1)
    return int(best[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()])
