"""A corpus with its word alignment, which phrase-pair augmentation, the lexicon and the table all start from."""

from collections.abc import Sequence, Sized
from itertools import chain, count, product
from typing import NamedTuple

import numpy as np

from hf_dual.data.words import Words
from hf_dual.phrases.segmenter import Segmenter

Link = tuple[int, int]  # the positions of a word of x and of a word of y


class AlignedCorpus(NamedTuple):
    pairs: list[tuple[Words, Words]]
    links: list[list[Link]]

    def segmenters(self) -> list[Segmenter]:
        """For each side, the one that knows its words."""
        return [Segmenter.of(pair[side] for pair in self.pairs) for side in (0, 1)]

    def turned(self) -> "AlignedCorpus":
        """For the other direction."""
        return AlignedCorpus([(y, x) for x, y in self.pairs], [[(j, i) for i, j in some] for some in self.links])


def phrase_pairs(
    pairs: Sequence[tuple[Sized, Sized]], links: Sequence[Sequence[Link]], longest: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Phrase extraction (Koehn et al. 2003): the spans that have a link, and that no link leaves.

    Gives the row of each, and its slices as (x start, x end, y start, y end). Without a limit, a span starts and ends
    on a link. Spans of at most `longest` words also come with the unaligned words beside them.
    """
    lengths = np.array([(len(x), len(y)) for x, y in pairs], np.int64).reshape(-1, 2)
    ends = lengths.cumsum(axis=0)  # from here on, positions are those in the whole corpus
    firsts, sizes = ends - lengths, lengths.sum(axis=0)
    flat = np.fromiter(chain.from_iterable(chain.from_iterable(links)), np.int64).reshape(-1, 2)
    xs, ys = (flat + np.repeat(firsts, [*map(len, links)], axis=0)).T
    x_before, y_before = (
        np.bincount(own + 1, minlength=size + 1).cumsum() for own, size in zip((xs, ys), sizes, strict=True)
    )
    lowest, highest = np.full(sizes[0], sizes[1]), np.full(sizes[0], -1)
    np.minimum.at(lowest, xs, ys)
    np.maximum.at(highest, xs, ys)

    rows, found = np.repeat(np.arange(len(lengths)), lengths[:, 0]), [np.empty((4, 0), np.int64)]
    starts = np.arange(sizes[0]) if longest else np.flatnonzero(highest >= 0)
    low, high = lowest[starts], highest[starts]
    for length in count(1):
        fits = starts + length <= ends[rows[starts], 0]
        if not fits.any() or length > (longest or length):
            break
        lasts = (starts := starts[fits]) + length - 1
        low, high = np.minimum(low[fits], lowest[lasts]), np.maximum(high[fits], highest[lasts])
        # No link leaves a span if its two sides have as many.
        is_closed = x_before[lasts + 1] - x_before[starts] == y_before[high + 1] - y_before[low]
        found.append(
            np.stack([starts, lasts + 1, low, high + 1])[:, is_closed & ((high if longest else highest[lasts]) >= 0)]
        )
    spans = np.concatenate(found, axis=1)
    if longest:
        spans = _widened(spans, y_before, firsts[rows[spans[0]], 1], ends[rows[spans[0]], 1], longest)
    spans = spans[:, np.lexsort((spans[3], -spans[2], spans[1], spans[0]))]
    return rows[spans[0]], (spans.T - firsts[rows[spans[0]]].repeat(2, axis=1)).astype(np.int16)


def _widened(spans: np.ndarray, before: np.ndarray, firsts: np.ndarray, ends: np.ndarray, longest: int) -> np.ndarray:
    """Each with any unaligned words beside its second side. `before` counts the links before each position there."""
    wider, links = [], before[spans[3]] - before[spans[2]]
    for left, right in product(range(longest), repeat=2):
        start, end = spans[2] - left, spans[3] + right
        fits = (start >= firsts) & (end <= ends) & (end - start <= longest)
        fits[fits] = before[end[fits]] - before[start[fits]] == links[fits]
        wider.append(np.stack([spans[0], spans[1], start, end])[:, fits])
    return np.concatenate(wider, axis=1)
