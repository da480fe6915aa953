"""A corpus with the links between its words, which the phrases, the lexicon and the table all start from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hf_dual.data.words import Words

Link = tuple[int, int]  # the positions of a word of x and of a word of y


class Span(NamedTuple):
    """A phrase pair, as slices of the words of x and y."""

    x_start: int
    x_end: int
    y_start: int
    y_end: int


class AlignedCorpus(NamedTuple):
    pairs: list[tuple[Words, Words]]
    links: list[list[Link]]

    def turned(self) -> "AlignedCorpus":
        """For the other direction."""
        return AlignedCorpus([(y, x) for x, y in self.pairs], [[(j, i) for i, j in some] for some in self.links])


def consistent_spans(links: Sequence[Link], longest: int = 10**6) -> Iterator[Span]:
    """Phrase extraction (Koehn et al. 2003): the spans that start and end on a link, and that no link leaves."""
    y_of, x_of = _reach(links), _reach([(j, i) for i, j in links])
    linked = list(y_of)
    for number, first in enumerate(linked):
        low, high, furthest = y_of[first][0], y_of[first][0] - 1, first
        for last in linked[number:]:
            start, end = y_of[last]
            back = [i for j in (*range(start, low), *range(high + 1, end + 1)) for i in x_of.get(j, ())] or [first]
            if min(back) < first or last - first >= longest:
                break
            low, high, furthest = min(low, start), max(high, end), max(furthest, *back)
            if furthest <= last and high - low < longest:
                yield Span(first, last + 1, low, high + 1)


def _reach(links: Sequence[Link]) -> dict[int, tuple[int, int]]:
    """For each linked word of the first side, in order, the first and the last word that it is linked to."""
    firsts = dict(sorted(links, reverse=True))
    return {i: (firsts[i], j) for i, j in sorted(links)}
