"""Dual inference as a reranker of N-best lists."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from hf_dual.errors import InputError
from hf_dual.inference.engines import Engine, EngineChoice
from hf_dual.inference.rules import Hypothesis, Weights, choose_weights, dual_score, rank
from hf_dual.models.pair import DualModel

Beams = list[list[Hypothesis]]

_ROUNDS = (1, 4, None)  # how many of each source's candidates the reverse model may have seen after each round


class CandidateScorer:
    """Fills in the scores that hypotheses lack. One that is too long for a model gets −∞ from it."""

    def __init__(self, pair: DualModel, tgt_lang: str, choice: EngineChoice) -> None:
        self.forward, self.reverse = pair.translators(tgt_lang)
        self.lm = pair.lms[pair.config.is_forward(tgt_lang)] if pair.lms else None
        self.choice = choice

    @cached_property
    def forward_engine(self) -> Engine:
        return self.choice.open(self.forward)

    @cached_property
    def reverse_engine(self) -> Engine:
        return self.choice.open(self.reverse)

    def complete(self, sources: Sequence[str], beams: Beams, with_lm: bool) -> Beams:
        beams = self._fill("log_p_y_given_x", sources, beams)
        beams = self._fill("log_p_x_given_y", sources, beams)
        return self._fill("log_p_y", sources, beams) if with_lm and self.lm else beams

    def best(self, sources: Sequence[str], beams: Beams, weights: Weights) -> list[Hypothesis]:
        """The first of what `rank` would give for complete scores, at less cost.

        A term without weight is not computed. And since log P(x|y) ≤ 0, the reverse model, which costs most, need not
        see a candidate whose other terms are already below the best whole score.
        """
        cheap = {"log_p_y_given_x": weights.alpha, "log_p_y": weights.lm_weight}
        for name in filter(cheap.__getitem__, cheap):
            beams = self._fill(name, sources, beams)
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
            for done, new in zip(scored, self._fill("log_p_x_given_y", sources, hopeful), strict=True):
                done += new
        return [rank(sorted(done, key=lambda one: one.beam_rank or 0), weights)[0] for done in scored]

    def _fill(self, name: str, sources: Sequence[str], beams: Beams) -> Beams:
        lacking = (
            (x, one.text) for x, beam in zip(sources, beams, strict=True) for one in beam if getattr(one, name) is None
        )
        if not (rows := list(dict.fromkeys(lacking))):
            return beams
        compute: dict[str, Callable[[], Sequence[Any]]] = {
            "log_p_y_given_x": lambda: self.forward_engine.score(self.forward.encode(rows)),
            "log_p_x_given_y": lambda: self.reverse_engine.score(self.reverse.encode([(y, x) for x, y in rows])),
            "log_p_y": lambda: self.lm.score([y for _, y in rows]) if self.lm else [],
        }
        values: dict[tuple[str, str], Any] = {
            row: -math.inf if math.isnan(value) else value for row, value in zip(rows, compute[name](), strict=True)
        }
        return [
            [replace(one, **{name: values[x, one.text]}) if (x, one.text) in values else one for one in beam]
            for x, beam in zip(sources, beams, strict=True)
        ]


class DualReranker:
    """Ranks candidate translations into `tgt_lang`, from any system, by both directions of a pair.

    Without `alpha` it takes the pair's tuned weights for that direction, or α = 0.5 if the pair has none.
    """

    def __init__(
        self,
        model: DualModel,
        tgt_lang: str,
        alpha: float | None = None,
        *,
        lm_weight: float | None = None,
        length_bonus: float | None = None,
        engine: str = "auto",
        compute_type: str = "float32",
    ) -> None:
        weights = choose_weights(model, tgt_lang, alpha, lm_weight, length_bonus, untuned=Weights(0.5))
        assert weights is not None
        self.alpha, self.lm_weight, self.length_bonus = weights.alpha, weights.lm_weight, weights.length_bonus
        self._scorer = partial(CandidateScorer, model, tgt_lang, EngineChoice(engine, compute_type))

    def score(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> Beams:
        """Each source's candidates, in the order given, with both log-probabilities and, if it counts, the LM's."""
        if isinstance(sources, str) or any(isinstance(texts, str) for texts in candidates):
            raise InputError("Give a list of sources, and a list of candidates for each of them.")
        if len(sources) != len(candidates):
            raise InputError(f"There are {len(sources)} sources but {len(candidates)} lists of candidates.")
        beams = [[Hypothesis(text) for text in texts] for texts in candidates]
        return self._scorer().complete(sources, beams, with_lm=self.lm_weight > 0)

    def rerank(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> Beams:
        """Each source's candidates with their scores, best first."""
        weights = Weights(self.alpha, self.lm_weight, self.length_bonus)
        return [rank(hypotheses, weights) for hypotheses in self.score(sources, candidates)]
