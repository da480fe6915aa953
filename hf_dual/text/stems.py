"""Telling whether a word is a form of another: by Snowball's stemmers, or for other languages by spelling alone."""

import unicodedata
from functools import lru_cache

import regex
import snowballstemmer

from hf_dual.data.languages import english_name

_VOWELS = r"aeiouyàáâãäåæèéêëěìíîïòóôõöøùúûüůýąęаеёиоуыэюяіїєαεηιουω"
_LAST_VOWELS = regex.compile(rf"(?<=...)[{_VOWELS}]{{1,2}}$")
_ENDING = regex.compile(rf"[{_VOWELS}]\p{{L}}{{0,3}}|[smnj]|m[{_VOWELS}]j?|ch|[^\p{{Latin}}\p{{Cyrillic}}]{{1,3}}")
_LEAST_STEM, _LONGEST_ENDING = 3, 4


class Stemmer:
    def __init__(self, language: str) -> None:
        name = english_name(language, in_full=False).lower().partition(" ")[0]
        self.snowball = snowballstemmer.stemmer(name) if name in snowballstemmer.algorithms() else None
        self.stem, self.stems = lru_cache(2**16)(self._stem), lru_cache(2**16)(self._stems)

    def is_form(self, word: str, of: str) -> bool:
        return self.stem(of) in self.stems(word)

    def is_true_form(self, word: str, of: str) -> bool:
        """A stemmer also joins words that only begin alike, but a noun or a name keeps all of its consonants."""
        kept = _without_accents(_LAST_VOWELS.sub("", of)) if of[:1].isupper() else ""
        return self.is_form(word, of) and _without_accents(word).startswith(kept)

    def _stem(self, word: str) -> str:
        """Of a word as a glossary has it."""
        word = word.lower()
        if not word.isalpha():
            return word
        return self.snowball.stemWord(word) if self.snowball else _LAST_VOWELS.sub("", word)

    def _stems(self, word: str) -> tuple[str, ...]:
        """All that a word of a text may have, the longest first."""
        word = word.lower()
        least = (
            max(_LEAST_STEM, (len(word) + 1) // 2) if word < "\u0530" else 2
        )  # the letters of later scripts say more
        cuts = range(len(word) - 1, max(least, len(word) - _LONGEST_ENDING) - 1, -1) if not self.snowball else ()
        return word, self.stem(word), *(word[:cut] for cut in cuts if _ENDING.fullmatch(word, cut))


def _without_accents(word: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", word.lower()))
