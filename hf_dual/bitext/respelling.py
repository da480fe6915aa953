"""Turning the text of a related language into that of the wanted one, word by word.

A word of the relative becomes the known word that fits best by its spelling, its frequency, its neighbours and its
translations, or else what the spelling rules make of it. The words so found give better rules, several times over.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.sparse import csr_array

from hf_dual.bitext.spelling_rules import SpellingRules
from hf_dual.bitext.word_model import bags_of_words
from hf_dual.data.request import SentencePair
from hf_dual.data.words import plain, split_words

_ROUNDS, _TAUGHT = 3, 6000  # and the commonest words of the relative, from which the rules are learnt
_COMMON, _NEIGHBOURS = (
    2500,
    600,
)  # words that have enough text to be compared by their use, and those that they stand by
_NEAREST = 8  # known words that are compared with a word by their spelling
_LONGEST = 30  # letters of a word that is respelt
# In nats: for being a known word, for each factor of e between the frequencies, and for being used just alike.
_KNOWN, _FREQUENCY, _USE = 4.0, 1.5, 60.0
_FEW = 20  # uses of a word, at which their likeness counts half
_TRANSLATIONS = 0.25  # how much like translations count, beside like neighbours
_LEAST_FREE = 0.05  # of a word's uses, which are left to any word however many others have become it
_IRREGULAR = -9.0  # the least that the spelling counts for a word that is used alike

Text = list[list[str]]


def respelt(related: Sequence[SentencePair], pairs: Sequence[SentencePair], text: Iterable[str]) -> list[SentencePair]:
    """The `related` rows, with their second side in the spelling of the `pairs`' second side and of the `text`."""
    theirs, ours = [_words(row[1]) for row in related], [*map(_words, chain((row[1] for row in pairs), text))]
    matcher = _Matcher(theirs, ours, _by_translations(related, pairs))
    spelling = matcher.spelling()

    def written(word: str, other_side: str) -> str:
        bare = word.lstrip()
        if (new := spelling.get(bare.lower())) is None or (len(bare) > 2 and not bare.islower() and bare in other_side):
            return word  # which may be a name
        new = new if bare.islower() else new.upper() if bare[1:].isupper() else new.capitalize()
        return word[: -len(bare)] + new

    return [(known, "".join(written(word, known) for word in split_words(plain(own)))) for known, own in related]


def _words(text: str) -> list[str]:
    return [word.lstrip() for word in split_words(plain(text).lower())]


def _is_spelt(word: str) -> bool:
    return word[:1].isalpha() and len(word) <= _LONGEST and not any(map(str.isdigit, word))


class _Likeness(NamedTuple):
    lead: float  # over the words that are used less alike
    is_mutual: bool


