"""Dual inference as a reranker of other systems' N-best lists."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hf_dual.decoding.candidates import FORWARD, LENGTH, LM, REVERSE, Candidate, NBestLists
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import GivenWeights
from hf_dual.engines.choice import EngineOptions, open_engines
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel

# A fragment has less than this share of the length, and so many nats less, than the list's fullest translation.
_FRAGMENT_LENGTH, _FRAGMENT_NATS = 0.8, 5.0


def given_lists(decoder: Decoder, sources: Sequence[str], texts: Sequence[Sequence[str]]) -> NBestLists:
    """The `texts` as scored candidates in the order given, with their copies and fragments marked."""
    lists = [[Candidate(text, beam_rank=rank) for rank, text in enumerate(some, start=1)] for some in texts]
    scored = decoder.scored(sources, decoder.with_copies_marked(sources, lists))
    return scored if "fragment" in decoder.ranker.ignored else list(map(_with_fragments_marked, scored))


def _with_fragments_marked(candidates: list[Candidate]) -> list[Candidate]:
    """The fullest translation is the one that gives the source back best."""
    if not (translations := [candidate for candidate in candidates if not candidate.is_copy]):
        return candidates
    fullest = max(translations, key=lambda candidate: candidate.value(REVERSE))
    length, log_p = _FRAGMENT_LENGTH * fullest.value(LENGTH), fullest.value(REVERSE) - _FRAGMENT_NATS
    return [
        replace(candidate, violations=candidate.violations | {"fragment"})
        if candidate.value(LENGTH) < length and candidate.value(REVERSE) < log_p
        else candidate
        for candidate in candidates
    ]


class DualReranker:
    """Ranks candidate translations into `tgt_lang`, from any system, by both directions of a dual model.

    Args:
        model: The dual model.
        tgt_lang: The language of the candidates.
        alpha: The weight of log P(y|x), against 1 − α for log P(x|y). Without it, the weights that the model has tuned
            on such lists apply, or α = 0.1 if it has none, and a fragment comes after the whole translations.
        lm_weight: The weight of the language model's log P̂(y).
        length_bonus: What is added for each character of a candidate.
        engine: "auto", "transformers" or "ctranslate2".
        compute_type: "float32", or "int8" with CTranslate2.

    Example:
        >>> reranker = DualReranker(model, tgt_lang="de", alpha=0.7)
    """

    def __init__(
        self,
        model: BaseDualModel,
        tgt_lang: str,
        alpha: float | None = None,
        *,
        lm_weight: float | None = None,
        length_bonus: float | None = None,
        engine: str = "auto",
        compute_type: str = "float32",
    ) -> None:
        self._ranker = ranker = GivenWeights(alpha, lm_weight, length_bonus).for_lists(model, tgt_lang)
        self.alpha, self.lm_weight, self.length_bonus = (
            ranker.weights.get(name, 0.0) for name in (FORWARD, LM, LENGTH)
        )
        # For each call, since the model may train in between.
        self._opened, self._tgt_lang = partial(open_engines, model, EngineOptions(engine, compute_type)), tgt_lang  # type: ignore[arg-type]

    def score(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> NBestLists:
        """Score candidates without ranking them.

        Args:
            sources: The sentences that were translated.
            candidates: For each source, a list of its translations.

        Returns:
            Each source's candidates in the order given, with `text`, `log_p_y_given_x`, `log_p_x_given_y` and, if the
            language model has a weight, `log_p_y`. A candidate that is too long for a model gets −∞ from it.

        Example:
            >>> reranker.score(["The dog sleeps."], [["Der Hund schläft."]])[0][0].log_p_x_given_y
        """
        if isinstance(sources, str) or any(isinstance(texts, str) for texts in candidates):
            raise InputError("Give a list of sources, and a list of candidates for each of them.")
        if len(sources) != len(candidates):
            raise InputError(f"There are {len(sources)} sources but {len(candidates)} lists of candidates.")
        return given_lists(Decoder(self._opened(), self._tgt_lang, self._ranker), sources, candidates)

    def rerank(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> NBestLists:
        """Rank candidates by dual inference.

        Args:
            sources: The sentences that were translated.
            candidates: For each source, a list of its translations.

        Returns:
            What `score` gives, with each candidate's weighted `score`, and best first. A copy of the source
            that should have been translated has `is_copy` set, and comes last.

        Example:
            >>> reranker.rerank(["The dog sleeps."], [["Die Katze schläft.", "Der Hund schläft."]])[0][0].text
        """
        return list(map(self._ranker.ranked, self.score(sources, candidates)))
