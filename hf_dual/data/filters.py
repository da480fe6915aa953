"""Which pairs are fit to train on."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median
from typing import Self

import regex

from hf_dual.data.request import Row
from hf_dual.errors import InputError
from hf_dual.settings import Count, check

# Scripts without spaces, and about how many of their characters translate one English word.
_UNSPACED = [
    (regex.compile(r"[\p{Han}\p{Yi}]"), 2),
    (regex.compile("[\u3040-\u30ff]"), 3.5),  # Japanese kana
    (regex.compile(r"[\p{Thai}\p{Lao}]"), 5),
    # The last class is Unicode's own for the scripts of South East Asia that have no spaces.
    (regex.compile(r"[\p{Tibetan}\p{Myanmar}\p{Khmer}\p{Javanese}\p{Balinese}\p{Line_Break=SA}]"), 7),
]
UNSPACED_LETTER = regex.compile("[" + "".join(script.pattern[1:-1] for script, _ in _UNSPACED) + "]")
_WORD = regex.compile(r"[\p{L}\p{N}]\w*")
# A shorter side counts as this long in the ratio: "Yes." may well be "Ja, das stimmt so."
_RATIO_FLOOR = 3
_FEWEST_FOR_MEDIAN, _MOST_FOR_MEDIAN = 20, 10_000
_ALIKE = 1.25  # a median ratio up to this, either way, counts as 1


def count_words(text: str) -> float:
    """Words between spaces, and for a script without spaces the words that its characters are about worth."""
    if text.isascii() or not UNSPACED_LETTER.search(text):
        return len(text.replace("\u1361", " ").split())  # the mark that Ethiopic may have in place of a space
    words = 0.0
    for script, characters_per_word in _UNSPACED:
        text, characters = script.subn(" ", text)
        words += characters / characters_per_word
    return words + len(_WORD.findall(text))


@dataclass(frozen=True)
class RowFilter:
    """For pairs and for single sentences. A limit of 0 is no limit; a row with an empty side is always dropped."""

    max_words: Count = 50
    max_length_ratio: float = 3.0
    deduplicate: bool = False
    drops_slips: bool = True  # the stretches in which one side has slipped against the other
    usual_ratio: float = 1.0  # the target's words for each of the source's; the limit is relative to it

    def __post_init__(self) -> None:
        check(self)
        if not (self.max_length_ratio == 0 or self.max_length_ratio >= 1):
            raise InputError(f"--max_length_ratio must be 1 or more, or 0 for no limit; it is {self.max_length_ratio}.")

    def fitted(self, rows: Iterable[Row]) -> Self:
        """With the `usual_ratio` of a corpus, from its first rows."""
        if not self.max_length_ratio:
            return self
        lengths = ([count_words(sentence) for sentence in row] for row in islice(rows, _MOST_FOR_MEDIAN))
        ratios = [pair[1] / pair[0] for pair in lengths if len(pair) == 2 and min(pair) and max(pair) > _RATIO_FLOOR]
        usual = median(ratios) if len(ratios) >= _FEWEST_FOR_MEDIAN else 1
        return replace(self, usual_ratio=1 if 1 / _ALIKE <= usual <= _ALIKE else usual)

    def reason_to_drop(self, row: Row) -> str | None:
        if not all(row):
            return "with an empty side"
        lengths = [count_words(sentence) for sentence in row]
        if self.max_words and max(lengths) > self.max_words:
            return f"with more than {self.max_words} words (--max_words)"
        if self.usual_ratio != 1:  # count both sides in the words of the one that usually has fewer
            lengths = [lengths[0] * min(1, self.usual_ratio), lengths[1] / max(1, self.usual_ratio)]
        if self.max_length_ratio and max(lengths) > self.max_length_ratio * max(min(lengths), _RATIO_FLOOR):
            return f"with a length ratio above {self.max_length_ratio:g} (--max_length_ratio)"
        return None

    def apply(self, rows: Iterable[Row], dropped: Counter[str], seen: set[int] | None = None) -> Iterator[Row]:
        """The rows to keep; the others are counted in `dropped`, by reason. Corpora may share what is `seen`."""
        seen = set() if seen is None else seen  # 64-bit hashes, a fraction of the size of the text
        for row in rows:
            reason = self.reason_to_drop(row)
            if not reason and self.deduplicate:
                if (key := hash(tuple(unicodedata.normalize("NFC", sentence) for sentence in row))) in seen:
                    reason = "as duplicates (--deduplicate)"
                seen.add(key)
            if reason:
                dropped[reason] += 1
            else:
                yield row


def describe_drops(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "none"