class _Matcher:
    def __init__(self, theirs: Text, ours: Text, translations: tuple[csr_array, csr_array] | None) -> None:
        self.their_counts, self.our_counts = (Counter(chain.from_iterable(text)) for text in (theirs, ours))
        self.scale = self.our_counts.total() / max(1, self.their_counts.total())
        self.their_common, self.our_common = (
            [word for word, _ in counts.most_common(_COMMON)] for counts in (self.their_counts, self.our_counts)
        )
        self.their_bigrams, self.our_bigrams = (
            Counter(chain.from_iterable(map(pairwise, text))) for text in (theirs, ours)
        )
        self.alphabet = set("".join(self.our_counts))
        self.near = defaultdict[str, list[str]](list)
        for word in filter(_is_spelt, self.our_counts):
            for key in _less_a_letter(word):
                self.near[key].append(word)
        self.translated_alike = None
        if translations:
            sides = zip((theirs, ours), (self.their_common, self.our_common), translations, strict=True)
            self.translated_alike = _cosines(*(_associations(*side) for side in sides))

    def spelling(self) -> dict[str, str]:
        words = [word for word, _ in self.their_counts.most_common() if _is_spelt(word)]
        rules, found = SpellingRules([], self.alphabet), dict[str, str]()
        for number in range(_ROUNDS + 1):
            alike, self.found, self.taken = self._used_alike(found), found, Counter[str]()
            for word, other in found.items():
                self.taken[other] += self.their_counts[word]
            # While the rules are learnt, they must not vouch for their own guesses.
            some, guesses = (words, True) if number == _ROUNDS else (words[:_TAUGHT], False)
            found = {word: best for word in some if (best := self._best(word, rules, alike.get(word, {}), guesses))}
            if not guesses:
                rules = SpellingRules(found.items(), self.alphabet, rules)
        return found

    def _best(self, word: str, rules: SpellingRules, alike: dict[str, _Likeness], guesses: bool) -> str | None:
        guess, expected = rules.rewritten(word), self.scale * self.their_counts[word]
        keys = _less_a_letter(guess) + _less_a_letter(word)
        near = [*dict.fromkeys(other for key in keys for other in self.near.get(key, ()))]
        near = sorted(near, key=partial(Levenshtein.distance, guess))[:_NEAREST]

        may_jump = (
            not 0.5 < (self.our_counts[guess] + 0.5) / (expected + 0.5) < 2
        )  # or else the regular form accounts for it

        def score(other: str) -> float:
            count, spelling = self.our_counts[other], rules.log_p(word, other)
            lead, is_mutual = alike.get(other, (0.0, False))
            seen = min(count, self.their_counts[word])
            use = _USE * lead * seen / (seen + _FEW) + (
                max(spelling, _IRREGULAR) if is_mutual and may_jump else spelling
            )
            taken = self.scale * self.taken[other] - expected * (self.found.get(word) == other)  # by other words
            free = max(count - taken, _LEAST_FREE * count)
            return use + _KNOWN * bool(count) - _FREQUENCY * abs(math.log((free + 0.5) / (expected + 0.5)))

        return max(dict.fromkeys([*[guess] * guesses, *near, *alike]), key=score, default=None)

    def _used_alike(self, found: dict[str, str]) -> dict[str, dict[str, _Likeness]]:
        """For each common word of the relative, the few of ours that are used most like it, with how much so."""
        neighbours = {word: number for number, word in enumerate(self.our_common[:_NEIGHBOURS])}
        translated = {
            word: neighbours[own] for word in self.their_counts if (own := found.get(word, word)) in neighbours
        }
        likeness = _cosines(
            _contexts(self.their_bigrams, self.their_common, translated),
            _contexts(self.our_bigrams, self.our_common, neighbours),
        )
        if self.translated_alike is not None:
            likeness += _TRANSLATIONS * self.translated_alike
        likeness[:, [not _is_spelt(word) for word in self.our_common]] = 0
        best = np.argsort(-likeness, axis=1, kind="stable")[:, :5].tolist()
        leads, closest = (
            likeness - np.take_along_axis(likeness, np.array(best)[:, -1:], axis=1),
            likeness.argmax(axis=0),
        )
        # Only two words that are each other's first choice may be spelt quite differently.
        return {
            word: {
                self.our_common[other]: _Likeness(lead, other == own[0] and closest[other] == number)
                for other in own
                if (lead := float(leads[number, other])) > 0
            }
            for number, (word, own) in enumerate(zip(self.their_common, best, strict=True))
        }


def _less_a_letter(word: str) -> list[str]:
    """Two words that share one of these are at most two edits apart."""
    return [word, *(word[:at] + word[at + 1 :] for at in range(len(word) if len(word) > 1 else 0))]


def _by_translations(
    related: Sequence[SentencePair], pairs: Sequence[SentencePair]
) -> tuple[csr_array, csr_array] | None:
    """The stems on the side that the two corpora have in common."""
    return bags_of_words([row[0] for row in related], [row[0] for row in pairs]) if pairs else None


def _associations(text: Text, words: list[str], translations: csr_array) -> csr_array:
    """By word and by stem of the translations, the square of Dice's coefficient, less what one meeting gives."""
    numbers = {word: number for number, word in enumerate(words)}
    rows = [sorted({numbers[word] for word in own if word in numbers}) for own in text[: translations.shape[0]]]
    starts = np.cumsum([0, *map(len, rows)])
    held = csr_array((np.ones(starts[-1], "f"), [*chain.from_iterable(rows)], starts), (len(rows), len(words)))
    both = (held.T @ translations).tocoo()
    sizes = held.sum(axis=0)[both.coords[0]] + translations.sum(axis=0)[both.coords[1]]
    both.data = (2 * (both.data - 1) / sizes) ** 2
    return csr_array(both)


def _contexts(bigrams: Counter[tuple[str, str]], words: list[str], neighbours: dict[str, int]) -> csr_array:
    """By word and by neighbour on either side, their pointwise mutual information where that is positive."""
    numbers, counts = {word: number for number, word in enumerate(words)}, np.zeros((len(words), 2, _NEIGHBOURS), "f")
    for bigram, count in bigrams.items():
        for side, (word, neighbour) in enumerate((bigram, bigram[::-1])):
            if word in numbers and neighbour in neighbours:
                counts[numbers[word], side, neighbours[neighbour]] += count
    seen = counts.reshape(len(words), -1)
    by_chance = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / max(1, seen.sum())
    return csr_array(np.log((seen + 1) / (by_chance + 1)).clip(min=0))


def _cosines(first: csr_array, second: csr_array) -> np.ndarray:
    norms = [np.sqrt((own * own).sum(axis=1)) + 1e-3 for own in (first, second)]
    return (first @ second.T).toarray() / np.outer(*norms)
