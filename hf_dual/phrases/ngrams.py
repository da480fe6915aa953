"""An n-gram language model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998)."""

import math
from collections import Counter
from collections.abc import Iterable

from hf_dual.phrases.tokens import Tokens

EDGE = ""  # the token before a sentence's first and after its last


class NgramModel:
    def __init__(self, sentences: Iterable[Tokens], order: int) -> None:
        counts: list[Counter[Tokens]] = [Counter() for _ in range(order + 1)]  # by length
        for sentence in sentences:
            tokens = (EDGE, *sentence, EDGE)
            counts[order].update(zip(*(tokens[start:] for start in range(order)), strict=False))
            for length in range(2, min(order, len(tokens) + 1)):
                counts[length][tokens[:length]] += 1
        for length in range(order - 1, 0, -1):  # a shorter n-gram counts the different words that come before it
            counts[length].update(ngram[1:] for ngram in counts[length + 1])

        self.log_probs: dict[Tokens, float] = {}
        self.backoffs: dict[Tokens, float] = {}  # of every context that has been seen
        self.uniform = -math.log(len(counts[1]) + 1)
        for ngrams in counts[1:]:
            self._add(ngrams)

    def step(self, context: Tokens, token: str) -> tuple[float, Tokens]:
        """The token's log-probability, and the shortest context that predicts as the whole one would after it."""
        penalty, ngram = 0.0, (*context, token)
        while ngram not in self.log_probs:
            if not ngram:
                return penalty + self.uniform, ()
            penalty += self.backoffs.get(ngram[:-1], 0.0)
            ngram = ngram[1:]
        log_p = penalty + self.log_probs[ngram]
        while ngram and ngram not in self.backoffs:
            ngram = ngram[1:]
        return log_p, ngram

    def score(self, sentence: Tokens) -> float:
        total, context = 0.0, (EDGE,)
        for token in (*sentence, EDGE):
            log_p, context = self.step(context, token)  # type: ignore[assignment]
            total += log_p
        return total

    def _add(self, ngrams: Counter[Tokens]) -> None:
        discounts = kneser_ney_discounts(ngrams.values())
        totals, freed = Counter[Tokens](), dict[Tokens, float]()
        for ngram, count in ngrams.items():
            context = ngram[:-1]
            totals[context] += count
            freed[context] = freed.get(context, 0.0) + discounts[min(count, 3)]
        for ngram, count in ngrams.items():
            context = ngram[:-1]
            shorter = math.exp(self.log_probs[ngram[1:]] if context else self.uniform)
            own = count - discounts[min(count, 3)]
            self.log_probs[ngram] = math.log((own + freed[context] * shorter) / totals[context])
        self.backoffs |= {context: math.log(freed[context] / total) for context, total in totals.items()}


def kneser_ney_discounts(counts: Iterable[int]) -> list[float]:
    """What a count of 0, 1, 2, and 3 or more gives up. They follow from how many counts are small."""
    seen = Counter(counts)
    n = [seen[count] + 1 for count in range(5)]
    y = n[1] / (n[1] + 2 * n[2])
    return [0.0, *(min(max(k - (k + 1) * y * n[k + 1] / n[k], 0.1), k - 0.05) for k in (1, 2, 3))]
