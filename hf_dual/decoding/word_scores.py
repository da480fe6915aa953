"""The log-probability of each word of a translation, from any direction on either engine."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from hf_dual.data.words import Words
from hf_dual.models.base import BaseDirection


class WordScorer:
    def __init__(self, direction: BaseDirection) -> None:
        self.direction = direction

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
        for key, tokens in zip(fitting, self.direction.engine.score_tokens([*fitting.values()]), strict=True):
            cuts = [0, *np.minimum(ends[key[1]], len(tokens) - 1).astype(int), len(tokens)]
            scores[key] = np.diff(np.cumsum([0.0, *tokens])[cuts])
        return [scores[key] if key in scores else np.full(len(key[1]) + 1, np.nan) for key in keys]

    def _token_ends(self, words: Sequence[str]) -> np.ndarray:
        """How many tokens there are up to the end of each word. Not every tokenizer gives offsets."""
        return np.maximum.accumulate([len(ids) - 1 for ids in self.direction.encode_targets(list(accumulate(words)))])
