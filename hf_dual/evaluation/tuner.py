"""The one tuner, which fits the weights of any features on N-best lists that have been scored once.

It maximises the metric's expected gain over each sentence's candidates (Smith and Eisner 2006), under a penalty that
keeps the weights near their start. A search for the very best score would fit the validation set's chance.
"""

from collections.abc import Container, Mapping, Sequence

import numpy as np
import torch

from hf_dual.decoding.candidates import FORWARD, Candidate
from hf_dual.decoding.ranker import Ranker
from hf_dual.evaluation.metrics import Metric, Output

Weights = Mapping[str, float]
_STEPS, _RATE, _LASTING, _FOLDS = 120, 0.1, 4, 5
_PENALTY = 0.5  # against the sum of the sentences' gains, in points of a metric that runs to 100
_EXCLUDED, _LOWEST = -1e9, -1e4  # the offset of a candidate that cannot win, and a feature's value in place of −∞


class Tuner:
    """Its arrays are by sentence and candidate. A short list repeats its first candidate."""

    def __init__(self, lists: Sequence[Sequence[Candidate]], texts: Output, metric: Metric) -> None:
        self.lists, self.metric, self.candidates = lists, metric, [candidate for some in lists for candidate in some]
        lengths = np.array([len(some) for some in lists])[:, None]
        is_real = (places := np.arange(lengths.max())) < lengths
        self.index = lengths.cumsum(axis=0) - lengths + places * is_real
        sources, references = (
            np.repeat(np.array(side, object), lengths[:, 0]).tolist() for side in (texts.sources, texts.references)
        )
        self.statistics = metric.statistics(Output(texts.lang, sources, references, [c.text for c in self.candidates]))[
            self.index
        ]
        violations = Ranker({FORWARD: 1.0}).violations
        can_win = [violations(c) == least for some in lists for least in [min(map(violations, some))] for c in some]
        self.offsets = np.where(is_real & np.array(can_win)[self.index], 0, _EXCLUDED)

    def has(self, feature: str) -> bool:
        return any(candidate.value(feature) for candidate in self.candidates)

    def score(self, weights: Weights) -> float:
        """The metric of the candidates that these weights choose; without any, of each list's first."""
        return float(self.metric.from_statistics(self._chosen(weights).sum(axis=0)))

    def held_out_score(self, start: Weights, positive: Container[str]) -> float:
        """What `fit` gives on sentences that had no part in it."""
        folds = np.arange(len(self.lists)) % _FOLDS
        parts = (self._chosen(self.fit(start, positive, folds != fold))[folds == fold] for fold in range(_FOLDS))
        return float(self.metric.from_statistics(np.concatenate(list(parts)).sum(axis=0)))

    def fit(self, start: Weights, positive: Container[str], rows: np.ndarray | slice = slice(None)) -> dict[str, float]:
        """The weights of the features in `start`, from some `rows`. Those of the `positive` features stay above 0."""
        features, statistics, offsets = self._features(start)[rows], self.statistics[rows], self.offsets[rows]
        if not len(features) or not self._gains(statistics, offsets.argmax(axis=1)).any():
            return dict(start)
        is_open = offsets > _EXCLUDED
        centred = np.where(is_open[..., None], features - features[:, :1], 0)
        scales = np.sqrt(centred.var(axis=1).mean(axis=0)) + 1e-6
        inputs, biases, first = map(torch.tensor, (centred / scales, offsets, np.array([*start.values()]) * scales))
        weights, bounded = first.clone().requires_grad_(), [name in positive for name in start]
        optimizer = torch.optim.Adam([weights], _RATE)
        for step in range(_STEPS):
            # What a word is worth changes abruptly where BLEU's brevity penalty sets in, so the gains do not last.
            if step % _LASTING == 0:
                gains = self._gains(statistics, (inputs @ weights.detach() + biases).argmax(dim=1).numpy())
                rewards = torch.tensor(10 * gains / (gains[is_open].std() + 1e-9))
            with torch.enable_grad():
                expected = ((inputs @ weights + biases).softmax(dim=1) * rewards).sum()
                (_PENALTY * (weights - first).square().sum() - expected).backward()
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                weights[bounded] = weights[bounded].clamp(min=1e-3)
        # A feature that never varies within a list has told nothing, and keeps its weight.
        fitted = np.where(scales > 2e-6, weights.detach().numpy() / scales, [*start.values()])
        return dict(zip(start, fitted.tolist(), strict=True))

    def _features(self, names: Weights) -> np.ndarray:
        values = [[candidate.value(name) for name in names] for candidate in self.candidates]
        return np.maximum(np.array(values, dtype=float), _LOWEST)[self.index]

    def _chosen(self, weights: Weights) -> np.ndarray:
        """The statistics of each sentence's best candidate."""
        scores = self._features(weights) @ np.array([*weights.values()], dtype=float) + self.offsets * bool(weights)
        return self.statistics[np.arange(len(scores)), scores.argmax(axis=1)]

    def _gains(self, statistics: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """What the corpus gains if one sentence takes a candidate and all others keep theirs, times their number."""
        chosen = statistics[np.arange(len(statistics)), choices]
        whole = chosen.sum(axis=0)
        changes = self.metric.from_statistics(whole - chosen[:, None] + statistics) - self.metric.from_statistics(whole)
        return self.metric.sign * len(statistics) * changes
