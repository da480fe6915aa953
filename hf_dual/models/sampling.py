"""Sampling translations so that each depends on its own seed, and not on its batch, its thread or its process."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Draw:
    """Chooses the token at which the cumulative probability passes the row's next uniform number."""

    def __init__(self, seeds: list[Sequence[int]], steps: int, temperature: float, device: torch.device) -> None:
        self.temperature = temperature
        if temperature:
            uniform = np.stack([np.random.default_rng(list(seed)).random(steps) for seed in seeds])
            self.uniform = torch.tensor(uniform).float().clamp(1e-7, 1 - 1e-6).to(device)

    def tokens(self, scores: Tensor, step: int, rows: Tensor | slice) -> Tensor:
        """(rows, 1)"""
        if not self.temperature:
            return scores.argmax(dim=1, keepdim=True)
        cumulative = (scores.float() / self.temperature).softmax(dim=-1).cumsum(dim=-1)
        drawn = self.uniform[rows, step, None] * cumulative[:, -1:]
        return torch.searchsorted(cumulative, drawn).clamp(max=scores.shape[1] - 1)

    def __call__(self, done: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter_(1, self.tokens(scores, done.shape[1], slice(None)), 0.0)
