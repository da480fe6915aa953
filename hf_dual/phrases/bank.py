"""Phrase-pair augmentation: new sentence pairs from the phrases of real ones."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.mixing import Rows
from hf_dual.data.request import SentencePair
from hf_dual.data.words import Words
from hf_dual.phrases.aligned import Link, phrase_pairs
from hf_dual.phrases.corpus import align_corpus
from hf_dual.runtime.memory import return_freed_memory
from hf_dual.runtime.speed import gc_disabled

logger = logging.getLogger(__name__)

_MOST_PAIRS = 30_000  # whose phrases are held
_CUT_SHARE = 1 / 3  # of the new pairs that are no chains; the others are swaps
_CHAINED, _CHAINED_WORDS, _NAME_SHARE = 5, 3, 0.3  # the most phrases of a chain, their words, and how many are names


class PhraseBank:
    """The phrase pairs of a corpus. It makes three kinds of new pair from them:

    - A cut is a phrase pair by itself.
    - A swap is a real pair in which one phrase is replaced, on both sides, by that of another pair. The two phrases
      stand between the same words in both languages, which keeps most swaps grammatical.
    - A chain is a few short phrases in a row, with rare words far more often than the corpus has them, and with
      made-up names and numbers that stay the same.
    """

    def __init__(self, pairs: Sequence[tuple[Words, Words]], links: Sequence[Sequence[Link]]) -> None:
        rows, spans = phrase_pairs(pairs, links)
        x_lengths, y_lengths = spans[:, 1] - spans[:, 0], spans[:, 3] - spans[:, 2]
        are_alike = abs(x_lengths - y_lengths) <= 2 + (x_lengths - 1) // 3
        # A phrase is an index of `spans` and of `rows`.
        self.pairs, self.spans, self.rows = pairs, spans[are_alike], rows[are_alike].astype(np.int32)
        ends = accumulate(np.bincount(self.rows).tolist(), initial=0)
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

    def cut(self, rng: random.Random) -> SentencePair:
        (_, x, _), (_, y, _) = self._parts(rng.choice(rng.choice(self.cuttable)))
        return x.strip(), y.strip()

    def swap(self, rng: random.Random) -> SentencePair:
        slots = rng.choice(self.slots)
        old, place = slots[rng.randrange(len(slots))]
        new = self.places[place][rng.randrange(len(self.places[place]))]
        sides = zip(self._parts(old), self._parts(new), strict=True)
        x, y = (before + phrase + after for (before, _, after), (_, phrase, _) in sides)
        return x, y

    def chain(self, rng: random.Random) -> SentencePair:
        links = [
            (self._name(rng),) * 2 if rng.random() < _NAME_SHARE else self._rare(rng)
            for _ in range(rng.randint(1, _CHAINED))
        ]
        x, y = (
            "".join(text if UNSPACED_LETTER.match(text) else f" {text}" for text in side)
            for side in zip(*links, strict=True)
        )
        return x.lstrip(), y.lstrip()

    def _rare(self, rng: random.Random) -> SentencePair:
        """A short phrase, with a chance that is inverse to the count of its rarest word."""
        for _ in range(20):
            phrase = self._short[rng.randrange(len(self._short))]
            (x, y), (x_start, x_end, y_start, y_end) = self.pairs[self.rows[phrase]], self.spans[phrase].tolist()
            if rng.random() * min(map(self._counts.__getitem__, x[x_start:x_end] + y[y_start:y_end])) < 1:
                break
        return "".join(x[x_start:x_end]).strip(), "".join(y[y_start:y_end]).strip()

    def _name(self, rng: random.Random) -> str:
        """A number, or the start of one word with the end of another."""
        if rng.random() < 0.25 or not self._words:
            return str(rng.randrange(10 ** rng.randint(1, 4)))
        first, second = rng.choice(self._words), rng.choice(self._words)
        return (first[: rng.randint(1, 5)] + second[-rng.randint(2, 5) :]).capitalize()

    @cached_property
    def _short(self) -> np.ndarray:
        lengths = self.spans[:, 1] - self.spans[:, 0]
        return np.flatnonzero(lengths <= max(_CHAINED_WORDS, lengths.min()))

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(word for pair in self.pairs for side in pair for word in side)

    @cached_property
    def _words(self) -> list[str]:
        return [word.lstrip() for word in self._counts if len(word) > 3 and word.lstrip().isalpha()]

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


class PhraseAugmenter:
    """Replaces a `share` of the rows that it is given by new pairs from the phrases of the `corpus`."""

    def __init__(self, corpus: Rows, share: float, chain_share: float = 0.0) -> None:
        self.corpus, self.share, self.chain_share = corpus, share, chain_share

    @cached_property
    def bank(self) -> PhraseBank:
        """Made at its first use, so only in the process that reads the corpus."""
        aligned = align_corpus(self.corpus)
        pairs, links = aligned.pairs[:_MOST_PAIRS], aligned.links[:_MOST_PAIRS]
        with gc_disabled():
            bank = PhraseBank(pairs, links)
        return_freed_memory()
        logger.info(f"Found {len(bank.spans):,} phrases in {len(pairs):,} sentences.")
        if not bank.cuttable:
            logger.warning("Without phrases, phrase_share has no effect: this trains on the real pairs alone.")
        return bank

    def __call__(self, rows: list[SentencePair], rng: random.Random) -> list[SentencePair]:
        if not (bank := self.bank).cuttable:
            return rows

        def new_pair() -> SentencePair:
            if self.chain_share and rng.random() < self.chain_share:
                return bank.chain(rng)
            return bank.cut(rng) if rng.random() < _CUT_SHARE or not bank.slots else bank.swap(rng)

        return [new_pair() if rng.random() < self.share else row for row in rows]
