"""Which pairs are fit to train on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hf_dual.data.corpus import Pair

# Scripts without spaces, and about how many of their characters make a word.
_UNSPACED = [
    (re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"), 2),  # Chinese, Japanese
    (re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"), 4),  # Thai, Lao, Burmese, Khmer
]
_ANY_UNSPACED = re.compile("[" + "".join(script.pattern[1:-1] for script, _ in _UNSPACED) + "]")
_WORD = re.compile(r"\w+")
# A shorter side counts as this long in the ratio: "Yes." may well be "Ja, das stimmt so."
_RATIO_FLOOR = 3


def count_words(text: str) -> float:
    """Words between spaces; two Chinese or Japanese characters count as a word, as do four Thai ones."""
    if text.isascii() or not _ANY_UNSPACED.search(text):
        return len(text.split())
    words = 0.0
    for script, characters_per_word in _UNSPACED:
        text, characters = script.subn(" ", text)
        words += characters / characters_per_word
    return words + len(_WORD.findall(text))


@dataclass(frozen=True)
class PairFilter:
    """A limit of 0 is no limit."""

    max_words: int = 50
    max_length_ratio: float = 3.0

    def reason_to_drop(self, pair: Pair) -> str | None:
        shorter, longer = sorted(map(count_words, pair))
        if not shorter:
            return "with an empty side"
        if self.max_words and longer > self.max_words:
            return f"with more than {self.max_words} words (--max_words)"
        if self.max_length_ratio and longer > self.max_length_ratio * max(shorter, _RATIO_FLOOR):
            return f"with a length ratio above {self.max_length_ratio:g} (--max_length_ratio)"
        return None

    def apply(self, pairs: Iterable[Pair], dropped: Counter[str]) -> Iterator[Pair]:
        for pair in pairs:
            if reason := self.reason_to_drop(pair):
                dropped[reason] += 1
            else:
                yield pair


def describe_drops(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "none"
