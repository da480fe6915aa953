"""What the model that a run starts from has learnt already, which decides the plan and the rows that can judge it."""

from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Self

from hf_dual.data import mixing
from hf_dual.data.fingerprints import Fingerprints
from hf_dual.data.mixing import Rows
from hf_dual.data.request import SentencePair
from hf_dual.data.words import plain, split_words
from hf_dual.dual_model.model import DualModel
from hf_dual.models.config import DualConfig
from hf_dual.models.tokenizer import final_tokens
from hf_dual.phrases.corpus import MOST_PAIRS
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.storage.names import FINGERPRINTS_FILE
from hf_dual.storage.phrases import read_file, read_lexicons

_OLD_TEXT = 0.8  # a corpus that has this share of a model's sentences, or else of its words, holds its training text


@dataclass(frozen=True)
class History:
    """A public copy of a dual model has no fingerprints. Its lexicon then tells what it can, or else its vocabulary."""

    fingerprints: Fingerprints | None = None
    lexicon: Lexicon | None = None  # of the source language

    @classmethod
    def of(cls, config: DualConfig, folder: Path) -> Self:
        path = folder / FINGERPRINTS_FILE
        if config.has_fingerprints and path.exists():
            return cls(read_file(path, lambda own: Fingerprints.from_bytes(own.read_bytes())))
        return cls(lexicon=read_lexicons(config, folder)[0] if config.has_lexicon else None)

    @property
    def is_known(self) -> bool:
        return bool(self.fingerprints or self.lexicon)

    def new_rows(self, rows: Rows) -> Rows:
        """Those that the dual model has certainly not been trained on; all of them, if nothing is known."""
        return mixing.through(rows, lambda some: filter(self._is_new, some)) if self.is_known else rows

    def learnt(self, pairs: list[SentencePair], is_held_out: bool) -> int:
        """How many of them the dual model was trained on. A lexicon can tell only of those from a training corpus."""
        if self.fingerprints:
            return sum(map(self.fingerprints.was_trained_on, pairs))
        return len(pairs) - mixing.size(self.new_rows(pairs)) if is_held_out else 0

    def held_out_among(self, rows: Rows) -> dict[str, list[SentencePair]]:
        """The dual model's validation and test pairs. Rows that are mostly those are meant to be trained on."""
        found: dict[str, list[SentencePair]] = {}
        if record := self.fingerprints:
            for row in dict.fromkeys(filter(record.role_of, mixing.shuffled(rows, "held out"))):
                found.setdefault(str(record.role_of(row)), []).append(row)
        return found if 2 * sum(map(len, found.values())) < mixing.size(rows) else {}

    def _is_new(self, row: SentencePair) -> bool:
        if self.fingerprints:
            return self.fingerprints.is_new(row)
        return bool(self.lexicon and any(word not in self.lexicon.units for word in _words(row[0])))

    def is_lacked_by(self, rows: Rows, model: DualModel) -> bool:
        """Whether the rows lack the text that the model has learnt from, which makes training on them an update."""
        every = mixing.shuffled(rows, "phrases")
        if self.fingerprints:
            return self.fingerprints.share_in(every) < _OLD_TEXT
        some = list(islice(every, MOST_PAIRS))
        if self.lexicon:
            known = self.lexicon.units.keys()
            return len(known & {word for source, _ in some for word in _words(source)}) < _OLD_TEXT * len(known)
        used, learnt = (
            set(chain.from_iterable(chain.from_iterable(model.xy.encode(some)))),
            final_tokens(model.xy.tokenizer),
        )
        return len(used & learnt) < _OLD_TEXT * len(learnt)


def _words(sentence: str) -> list[str]:
    return [word for word in map(str.lstrip, split_words(plain(sentence))) if word.isalpha()]
