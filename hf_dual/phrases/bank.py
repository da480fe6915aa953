"""New pairs from the phrases of real ones."""

import logging
import random
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from hf_dual.data.mixing import Rows, shuffled
from hf_dual.data.request import Pair
from hf_dual.data.words import Words, split_words
from hf_dual.phrases.links import Link, align
from hf_dual.runtime.memory import return_freed_memory
from hf_dual.runtime.speed import gc_disabled

logger = logging.getLogger(__name__)

_MOST_PAIRS, _MOST_WORDS = 30_000, 80  # that are aligned; time and memory grow with the square of a sentence's length
_CUT_SHARE = 1 / 3  # of the new pairs; the others are swaps


class Span(NamedTuple):
    """A phrase pair, as slices of the words of x and y."""

    x_start: int
    x_end: int
    y_start: int
    y_end: int


def phrase_spans(links: Sequence[Link]) -> Iterator[Span]:
    """Those that begin and end on links, that no link leaves, and with sides of similar length (Koehn et al. 2003)."""
    y_of, x_of = _reach(links), _reach([(j, i) for i, j in links])
    linked = list(y_of)
    for number, first in enumerate(linked):
        low, high, furthest = y_of[first][0], y_of[first][0] - 1, first
        for last in linked[number:]:
            start, end = y_of[last]
            back = [i for j in (*range(start, low), *range(high + 1, end + 1)) for i in x_of.get(j, ())] or [first]
            if min(back) < first:
                break
            low, high, furthest = min(low, start), max(high, end), max(furthest, *back)
            if furthest <= last and abs((last - first) - (high - low)) <= 2 + (last - first) // 3:
                yield Span(first, last + 1, low, high + 1)


def _reach(links: Sequence[Link]) -> dict[int, tuple[int, int]]:
    """For each linked word of the first side, in order, the first and the last word that it is linked to."""
    firsts = dict(sorted(links, reverse=True))
    return {i: (firsts[i], j) for i, j in sorted(links)}


class PhraseBank:
    """The phrase pairs of a corpus. It makes two kinds of new pair from them:

    - A cut is a phrase pair by itself.
    - A swap is a real pair in which one phrase is replaced, on both sides, by that of another pair. The two phrases
      stand between the same words in both languages, which keeps most swaps grammatical.
    """

    def __init__(self, pairs: Sequence[tuple[Words, Words]], links: Sequence[Sequence[Link]]) -> None:
        spans = [np.fromiter(chain.from_iterable(phrase_spans(some)), np.int16).reshape(-1, 4) for some in links]
        # A phrase is an index of `spans` and of `rows`.
        self.pairs, self.spans = pairs, np.concatenate([np.empty((0, 4), np.int16), *spans])
        self.rows = np.repeat(np.arange(len(spans), dtype=np.int32), [*map(len, spans)])
        ends = accumulate(map(len, spans), initial=0)
        self.cuttable = [range(start, end) for start, end in pairwise(ends) if start < end]
        self.places = self._places()
        swappable = np.concatenate([np.empty(0, int), *self.places])
        place = np.repeat(np.arange(len(self.places)), [*map(len, self.places)])
        slots = np.stack([swappable, place], axis=1)
        self.slots = [slots[some] for some in _equals(self.rows[swappable])]  # of each row: phrases and their places

    def _places(self) -> list[np.ndarray]:
        """Sets of phrases, from several pairs, that stand between the same words. Each leaves two words or more."""
        ids: dict[str, int] = {}
        around = np.empty(self.spans.shape, np.int32)
        for phrases in self.cuttable:
            for side, words in enumerate(self.pairs[self.rows[phrases[0]]]):
                # The empty word after the last serves as the word before the first, too.
                numbers = np.array([ids.setdefault(word, len(ids)) for word in (*words, "")])
                block = slice(phrases.start, phrases.stop), slice(2 * side, 2 * side + 2)
                around[block] = numbers[self.spans[block] - (1, 0)]
        lengths = np.array([len(x) for x, _ in self.pairs], np.int16)[self.rows]
        short = np.flatnonzero(self.spans[:, 1] - self.spans[:, 0] <= lengths - 2)
        leaders = short[_first_equal(around[short].view("V16")[:, 0])]
        shared = np.isin(leaders, leaders[self.rows[leaders] != self.rows[short]])
        phrases_of_shared = short[shared]
        return [phrases_of_shared[some] for some in _equals(leaders[shared])]

    def cut(self, rng: random.Random) -> Pair:
        (_, x, _), (_, y, _) = self._parts(rng.choice(rng.choice(self.cuttable)))
        return x.strip(), y.strip()

    def swap(self, rng: random.Random) -> Pair:
        slots = rng.choice(self.slots)
        old, place = slots[rng.randrange(len(slots))]
        new = self.places[place][rng.randrange(len(self.places[place]))]
        sides = zip(self._parts(old), self._parts(new), strict=True)
        x, y = (before + phrase + after for (before, _, after), (_, phrase, _) in sides)
        return x, y

    def _parts(self, phrase: int) -> list[tuple[str, str, str]]:
        """For each side, the text before a phrase, the phrase, and the text after it."""
        sides = zip(self.pairs[self.rows[phrase]], self.spans[phrase].reshape(2, 2).tolist(), strict=True)
        return [("".join(words[:a]), "".join(words[a:b]), "".join(words[b:])) for words, (a, b) in sides]


def _first_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the index at which it first appears."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]


def _equals(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct key, in the order in which the keys first appear."""
    order = (firsts := _first_equal(keys)).argsort(kind="stable")
    return np.split(order, np.flatnonzero(firsts[order] == order))[1:]


class Recombiner:
    """Replaces a `share` of the rows that it is given by new pairs from the phrases of the `corpus`."""

    def __init__(self, corpus: Rows, share: float) -> None:
        self.corpus, self.share = corpus, share

    @cached_property
    def bank(self) -> PhraseBank:
        """Made at its first use, so only in the process that reads the corpus."""
        rows = islice(shuffled(self.corpus, "phrases"), _MOST_PAIRS)
        split = ([[*map(sys.intern, split_words(text))] for text in row] for row in rows)  # each word is held once
        pairs = [(x, y) for x, y in split if x and y and max(len(x), len(y)) <= _MOST_WORDS]
        with gc_disabled():
            bank = PhraseBank(pairs, align(pairs))
        return_freed_memory()
        logger.info(f"Found {len(bank.spans):,} phrases in {len(pairs):,} pairs.")
        if not bank.cuttable:
            logger.warning("Without phrases, phrase_share has no effect: this trains on the real pairs alone.")
        return bank

    def __call__(self, rows: list[Pair], rng: random.Random) -> list[Pair]:
        if not (bank := self.bank).cuttable:
            return rows

        def new_pair() -> Pair:
            return bank.cut(rng) if rng.random() < _CUT_SHARE or not bank.slots else bank.swap(rng)

        return [new_pair() if rng.random() < self.share else row for row in rows]
