"""Which pairs are fit to train on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hf_dual.data.request import Row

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
class RowFilter:
    """For pairs and for single sentences. A limit of 0 is no limit; a row with an empty side is always dropped."""

    max_words: int = 50
    max_length_ratio: float = 3.0
    deduplicate: bool = False

    def reason_to_drop(self, row: Row) -> str | None:
        if not all(row):
            return "with an empty side"
        lengths = [count_words(sentence) for sentence in row]
        if self.max_words and max(lengths) > self.max_words:
            return f"with more than {self.max_words} words (--max_words)"
        if self.max_length_ratio and max(lengths) > self.max_length_ratio * max(min(lengths), _RATIO_FLOOR):
            return f"with a length ratio above {self.max_length_ratio:g} (--max_length_ratio)"
        return None

    def apply(self, rows: Iterable[Row], dropped: Counter[str]) -> Iterator[Row]:
        """The rows to keep; the others are counted in `dropped`, by reason."""
        seen: set[int] = set()  # 64-bit hashes, a fraction of the size of the text
        for row in rows:
            if reason := self.reason_to_drop(row):
                dropped[reason] += 1
            elif self.deduplicate and hash(row) in seen:
                dropped["as duplicates (--deduplicate)"] += 1
            else:
                if self.deduplicate:
                    seen.add(hash(row))
                yield row


def describe_drops(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "none"
