"""Keeping evaluation sentences out of training."""

import random
from collections.abc import Iterable, Sequence

from hf_dual.data.corpus import Pair


def sentence_key(sentence: str) -> str:
    """Sentences that differ only in case or spacing are the same sentence."""
    return " ".join(sentence.casefold().split())


def sentence_keys(pairs: Iterable[Pair]) -> frozenset[str]:
    return frozenset(sentence_key(sentence) for pair in pairs for sentence in pair)


def hold_out(pairs: Sequence[Pair], count: int) -> tuple[list[Pair], list[Pair]]:
    """Up to `count` pairs, and the rest less every pair that shares a sentence with one of them.

    The choice does not depend on a run's seed, so runs on one corpus are scored on the same sentences.
    """
    held = list(dict.fromkeys(random.Random(0).sample(pairs, min(count, len(pairs)))))
    keys = sentence_keys(held)
    return held, [pair for pair in pairs if keys.isdisjoint(map(sentence_key, pair))]
