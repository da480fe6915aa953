"""Tuning many weights at once, for which a grid would be too large.

It maximises the metric's expected gain over each sentence's candidates (Smith and Eisner 2006), under a penalty that
keeps the weights near their start. A search for the very best score would fit the validation set's chance.
"""

from collections.abc import Sequence

import numpy as np
import torch

from hf_dual.evaluation.measures import Measure

_STEPS, _RATE, _LASTING = 120, 0.1, 4
_PENALTY = 0.5  # against the sum of the sentences' gains, in points of a metric that runs to 100


def fit_weights(
    features: np.ndarray,
    statistics: np.ndarray,
    offsets: np.ndarray,
    start: np.ndarray,
    measure: Measure,
    positive: Sequence[int],
) -> np.ndarray:
    """`features` and `statistics` are by sentence and candidate, as are the `offsets` of the scores.

    The weights at the indices in `positive` stay above 0.
    """
    is_open = offsets > -1e6
    centred = np.where(is_open[..., None], features - features[:, :1], 0)
    scales = np.sqrt(centred.var(axis=1).mean(axis=0)) + 1e-6
    inputs, biases, first = torch.tensor(centred / scales), torch.tensor(offsets), torch.tensor(start * scales)
    weights = first.clone().requires_grad_()
    optimizer = torch.optim.Adam([weights], _RATE)
    for step in range(_STEPS):
        # What a word is worth changes abruptly where BLEU's brevity penalty sets in, so the gains do not last.
        if step % _LASTING == 0:
            gains = _gains(statistics, (inputs @ weights.detach() + biases).argmax(dim=1).numpy(), measure)
            rewards = torch.tensor(10 * gains / (gains[is_open].std() + 1e-9))
        with torch.enable_grad():
            expected = ((inputs @ weights + biases).softmax(dim=1) * rewards).sum()
            (_PENALTY * (weights - first).square().sum() - expected).backward()
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        optimizer.step()
        optimizer.zero_grad()
        with torch.no_grad():
            weights[positive] = weights[positive].clamp(min=1e-3)
    return weights.detach().numpy() / scales


def _gains(statistics: np.ndarray, choices: np.ndarray, measure: Measure) -> np.ndarray:
    """What the corpus gains if one sentence takes a candidate and all others keep theirs, times their number."""
    chosen = statistics[np.arange(len(statistics)), choices]
    whole = chosen.sum(axis=0)
    changes = measure.from_statistics(whole - chosen[:, None] + statistics) - measure.from_statistics(whole)
    return measure.sign * len(statistics) * changes


def padded_index(sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """From rows of candidates in one list to (sentences, candidates), and which of those are real.

    A short list repeats its first.
    """
    lengths = np.array(sizes)[:, None]
    places = np.arange(lengths.max())
    return lengths.cumsum(axis=0) - lengths + places * (places < lengths), places < lengths
