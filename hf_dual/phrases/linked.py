"""A corpus with the links between its words, which the phrases, the lexicon and the table all start from."""

from typing import NamedTuple

from hf_dual.data.words import Words

Link = tuple[int, int]  # the positions of a word of x and of a word of y


class Span(NamedTuple):
    """A phrase pair, as slices of the words of x and y."""

    x_start: int
    x_end: int
    y_start: int
    y_end: int


class LinkedCorpus(NamedTuple):
    pairs: list[tuple[Words, Words]]
    links: list[list[Link]]

    def turned(self) -> "LinkedCorpus":
        """For the other direction."""
        return LinkedCorpus([(y, x) for x, y in self.pairs], [[(j, i) for i, j in some] for some in self.links])
