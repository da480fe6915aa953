"""Sampling translations so that each depends on its own seed, and not on its batch, its thread or its process."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hf_dual.models.direction import Direction
from hf_dual.models.scorers import evaluating
from hf_dual.models.tuned.search import has_own_sampling, sample_marian
from hf_dual.runtime.speed import uses_fast_paths

_CPU_TOKENS, _ACCELERATOR_TOKENS = 4096, 131_072  # of the sources in one batch


def sample(
    direction: Direction, sources: Sequence[list[int]], seeds: Sequence[Sequence[int]], temperature: float = 1.0
) -> list[list[int]]:
    """One translation of each source, through EOS, drawn from the model's own distribution at `temperature`.

    At temperature 0 it is the greedy one.
    """

    def draw_batch(hurried: bool, indices: list[int]) -> list[list[int]]:
        some = [sources[index] for index in indices]
        draw = Draw([seeds[index] for index in indices], direction.length_limit(some[-1]), temperature, direction)
        return sample_batch(direction, some, draw, hurried)

    budget = _CPU_TOKENS if direction.device.type == "cpu" else _ACCELERATOR_TOKENS
    samples: dict[int, list[int]] = {}
    with evaluating(direction):
        # `generate` keeps a whole batch going for its one longest sample, so the few long ones are drawn again apart.
        for hurried in (True, False):
            indices = [index for index in range(len(sources)) if not samples.get(index)]
            batches = direction.search_batches([sources[index] for index in indices], 1, budget, None)
            samples |= zip(indices, direction.map_batches(partial(draw_batch, hurried), indices, batches), strict=True)
    return list(samples.values())


class Draw:
    """Chooses the token at which the cumulative probability passes the row's next uniform number."""

    def __init__(self, seeds: list[Sequence[int]], steps: int, temperature: float, direction: Direction) -> None:
        self.temperature = temperature
        if temperature:
            uniform = np.stack([np.random.default_rng(list(seed)).random(steps) for seed in seeds])
            self.uniform = torch.tensor(uniform).float().clamp(1e-7, 1 - 1e-6).to(direction.device)

    def tokens(self, scores: Tensor, step: int, rows: Tensor | slice) -> Tensor:
        """(rows, 1)"""
        if not self.temperature:
            return scores.argmax(dim=1, keepdim=True)
        cumulative = (scores.float() / self.temperature).softmax(dim=-1).cumsum(dim=-1)
        drawn = self.uniform[rows, step, None] * cumulative[:, -1:]
        return torch.searchsorted(cumulative, drawn).clamp(max=scores.shape[1] - 1)

    def __call__(self, done: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter_(1, self.tokens(scores, done.shape[1], slice(None)), 0.0)


def sample_batch(direction: Direction, sources: list[list[int]], draw: Draw, hurried: bool) -> list[list[int]]:
    """If `hurried`, it stops at a usual length, and gives no tokens for a sample that has not ended by then."""
    if uses_fast_paths() and has_own_sampling(direction):
        return sample_marian(direction, sources, draw)
    most = 2 + 5 * len(sources[-1]) // 4 if hurried else None
    return direction.generate_ids(sources, draw, most, num_beams=1, forced_eos_token_id=None)
