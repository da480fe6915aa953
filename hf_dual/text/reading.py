"""Giving a model its text in the form that it knows. Its tokenizer and its lexicon tell which form that is."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import groupby
from string import ascii_lowercase

import regex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.languages import usual_letters
from hf_dual.data.words import Words, plain
from hf_dual.models.texts import TextDirection

Range = tuple[int, int]  # of words; a point lies between two, and its range is empty

_PLAINER = dict.fromkeys("‘’‚‛ʼ′‹›", "'") | dict.fromkeys("“”„‟«»″", '"') | dict.fromkeys("‐‑‒–—―−", "-")
_APOSTROPHE = regex.compile(r"(?<=\p{L})[`´](?=\p{L})")
_WORD = regex.compile(rf"(?:(?!{UNSPACED_LETTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])+|\X")
_LEAST_SHOUTED = 4  # letters; a shorter word in capitals is more likely to be an abbreviation
_UNKNOWN = 1000  # the tokens of a text that has `<unk>` among them


class Reader:
    def __init__(self, direction: TextDirection) -> None:
        self.direction = direction
        self._tokens = lru_cache(maxsize=2**16)(self._count_tokens)
        self._character = lru_cache(maxsize=2**14)(self._familiar_character)

    def spelt(self, text: str) -> str:
        """With plainer marks and letters for those that the model has hardly seen."""
        text = _APOSTROPHE.sub("'", plain(text))
        return text if text.isascii() else "".join(map(self._character, text))

    def unreadable(self, text: str) -> Iterator[tuple[int, int]]:
        """The words and marks in which the tokenizer would read `<unk>`, with or without their capitals."""
        unknown = {one for one in set(text) if not one.isspace() and self._is_unknown(self.spelt(one).lower())}
        return (word.span() for word in _WORD.finditer(text if unknown else "") if not unknown.isdisjoint(word[0]))

    def recased(self, words: Words) -> tuple[Words, list[Range]]:
        """In their usual case, and the stretches that were in capitals."""
        cased = [index for index, word in enumerate(words) if word.lstrip().isalpha() and word.lower() != word.upper()]
        long = [index for index in cased if len(words[index].lstrip()) >= _LEAST_SHOUTED]
        is_shouted = bool(long or len(cased) > 1) and all(words[index].isupper() for index in cased)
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
            if self._is_unknown(form):  # as T5 lacks Ö, but has ö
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

    def _commonest(self, *forms: str) -> str:
        return max(forms, key=lambda form: (self._count(form), -self._tokens(f" {form}")))

    def _count(self, word: str) -> int:
        return self.direction.lexicon.counts.get(word, 0) if self.direction.lexicon else 0

    def _is_a_word(self, word: str) -> bool:
        return bool(self._count(word)) or self._tokens(f" {word}") == 1

    def _is_unknown(self, text: str) -> bool:
        """Any byte has a token in our own vocabularies, but the lexicon tells which letters the model has met."""
        if self._letters and not self._letters.issuperset(one for one in text.lower() if one.isalpha()):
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
        if plainer == character or " " in plainer:
            return character
        return character if min(self._tokens(character), self._tokens(f" {character}")) <= 1 else plainer

    def _count_tokens(self, text: str) -> int:
        """That it adds to a sentence."""
        start, whole = self.direction.token_ids(["a", f"a{text}"], special=False, eos=False)
        return _UNKNOWN if self.direction.unk in whole and self.direction.unk not in start else len(whole) - len(start)
