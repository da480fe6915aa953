"""Scores from logits that are all kept: the plain way, which also gives each position's whole distribution."""

import torch
from torch import Tensor

from hf_dual.models.batches import IGNORED, DetailedLogProbs


def scored_tokens(columns: int | None, token_weights: Tensor | None) -> slice | Tensor:
    """An index into the vocabulary."""
    return slice(columns) if token_weights is None else token_weights.nonzero()[:, 0]


def from_logits(logits: Tensor, labels: Tensor, token_weights: Tensor | None) -> DetailedLogProbs:
    """The logits are those of the `scored_tokens`. In the distribution, a token has the mass of all it stands for."""
    is_real, targets = labels != IGNORED, labels.clamp(min=0)
    if token_weights is None:
        distribution = logits.float().log_softmax(dim=-1)
        means = distribution.mean(dim=-1)
    else:
        tokens = token_weights.nonzero()[:, 0]
        counts, targets = token_weights[tokens], torch.searchsorted(tokens, targets)
        distribution = (logits.float() + counts.log()).log_softmax(dim=-1)
        means = ((distribution * counts).sum(dim=-1) - (counts.log() * counts).sum()) / counts.sum()
    token_log_p = distribution.gather(2, targets[..., None]).squeeze(2).where(is_real, 0)
    sums = token_log_p.sum(dim=1), means.where(is_real, 0).sum(dim=1)
    return DetailedLogProbs(*sums, token_log_p=token_log_p, distribution=distribution)
