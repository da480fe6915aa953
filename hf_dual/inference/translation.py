"""From sentences to ranked translations: what the pipeline, the commands and evaluation all call."""

import logging
from collections.abc import Sequence
from itertools import islice

from hf_dual.errors import InputError
from hf_dual.inference.pieces import join_pieces, split_to_fit
from hf_dual.inference.reranker import DualReranker, Hypothesis, check_alpha, rank
from hf_dual.inference.search import beam_search
from hf_dual.models.pair import DualModel
from hf_dual.progress import progress_bar

logger = logging.getLogger(__name__)

# For each piece of one input, its hypotheses in the beam's order. A blank input has no pieces, most others have one.
Candidates = list[list[Hypothesis]]


def choose_alpha(pair: DualModel, tgt_lang: str, alpha: float | None, dual: bool) -> float | None:
    """The weight that applies: the one given, else the tuned one. None is plain beam search."""
    tuned = pair.config.tuned_alpha(tgt_lang)
    if alpha is None:
        return tuned if dual else None
    if not dual:
        raise InputError("alpha is a weight of dual inference, which no_dual turns off. Give one of the two.")
    check_alpha(alpha)
    return alpha


def search(
    pair: DualModel,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None = None,
    *,
    scored: bool,
    batch_size: int | None = None,
    description: str | None = None,
) -> list[Candidates]:
    """Each source's candidates, with both log-probabilities if `scored`. A `description` shows a progress bar."""
    for name, value in (("num_beams", num_beams), ("batch_size", batch_size)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1; it is {value}.")
    translator, _ = pair.translators(tgt_lang)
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
    texts = [piece for some in pieces for piece in some]
    with progress_bar(description, total=len(texts), unit="sentence", leave=False) as bar:
        beams = num_beams or pair.config.beam_size
        candidates = beam_search(translator, translator.encode_sources(texts), beams, batch_size, bar.update)
        if scored:
            hypotheses = iter(DualReranker(pair, tgt_lang).score(texts, candidates))
        else:
            hypotheses = iter([Hypothesis(text) for text in beam] for beam in candidates)
    return [list(islice(hypotheses, len(some))) for some in pieces]


def decide(candidates: Sequence[Candidates], alpha: float | None) -> list[list[Hypothesis]]:
    """Each input's hypotheses, best first: by dual inference, or with None as the beam ranked them."""
    return [join_pieces([beam if alpha is None else rank(beam, alpha) for beam in pieces]) for pieces in candidates]


def translate(
    pair: DualModel,
    sources: Sequence[str],
    tgt_lang: str,
    num_beams: int | None = None,
    *,
    alpha: float | None = None,
    dual: bool = True,
    n_best: int | None = None,
    batch_size: int | None = None,
) -> list[list[Hypothesis]]:
    """For each source, in order, its best hypothesis, or up to `n_best` of them with their scores."""
    alpha = choose_alpha(pair, tgt_lang, alpha, dual)
    beams = pair.config.beam_size if num_beams is None else num_beams
    if n_best is not None and not 1 <= n_best <= beams:
        raise InputError(f"n_best must be between 1 and num_beams ({beams}); it is {n_best}.")
    scored = n_best is not None or (alpha is not None and beams > 1)
    candidates = search(pair, sources, tgt_lang, beams, scored=scored, batch_size=batch_size)
    return [hypotheses[: n_best or 1] for hypotheses in decide(candidates, alpha if scored else None)]
