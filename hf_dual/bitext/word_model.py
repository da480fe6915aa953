"""How much the words of two texts speak for one being a translation of the other.

Each direction has a model that translates word by word, without order (IBM model 1). It gives the evidence for a
written word: the log of how much more probable the given text makes that word than it is anyway.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from hf_dual.data.words import plain
from hf_dual.phrases.segmenter import Segmenter

FOLDS = 4  # a sentence is judged by what the other folds have taught, or a wrong pair would vouch for itself
_STEM = 5  # letters
_ACCENT = re.compile("[\u0300-\u036f]")
_MOST_CELLS, _MOST_OF_A_ROW = 8e6, 1e5  # the products of two sides' stems, with which time and memory grow
_ROUNDS = 3  # of EM
_UNSEEN, _SAME_SPELLING = 1.0, 1.0  # counts that each word starts with: of any translation, and of its own spelling
_FREE = 0.3  # the chance that a word translates nothing
_LEAST_COUNT, _CONSIDERABLE = 0.03, 0.2


def bags_of_words(xs: Sequence[str], ys: Sequence[str]) -> tuple[csr_array, csr_array]:
    """For each language, which stems each sentence has. Stems that are spelt alike share a column."""
    ids, sides = dict[str, int](), []
    for texts in ([*map(plain, xs)], [*map(plain, ys)]):
        split = Segmenter.learnt(texts).split
        rows = [sorted({ids.setdefault(_stem(word), len(ids)) for word in split(text)}) for text in texts]
        sides.append((np.array([stem for row in rows for stem in row], np.int32), np.cumsum([0, *map(len, rows)])))
    x, y = (
        csr_array((np.ones(len(stems), np.float32), stems, starts), (len(starts) - 1, max(1, len(ids))))
        for stems, starts in sides
    )
    return x, y


@lru_cache(maxsize=2**17)
def _stem(word: str) -> str:
    if (word := word.lstrip()).isdecimal():
        return "".join(str(unicodedata.decimal(digit)) for digit in word)
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold())))[:_STEM]


class WordModel(NamedTuple):
    """Of one direction."""

    lifts: csr_array  # by given and written stem, P(given | written) / P(given)
    unknown: np.ndarray  # by written stem, the share of its translations that have not been seen
    translations: csr_array  # P(written | given), where that is considerable

    def evidence(self, lifts: np.ndarray, given_words: np.ndarray, written: np.ndarray) -> np.ndarray:
        """For `written` stems, from the sum of their `lifts` over so many `given_words`."""
        return np.log(_FREE + (1 - _FREE) * (self.unknown[written] + lifts / np.maximum(given_words, 1)))

    def of_pairs(self, given: csr_array, written: csr_array) -> np.ndarray:
        """The evidence of each written row, in nats, if it translates the given row of the same number."""
        rows, stems = written.tocoo().coords
        lifts = (given @ self.lifts)[rows, stems] if len(rows) else np.zeros(0)
        return np.bincount(rows, self.evidence(lifts, given.sum(axis=1)[rows], stems), written.shape[0])


def learn_word_models(
    texts: tuple[csr_array, csr_array], pairs: tuple[csr_array, csr_array], folds: np.ndarray
) -> list[tuple[WordModel, WordModel]]:
    """For each fold, both directions' models from the `pairs` of all other folds. `texts` has all sentences."""
    cells = np.diff(pairs[0].indptr).astype(np.int64) * np.diff(pairs[1].indptr)
    share = min(1.0, _MOST_CELLS / max(1, cells[cells <= _MOST_OF_A_ROW].sum()))
    taught = np.flatnonzero((cells <= _MOST_OF_A_ROW) & (np.random.default_rng(0).random(len(cells)) < share))
    x, y, folds = pairs[0][taught], pairs[1][taught], folds[taught]
    # A cell is a stem of x with a stem of y in the same row. These arrays have their places among all rows' stems.
    rows = x.tocoo().coords[0]
    widths = np.diff(y.indptr)[rows]
    in_x = np.repeat(np.arange(x.nnz, dtype=np.int32), widths)
    in_y = np.arange(len(in_x), dtype=np.int32) + np.repeat(y.indptr[rows] - widths.cumsum() + widths, widths)
    keys, entries = np.unique(x.indices[in_x].astype(np.int64) * x.shape[1] + y.indices[in_y], return_inverse=True)
    stems = np.divmod(keys, x.shape[1])
    seen, of_cells, models = [text.sum(axis=0) for text in texts], folds[rows][in_x], []
    for fold in range(FOLDS):
        others = np.flatnonzero(of_cells != fold)
        counts = _link_counts(stems, entries[others], (in_y[others], in_x[others]))
        kept = counts > _LEAST_COUNT
        table = csr_array((counts[kept], (stems[0][kept], stems[1][kept])), (x.shape[1], x.shape[1]))
        table = table + diags_array(_SAME_SPELLING * (seen[0] * seen[1] > 0))
        models.append((_model(table, seen[0]), _model(table.T, seen[1])))
    return models


def _link_counts(stems: Sequence[np.ndarray], entries: np.ndarray, places: Sequence[np.ndarray]) -> np.ndarray:
    """EM. For each entry, how often its two `stems` are linked, as far as both directions believe in it."""
    counts = np.bincount(entries, minlength=len(stems[0])).clip(max=1)
    for _ in range(_ROUNDS):
        counts, belief = counts + _SAME_SPELLING * (stems[0] == stems[1]), np.ones(len(entries))
        for given, written in zip(stems, places, strict=True):
            chances = (counts / (np.bincount(given, counts)[given] + _UNSEEN))[entries]
            belief *= chances / np.bincount(written, chances)[written]
        counts = np.bincount(entries, np.sqrt(belief), len(counts))
    return counts


def _model(counts: csr_array, given_counts: np.ndarray) -> WordModel:
    totals, rarity = counts.sum(axis=0) + _UNSEEN, given_counts.sum() / np.maximum(given_counts, 1)
    lifts = csr_array(diags_array(rarity) @ counts @ diags_array(1 / totals), dtype="f")
    chances = csr_array(diags_array(1 / (counts.sum(axis=1) + 1e-9)) @ counts)
    return WordModel(lifts, (_UNSEEN / totals).astype("f"), chances * (chances > _CONSIDERABLE))
