"""The log-probability of each word of a translation, from any direction on either engine."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from hf_dual.data.words import Words
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.models.texts import TextDirection


class WordScorer:
    def __init__(self, direction: TextDirection, choice: EngineChoice) -> None:
        self.direction, self.choice, self.batch_size = direction, choice, choice.batch_size

    @cached_property
    def engine(self) -> Any:
        return self.choice.open(self.direction)

    def score(self, rows: Sequence[tuple[str, Words]]) -> list[np.ndarray]:
        """For each source and target, one value for each word and a last one for EOS; NaN if it is too long."""
        if not rows:
            return []
        keys = [(source, tuple(words)) for source, words in rows]
        distinct = list(dict.fromkeys(keys))
        examples = zip(distinct, self.direction.encode([(x, "".join(y)) for x, y in distinct]), strict=True)
        fitting = {key: example for key, example in examples if self.direction.fits(example)}
        ends = {words: self._token_ends(words) for words in {words for _, words in fitting}}
        scores = {}
        for key, tokens in zip(fitting, self.engine.score_tokens(list(fitting.values()), self.batch_size), strict=True):
            cuts = [0, *np.minimum(ends[key[1]], len(tokens) - 1).astype(int), len(tokens)]
            scores[key] = np.diff(np.cumsum([0.0, *tokens])[cuts])
        return [scores[key] if key in scores else np.full(len(key[1]) + 1, np.nan) for key in keys]

    def _token_ends(self, words: Sequence[str]) -> np.ndarray:
        """How many tokens there are up to the end of each word. Not every tokenizer gives offsets."""
        return np.maximum.accumulate([len(ids) - 1 for ids in self.direction.encode_targets(list(accumulate(words)))])
