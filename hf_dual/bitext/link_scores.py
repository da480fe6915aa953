"""What speaks for a link between sentences: their lengths and their words, as the surest links so far have taught."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import gammaln

from hf_dual.bitext.lattice import BLOCK, SHAPES, WIDEST, Lattice, Link
from hf_dual.bitext.word_model import FOLDS, WordModel, bags_of_words, learn_word_models

_RARE = 20  # sentences of a document, at most, have a word that can anchor it
_WORD_WEIGHT = 0.5  # of each direction's evidence
_SPREAD, _TAILS = 0.3, 4  # at first, of the lengths of a link of usual size; and the freedom of their t-distribution
_USUAL_PRIORS = np.array([0.72 if a == b == 1 else 0.06 * 0.25 ** (a + b - 3) if a and b else 0.03 for a, b in SHAPES])
_PRIOR_LINKS = 10  # as which the usual figures count beside those that have been found


class Side:
    """All sentences of one language."""

    def __init__(self, texts: Sequence[str], bags: csr_array) -> None:
        lengths = np.array([len(text) + 1 for text in texts])
        self.bags, self.lengths = bags, lengths / lengths.mean()
        # How each sentence meets the one before it: by the mark between them, and by whether it starts small.
        seams = [
            ("" if before[-1:].isalnum() else before[-1:]) + "a" * text[:1].islower()
            for before, text in pairwise(["", *texts])
        ]
        self._seams, self.joins = np.unique(seams, return_inverse=True)[1], np.zeros(len(texts))

    def learn_joins(self, linked: Sequence[range]) -> None:
        """For each sentence, the log-odds against the usual ones that it is in one link with the sentence before it."""
        inner, first = (
            np.bincount(self._seams[np.array(rows, int)], minlength=self._seams.max() + 1)
            for rows in ([row for own in linked for row in own[1:]], [own[0] for own in linked])
        )
        usual = (inner.sum() + 1) / (inner.sum() + first.sum() + 2)
        self.joins = np.log((inner / usual + _PRIOR_LINKS) / (first / (1 - usual) + _PRIOR_LINKS))[self._seams]


class LinkScorer:
    """For all sentences of all documents, so that each document learns from the others. A document is a range."""

    def __init__(self, xs: Sequence[str], ys: Sequence[str]) -> None:
        self.x, self.y = map(Side, (xs, ys), bags_of_words(xs, ys))
        self.ratio, self.spread, self.priors = 1.0, _SPREAD, _USUAL_PRIORS
        self._learn_words([])

    def learn(self, links: Sequence[Link], sentences: tuple[int, int]) -> None:
        """From sure links, in documents that have so many `sentences` in each language."""
        if not links:
            return
        self._learn_words(links)
        self.x.learn_joins([link.xs for link in links])
        self.y.learn_joins([link.ys for link in links])
        x, y = np.array([(self.x.lengths[link.xs].sum(), self.y.lengths[link.ys].sum()) for link in links]).T
        self.ratio = float(np.median(y / x))
        spread = 1.4 * np.median(abs(y / self.ratio - x) / np.sqrt((x + y / self.ratio) / 2))
        self.spread = (len(links) * max(spread, 0.05) + _PRIOR_LINKS * _SPREAD) / (len(links) + _PRIOR_LINKS)
        shapes = Counter((len(link.xs), len(link.ys)) for link in links)
        shapes[1, 0] = sentences[0] - sum(len(link.xs) for link in links)
        shapes[0, 1] = sentences[1] - sum(len(link.ys) for link in links)
        counts = np.array([shapes[shape] for shape in SHAPES]) + _PRIOR_LINKS * _USUAL_PRIORS
        self.priors = counts / counts.sum()

    def lattice(self, xs: range, ys: range) -> Lattice:
        """Its links count from the start of the two documents."""
        anchors = self._anchors(xs, ys) if len(xs) > BLOCK else []
        return Lattice((len(xs), len(ys)), anchors, partial(self._scores, xs, ys))

    def likeness(self, x_documents: Sequence[range], y_documents: Sequence[range]) -> np.ndarray:
        """For each two, the cosine of their words as the one would be translated, with rare words counting most."""
        x, y = (_summed(side.bags, own).sign() for side, own in ((self.x, x_documents), (self.y, y_documents)))
        written = x @ self.models[0][0].translations
        weights = diags_array(np.log((len(y_documents) + 1) / (y.sum(axis=0) + 0.5)) * (y.sum(axis=0) > 0))
        written, y = (own @ weights for own in (written.minimum(1), y))
        norms = [np.sqrt((own * own).sum(axis=1)) + 1e-9 for own in (written, y)]
        return (written @ y.T).toarray() / np.outer(*norms)

    def _learn_words(self, links: Sequence[Link]) -> None:
        pairs = _summed(self.x.bags, [link.xs for link in links]), _summed(self.y.bags, [link.ys for link in links])
        folds = np.array([_fold(link.xs.stop) for link in links], int)
        self.models = learn_word_models((self.x.bags, self.y.bags), pairs, folds)

    def _anchors(self, xs: range, ys: range) -> list[tuple[int, int]]:
        """Sentences that have more rare words in common with each other than with any other."""
        x, y = self.x.bags[xs.start : xs.stop] @ self.models[0][0].translations, self.y.bags[ys.start : ys.stop]
        counts = np.maximum(*(np.bincount(own.indices, minlength=own.shape[1]) for own in (x, y)))
        shared = csr_array(x @ diags_array((counts <= _RARE) / np.maximum(counts, 1)) @ y.T)
        best_x, best_y, most = shared.argmax(axis=0), shared.argmax(axis=1), shared.max(axis=1).toarray()
        return [(i, j) for i, j in enumerate(best_y.tolist()) if best_x[j] == i and most[i] > 0.3]

    def _scores(self, xs: range, ys: range, rows: range, columns: range) -> np.ndarray:
        x, y = _Window(self.x, xs, rows), _Window(self.y, ys, columns)
        scores, folds = np.zeros((len(SHAPES) - 1, len(rows), len(columns))), _fold(xs.start + np.array(rows))
        a, b = np.array(SHAPES[:-2]).T - 1
        for fold in np.unique(folds):
            there, back = self.models[fold]
            words = x.evidence_for(y, there)[a, b] + y.evidence_for(x, back)[b, a].transpose(0, 2, 1)
            scores[:-1, folds == fold] = _WORD_WEIGHT * words[:, folds == fold]
        x_length, y_length = x.lengths[a, :, None], y.lengths[b, None, :] / self.ratio
        width = self.spread * np.sqrt((x_length + y_length) / 2)
        fit = -np.log(2.7 * width) - (_TAILS + 1) / 2 * np.log1p(((y_length - x_length) / width) ** 2 / _TAILS)
        by_chance = (_log_density(length, count[:, None, None] + 1) for length, count in ((x_length, a), (y_length, b)))
        scores[:-1] += fit - sum(by_chance) / 2 + x.joins[a, :, None] + y.joins[b, None, :]
        return scores


class _Window:
    """The sentences of the links that end at some nodes. Its arrays are by a link's sentences less 1, and by node."""

    def __init__(self, side: Side, document: range, nodes: range) -> None:
        first = max(0, nodes.start - WIDEST)
        own = slice(document.start + first, document.start + nodes.stop - 1)
        self.bags, self.ends = side.bags[own], np.array(nodes) - first
        self.lengths, self.words = self._linked(side.lengths[own]) + 1e-3, self._linked(np.diff(self.bags.indptr))
        self.joins = np.vstack([np.zeros(len(nodes)), self._linked(side.joins[own])[:-1]])  # of all but its first

    @cached_property
    def stems(self) -> np.ndarray:
        return np.unique(self.bags.indices)

    def evidence_for(self, written: "_Window", model: WordModel) -> np.ndarray:
        """By this side's sentences, the `written` side's, this side's node and the other's."""
        lifts = self._linked((self.bags @ model.lifts)[:, written.stems].toarray())
        by_stem = model.evidence(lifts, self.words[..., None], written.stems)
        by_sentence = written.bags[:, written.stems] @ by_stem.reshape(-1, len(written.stems)).T
        linked = written._linked(by_sentence).reshape(WIDEST, len(written.ends), WIDEST, len(self.ends))
        return linked.transpose(2, 0, 3, 1)

    def _linked(self, values: np.ndarray) -> np.ndarray:
        """The sums of the sentences' values."""
        sums = np.concatenate([np.zeros_like(values[:1]), values]).cumsum(axis=0)
        return sums[self.ends] - sums[np.maximum(0, self.ends - np.arange(1, WIDEST + 1)[:, None])]


def _fold(end: "int | np.ndarray") -> "int | np.ndarray":
    """Of a link, by where it ends among all source sentences."""
    return end // BLOCK % FOLDS


def _log_density(length: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    """Of the length of some unrelated sentences, each of which has a gamma distribution of shape 2."""
    return 2 * sentences * np.log(2) + (2 * sentences - 1) * np.log(length) - 2 * length - gammaln(2 * sentences)


def _summed(bags: csr_array, groups: Sequence[range]) -> csr_array:
    """One row for each group of rows."""
    rows, starts = [row for group in groups for row in group], np.cumsum([0, *map(len, groups)])
    return csr_array((np.ones(len(rows), "f"), rows, starts), (len(groups), bags.shape[0])) @ bags
