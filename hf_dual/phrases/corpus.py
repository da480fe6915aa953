"""The word alignment of a corpus, which is computed once for all that needs it."""

import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, islice

from hf_dual.data.filters import count_words
from hf_dual.data.mixing import Rows, chunks, shuffled, size
from hf_dual.data.request import Row, SentencePair
from hf_dual.data.words import Words, plain
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.alignment import align
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.phrases.segmenter import Segmenter
from hf_dual.runtime.memory import return_freed_memory
from hf_dual.runtime.progress import progress_bar
from hf_dual.runtime.speed import gc_disabled
from hf_dual.runtime.workers import ahead

MOST_PAIRS, MOST_ALIGNED_WORDS = 100_000, 1_200_000  # of the longer sides, since a table's memory grows with them
MOST_SYNTHETIC_WORDS = 500_000
MOST_NGRAM_SENTENCES = 200_000  # of a language
_MOST_COUNTED, _COUNTED_AT_ONCE = 300_000, 5000  # different words of a language, and rows
_MOST_GUIDES, _MOST_REPEATS = 10_000, 4  # real pairs that help to align synthetic ones, and how often each counts
_MOST_WORDS = 80  # time and memory grow with the square of a sentence's length


def align_corpus(rows: Rows, lexicons: Sequence[Lexicon] = ()) -> AlignedCorpus:
    """Of as many rows as the limits allow, chosen at random.

    A few new sentences cannot be aligned by themselves, so an update gives the two `lexicons` that the model has.
    """
    return _aligned(_sample(rows), tuple(lexicons))


def with_synthetic(corpus: AlignedCorpus, rows: Sequence[SentencePair]) -> AlignedCorpus:
    """With machine-translated `rows`, beside which a small real corpus counts several times."""
    with gc_disabled():
        new = _split(rows, corpus.segmenters())
        links = align(new + corpus.pairs[:_MOST_GUIDES])[: len(new)]
    repeats = min(_MOST_REPEATS, max(1, round(len(new) / max(1, len(corpus.pairs)))))
    return AlignedCorpus(corpus.pairs * repeats + new, corpus.links * repeats + links)


def first_words(rows: Iterable[Row], most: int) -> list[Row]:
    """As many of the first rows as have at most so many words on their longer sides."""
    rows = list(rows)
    return rows[: bisect_right([*accumulate(max(map(count_words, row)) for row in rows)], most)]


def count_other_words(rows: Rows, corpus: AlignedCorpus) -> tuple[Counter[str], Counter[str]]:
    """For each side, those of the rows beyond the aligned `corpus`, in which a common word may seem rare."""
    totals = Counter[str](), Counter[str]()
    if size(rows) <= (aligned := len(_sample(rows))):
        return totals
    segmenters = corpus.segmenters()

    def count(some: list[SentencePair]) -> tuple[int, list[Counter[str]]]:
        sides = zip(segmenters, zip(*some, strict=True), strict=True)
        return len(some), [
            Counter(w.lstrip() for text in texts for w in own.split(plain(text))) for own, texts in sides
        ]

    others = chunks(islice(shuffled(rows, "phrases"), aligned, None), _COUNTED_AT_ONCE)
    with progress_bar("counting words", total=size(rows) - aligned, unit="row", leave=False) as bar:
        for number, counts in ahead(count, others):
            bar.update(number)
            for total, own in zip(totals, counts, strict=True):
                total.update(own)
                if len(total) > 2 * _MOST_COUNTED:  # the rarest words go, which count as rare anyway
                    common = total.most_common(_MOST_COUNTED)
                    total.clear()
                    total.update(dict(common))
    return totals


def _sample(rows: Rows) -> tuple[SentencePair, ...]:
    return tuple((x, y) for x, y in first_words(islice(shuffled(rows, "phrases"), MOST_PAIRS), MOST_ALIGNED_WORDS))


@lru_cache(maxsize=2)
def _aligned(rows: tuple[SentencePair, ...], lexicons: tuple[Lexicon, ...]) -> AlignedCorpus:
    with gc_disabled():
        segmenters = [own.segmenter for own in lexicons]
        segmenters = segmenters or [Segmenter.learnt([plain(row[side]) for row in rows]) for side in (0, 1)]
        pairs = _split(rows, segmenters)
        words, translations = (
            {word.lstrip() for x, _ in pairs for word in x},
            lexicons[0].translations if lexicons else {},
        )
        known = [(word, next(iter(found))) for word, found in translations.items() if word in words]
        links = align(pairs + _split(known, segmenters))[: len(pairs)]
    return_freed_memory()
    return AlignedCorpus(pairs, links)


def _split(rows: Sequence[SentencePair], segmenters: Sequence[Segmenter]) -> list[tuple[Words, Words]]:
    """Each word is held once."""
    split = (
        [[*map(sys.intern, own.split(plain(text)))] for own, text in zip(segmenters, row, strict=True)] for row in rows
    )
    return [(x, y) for x, y in split if x and y and max(len(x), len(y)) <= _MOST_WORDS]
