"""Finding other forms of a word among the known ones, by spelling alone."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

LEAST_STEM, _LONGEST_ENDING = 4, 3  # in letters
_NEIGHBOURS = 10  # on either side in the alphabet


class Forms:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts, self._sorted = counts, sorted(sorted(counts), key=str.lower)
        self._lowered = [word if word.islower() else word.lower() for word in self._sorted]

    def of(self, word: str) -> list[str]:
        """The known words that differ from it only in case or in their endings, the closest first."""
        small, lowered, found = word.lower(), self._lowered, []
        place, start = bisect_left(lowered, small), small[: max(LEAST_STEM, len(small) - _LONGEST_ENDING)]
        first = bisect_left(lowered, start, max(0, place - _NEIGHBOURS), place)
        for other, form in zip(
            lowered[first : place + _NEIGHBOURS], self._sorted[first : place + _NEIGHBOURS], strict=True
        ):
            if not other.startswith(start):
                break
            stem = sum(takewhile(bool, map(str.__eq__, small, other)))
            endings = len(small) - stem, len(other) - stem
            is_inflected = stem >= LEAST_STEM and max(endings) <= min(_LONGEST_ENDING, stem - 2)
            if form != word and (other == small or is_inflected):
                found.append((sum(endings), -self.counts[form], form))
        return [form for *_, form in sorted(found)]

    def parts(self, word: str) -> tuple[str, str] | None:
        """Two known words of which it may be a compound."""
        splits = []
        for cut in range(LEAST_STEM - 1, len(word) - LEAST_STEM + 1) if len(word) < 50 else ():
            first, last = word[:cut], word[cut:]
            firsts = [first] if first in self.counts else self.of(first)
            lasts = [form for form in (last.capitalize(), last) if form in self.counts] or self.of(last)
            if firsts and lasts:
                exact = (firsts[0] == first) + (lasts[0].lower() == last)
                splits.append((exact, self.counts[firsts[0]] * self.counts[lasts[0]], firsts[0], lasts[0]))
        return max(splits)[2:] if splits else None


class Endings:
    """Which endings go together in a word and its translation, as those of a plural do."""

    def __init__(self, counts: dict[str, dict[str, int]]) -> None:
        self.counts, self.targets = counts, Counter[str]()
        self.sources = {source: sum(own.values()) for source, own in counts.items()}
        for own in counts.values():
            self.targets.update(own)
        self.total = self.targets.total() + 1

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Endings":
        counts = defaultdict[str, Any](Counter)
        for word, translation in pairs:
            counts[word[-2:]][translation[-2:]] += 1
        return cls(dict(counts))

    def affinity(self, word: str, translation: str) -> float:
        """Their pointwise mutual information, which is near 0 where the counts are too small to say."""
        source, target = word[-2:], translation[-2:]
        by_chance = self.sources.get(source, 0) * self.targets[target] / self.total
        return math.log((self.counts.get(source, {}).get(target, 0) + 1) / (by_chance + 1))
