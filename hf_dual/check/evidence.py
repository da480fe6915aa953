"""What the two directions say about a translation, word by word, and the scores that follow from that.

A word's log-probability alone says more about how rare it is than about how right it is. So each word is scored twice,
with the other sentence and with an empty one, and what counts is its gain. The reverse direction does so for the
source's words: one that gains nothing from the translation is not in it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hf_dual.data.request import SentencePair
from hf_dual.data.words import Words, is_mark, split_words, text_length
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.text.loops import loops

# Two logistic regressions over `features`. `benchmarks/check_quality.py --fit` gives their weights and thresholds.
WEIGHTS = {
    "hallucination": {"bias": -9.7, "unsupported": 3.5, "omitted": 7.7, "repeated": 22.0, "loop": 4.7},
    "omission": {
        "bias": -5.8,
        "shorter": 8.4,
        "omitted": 2.3,
        "worst_span": 1.4,
        "unsupported": -5.3,
        "abrupt": 0.9,
        "loop": -4.2,
    },
}
THRESHOLDS = {"hallucination": 0.4, "omission": 0.25}

_CONTENT_NATS = 5.0  # a word that costs less without the other sentence says little, and its loss counts less
_SPAN_BAR = 0.35  # the doubt above which a word adds to a span
_MARKED_SHARE, _MARKED_NATS = 0.7, 4.0  # a word is marked if it still costs so much of its nats, and so many


class Side(NamedTuple):
    """A sentence, as judged from the other. The arrays have one value from 0 to 1 for each word; marks have 0."""

    words: Words
    unexplained: np.ndarray  # the share of a word's nats that the other sentence does not save
    doubt: np.ndarray  # near 1 for a word that says much and gains nothing
    marked: list[tuple[str, bool]]
    ending: float  # the nats of its last word and EOS

    @property
    def plain_words(self) -> list[str]:
        return _plain(self.words)


def judge(scorer: WordScorer, rows: Sequence[SentencePair]) -> list[Side]:
    """Of each row's second sentence. All values are NaN where the row is too long for the model."""
    targets = [split_words(target) for _, target in rows]
    given = scorer.score([(source, words) for (source, _), words in zip(rows, targets, strict=True)])
    alone, sides = scorer.score([("", words) for words in targets]), []
    for (source, _), words, with_source, without in zip(rows, targets, given, alone, strict=True):
        there = set(_plain(split_words(source)))  # a name or a number that was copied needs no model
        counts = np.array([not is_mark(word) and word.lstrip().casefold() not in there for word in words])
        gain, nats = np.maximum(with_source - without, 0)[:-1], -without[:-1]
        unexplained = 1 - np.minimum(gain / np.maximum(nats, 1), 1)
        doubt = np.exp(-gain) * np.minimum(nats / _CONTENT_NATS, 1)
        is_marked = (counts * unexplained > _MARKED_SHARE) & (-with_source[:-1] > _MARKED_NATS)
        marked = list(zip(words, is_marked.tolist(), strict=True))
        sides.append(Side(words, counts * unexplained, counts * doubt, marked, -with_source[-2:].sum()))
    return sides


def features(source: Side, translation: Side) -> dict[str, float]:
    texts = "".join(source.words), "".join(translation.words)
    running = np.cumsum([0, *(source.doubt - _SPAN_BAR)[[not is_mark(word) for word in source.words]]])
    return {
        "bias": 1.0,
        "omitted": source.unexplained.sum() / max(1, len(source.plain_words)),
        "unsupported": translation.unexplained.sum() / max(1, len(translation.plain_words)),
        "worst_span": math.log1p((running - np.minimum.accumulate(running)).max()),
        "shorter": math.tanh(2 * math.log(text_length(texts[0]) / text_length(texts[1]))) / 2,
        "abrupt": math.log1p(translation.ending),
        "repeated": _repeated(translation.plain_words) - _repeated(source.plain_words),
        "loop": float(loops(*texts)),
    }


def scores(source: Side, translation: Side) -> dict[str, float]:
    """By the kind of fault, its estimated probability."""
    if not (source.plain_words and translation.plain_words):
        return {"hallucination": float(bool(translation.plain_words)), "omission": float(bool(source.plain_words))}
    values = features(source, translation)
    logits = {fault: sum(weight * values[name] for name, weight in own.items()) for fault, own in WEIGHTS.items()}
    return {fault: 1 / (1 + math.exp(-logit)) for fault, logit in logits.items()}


def _plain(words: Words) -> list[str]:
    return [word.lstrip().casefold() for word in words if not is_mark(word)]


def _repeated(words: list[str]) -> float:
    """The share of its pairs of words that came before."""
    return 1 - len(set(pairwise(words))) / (len(words) - 1) if len(words) > 1 else 0.0
