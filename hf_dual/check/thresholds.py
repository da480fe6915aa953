"""From which score on a dual model flags a translation.

The scores' weights were fitted with a strong model. A weak one orders the lines as well, but on another scale. So each
model's thresholds come from translations that are wrong for certain: those of other sentences, and those cut short.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np

from hf_dual.check.evidence import THRESHOLDS
from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import SentencePair
from hf_dual.data.words import split_words

Scoring = Callable[[Sequence[SentencePair]], list[dict[str, float]]]  # NaN for a row that is too long

FEWEST_RIGHT = 40  # pairs that are known to be right, for their highest scores to say something
_MOST, _FEWEST = 200, 5
_MISSED_UNRELATED, _MISSED_HALVES, _FLAGGED_RIGHT = (0.02, 0.06), 0.25, 0.02


def find_thresholds(rows: Sequence[SentencePair], scoring: Scoring, are_right: bool) -> dict[str, float] | None:
    """None if the rows are too few. Where they `are_right`, the thresholds also spare nearly all of them."""
    rows = [row for row in dict.fromkeys(rows) if min(len(split_words(text)) for text in row) >= 3]
    if len(rows := evenly_spaced(rows, _MOST)) < (FEWEST_RIGHT if are_right else _FEWEST):
        return None

    def quantile(scores: list[dict[str, float]], fault: str, share: float) -> float:
        values = [row[fault] for row in scores if not np.isnan(row[fault])]
        return float(np.quantile(values, share)) if values else THRESHOLDS[fault]

    wrong, given = scoring(_unrelated(rows)), scoring(rows)
    low, high = (quantile(wrong, "hallucination", share) for share in _MISSED_UNRELATED)
    scores = np.array([row["hallucination"] for row in given])
    # The lower bar serves if hardly more of the rows lie between the two than the wrong ones among them explain.
    is_clear = np.mean((low < scores) & (scores <= high)) <= 0.01 + 0.15 * np.mean(scores > high)
    hallucination = min(low if is_clear else high, THRESHOLDS["hallucination"])
    if are_right:
        # A validation set has some loose translations too, which must not lift the bar above many wrong ones.
        spared = {fault: quantile(given, fault, 1 - _FLAGGED_RIGHT) for fault in THRESHOLDS}
        hallucination = max(hallucination, min(spared["hallucination"], high))
        omission = max(THRESHOLDS["omission"], spared["omission"])
        return {"hallucination": _rounded(hallucination), "omission": _rounded(omission)}
    halves = [
        (x, "".join(words[: 2 * len(words) // 3 - 1] + words[-1:])) for x, y in rows[:100] for words in [split_words(y)]
    ]
    omission = max(quantile(scoring(halves), "omission", _MISSED_HALVES), THRESHOLDS["omission"])
    return {"hallucination": _rounded(hallucination), "omission": _rounded(omission)}


def _unrelated(rows: Sequence[SentencePair]) -> list[SentencePair]:
    """Sources with the translations of others, unless the two are nearly the same."""
    words = [set(split_words(f" {source.lower()}")) for source, _ in rows]
    chance, found = random.Random(0), dict[SentencePair, None]()
    for _ in range(5 * _MOST):
        one, other = chance.sample(range(len(rows)), 2)
        if len(found) < max(60, len(rows)) and len(words[one] & words[other]) <= 0.7 * len(words[one]):
            found[rows[one][0], rows[other][1]] = None
    return list(found)


def _rounded(threshold: float) -> float:
    return float(f"{threshold:.3g}")
