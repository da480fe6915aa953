"""Giving a model its text in the form that it knows. Its tokenizer and its lexicon tell which form that is."""

import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from itertools import groupby
from string import ascii_lowercase

import regex

from hf_dual.data.conventions import Conventions
from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.languages import usual_letters
from hf_dual.data.words import Words, plain
from hf_dual.models.base import BaseDirection
from hf_dual.text.rules import Rule

Range = tuple[int, int]  # of words; a point lies between two, and its range is empty

_PLAINER = dict.fromkeys("‘’‚‛ʼ′‹›", "'") | dict.fromkeys("“”„‟«»″", '"') | dict.fromkeys("‐‑‒–—―−", "-")
_APOSTROPHE = regex.compile(r"(?<=\p{L})[`´](?=\p{L})")
_WORD = regex.compile(rf"(?:(?!{UNSPACED_LETTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])+|\X")
_LEAST_SHOUTED = 4  # letters; a shorter word in capitals is more likely to be an abbreviation
_LONGEST_ACRONYM = 5
_UNKNOWN = 1000  # the tokens of a text that has `<unk>` among them


class Reader:
    """The `conventions` are those of the source language."""

    def __init__(self, direction: BaseDirection, conventions: Conventions, rules_off: Collection[str] = ()) -> None:
        self.direction, self.conventions, self.rules_off = direction, conventions, rules_off
        self._tokens = lru_cache(maxsize=2**16)(self._count_tokens)
        self._character = lru_cache(maxsize=2**14)(self._familiar_character)

    def spelt(self, text: str) -> str:
        """With plainer marks and letters for those that the model has hardly seen."""
        if Rule.CHARACTERS in self.rules_off:
            return plain(text)
        text = plain(text) if "`" in self.conventions.marks else _APOSTROPHE.sub("'", plain(text))
        return text if text.isascii() else "".join(map(self._character, text))

    def unreadable(self, text: str) -> Iterator[tuple[int, int]]:
        """The words and marks in which the tokenizer would read `<unk>`, with or without their capitals."""
        unknown = {
            character
            for character in set(text)
            if not character.isspace() and self._is_unknown(self.spelt(character).lower())
        }
        if Rule.CHARACTERS in self.rules_off:  # what the tokenizer cannot even copy is carried over all the same
            unknown = {character for character in unknown if self._tokens(character) == _UNKNOWN}
        return (word.span() for word in _WORD.finditer(text if unknown else "") if not unknown.isdisjoint(word[0]))

    def recased(self, words: Words) -> tuple[Words, list[Range]]:
        """In their usual case, and the stretches that were in capitals."""
        if Rule.CAPITALS in self.rules_off or self.conventions.is_in_capitals:
            return words, []
        cased = [index for index, word in enumerate(words) if word.lstrip().isalpha() and word.lower() != word.upper()]
        if 2 * len(cased) <= sum(word.lstrip()[:1].isalpha() for word in words):  # names amid a script without case
            return words, []
        long = [index for index in cased if len(words[index].lstrip()) >= _LEAST_SHOUTED]
        is_shouted = bool(long or len(cased) > 1) and self._is_shouted([words[n].lstrip() for n in cased])
        is_title = len(long) >= 3 and all(words[index].istitle() for index in long)
        usual, shouted = list(words), set[int]()
        for index in cased:
            word = words[index].lstrip()
            form = word
            if is_shouted:
                form = self._commonest(word.lower(), word.capitalize(), word)
            elif (word.isupper() and index in long) or (is_title and word.istitle() and index != cased[0]):
                form = self._commonest(word, word.lower(), word.capitalize())
                form = form if self._is_a_word(form) else word
            if word.isupper() and form != word:
                shouted.add(index)
                form = form.capitalize() if index == cased[0] else form
            if self._is_unknown(form) and not self._is_unknown(form.lower()):  # as T5 lacks Ö, but has ö
                form = form.lower()
            usual[index] = words[index][: -len(word)] + form
        if is_shouted:
            return usual, [(0, len(words))]
        runs = (list(run) for is_in, run in groupby(range(len(words)), shouted.__contains__) if is_in)
        return usual, [(run[0], run[-1] + 1) for run in runs]

    @cached_property
    def unknown_capitals(self) -> list[str]:
        """Those of the target language that the tokenizer has only as small letters."""
        capitals = sorted({letter.upper() for letter in usual_letters(self.direction.target_lang)})
        return [letter for letter in capitals if self._is_unknown(letter) and not self._is_unknown(letter.lower())]

    def _is_shouted(self, cased: list[str]) -> bool:
        """Not if all its words usually have only capitals, as abbreviations do."""
        if not all(map(str.isupper, cased)):
            return False
        usual = {word: self._commonest(word, word.lower(), word.capitalize()) for word in cased}
        return any(
            form != word and (self._is_a_word(form) or (len(word) > _LONGEST_ACRONYM and self._has_small_letters(word)))
            for word, form in usual.items()
        )

    def _has_small_letters(self, word: str) -> bool:
        """Whether the tokenizer has met them, and so has a token for each."""
        return all(self._tokens(letter) == 1 for letter in word.lower())

    def _commonest(self, *forms: str) -> str:
        return max(forms, key=lambda form: (self._count(form), -self._tokens(f" {form}")))

    def _count(self, word: str) -> int:
        return self.direction.lexicon.counts.get(word, 0) if self.direction.lexicon else 0

    def _is_a_word(self, word: str) -> bool:
        return bool(self._count(word)) or self._tokens(f" {word}") == 1

    def _is_unknown(self, text: str) -> bool:
        """Any byte has a token in our own vocabularies, but the lexicon tells which letters the model has met."""
        if self._letters and not self._letters.issuperset(
            character for character in text.lower() if character.isalpha()
        ):
            return True
        return any(self._tokens(character) == _UNKNOWN for character in text)

    @cached_property
    def _letters(self) -> set[str]:
        lexicon = self.direction.lexicon
        return {*"".join(lexicon.counts).lower(), *ascii_lowercase} if lexicon else set()

    def _familiar_character(self, character: str) -> str:
        plainer = _PLAINER.get(character, character)
        if character.isalpha() or character.isdecimal() or unicodedata.category(character).startswith("P"):
            plainer = unicodedata.normalize("NFKC", plainer)
        if plainer == character or " " in plainer or character in self._letters:  # as Thai's ำ is, which NFKC splits
            return character
        ours, theirs = (min(self._tokens(text), self._tokens(f" {text}")) for text in (character, plainer))
        return plainer if ours > 1 and theirs <= ours else character

    def _count_tokens(self, text: str) -> int:
        """That it adds to a sentence."""
        start, whole = self.direction.token_ids(["a", f"a{text}"], special=False, eos=False)
        return _UNKNOWN if self.direction.unk in whole and self.direction.unk not in start else len(whole) - len(start)
