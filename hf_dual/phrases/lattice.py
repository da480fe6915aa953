"""The search of a phrase-based translator, for many sentences at once.

It keeps the order of the phrases. Hypotheses that the n-gram models cannot tell apart any more share a node, so the
nodes form a lattice, whose best paths are the candidates. A sentence's result does not depend on the others.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from hf_dual.phrases.ngrams import START, NgramModel

_BEAM, _MARGIN = 10, 5.0  # the nodes at each place of a source, and how far a path may fall behind the best
_HOPE = 6.0  # likewise, before the n-gram models have seen an option in its context
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # by which several numbers become one key


class Options(NamedTuple):
    """The ways to translate a batch's phrases. Option 0 stands for none, and has a score of −∞."""

    of_phrases: np.ndarray  # (phrases, options)
    scores: np.ndarray  # without the n-gram models
    outlooks: np.ndarray  # with their estimates
    rows: Sequence[np.ndarray]  # the ids of its tokens, for each n-gram model


class Lattice:
    """`spans` has the phrase of each (sentence, last word, length − 1), and `lengths` each sentence's words.

    A sentence's last word must be one whose only option is the edge.
    """

    def __init__(
        self,
        spans: np.ndarray,
        lengths: np.ndarray,
        options: Options,
        models: Sequence[NgramModel],
        weights: Sequence[float],
    ) -> None:
        sentences, words, longest = spans.shape
        # Nodes are by (sentence, place, rank). The places begin with padding, so that every word has a full window.
        shape = sentences, longest + words, _BEAM
        scores, contexts = np.full(shape, -np.inf), np.full((len(models), *shape), START)
        scores[:, longest - 1, 0], nodes, arcs = 0, np.arange(scores.size).reshape(shape), []
        for word in range(words):
            going, place = np.flatnonzero(lengths > word), longest + word
            starts, chosen = nodes[going, word:place][:, ::-1], options.of_phrases[spans[going, word]]
            hopes = scores.take(starts)[..., None] + options.outlooks[chosen][:, :, None]
            row, length, rank, number = np.nonzero(hopes > hopes.max(axis=(1, 2, 3), keepdims=True) - _HOPE)
            sentence, start, option = going[row], starts[row, length, rank], chosen[row, length, number]
            advanced = [
                model.advance(own.take(start), rows[option])
                for model, own, rows in zip(models, contexts, options.rows, strict=True)
            ]
            log_probs, reached = map(np.array, zip(*advanced, strict=True))
            total = scores.take(start) + options.scores[option] + (np.array(weights)[:, None] * log_probs).sum(axis=0)
            kept, ranks, is_best = _recombined(sentence, total, reached * (lengths[sentence] > word + 1))
            end = nodes[sentence[kept], place, ranks]
            scores.put(end[is_best], total[kept[is_best]])
            contexts.reshape(len(models), -1)[:, end[is_best]] = reached[:, kept[is_best]]
            arcs.append((end, start[kept], option[kept], scores.take(end) - total[kept], log_probs.T[kept]))

        ends, *others = map(np.concatenate, zip(*arcs, strict=True))
        order = ends.argsort(kind="stable")  # so each node's arcs lie together, best first
        starts, self.options, losses, self.log_probs = (values[order] for values in others)
        firsts = ends[order].searchsorted(np.arange(scores.size + 1))
        self._firsts, self._starts, self._losses = firsts.tolist(), starts.tolist(), losses.tolist()
        self._lasts = nodes[np.arange(sentences), longest - 1 + lengths, 0].tolist()

    def paths(self, sentence: int) -> Iterator[list[int]]:
        """The arcs of its paths, best first. Each differs from an earlier one by taking a node's next best arc."""
        firsts, starts, losses, order = self._firsts, self._starts, self._losses, count()
        waiting: list[tuple[float, int, int, list[int], int]] = [(0.0, 0, firsts[self._lasts[sentence]], [], 0)]
        while waiting:
            loss, _, arc, earlier, shared = heapq.heappop(waiting)
            path, end = earlier[:shared], starts[earlier[shared - 1]] if shared else self._lasts[sentence]
            while arc < firsts[end + 1]:
                if arc + 1 < firsts[end + 1] and (worse := loss + losses[arc + 1] - losses[arc]) < _MARGIN:
                    heapq.heappush(waiting, (worse, next(order), arc + 1, path, len(path)))
                path.append(arc)
                arc = firsts[end := starts[arc]]
            yield path[::-1]


def _recombined(sentences: np.ndarray, scores: np.ndarray, contexts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arcs that lead to the best nodes, best first. For each, the rank of its node, and whether it is its best."""
    order = np.lexsort((-scores, sentences))
    order = order[scores[order] > scores[order[sentences.searchsorted(sentences)]] - _MARGIN]
    sentences = sentences[order]
    keys = sentences.astype(np.uint64)
    for own in contexts:
        keys = (keys + np.uint64(1)) * _MIXER + own[order].astype(np.uint64)
    _, leaders, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_best = leaders[inverse] == np.arange(len(order))
    ranks = ((passed := is_best.cumsum()) - passed[sentences.searchsorted(sentences)])[leaders[inverse]]
    return order[ranks < _BEAM], ranks[ranks < _BEAM], is_best[ranks < _BEAM]
