"""Cutting a sentence into words, in any script, so that it can be put together again."""

import unicodedata
from collections.abc import Iterable

import regex

from hf_dual.data.filters import UNSPACED_LETTER

Words = list[str]

_WORD = regex.compile(rf"\s*(?:(?:(?!{UNSPACED_LETTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])+|\X)")


def split_words(text: str) -> Words:
    """Words and marks, each with the space before it. In a script without spaces, each letter counts as a word."""
    return _WORD.findall(text.strip())


def composed(texts: Iterable[str]) -> list[str]:
    """In Unicode's composed form (NFC), in which the models read and write."""
    return [unicodedata.normalize("NFC", text) for text in texts]


def is_mark(word: str) -> bool:
    """Whether it is punctuation or a symbol."""
    return not word.lstrip()[:1].isalnum()
