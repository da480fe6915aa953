"""Keeping evaluation sentences out of training."""

import random
import unicodedata
from collections.abc import Iterable
from itertools import islice

from hf_dual.data.mixing import Rows, Stream, through
from hf_dual.data.request import Row, SentencePair


def sentence_key(sentence: str) -> str:
    """Sentences that differ only in case, spacing or the way their accents are stored are the same sentence."""
    return " ".join(unicodedata.normalize("NFC", sentence).casefold().split())


def sentence_keys(rows: Iterable[Row]) -> frozenset[str]:
    return frozenset(sentence_key(sentence) for row in rows for sentence in row if sentence)


def without(rows: Rows, keys: frozenset[str]) -> Rows:
    """The rows that have none of these sentences."""
    return through(rows, lambda some: (row for row in some if keys.isdisjoint(map(sentence_key, row))))


def hold_out(pairs: Rows, count: int, among: Rows | None = None) -> tuple[list[SentencePair], Rows]:
    """Up to `count` pairs, from `among` some if given, and the rest less all that share a sentence with them.

    The choice does not depend on a run's seed, so runs on one corpus are scored on the same sentences.
    """
    among = pairs if among is None else among
    if isinstance(among, Stream):
        held = list(islice(among.shuffled("held out"), count))
    else:
        held = random.Random(0).sample(among, min(count, len(among)))
    return list(dict.fromkeys(held)), without(pairs, sentence_keys(held))
