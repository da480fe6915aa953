"""Scoring a pair on a test set, with plain beam search and with dual inference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hf_dual.evaluation.metrics import Scores, score_translations
from hf_dual.inference.engines import AUTO, EngineChoice
from hf_dual.inference.rules import Weights, choose_weights
from hf_dual.inference.translation import Candidates, Keep, all_for, decide, search
from hf_dual.models.pair import DualModel
from hf_dual.processes import is_main_process, map_shared


@dataclass(frozen=True)
class System:
    """One row of a results table: a pair with a decoding rule. The dicts are by direction, such as "en-de"."""

    name: str
    num_beams: int
    alpha: dict[str, float | None]  # None is plain beam search
    scores: dict[str, Scores]
    gap_squared: float | None  # the mean over the test set; None for a pair without language models
    weights: dict[str, dict[str, float] | None]  # α again, with any others


def by_direction(pair: DualModel, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, list[str], list[str]]]:
    """The output language, the sources and the references of x→y, then of y→x."""
    xs, ys = [x for x, _ in pairs], [y for _, y in pairs]
    return [(pair.config.target_lang, xs, ys), (pair.config.source_lang, ys, xs)]


def search_shared(
    pair: DualModel,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None,
    keep: Keep,
    engine: EngineChoice,
    name: str,
) -> Sequence[Candidates]:
    description = f"{name}, {pair.config.direction(tgt_lang)}" if is_main_process() else None
    work = partial(
        search, pair, tgt_lang=tgt_lang, num_beams=num_beams, keep=keep, engine=engine, description=description
    )
    return map_shared(work, sources)


def best_texts(candidates: Sequence[Candidates], weights: Weights | None) -> list[str]:
    return [hypotheses[0].text for hypotheses in decide(candidates, weights)]


def evaluate_pair(
    name: str,
    pair: DualModel,
    pairs: Sequence[tuple[str, str]],
    *,
    num_beams: int | None = None,
    engine: EngineChoice = AUTO,
    **rule: Any,
) -> list[System]:
    """A row for plain beam search and, if `choose_weights(**rule)` gives any, one for them on the same beams."""
    plain, reranked, weights = {}, {}, {}
    for lang, sources, references in by_direction(pair, pairs):
        direction = pair.config.direction(lang)
        weight = weights[direction] = choose_weights(pair, lang, **rule)
        keep: Keep = "first" if weight is None else all_for(weight)
        candidates = search_shared(pair, sources, lang, num_beams, keep, engine, f"evaluating {name}")
        plain[direction] = score_translations(best_texts(candidates, None), references, lang)
        reranked[direction] = score_translations(best_texts(candidates, weight), references, lang)
    gaps = [row["gap"] for row in map_shared(pair.score, pairs) if not math.isnan(row["gap"])] if pair.lms else []
    gap_squared = sum(gap**2 for gap in gaps) / len(gaps) if gaps else None
    beams = num_beams or pair.config.beam_size
    systems = [System(name, beams, dict.fromkeys(weights), plain, gap_squared, dict.fromkeys(weights))]
    if any(weight is not None for weight in weights.values()):
        alphas = {direction: weight.alpha if weight else None for direction, weight in weights.items()}
        stored = {direction: weight.stored() if weight else None for direction, weight in weights.items()}
        systems.append(System(f"{name} + dual inference", beams, alphas, reranked, gap_squared, stored))
    return systems
