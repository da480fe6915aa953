"""All ways to align the sentences of two documents, within a band, and how probable each link is.

A link (Gale and Church 1993 call it a bead) joins a few sentences of each document, or leaves one out. A node (i, j)
stands after i sentences of the first and j of the second, so an alignment is a path from (0, 0) to the last node.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

WIDEST = 5  # sentences on one side of a link
# How many sentences each kind of link takes from the two documents. The last one is not among a block's arrays.
SHAPES = [(a, b) for a, b in product(range(1, WIDEST + 1), repeat=2) if a + b <= WIDEST + 1] + [(1, 0), (0, 1)]
BLOCK = 32  # rows of nodes that are scored together
_MARGIN, _REACH = 5, 60  # sentences: beyond the anchors around a block, and beside a long stretch without any
_LEAST_BELIEF = 0.01


class Link(NamedTuple):
    xs: range
    ys: range
    belief: float  # the posterior probability
    score: float  # the log of how much likelier its sentences are as a translation than as unrelated ones


class _Block(NamedTuple):
    rows: range
    columns: range
    first: int  # the number of its first node


class Lattice:
    """`score` gives, for some rows and columns of nodes, the score of each shape but the last that ends at each."""

    def __init__(
        self, size: tuple[int, int], anchors: Sequence[tuple[int, int]], score: Callable[[range, range], np.ndarray]
    ) -> None:
        self.blocks, self.nodes = list[_Block](), 0
        for rows, columns in _band(size, anchors):
            self.blocks.append(_Block(rows, columns, self.nodes))
            self.nodes += len(rows) * len(columns)
        self.scores = [score(block.rows, block.columns).astype(np.float32) for block in self.blocks]
        self._starts = [self._starts_in(number) for number in range(len(self.blocks))]

    def links(self, priors: np.ndarray) -> list[Link]:
        """Those with two sides that have some belief, by the forward-backward algorithm. `priors` are by shape."""
        log_priors, skip = np.log(priors[:-1, None]), np.log(priors[-1])
        forward, backward = np.full((2, self.nodes + 1), -np.inf)  # the last node is any that does not exist
        rows = [
            (block, row, slice(first, first + len(block.columns)), starts[:, row], scores[:, row])
            for block, starts, scores in zip(self.blocks, self._starts, self.scores, strict=True)
            for row in range(len(block.rows))
            for first in [block.first + row * len(block.columns)]
        ]
        forward[0] = backward[self.nodes - 1] = 0
        for _, _, nodes, starts, scores in rows:
            arriving = np.logaddexp.reduce(forward[starts] + scores + log_priors)
            forward[nodes] = _with_skips(np.logaddexp(forward[nodes], arriving), skip)
        found = []
        for block, row, nodes, starts, scores in reversed(rows):
            backward[nodes] = _with_skips(backward[nodes][::-1], skip)[::-1]
            leaving = backward[nodes] + scores + log_priors
            beliefs = np.exp(forward[starts] + leaving - forward[self.nodes - 1])
            matters = beliefs > 1e-9
            np.logaddexp.at(backward, starts[matters], leaving[matters])
            for shape, column in np.argwhere(beliefs[:-1] > _LEAST_BELIEF).tolist():
                (a, b), i, j = SHAPES[shape], block.rows[row], block.columns[column]
                belief, score = float(beliefs[shape, column]), float(scores[shape, column])
                found.append(Link(range(i - a, i), range(j - b, j), min(belief, 1.0), score))
        return found[::-1]

    def add(self, link: Link, nats: float) -> None:
        """To a link's score."""
        number, row = divmod(link.xs.stop, BLOCK)
        shape, column = SHAPES.index((len(link.xs), len(link.ys))), link.ys.stop - self.blocks[number].columns.start
        self.scores[number][shape, row, column] += nats

    def _starts_in(self, number: int) -> np.ndarray:
        """By shape, row and column, the node at which that link starts."""
        own, (a, b) = self.blocks[number], np.array(SHAPES[:-1]).T[:, :, None, None]
        i, j = np.array(own.rows)[:, None] - a, np.array(own.columns) - b
        starts = np.full(np.broadcast_shapes(i.shape, j.shape), self.nodes, np.int32)
        for rows, columns, first in self.blocks[max(0, number - 1) : number + 1]:
            is_inside = (rows.start <= i) & (i < rows.stop) & (columns.start <= j) & (j < columns.stop)
            starts[is_inside] = (first + (i - rows.start) * len(columns) + j - columns.start)[is_inside]
        return starts


def _with_skips(row: np.ndarray, skip: float) -> np.ndarray:
    """Each node also gets the paths that reach an earlier one of its row, and then leave sentences out."""
    costs = skip * np.arange(len(row))
    return np.logaddexp.accumulate(row - costs) + costs


def _band(size: tuple[int, int], anchors: Sequence[tuple[int, int]]) -> list[tuple[range, range]]:
    """Blocks whose columns reach from an anchor before them to one after, so that their nodes are linear in number."""
    xs, ys = np.array([(0, 0), *_longest_chain(anchors), size]).T
    blocks = []
    for start in range(0, size[0] + 1, BLOCK):
        stop = min(start + BLOCK, size[0] + 1)
        before, after = max(0, xs.searchsorted(start) - 2), min(len(xs) - 1, xs.searchsorted(stop) + 1)
        low, high = ys[before], ys[after]
        if start - xs[before] > _REACH:
            low = max(low, int(np.interp(start, xs, ys)) - _REACH)
        if xs[after] - stop > _REACH:
            high = min(high, int(np.interp(stop, xs, ys)) + _REACH)
        blocks.append((range(start, stop), range(max(0, low - _MARGIN), min(size[1], high + _MARGIN) + 1)))
    return blocks


def _longest_chain(anchors: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most that keep their order in both documents."""
    ends, lasts, earlier = list[int](), list[tuple[int, int]](), dict[tuple[int, int], tuple[int, int] | None]()
    for anchor in sorted(anchors):
        length = bisect_left(ends, anchor[1])
        earlier[anchor] = lasts[length - 1] if length else None
        ends[length : length + 1], lasts[length : length + 1] = [anchor[1]], [anchor]
    chain = lasts[-1:]
    while chain and (anchor_before := earlier[chain[-1]]):
        chain.append(anchor_before)
    return chain[::-1]
