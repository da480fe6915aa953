"""What is usual in a language, as its training text shows it. The rules of `hf_dual.text` follow this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import regex

from hf_dual.data.filters import count_words
from hf_dual.data.words import text_length

EITHER = ".,"  # as the decimal mark of a text that has both
_FEWEST_WORDS = 12, 20  # the lowest `usual_words` and `most_words`, since shorter pieces lose too much context
_FEWEST_CASES, _MAJORITY = 10, 0.8  # that settle a choice between two spellings
_COMMON = 0.02  # of the sentences, in which a sign must occur to be a part of the language's writing
_DECIMAL = regex.compile(r"(?<![\d.,:])\d+([.,])\d(?![\d.,])")  # with one decimal, it is neither a time nor thousands
_THOUSANDS = regex.compile(r"\d([.,])\d00(?!\d)")
_SENTENCE_GAP = regex.compile(r"(?<=\p{L})[。！？]( ?)(?=\p{L})")
_DIGIT_AS_LETTER = regex.compile(r"(?<=\p{Ll})\d(?!\d)|(?<!\d)\d(?=\p{Ll}{3})")
_CASED = 0.2  # of the sentences, which have capitals in a language that uses them
_QUOTATION = regex.compile(r'(?<![^\s\p{Lo}：，(])(["“„«»”「])[^"“„«»”「」\n]+(["”“»«」])')


@dataclass(frozen=True)
class Conventions:
    """The defaults are for a model whose training text is not known."""

    usual_words: float = 25  # nine in ten training sentences are no longer
    most_words: float = 60  # hardly any is longer
    mean_length: float = 0  # by `text_length`; 0 if it is not known
    decimal_mark: str = ""  # nothing if the text has too few numbers to tell
    letter_digits: str = ""  # those that spell a sound, as the 7 of "Ti7" does
    has_capitals: bool = True
    is_in_capitals: bool = False  # whether whole sentences usually are, as Unicode sees those of Cherokee
    wide_stop_gap: str = ""  # what follows a full-width mark such as 。 within a line
    quotes: str = ""  # the opening and the closing mark of a quotation
    marks: str = ""  # that are syntax to a program and punctuation here, as | is in much Hindi text

    @classmethod
    def of(cls, sentences: Sequence[str]) -> Self:
        words, common = sorted(map(count_words, sentences)), max(_FEWEST_CASES, _COMMON * len(sentences))
        digits = Counter(digit for sentence in sentences for digit in set(_DIGIT_AS_LETTER.findall(sentence)))
        marks = Counter(mark for sentence in sentences for mark in "|`\\" if mark in sentence)
        text = "\n".join(sentences)
        points = [{",": ".", ".": ","}[mark] for mark in _THOUSANDS.findall(text)]
        return cls(
            usual_words=max(_FEWEST_WORDS[0], round(words[int(0.9 * len(words))])),
            most_words=max(_FEWEST_WORDS[1], round(words[int(0.998 * len(words))])),
            mean_length=round(fmean(map(text_length, sentences)), 1),
            decimal_mark=_prevailing(_DECIMAL.findall(text) + points, EITHER),
            letter_digits="".join(sorted(digit for digit, count in digits.items() if count >= common)),
            has_capitals=fmean(map(_has_capitals, sentences)) > _CASED,
            is_in_capitals=fmean(map(str.isupper, sentences)) > 0.5,
            wide_stop_gap=_prevailing(_SENTENCE_GAP.findall(text)),
            quotes=_prevailing(["".join(both) for both in _QUOTATION.findall(text)]),
            marks="".join(sorted(mark for mark, count in marks.items() if count >= common)),
        )

    def with_lengths_of(self, other: "Conventions") -> Self:
        """For a model that has learnt from the `other` text too, and so can read the sentences of both."""
        usual, most = max(self.usual_words, other.usual_words), max(self.most_words, other.most_words)
        return replace(self, usual_words=usual, most_words=most)


def _has_capitals(sentence: str) -> bool:
    """Not only in a few foreign names."""
    letters = [letter for letter in sentence if letter.isalpha()]
    cased = [letter for letter in letters if letter.lower() != letter.title()]
    return 2 * len(cased) > len(letters) and any(map(str.isupper, cased))


def _prevailing(spellings: list[str], mixed: str = "") -> str:
    if len(spellings) < _FEWEST_CASES:
        return ""
    ((spelling, count),) = Counter(spellings).most_common(1)
    return spelling if count >= _MAJORITY * len(spellings) else mixed
