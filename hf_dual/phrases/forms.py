"""Finding other forms of a word among the known ones, by spelling alone."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import takewhile

LEAST_STEM, _LONGEST_ENDING = 4, 3  # in letters
_NEIGHBOURS = 10  # on either side in the alphabet


class Forms:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts, self._sorted = counts, sorted((word.lower(), word) for word in counts)

    def of(self, word: str) -> list[str]:
        """The known words that differ from it only in case or in their endings, the closest first."""
        small, found = word.lower(), []
        place = bisect(self._sorted, (small, ""))
        for other, form in self._sorted[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]:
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

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.both = Counter((word[-2:], translation[-2:]) for word, translation in pairs)
        self.sources = Counter(source for source, _ in self.both.elements())
        self.targets = Counter(target for _, target in self.both.elements())
        self.total = self.both.total() + 1

    def affinity(self, word: str, translation: str) -> float:
        """Their pointwise mutual information, which is near 0 where the counts are too small to say."""
        source, target = word[-2:], translation[-2:]
        by_chance = self.sources[source] * self.targets[target] / self.total
        return math.log((self.both[source, target] + 1) / (by_chance + 1))
