"""Sentence alignment: from documents in two languages to the sentences that translate each other.

The first round has only lengths, numbers and like spellings to go by. Each later one has also learnt word translations
from the surest links of the round before (Moore 2002), and tries again to pair the documents that are left.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from hf_dual.bitext.lattice import Link
from hf_dual.bitext.link_scores import LinkScorer
from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.request import SentencePair
from hf_dual.runtime.progress import progress_bar

Document = Sequence[str]
Judge = Callable[[list[SentencePair]], Sequence[float]]  # further nats that speak for each pair

_ROUNDS = 5
_BELIEVED = 0.5  # links with more than half of the belief never cross or overlap
_TRIED = 3  # of the documents that are most like an unpaired one
_LEAST_NATS = 8.0  # of all links, for two documents to be paired by their content
_LEAST_LINKED = 0.6  # of the shorter document's sentences
_LEAST_MEAN = 1.5  # nats of a link, likewise


class Alignment(NamedTuple):
    x: int  # the numbers of the two documents
    y: int
    links: list[Link]

    @property
    def nats(self) -> float:
        return sum(link.score for link in self.links)


def align_documents(
    xs: Sequence[Document], ys: Sequence[Document], twins: Sequence[tuple[int, int]], judge: Judge | None = None
) -> list[Alignment]:
    """`twins` are the documents that their names have paired. No document may be empty."""
    scorer = LinkScorer(*([sentence for document in side for sentence in document] for side in (xs, ys)))
    x_rows, y_rows = (
        [*map(range, *zip(*pairwise([0, *accumulate(map(len, side))]), strict=True))] for side in (xs, ys)
    )

    def aligned(x: int, y: int, judge: Judge | None = None) -> Alignment:
        lattice = scorer.lattice(x_rows[x], y_rows[y])
        links = lattice.links(scorer.priors)
        if judge:
            pairs = [(joined(xs[x], link.xs), joined(ys[y], link.ys)) for link in links]
            for link, nats in zip(links, judge(pairs), strict=True):
                lattice.add(link, nats)
            links = lattice.links(scorer.priors)
        return Alignment(x, y, [link for link in links if link.belief > _BELIEVED])

    def is_mostly_linked(own: Alignment) -> bool:
        return len(own.links) > _LEAST_LINKED * min(len(xs[own.x]), len(ys[own.y]))

    def is_convincing(own: Alignment) -> bool:
        least = max(_LEAST_MEAN, 0 if is_mostly_linked(own) else 0.75 * usual)
        return own.nats > max(_LEAST_NATS, least * len(own.links))

    def by_content(paired: Sequence[Alignment]) -> Iterator[Alignment]:
        x_free = sorted({*range(len(xs))} - {own.x for own in paired})
        y_free = sorted({*range(len(ys))} - {own.y for own in paired})
        if not (x_free and y_free):
            return
        likeness = scorer.likeness([x_rows[x] for x in x_free], [y_rows[y] for y in y_free])
        x_sizes, y_sizes = [len(xs[x]) for x in x_free], [len(ys[y]) for y in y_free]
        likeness -= 0.05 * abs(np.log(np.divide.outer(x_sizes, y_sizes)))
        for row in np.argsort(-likeness.max(axis=1), kind="stable"):
            for column in np.argsort(-likeness[row], kind="stable")[:_TRIED]:
                if likeness[row, column] > -np.inf and is_convincing(found := aligned(x_free[row], y_free[column])):
                    likeness[:, column] = -np.inf
                    yield found
                    break

    found, usual = list[Alignment](), 0.0  # the second is the score of a link
    for number in progress_bar("aligning", iterable=range(_ROUNDS), unit="round", leave=False, delay=3):
        if number:
            links = [_among_all(link, x_rows[x], y_rows[y]) for x, y, own in found for link in own]
            scorer.learn(links, (sum(len(xs[own.x]) for own in found), sum(len(ys[own.y]) for own in found)))
        found = [own for own in (aligned(x, y) for x, y in twins) if own.nats > 0]
        usual = float(np.median([link.score for own in found for link in own.links] or [0]))
        # Of two documents that only share a name, a few sentences fit by chance, and less well than translations do.
        found = [own for own in found if is_mostly_linked(own) or own.nats > 0.75 * usual * len(own.links)]
        found += by_content(found)
    return sorted([aligned(x, y, judge) for x, y, _ in found] if judge else found)


def joined(document: Document, sentences: range) -> str:
    """Without a space between two sentences of a script that has none."""
    text = ""
    for sentence in document[sentences.start : sentences.stop]:
        is_unspaced = UNSPACED_LETTER.match(sentence) and text.endswith(("。", "！", "？"))
        text += sentence if is_unspaced or not text else f" {sentence}"
    return text


def _among_all(link: Link, xs: range, ys: range) -> Link:
    return link._replace(xs=xs[link.xs.start : link.xs.stop], ys=ys[link.ys.start : link.ys.stop])
