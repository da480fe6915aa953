"""Training the directions to follow their lexicons' hints."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hf_dual.data.mixing import Rows
from hf_dual.data.request import Pair
from hf_dual.models.batches import PairExample
from hf_dual.models.pair import DualModel
from hf_dual.phrases.corpus import link_words, source_words
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.phrases.linked import LinkedCorpus
from hf_dual.runtime.processes import on_main_process


class HintedRow(NamedTuple):
    pair: Pair
    sources: Pair  # what each direction reads


def link_with_lexicon(rows: Rows, lexicon: Lexicon | None) -> LinkedCorpus:
    """A few new sentences cannot be aligned by themselves."""
    if not lexicon:
        return link_words(rows)
    words = source_words(rows)
    known = [(word, next(iter(found))) for word, found in lexicon.translations.items() if word in words]
    return link_words(rows, known=known)


def learn_lexicons(pair: DualModel, rows: Rows, adds: bool = False) -> None:
    """With `adds`, on top of those that the pair has."""

    def learn() -> tuple[Lexicon, Lexicon]:
        there, back = (direction.lexicon if adds else None for direction in pair.directions)
        corpus = link_with_lexicon(rows, there)
        return Lexicon.of(corpus, there), Lexicon.of(corpus.turned(), back)

    pair.xy.lexicon, pair.yx.lexicon = on_main_process(learn)


class Hinter:
    """Gives a `share` of the sources their hints, after whatever `before` does to the rows."""

    def __init__(
        self, pair: DualModel, share: float, before: Any, encode: Callable[[Sequence[Pair]], list[PairExample | None]]
    ) -> None:
        self.pair, self.share, self.before, self.encode_pairs = pair, share, before, encode

    def __call__(self, rows: list[Pair], rng: random.Random) -> list[HintedRow]:
        def source(lexicon: Any, text: str, translation: str) -> str:
            return lexicon.hinted_in_training(text, translation, rng) if rng.random() < self.share else text

        there, back = self.pair.xy.lexicon, self.pair.yx.lexicon
        rows = self.before(rows, rng) if self.before else rows
        return [HintedRow((x, y), (source(there, x, y), source(back, y, x))) for x, y in rows]

    def encode(self, rows: Sequence[HintedRow]) -> list[PairExample | None]:
        examples, sources = (self.encode_pairs([row[part] for row in rows]) for part in (0, 1))
        return [
            plain._replace(xy_source=hinted.xy_source, yx_source=hinted.yx_source) if plain and hinted else plain
            for plain, hinted in zip(examples, sources, strict=True)
        ]
