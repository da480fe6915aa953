"""A direction's lexicon, and lexicon substitution.

A small model cannot remember a word that it has seen twice, but it soon learns to copy a word and to inflect it. So a
rare word of the source is replaced by its likeliest translation, much as Dinu et al. (2019) give a model its terms.
The lexicon holds single words in the order of the alphabet, so no sentence can be read from it.
"""

import random
import re
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, Self

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.words import Words, is_mark, plain, split_words
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.forms import Forms
from hf_dual.phrases.segmenter import Segmenter

_LONG_NUMBER = re.compile(r"\d(?:\W?\d){3}")
_RARE = 10  # a word that has been seen more often is the model's to translate
_LONGEST = 3  # words of a translation
_KEPT = 5  # translations of a word
_MOST_GUESSES = 50_000  # for unknown words, that are remembered
_TRUE_SHARE = 0.3  # of the substitutions in training, which are right whatever the other sentences say


class Lexicon:
    def __init__(self, counts: dict[str, int], translations: dict[str, dict[str, int]]) -> None:
        self.counts, self.translations = counts, translations  # of each word; its commonest translation comes first
        self._guesses: dict[str, str | None] = {}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @classmethod
    def of(cls, corpus: AlignedCorpus, earlier: "Lexicon | None" = None, others: Counter[str] | None = None) -> Self:
        """`others` are the counts of the words in the sentences that were not aligned."""
        counts, found = Counter[str](earlier.counts if earlier else {}), defaultdict[str, Counter[str]](Counter)
        counts.update({word: count for word, count in (others or {}).items() if _is_word(word)})
        for word, translations in earlier.translations.items() if earlier else ():
            found[word].update(translations)
        for (source, target), links in zip(*corpus, strict=True):
            counts.update(word for word in map(str.lstrip, source) if _is_word(word))
            linked = defaultdict[int, list[int]](list)
            for i, j in links:
                linked[i].append(j)
            for i, places in linked.items():
                word, translation = source[i].lstrip(), target[min(places) : max(places) + 1]
                is_whole = len(translation) > 1 and _word_count(translation) == _word_count(target)
                if (
                    _is_word(word)
                    and _is_word(translation[0].lstrip())
                    and len(translation) <= _LONGEST
                    and not is_whole
                ):
                    found[word]["".join(translation).lstrip()] += 1
        ranked = {word: dict(found[word].most_common(_KEPT)) for word in sorted(found)}
        return cls(dict(sorted(counts.items())), ranked)

    def as_json(self) -> dict[str, Any]:
        """It may be published, so no translation with a long number in it goes along."""
        kept = {
            word: {text: count for text, count in own.items() if not _LONG_NUMBER.search(text)}
            for word, own in self.translations.items()
        }
        return {"counts": self.counts, "translations": {word: own for word, own in kept.items() if own}}

    def substituted(self, source: str) -> str:
        return self._replaced(source, self._translation)

    def substituted_in_training(self, source: str, target: str, rng: random.Random) -> str:
        """Mostly as if the corpus had not held this sentence, or the model would trust every substitution."""
        target = plain(target)

        def translate(word: str) -> str:
            translations = self.translations.get(word, {})
            right = max((option for option in translations if option in target), key=len, default=None)
            if right and rng.random() < _TRUE_SHARE:
                return right
            others = [(count - (option == right), option) for option, count in translations.items()]
            if others and max(others)[0]:
                return max(others)[1]
            return word if word in target else self._of_another_form(word) or right or word

        return self._replaced(source, translate)

    def _translation(self, word: str) -> str:
        return next(iter(self.translations.get(word, ())), None) or self._of_another_form(word) or word

    def _replaced(self, source: str, translate: Any) -> str:
        words = self.segmenter.split(plain(source))
        for index, spaced in enumerate(words):
            word = spaced.lstrip()
            if self.counts.get(word, 0) <= _RARE and _is_word(word):
                space, translation = spaced[: -len(word)], translate(word)
                # Or it would run into the word before it, which may be a translation too.
                if (
                    self.segmenter.has_words
                    and index
                    and translation != word
                    and not UNSPACED_LETTER.match(translation)
                ):
                    space = " "
                words[index] = space + translation
        return "".join(words)

    def _of_another_form(self, word: str) -> str | None:
        if (known := self._guesses.get(word, "")) != "":
            return known
        forms = [] if any(map(str.isdigit, word)) else self.forms.of(word)  # h264 is no form of h265
        guess = next((next(iter(self.translations[form])) for form in forms), None)
        if len(self._guesses) > len(self.counts) + _MOST_GUESSES:
            self._guesses.clear()
        self._guesses[word] = guess
        return guess

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.counts)

    @cached_property
    def units(self) -> dict[str, int]:
        """The counts of what `split_words` gives, which in a script without spaces is letters."""
        letters = Counter(
            letter for word, count in self.segmenter.counts.items() for letter in split_words(word) * count
        )
        return {word: count for word, count in self.counts.items() if word not in self.segmenter.counts} | letters

    @cached_property
    def forms(self) -> Forms:
        return Forms({word: self.counts[word] for word in self.translations})


def _is_word(word: str) -> bool:
    """Not a mark, a number or a placeholder such as X1. A single digit may spell a sound, as in "Ti7"."""
    if word.isalpha() or not any(map(str.isdigit, word)):
        return word[:1].isalpha()
    return word[0].isalpha() and any(map(str.islower, word)) and not re.search(r"\d\d", word)


def _word_count(words: Words) -> int:
    return sum(not is_mark(word) for word in words)
