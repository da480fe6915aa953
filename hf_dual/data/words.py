"""Cutting a sentence into words, in any script, so that it can be put together again."""

import unicodedata
from collections.abc import Iterable

import regex

from hf_dual.data.filters import UNSPACED_LETTER

Words = list[str]

_WORD = regex.compile(rf"\s*(?:(?:(?!{UNSPACED_LETTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])+|\X)")
# Soft hyphens and marks of direction. Joiners spell words, and so may a zero-width space in a script without spaces.
INVISIBLE = regex.compile(
    rf"[\xad\u061c\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|(?<!{UNSPACED_LETTER.pattern})\u200b"
)
_ODD_SPACE = regex.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")
_DENSE = {regex.compile(r"\p{Han}"): 3.0, regex.compile(r"[\p{Hangul}\p{Ethiopic}]"): 2.0}


def split_words(text: str) -> Words:
    """Words and marks, each with the space before it. In a script without spaces, each letter counts as a word."""
    return _WORD.findall(text.strip())


def composed(texts: Iterable[str]) -> list[str]:
    """In Unicode's composed form (NFC), in which the models read and write."""
    return [unicodedata.normalize("NFC", text) for text in texts]


def plain(text: str) -> str:
    """As every model meets it, in training as in use: composed, with ordinary spaces and without invisible marks."""
    return text if text.isascii() else unicodedata.normalize("NFC", _ODD_SPACE.sub(" ", INVISIBLE.sub("", text)))


def tidy(text: str) -> str:
    """`plain`, and with single spaces between its words alone."""
    return " ".join(plain(text).split())


def text_length(text: str) -> float:
    """In Latin letters, of which a character of a denser script is worth several."""
    if text.isascii():
        return max(1, len(text))
    return len(text) + sum((worth - 1) * len(script.findall(text)) for script, worth in _DENSE.items())


def is_mark(word: str) -> bool:
    """Whether it is punctuation or a symbol."""
    return not word.lstrip()[:1].isalnum()
