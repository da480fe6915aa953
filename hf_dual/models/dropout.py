"""Dropout that a thread can give a generator of its own. Two would draw from torch's in an unrepeatable order."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

_generator: ContextVar[np.random.SFC64 | None] = ContextVar("generator", default=None)


@contextmanager
def own_generator(seed: int) -> Iterator[None]:
    """For tensors on a CPU. One of its draws decides about four features, several times faster than torch does."""
    before = _generator.set(np.random.SFC64(seed))
    try:
        yield
    finally:
        _generator.reset(before)


def dropout(features: Tensor, rate: float) -> Tensor:
    if torch.compiler.is_compiling() or (generator := _generator.get()) is None or rate in (0, 1):
        return nn.functional.dropout(features, rate)
    draws = generator.random_raw(features.numel() // 4 + 1).view(np.uint16)[: features.numel()]
    keep = torch.from_numpy((draws >= int(rate * 2**16)).astype(np.float32)).mul_(1 / (1 - rate))
    return features * keep.view_as(features).to(features.dtype)


class Dropout(nn.Dropout):
    def forward(self, features: Tensor) -> Tensor:
        return dropout(features, self.p) if self.training else features
