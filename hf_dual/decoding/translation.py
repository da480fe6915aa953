"""From sentences to ranked translations: what translating lines, validation and evaluation all call."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from hf_dual.data.characters import count_characters, listed
from hf_dual.data.mixing import chunks
from hf_dual.decoding.engines.choice import AUTO, EngineChoice
from hf_dual.decoding.proposals import with_proposals
from hf_dual.decoding.reranker import Beams, CandidateScorer
from hf_dual.decoding.rules import Hypothesis, Weights, choose_weights, rank
from hf_dual.decoding.segments import Segment, joined, segments_of
from hf_dual.errors import InputError
from hf_dual.models.examples import BeamHypothesis
from hf_dual.models.texts import TextDirection, TextPair
from hf_dual.runtime.progress import progress_bar
from hf_dual.runtime.speed import gc_disabled
from hf_dual.runtime.workers import spread

logger = logging.getLogger(__name__)

# The segments of one input, with their hypotheses in the beam's order. A blank input has none, most others have one.
Candidates = list[Segment]
Keep = Literal["first", "all", "all with LM"] | Weights

_CHUNK = 2048  # distinct sentences that are searched and scored together


def search(
    pair: TextPair,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None = None,
    *,
    keep: Keep,
    engine: EngineChoice = AUTO,
    description: str | None = None,
    no_repeat: int = 0,
    hints: bool = False,
    table: bool = False,
) -> list[Candidates]:
    """Each source's candidates. A `description` shows a progress bar.

    `keep` is the beam's "first", unscored; "all", with their scores; or the rule under which only the best is kept.
    With `hints` the lexicons help both directions, and with `table` the phrase table adds its candidates.
    """
    if num_beams is not None and num_beams < 1:
        raise InputError(f"num_beams must be at least 1; it is {num_beams}.")
    scorer, beam_size = CandidateScorer(pair, tgt_lang, engine, hints), num_beams or pair.config.num_beams
    searcher, direction = scorer.engine(scorer.forward), scorer.forward
    conventions, stripped = pair.conventions(direction.source_lang), [source.strip() for source in sources]
    sized = zip(stripped, map(len, direction.encode_sources(stripped)), strict=True)
    segments = [segments_of(direction, conventions, *source) for source in sized]
    distinct = sorted(dict.fromkeys(segment for some in segments for segment in some), key=len)
    results: dict[str, list[Hypothesis]] = {}
    with progress_bar(description, total=len(distinct), unit="sentence", leave=False) as bar:
        for texts in chunks(distinct, _CHUNK):
            encoded = direction.encode_sources(direction.hinted(texts) if hints else texts)
            found = searcher.search(encoded, beam_size, engine.batch_size, bar.update, no_repeat)
            with gc_disabled():
                results |= zip(texts, _kept(scorer, texts, found, keep, table), strict=True)
    return [[Segment(text, results[text]) for text in some] for some in segments]


def helpers_of(weights: Weights | None) -> dict[str, Any]:
    """The arguments of `search` that give the candidates which `weights` were tuned on."""
    return {"hints": bool(weights and weights.hints), "table": bool(weights and weights.table)}


def all_for(weights: Weights | None) -> Keep:
    """All candidates, with the scores that ranking them by `weights` needs."""
    return "all with LM" if weights and weights.lm_weight else "all"


def decide(candidates: Sequence[Candidates], weights: Weights | None) -> Beams:
    """Each input's hypotheses, best first: by dual inference, or with None as they stand."""
    if weights and weights.reranks:
        candidates = [[Segment(text, rank(beam, weights)) for text, beam in segments] for segments in candidates]
    return list(map(joined, candidates))


def translate(
    pair: TextPair,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None = None,
    *,
    alpha: float | None = None,
    lm_weight: float | None = None,
    length_bonus: float | None = None,
    dual: bool = True,
    n_best: int | None = None,
    batch_size: int | None = None,
    engine: str = "auto",
    compute_type: str = "float32",
) -> Beams:
    """For each source, in order, its best hypothesis, or up to `n_best` of them with their scores."""
    weights = choose_weights(pair, tgt_lang, alpha, lm_weight, length_bonus, dual)
    beams = pair.config.num_beams if num_beams is None else num_beams
    if n_best is not None and not 1 <= n_best <= beams:
        raise InputError(f"n_best must be between 1 and num_beams ({beams}); it is {n_best}.")
    warn_of_unknown_characters(pair.translators(tgt_lang)[0], count_characters(sources))
    choice = EngineChoice(engine, compute_type, batch_size=batch_size)
    run = partial(search, pair, sources, tgt_lang, beams, engine=choice, **helpers_of(weights))
    if n_best is None:
        return decide(run(keep=weights if weights and (beams > 1 or weights.table) else "first"), None)
    candidates = run(keep=all_for(weights))
    return [hypotheses[:n_best] for hypotheses in decide(candidates, weights)]


def warn_of_unknown_characters(direction: TextDirection, characters: Counter[str]) -> None:
    if unknown := direction.unknown_characters(characters):
        logger.warning(f"{direction.label} does not know {listed(unknown)} of the input, and reads <unk>.")


def _kept(
    scorer: CandidateScorer, sources: list[str], found: list[list[BeamHypothesis]], keep: Keep, table: bool
) -> Beams:
    if keep == "first":
        return [[Hypothesis(text)] for text in scorer.forward.decode([beam[0].ids for beam in found])]
    beams = _hypotheses(scorer.forward, found)
    if table and (decoder := scorer.forward.phrases):
        proposing = partial(with_proposals, decoder())
        beams = spread(lambda row: proposing(*row), list(zip(sources, beams, strict=True)))
    if isinstance(keep, Weights):
        return [[best] for best in scorer.best(sources, beams, keep)]
    return scorer.complete(sources, beams, with_lm=keep == "all with LM")


def _hypotheses(direction: TextDirection, found: list[list[BeamHypothesis]]) -> Beams:
    """The distinct texts of each beam. A score is of the text's own tokens, so the search's holds only for those."""
    texts = direction.decode([ids for beam in found for ids, _ in beam])
    entries, beams = zip(texts, direction.encode_targets(texts), strict=True), []
    for beam in found:
        distinct: dict[str, Hypothesis] = {}
        for (ids, log_p), (text, own_ids) in zip(beam, entries, strict=False):
            if text not in distinct:
                known = log_p if ids == own_ids else None
                distinct[text] = Hypothesis(text, known, beam_rank=len(distinct) + 1)
        beams.append(list(distinct.values()))
    return beams
