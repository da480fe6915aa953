"""From sentences to ranked translations: what the pipeline, the commands and evaluation all call."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from typing import Literal

from hf_dual.data.mixing import chunks
from hf_dual.errors import InputError
from hf_dual.garbage import no_garbage_collection
from hf_dual.inference.engines import AUTO, EngineChoice
from hf_dual.inference.pieces import join_pieces, split_to_fit
from hf_dual.inference.reranker import Beams, CandidateScorer
from hf_dual.inference.rules import Hypothesis, Weights, choose_weights, rank
from hf_dual.inference.search import Found
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Translator
from hf_dual.progress import progress_bar

logger = logging.getLogger(__name__)

# For each piece of one input, its hypotheses in the beam's order. A blank input has no pieces, most others have one.
Candidates = list[list[Hypothesis]]
Keep = Literal["first", "all", "all with LM"] | Weights

_CHUNK = 2048  # distinct sentences that are searched and scored together
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


def search(
    pair: DualModel,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None = None,
    *,
    keep: Keep,
    engine: EngineChoice = AUTO,
    description: str | None = None,
) -> list[Candidates]:
    """Each source's candidates. A `description` shows a progress bar.

    `keep` is the beam's "first", unscored; "all", with their scores; or the weights under which only the best is kept.
    """
    if num_beams is not None and num_beams < 1:
        raise InputError(f"num_beams must be at least 1; it is {num_beams}.")
    scorer, beam_size = CandidateScorer(pair, tgt_lang, engine), num_beams or pair.config.beam_size
    searcher, translator = scorer.forward_engine, scorer.forward
    pieces = _pieces(translator, sources)
    distinct = sorted(dict.fromkeys(piece for some in pieces for piece in some), key=len)
    results: dict[str, list[Hypothesis]] = {}
    with progress_bar(description, total=len(distinct), unit="sentence", leave=False) as bar:
        for texts in chunks(distinct, _CHUNK):
            found = searcher.search(translator.encode_sources(texts), beam_size, bar.update)
            with no_garbage_collection():
                results |= zip(texts, _kept(scorer, texts, found, keep), strict=True)
    return [[results[piece] for piece in some] for some in pieces]


def all_for(weights: Weights | None) -> Keep:
    """All candidates, with the scores that ranking them by `weights` needs."""
    return "all with LM" if weights and weights.lm_weight else "all"


def decide(candidates: Sequence[Candidates], weights: Weights | None) -> Beams:
    """Each input's hypotheses, best first: by dual inference, or with None as they stand."""
    return [join_pieces([rank(beam, weights) if weights else beam for beam in pieces]) for pieces in candidates]


def translate(
    pair: DualModel,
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
    beams = pair.config.beam_size if num_beams is None else num_beams
    if n_best is not None and not 1 <= n_best <= beams:
        raise InputError(f"n_best must be between 1 and num_beams ({beams}); it is {n_best}.")
    choice = EngineChoice(engine, compute_type, batch_size=batch_size)
    run = partial(search, pair, sources, tgt_lang, beams, engine=choice)
    if n_best is None:
        return decide(run(keep=weights if weights and beams > 1 else "first"), None)
    candidates = run(keep=all_for(weights))
    return [hypotheses[:n_best] for hypotheses in decide(candidates, weights)]


def decode(translator: Translator, sequences: Sequence[list[int]]) -> list[str]:
    """Each as one line."""
    texts = translator.tokenizer.batch_decode(list(sequences), skip_special_tokens=True) if sequences else []
    return [_LINE_BREAK.sub(" ", text).strip() for text in texts]


def _pieces(translator: Translator, sources: Sequence[str]) -> list[list[str]]:
    pieces = []
    for source, ids in zip(sources, translator.encode_sources([text.strip() for text in sources]), strict=True):
        if len(ids) <= translator.max_length:
            pieces.append([source.strip()] if source.strip() else [])
        else:
            pieces.append(split_to_fit(translator, source))
            logger.warning(
                f"The input {source[:40]!r}... has {len(ids):,} tokens and the model takes {translator.max_length}, "
                f"so it is translated in {len(pieces[-1]):,} pieces."
            )
    return pieces


def _kept(scorer: CandidateScorer, sources: list[str], found: list[list[Found]], keep: Keep) -> Beams:
    if keep == "first":
        return [[Hypothesis(text)] for text in decode(scorer.forward, [beam[0].ids for beam in found])]
    beams = _hypotheses(scorer.forward, found)
    if isinstance(keep, Weights):
        return [[best] for best in scorer.best(sources, beams, keep)]
    return scorer.complete(sources, beams, with_lm=keep == "all with LM")


def _hypotheses(translator: Translator, found: list[list[Found]]) -> Beams:
    """The distinct texts of each beam. A score is of the text's own tokens, so the search's holds only for those."""
    texts = decode(translator, [ids for beam in found for ids, _ in beam])
    entries, beams = zip(texts, translator.encode_targets(texts), strict=True), []
    for beam in found:
        distinct: dict[str, Hypothesis] = {}
        for (ids, log_p), (text, own_ids) in zip(beam, entries, strict=False):
            if text not in distinct:
                known = log_p if ids == own_ids else None
                distinct[text] = Hypothesis(text, known, beam_rank=len(distinct) + 1)
        beams.append(list(distinct.values()))
    return beams
