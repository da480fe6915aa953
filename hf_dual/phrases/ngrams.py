"""An n-gram language model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998).

An n-gram is its tokens with a space after each, so that the model is plain JSON.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from hf_dual.phrases.tokens import Tokens

EDGE = "\n"  # the token before a sentence's first and after its last
START = EDGE + " "  # the context of the first


class NgramModel(NamedTuple):
    log_probs: dict[str, float]  # under "", that of a token that has never been seen
    backoffs: dict[str, float]  # of every context that has been

    def advance(self, context: str, tokens: Tokens) -> tuple[float, str]:
        """The tokens' log-probability, and the shortest context that predicts as the whole one would after them."""
        total, (log_probs, backoffs) = 0.0, self
        for token in tokens:
            ngram = f"{context}{token} "
            while ngram not in log_probs:
                total += backoffs.get(context, 0.0)
                context, ngram = context.partition(" ")[2], ngram.partition(" ")[2]
            total += log_probs[ngram]
            while ngram not in backoffs:
                ngram = ngram.partition(" ")[2]
            context = ngram
        return total, context

    def score(self, sentence: Tokens) -> float:
        return self.advance(START, (*sentence, EDGE))[0]


def train_ngrams(sentences: Iterable[Tokens], order: int) -> NgramModel:
    counts: list[Counter[str]] = [Counter() for _ in range(order + 1)]  # by length
    for sentence in sentences:
        tokens = [f"{token} " for token in (EDGE, *sentence, EDGE)]
        counts[order].update(map("".join, zip(*(tokens[start:] for start in range(order)), strict=False)))
        for length in range(2, min(order, len(tokens) + 1)):
            counts[length]["".join(tokens[:length])] += 1
    for length in range(order - 1, 0, -1):  # a shorter n-gram counts the different words that come before it
        counts[length].update(ngram.partition(" ")[2] for ngram in counts[length + 1])

    model = NgramModel({"": -math.log(len(counts[1]) + 1)}, {"": 0.0})
    for ngrams in counts[1:]:
        discounts = kneser_ney_discounts(ngrams.values())
        contexts = [ngram[: ngram.rfind(" ", 0, -1) + 1] for ngram in ngrams]
        totals, freed = Counter[str](), dict[str, float]()
        for context, count in zip(contexts, ngrams.values(), strict=True):
            totals[context] += count
            freed[context] = freed.get(context, 0.0) + discounts[min(count, 3)]
        for context, (ngram, count) in zip(contexts, ngrams.items(), strict=True):
            shorter = math.exp(model.log_probs[ngram.partition(" ")[2]])
            probability = (count - discounts[min(count, 3)] + freed[context] * shorter) / totals[context]
            model.log_probs[ngram] = round(math.log(probability), 4)
        model.backoffs.update(
            (context, round(math.log(freed[context] / total), 4)) for context, total in totals.items()
        )
    return model


def kneser_ney_discounts(counts: Iterable[int]) -> list[float]:
    """What a count of 0, 1, 2, and 3 or more gives up. They follow from how many counts are small."""
    seen = Counter(counts)
    n = [seen[count] + 1 for count in range(5)]
    y = n[1] / (n[1] + 2 * n[2])
    return [0.0, *(min(max(k - (k + 1) * y * n[k + 1] / n[k], 0.1), k - 0.05) for k in (1, 2, 3))]
