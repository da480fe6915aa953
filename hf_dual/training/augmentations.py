"""Data augmentation: functions that each give the rows to train on, from a pool of rows and a random generator."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from hf_dual.data.mixing import Rows
from hf_dual.data.request import SentencePair
from hf_dual.dual_model.model import DualModel
from hf_dual.models.batches import PairExample
from hf_dual.phrases.bank import PhraseAugmenter
from hf_dual.phrases.corpus import align_corpus, count_other_words
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.runtime.processes import on_main_process
from hf_dual.training.arguments import DualTrainingArguments


class Noised(NamedTuple):
    """A sentence pair of which the directions read other text than they write.

    Args:
        x: The sentence in the source language, as the direction into that language writes it.
        y: The sentence in the target language, likewise.
        x_as_read: What the direction from the source language reads in place of `x`.
        y_as_read: What the other direction reads in place of `y`.

    Example:
        >>> Noised("The dog sleeps.", "Der Hund schläft.", "the dog sleeps", "der hund schläft")
    """

    x: str
    y: str
    x_as_read: str
    y_as_read: str


Row = SentencePair | Noised
Augmentation = Callable[[list[Any], random.Random], list[Any]]


def all_augmentations(
    model: DualModel, rows: Rows, args: DualTrainingArguments, own: Sequence[Augmentation]
) -> list[Augmentation]:
    phrases: list[Augmentation] = (
        [PhraseAugmenter(rows, args.phrase_share, args.chain_share)] if args.phrase_share else []
    )
    return [*phrases, *own, *[partial(substitute, model, args.hint_share)] * bool(args.hint_share)]


def substitute(model: DualModel, share: float, rows: list[Row], rng: random.Random) -> list[Noised]:
    """Lexicon substitution: in a `share` of the sources, the rare words are replaced by their translations."""

    def read(lexicon: Any, text: str, translation: str) -> str:
        return lexicon.substituted_in_training(text, translation, rng) if rng.random() < share else text

    return [
        Noised(*row[:2], read(model.xy.lexicon, row[-2], row[1]), read(model.yx.lexicon, row[-1], row[0]))
        for row in rows
    ]


def encode_rows(encode: Callable[[Sequence[SentencePair]], list[PairExample | None]], rows: Sequence[Any]) -> list[Any]:
    """`encode` for rows that may be `Noised`. One that is too long as it is read is read as it is written."""
    written = encode([row[:2] for row in rows])
    read = encode([row[-2:] for row in rows]) if any(len(row) > 2 for row in rows) else written
    return [
        plain._replace(xy_source=noised.xy_source, yx_source=noised.yx_source) if plain and noised else plain
        for plain, noised in zip(written, read, strict=True)
    ]


def learn_lexicons(model: DualModel, rows: Rows, adds: bool = False) -> None:
    """With `adds`, on top of those that the dual model has."""

    def learn() -> tuple[Lexicon, Lexicon]:
        there, back = (direction.lexicon if adds else None for direction in model.directions)
        corpus = align_corpus(rows, [there, back] if there and back else [])
        x_counts, y_counts = count_other_words(rows, corpus)
        return Lexicon.of(corpus, there, x_counts), Lexicon.of(corpus.turned(), back, y_counts)

    model.xy.lexicon, model.yx.lexicon = on_main_process(learn)
