"""Dual inference as a reranker of N-best lists."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from hf_dual.data.request import Pair
from hf_dual.decoding.copies import untranslated
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.rules import Hypothesis, Weights, choose_list_weights, dual_score, rank, with_fragments_marked
from hf_dual.errors import InputError
from hf_dual.models.texts import TextDirection, TextPair

Beams = list[list[Hypothesis]]

_ROUNDS = (1, 4, None)  # how many of each source's candidates the reverse model may have seen after each round


class CandidateScorer:
    """Fills in the scores that hypotheses lack. One that is too long for a model gets −∞ from it."""

    def __init__(self, pair: TextPair, tgt_lang: str, choice: EngineChoice, hints: bool = False) -> None:
        self.hints = hints
        self.forward, self.reverse = pair.translators(tgt_lang)
        self.lm, self.batch_size = pair.language_model(self.forward.target_lang), choice.batch_size
        self.choice, self.engine = choice, cache(choice.open)  # of either direction, opened when it is first needed

    def score(self, direction: TextDirection, rows: Sequence[Pair]) -> list[float]:
        if self.hints:
            rows = list(zip(direction.hinted([x for x, _ in rows]), (y for _, y in rows), strict=True))
        return self.engine(direction).score_examples(direction.encode(rows), self.batch_size)

    def complete(self, sources: Sequence[str], beams: Beams, with_lm: bool) -> Beams:
        beams = self.fill("log_p_x_given_y", sources, self.fill("log_p_y_given_x", sources, beams))
        beams = self.with_copies_marked(sources, beams)
        return self.fill("log_p_y", sources, beams) if with_lm and self.lm else beams

    def best(self, sources: Sequence[str], beams: Beams, weights: Weights) -> list[Hypothesis]:
        """The winner of each beam. A term without weight is not computed.

        Since log P(x|y) ≤ 0, the reverse model, which costs most, need not see a candidate whose other terms are
        already below the best whole score.
        """
        marked = self.with_copies_marked(sources, beams)
        beams = [[one for one in beam if not one.is_copy] or beam for beam in marked]
        for name, weight in {"log_p_y_given_x": weights.alpha, "log_p_y": weights.lm_weight}.items():
            beams = self.fill(name, sources, beams) if weight else beams
        waiting = [sorted(beam, key=lambda hypothesis: -dual_score(hypothesis, weights)) for beam in beams]
        if weights.alpha == 1:
            return [rank(beam[:1], weights)[0] for beam in waiting]

        scored: Beams = [[] for _ in beams]
        for start, end in zip((0, *_ROUNDS), _ROUNDS, strict=False):
            bars = [max((dual_score(one, weights) for one in done), default=-math.inf) for done in scored]
            hopeful = [
                [hypothesis for hypothesis in beam[start:end] if dual_score(hypothesis, weights) >= bar]
                for beam, bar in zip(waiting, bars, strict=True)
            ]
            for done, new in zip(scored, self.fill("log_p_x_given_y", sources, hopeful), strict=True):
                done += new
        return [rank(sorted(done, key=lambda one: one.beam_rank or math.inf), weights)[0] for done in scored]

    def with_copies_marked(self, sources: Sequence[str], beams: Beams) -> Beams:
        rows = [(source, one.text) for source, beam in zip(sources, beams, strict=True) for one in beam]
        found = iter(untranslated(self.forward, self.reverse, rows, self.choice))
        return [[replace(one, is_copy=True) if next(found) else one for one in beam] for beam in beams]

    def fill(self, name: str, sources: Sequence[str], beams: Beams) -> Beams:
        by_source = list(zip(sources, beams, strict=True))
        if not (
            rows := list({(x, one.text): None for x, beam in by_source for one in beam if getattr(one, name) is None})
        ):
            return beams
        if name == "log_p_y" and self.lm:
            scores = self.lm.score_examples(self.lm.encode([y for _, y in rows]), self.batch_size)
        elif name == "log_p_y_given_x":
            scores = self.score(self.forward, rows)
        else:
            scores = self.score(self.reverse, [(y, x) for x, y in rows])
        new: Any = {row: {name: -math.inf if math.isnan(v) else v} for row, v in zip(rows, scores, strict=True)}
        return [[replace(h, **new[x, h.text]) if (x, h.text) in new else h for h in beam] for x, beam in by_source]


class DualReranker:
    """Ranks candidate translations into `tgt_lang`, from any system, by both directions of a pair.

    Args:
        model: The pair.
        tgt_lang: The language of the candidates.
        alpha: The weight of log P(y|x), against 1 − α for log P(x|y). Without it, the weights that the pair has tuned
            on such lists apply, or α = 0.1 if it has none, and a fragment comes after the whole translations.
        lm_weight: The weight of the language model's log P̂(y).
        length_bonus: What is added for each character of a candidate.
        engine: "auto", "transformers" or "ctranslate2".
        compute_type: "float32", or "int8" with CTranslate2.

    Example:
        >>> reranker = DualReranker(pair, tgt_lang="de", alpha=0.7)
    """

    def __init__(
        self,
        model: TextPair,
        tgt_lang: str,
        alpha: float | None = None,
        *,
        lm_weight: float | None = None,
        length_bonus: float | None = None,
        engine: str = "auto",
        compute_type: str = "float32",
    ) -> None:
        weights = choose_list_weights(model, tgt_lang, alpha, lm_weight, length_bonus)
        self.alpha, self.lm_weight, self.length_bonus = weights.alpha, weights.lm_weight, weights.length_bonus
        self._finds_fragments = alpha is None
        self._scorer = partial(CandidateScorer, model, tgt_lang, EngineChoice(engine, compute_type))

    def score(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> Beams:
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
        beams = [[Hypothesis(text) for text in texts] for texts in candidates]
        return self._scorer().complete(sources, beams, with_lm=self.lm_weight > 0)

    def rerank(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> Beams:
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
        weights = Weights(self.alpha, self.lm_weight, self.length_bonus)
        lists = self.score(sources, candidates)
        return [rank(with_fragments_marked(some) if self._finds_fragments else some, weights) for some in lists]
