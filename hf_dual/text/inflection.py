"""Telling whether a word is an inflected form of a term: by simplemma's dictionaries, or else by its spelling."""

from collections.abc import Container
from functools import lru_cache
from itertools import takewhile

import regex
import simplemma
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from hf_dual.data.languages import parse_tag

_VOWELS = r"aeiouyàáâãäåæèéêëěìíîïòóôõöøùúûüůýąęаеёиоуыэюяіїєαεηιουω"
_LAST_VOWELS = regex.compile(rf"(?<=...)[{_VOWELS}]{{1,2}}$")
_ENDING = regex.compile(rf"[{_VOWELS}]\p{{L}}{{0,3}}|[smnj]|m[{_VOWELS}]j?|ch|[^\p{{Latin}}\p{{Cyrillic}}]{{1,3}}")
_LEAST_STEM, _LONGEST_ENDING = 3, 4
_DICTIONARIES = {"bs": "hbs", "hr": "hbs", "sr": "hbs", "no": "nb", "fil": "tl"}  # where the codes differ


class Inflection:
    """Of one language. `seen` are the words of the training text, which exist whether or not a dictionary has them."""

    def __init__(self, language: str, seen: Container[str] = ()) -> None:
        code = tag.language if (tag := parse_tag(language)) else ""
        self.code, self.seen = _DICTIONARIES.get(code, code), seen
        self.has_dictionary = self.code in SUPPORTED_LANGUAGES
        self.lemma, self.keys = lru_cache(2**16)(self._lemma), lru_cache(2**16)(self._keys)

    def is_form(self, word: str, term: str, is_in_phrase: bool = False) -> bool:
        """For certain. "book" is no form of "booking", nor "glass" of "glasses", though "rote" is of "roten Karte"."""
        small, own = word.lower(), term.lower()
        if small == own:
            return True
        if not (lemma := self.lemma(word)):
            return _stem(term) in _stems(word) and not (self.has_dictionary and own.startswith(small))
        agrees = is_in_phrase and self.code != "en"
        return lemma == own or (lemma == self.lemma(term) and (agrees or small.startswith(own)))

    def may_be_form(self, word: str, term: str, is_in_phrase: bool = False) -> bool:
        """A dictionary gives each word one lemma, so it misses the verb that is spelt like a noun."""
        shared = sum(takewhile(bool, map(str.__eq__, word.lower(), term.lower())))
        is_alike = shared >= max(_LONGEST_ENDING, len(term) - 2) and len(word) - shared <= _LONGEST_ENDING
        return self.is_form(word, term, is_in_phrase) or (is_alike and word.isalpha() and self.exists(word))

    def exists(self, word: str) -> bool:
        return word in self.seen or word.lower() in self.seen or bool(self.lemma(word))

    def _lemma(self, word: str) -> str | None:
        if self.has_dictionary and word[:1].isalpha() and simplemma.is_known(word, self.code, low_memory=True):
            return simplemma.lemmatize(word, self.code, low_memory=True).lower()
        return None

    def _keys(self, word: str) -> frozenset[str]:
        """A word and each of its forms have one of these in common."""
        return frozenset([*_stems(word), self.lemma(word) or word.lower()])


def _stem(word: str) -> str:
    """Of a word as a glossary has it."""
    return _LAST_VOWELS.sub("", word.lower()) if word.isalpha() else word.lower()


def _stems(word: str) -> tuple[str, ...]:
    """All that a word of a text may have."""
    word = word.lower()
    least = max(_LEAST_STEM, (len(word) + 1) // 2) if word < "\u0530" else 2  # the letters of later scripts say more
    cuts = range(len(word) - 1, max(least, len(word) - _LONGEST_ENDING) - 1, -1)
    return word, _stem(word), *(word[:cut] for cut in cuts if _ENDING.fullmatch(word, cut))
