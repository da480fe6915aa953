"""New pairs from the phrases of real ones."""

import logging
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from hf_dual.alignment.words import Link, align
from hf_dual.data.mixing import Rows, shuffled
from hf_dual.data.request import Pair
from hf_dual.data.words import Words, split_words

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
    y_of: dict[int, list[int]] = {}
    x_of: dict[int, list[int]] = {}
    for i, j in sorted(links):
        y_of.setdefault(i, []).append(j)
        x_of.setdefault(j, []).append(i)
    linked = list(y_of)
    for number, first in enumerate(linked):
        low = high = y_of[first][0]
        for last in linked[number:]:
            low, high = min(low, *y_of[last]), max(high, *y_of[last])
            back = [i for j in range(low, high + 1) for i in x_of.get(j, ())]
            if min(back) < first:
                break
            if max(back) <= last and abs((last - first) - (high - low)) <= 2 + (last - first) // 3:
                yield Span(first, last + 1, low, high + 1)


class PhraseBank:
    """The phrase pairs of a corpus. It makes two kinds of new pair from them:

    - A cut is a phrase pair by itself.
    - A swap is a real pair in which one phrase is replaced, on both sides, by that of another pair. The two phrases
      stand between the same words in both languages, which keeps most swaps grammatical.
    """

    def __init__(self, pairs: Sequence[tuple[Words, Words]], links: Sequence[Sequence[Link]]) -> None:
        self.pairs = pairs
        self.spans = [np.array([*phrase_spans(some)], np.int16).reshape(-1, 4) for some in links]
        self.cuttable = [row for row, spans in enumerate(self.spans) if len(spans)]
        # The (row, number) of each phrase that leaves at least two words of its sentence, by the words around it.
        places: dict[tuple[str, ...], list[tuple[int, int]]] = {}
        for row in self.cuttable:
            x, y = ([*words, ""] for words in pairs[row])  # which serves as the word before the first, too
            for number, (x_start, x_end, y_start, y_end) in enumerate(self.spans[row].tolist()):
                if x_end - x_start < len(x) - 2:
                    around = x[x_start - 1], x[x_end], y[y_start - 1], y[y_end]
                    places.setdefault(around, []).append((row, number))
        places = {around: found for around, found in places.items() if found[0][0] != found[-1][0]}
        slots: dict[int, list[tuple[int, list[tuple[int, int]]]]] = {}
        for found in places.values():
            for row, number in found:
                slots.setdefault(row, []).append((number, found))
        self.slots = list(slots.items())

    def cut(self, rng: random.Random) -> Pair:
        row = rng.choice(self.cuttable)
        (_, x, _), (_, y, _) = self._parts(row, rng.randrange(len(self.spans[row])))
        return x.strip(), y.strip()

    def swap(self, rng: random.Random) -> Pair:
        row, slots = rng.choice(self.slots)
        number, fitting = rng.choice(slots)
        sides = zip(self._parts(row, number), self._parts(*rng.choice(fitting)), strict=True)
        x, y = (before + phrase + after for (before, _, after), (_, phrase, _) in sides)
        return x, y

    def _parts(self, row: int, number: int) -> list[tuple[str, str, str]]:
        """For each side, the text before a phrase, the phrase, and the text after it."""
        sides = zip(self.pairs[row], self.spans[row][number].reshape(2, 2).tolist(), strict=True)
        return [("".join(words[:a]), "".join(words[a:b]), "".join(words[b:])) for words, (a, b) in sides]


class Recombiner:
    """Replaces a `share` of the rows that it is given by new pairs from the phrases of the `corpus`."""

    def __init__(self, corpus: Rows, share: float) -> None:
        self.corpus, self.share = corpus, share

    @cached_property
    def bank(self) -> PhraseBank:
        """Made at its first use, so only in the process that reads the corpus."""
        pairs = [(split_words(x), split_words(y)) for x, y in islice(shuffled(self.corpus, "phrases"), _MOST_PAIRS)]
        pairs = [(x, y) for x, y in pairs if x and y and max(len(x), len(y)) <= _MOST_WORDS]
        bank = PhraseBank(pairs, align(pairs))
        logger.info(f"Found {sum(map(len, bank.spans)):,} phrases in {len(pairs):,} pairs.")
        if not bank.cuttable:
            logger.warning("Without phrases, phrase_share has no effect: this trains on the real pairs alone.")
        return bank

    def __call__(self, rows: list[Pair], rng: random.Random) -> list[Pair]:
        if not (bank := self.bank).cuttable:
            return rows

        def new_pair() -> Pair:
            return bank.cut(rng) if rng.random() < _CUT_SHARE or not bank.slots else bank.swap(rng)

        return [new_pair() if rng.random() < self.share else row for row in rows]
