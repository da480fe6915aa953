"""Dual inference as a reranker of N-best lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel


@dataclass(frozen=True)
class Hypothesis:
    """A candidate y for the input x, whichever way the pair translates. Scores are None where none was computed."""

    text: str
    log_p_y_given_x: float | None = None
    log_p_x_given_y: float | None = None
    score: float | None = None


def dual_score(log_p_y_given_x: float, log_p_x_given_y: float, alpha: float) -> float:
    """α·log P(y|x) + (1 − α)·log P(x|y) (Xia et al., IJCAI 2017). A term with no weight is left out, even at −∞."""
    return (alpha * log_p_y_given_x if alpha > 0 else 0.0) + ((1 - alpha) * log_p_x_given_y if alpha < 1 else 0.0)


def check_alpha(alpha: float) -> None:
    if not 0 <= alpha <= 1:
        raise InputError(f"alpha must be between 0 (reverse model alone) and 1 (forward model alone); it is {alpha}.")


def rank(hypotheses: Sequence[Hypothesis], alpha: float) -> list[Hypothesis]:
    """Hypotheses that have both log-probabilities, best `dual_score` first; equals keep their order."""
    scored = []
    for hypothesis in hypotheses:
        assert hypothesis.log_p_y_given_x is not None and hypothesis.log_p_x_given_y is not None
        scored.append((dual_score(hypothesis.log_p_y_given_x, hypothesis.log_p_x_given_y, alpha), hypothesis))
    return [replace(hypothesis, score=score) for score, hypothesis in sorted(scored, key=lambda entry: -entry[0])]


class DualReranker:
    """Ranks candidate translations into `tgt_lang`, from any system, by both directions of a pair.

    Without `alpha` it takes the pair's tuned weight for that direction, or 0.5 if the pair has none.
    """

    def __init__(self, model: DualModel, tgt_lang: str, alpha: float | None = None) -> None:
        self.forward, self.reverse = model.translators(tgt_lang)
        tuned = model.config.tuned_alpha(tgt_lang)
        self.alpha = alpha if alpha is not None else 0.5 if tuned is None else tuned
        check_alpha(self.alpha)

    def score(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[list[Hypothesis]]:
        """Both log-probabilities of each source's candidates, in the order given; −∞ for one that is too long."""
        if isinstance(sources, str) or any(isinstance(texts, str) for texts in candidates):
            raise InputError("Give a list of sources, and a list of candidates for each of them.")
        if len(sources) != len(candidates):
            raise InputError(f"There are {len(sources)} sources but {len(candidates)} lists of candidates.")
        rows = list(dict.fromkeys((x, y) for x, texts in zip(sources, candidates, strict=True) for y in texts))
        both = zip(self.forward.score(rows), self.reverse.score([(y, x) for x, y in rows]), strict=True)
        scores = {
            row: [-math.inf if math.isnan(value) else value for value in values]
            for row, values in zip(rows, both, strict=True)
        }
        return [[Hypothesis(y, *scores[x, y]) for y in texts] for x, texts in zip(sources, candidates, strict=True)]

    def rerank(self, sources: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[list[Hypothesis]]:
        """Each source's candidates with their scores, best first."""
        return [rank(hypotheses, self.alpha) for hypotheses in self.score(sources, candidates)]
