"""A record of the text that a dual model has learnt from and was judged on. It holds hashes, and no words.

A hash lets anyone confirm a guess at a sentence, so the record is published only together with the phrase table.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xxhash

from hf_dual.data.holdout import sentence_key
from hf_dual.data.mixing import WINDOW, chunks
from hf_dual.data.request import SentencePair

SIGNATURE = "hf_dual fingerprints"
_MOST = 500_000  # hashes; of a larger corpus the lowest are kept, which are a random sample of its sentences
_HASH = np.dtype("<u4")


@dataclass(frozen=True)
class Fingerprints:
    trained: np.ndarray  # of the sentences of both languages, sorted
    held_out: dict[str, list[int]]  # of the pairs of "validation" and of "test"

    @classmethod
    def of(
        cls, rows: Iterable[SentencePair], sets: Mapping[str, Iterable[SentencePair]], earlier: Self | None = None
    ) -> Self:
        """With `earlier`, of a model that learnt from that text first."""
        trained = earlier.trained if earlier else np.empty(0, _HASH)
        for some in chunks(rows, WINDOW):
            trained = np.union1d(trained, _sentence_hashes(some))[:_MOST]
        held_out = {role: set(hashes) for role, hashes in earlier.held_out.items()} if earlier else {}
        for role, pairs in sets.items():
            held_out.setdefault(role, set()).update(map(_pair_hash, pairs))
        return cls(trained, {role: sorted(hashes) for role, hashes in held_out.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        record = json.loads(content)[SIGNATURE]
        return cls(np.frombuffer(b64decode(record["trained"]), _HASH), record["held_out"])

    def as_bytes(self) -> bytes:
        record = {"trained": b64encode(self.trained.tobytes()).decode(), "held_out": self.held_out}
        return json.dumps({SIGNATURE: record}, separators=(",", ":")).encode()

    def share_in(self, rows: Iterable[SentencePair]) -> float:
        """Of the sentences that the model has learnt from, the share that these rows hold."""
        found = np.zeros(len(self.trained), bool)
        for some in chunks(rows, WINDOW):
            found |= np.isin(self.trained, _sentence_hashes(some))
        return float(found.mean())

    def was_trained_on(self, row: SentencePair) -> bool:
        return not self._trained.isdisjoint(map(_hash, row))

    def is_new(self, row: SentencePair) -> bool:
        """For certain. Where the record is a sample, it knows nothing of a hash above its highest."""
        is_covered = len(self.trained) < _MOST or _hash(row[0]) <= self.trained[-1]
        return is_covered and not self.was_trained_on(row)

    def role_of(self, row: SentencePair) -> str | None:
        """Whether it was kept out of training as a "validation" or a "test" pair."""
        role = self._roles.get(_pair_hash(row))
        return role if role and not self.was_trained_on(row) else None

    @cached_property
    def _trained(self) -> frozenset[int]:
        return frozenset(self.trained.tolist())

    @cached_property
    def _roles(self) -> dict[int, str]:
        """A pair of both sets has had a part in choices, so it is a validation pair."""
        return {key: role for role in ("test", "validation") for key in self.held_out.get(role, ())}


def _hash(sentence: str) -> int:
    return xxhash.xxh32_intdigest(sentence_key(sentence).encode())


def _pair_hash(pair: SentencePair) -> int:
    return _hash(" | ".join(pair))


def _sentence_hashes(rows: Iterable[SentencePair]) -> np.ndarray:
    return np.fromiter((_hash(sentence) for row in rows for sentence in row), _HASH)
