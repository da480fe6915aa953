"""How the letters of one language's words are written in a related language, learnt from words that correspond."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import cache

from rapidfuzz.distance import Levenshtein

_CONTEXTS = (0, 0), (0, 1), (1, 1), (1, 2), (2, 2)  # letters before and after, each context refining the one before it
_EDGE = "  "
_TRUST = 10.0  # the counts that a narrower context is worth
_LEAST = 2e-4  # the chance of a change that has not been seen


class SpellingRules:
    """Each letter becomes a few letters or none, with chances that depend on its neighbours.

    `alphabet` has the letters of the other language. Where the two scripts differ, the `earlier` rules tell which
    letters stand for each other.
    """

    def __init__(
        self, pairs: Iterable[tuple[str, str]], alphabet: Container[str], earlier: "SpellingRules | None" = None
    ) -> None:
        self.counts: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        counts = earlier.counts if earlier else {}
        self._letters = {
            ord(letter): max(single, key=found.__getitem__)
            for (size, letter), found in counts.items()
            if size == 0 and letter not in alphabet and (single := [own for own in found if len(own) == 1])
        }
        for word, other in pairs:
            for window, written in zip(_windows(word), self._written(word, other), strict=True):
                for context in _contexts(window):
                    self.counts[context][written] += 1
        self._chances = cache(self._chances_in)

    def rewritten(self, word: str) -> str:
        return "".join(next(iter(self._chances(window))) for window in _windows(word)).strip() or word

    def log_p(self, word: str, other: str) -> float:
        places = zip(_windows(word), self._written(word, other), strict=True)
        return sum(math.log(self._chances(window).get(written, _LEAST)) for window, written in places)

    def _written(self, word: str, other: str) -> list[str]:
        """What stands in `other` for the space before the word, and for each of its letters."""
        written = [" "] + [""] * len(word)
        for kind, start, end, first, last in Levenshtein.opcodes(word.translate(self._letters), other).as_list():
            if kind == "insert":
                written[start] += other[first:last]
            elif kind != "delete":
                written[start + 1 : end + 1] = other[first:last]
        return written

    def _chances_in(self, window: str) -> dict[str, float]:
        """Of what its middle letter becomes, the likeliest first."""
        chances = {window[2]: 1.0}
        for found in filter(None, map(self.counts.get, _contexts(window))):
            total = found.total() + _TRUST
            chances = {own: (found[own] + _TRUST * chances.get(own, 0)) / total for own in chances | found}
        return {own: chances[own] for own in sorted(chances, key=lambda own: -chances[own]) if chances[own] > _LEAST}


def _windows(word: str) -> list[str]:
    padded = f"{_EDGE} {word}{_EDGE}"
    return [padded[start : start + 5] for start in range(len(word) + 1)]


def _contexts(window: str) -> list[tuple[int, str]]:
    return [(size, window[2 - before : 3 + after]) for size, (before, after) in enumerate(_CONTEXTS)]
