"""The word alignment of a corpus, which is computed once for all that needs it."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from hf_dual.data.mixing import Rows, shuffled
from hf_dual.data.request import SentencePair
from hf_dual.data.words import Words, plain, split_words
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.alignment import align
from hf_dual.runtime.memory import return_freed_memory
from hf_dual.runtime.speed import gc_disabled

MOST_PAIRS = 100_000
_MOST_WORDS = 80  # time and memory grow with the square of a sentence's length


def align_corpus(rows: Rows, known: Sequence[SentencePair] = ()) -> AlignedCorpus:
    """Of up to `MOST_PAIRS` of the rows, chosen at random. The `known` translations of words only help to align."""
    return _linked(_sample(rows), tuple(known))


def source_words(rows: Rows) -> set[str]:
    """Those that `align_corpus` would link."""
    return {word.lstrip() for source, _ in _split(_sample(rows)) for word in source}


def _sample(rows: Rows) -> tuple[SentencePair, ...]:
    return tuple(map(tuple, islice(shuffled(rows, "phrases"), MOST_PAIRS)))


@lru_cache(maxsize=2)
def _linked(rows: tuple[SentencePair, ...], known: tuple[SentencePair, ...]) -> AlignedCorpus:
    with gc_disabled():
        pairs = _split(rows)
        links = align(pairs + _split(known))[: len(pairs)]
    return_freed_memory()
    return AlignedCorpus(pairs, links)


def _split(rows: Sequence[SentencePair]) -> list[tuple[Words, Words]]:
    split = ([[*map(sys.intern, split_words(plain(text)))] for text in row] for row in rows)  # each word is held once
    return [(x, y) for x, y in split if x and y and max(len(x), len(y)) <= _MOST_WORDS]
