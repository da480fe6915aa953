"""Dropout: a model's rate, and masks that a direction can draw from a generator of its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import EncoderDecoderModel, PreTrainedModel

from hf_dual.errors import InputError

_generator: ContextVar[np.random.SFC64 | None] = ContextVar("generator", default=None)


@contextmanager
def own_generator(seed: int) -> Iterator[None]:
    """For tensors on a CPU. One of its draws decides about four features, several times faster than torch does."""
    before = _generator.set(np.random.SFC64(seed))
    try:
        yield
    finally:
        _generator.reset(before)


def dropout(features: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """A `residual` is added in the same pass."""
    if torch.compiler.is_compiling() or (generator := _generator.get()) is None or rate in (0, 1):
        dropped = nn.functional.dropout(features, rate)
        return dropped if residual is None else residual + dropped
    draws = generator.random_raw(features.numel() // 4 + 1).view(np.uint16)[: features.numel()]
    keep = torch.from_numpy((draws >= int(rate * 2**16)).astype(np.float32)).view_as(features)
    if residual is None:
        return features * keep.mul_(1 / (1 - rate)).to(features.dtype)
    return torch.addcmul(residual, features, keep, value=1 / (1 - rate))


def with_own_masks(seed: int, work: Callable[[], Any]) -> Any:
    """The result of `work`, in which even a stock model's dropout is that of `own_generator`."""
    with own_generator(seed), _Redirecting():
        return work()


class _Redirecting(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_dropout = function is nn.functional.dropout and kwargs["training"]
        return dropout(args[0], kwargs["p"]) if is_dropout else function(*args, **kwargs or {})


class Dropout(nn.Dropout):
    def forward(self, features: Tensor) -> Tensor:
        return dropout(features, self.p) if self.training else features


def dropout_of(model: PreTrainedModel) -> float:
    """Of a Marian or a GRU."""
    return (model.config.decoder if isinstance(model, EncoderDecoderModel) else model.config).dropout


def set_dropout(models: Iterable[PreTrainedModel], rate: float) -> None:
    """In their layers and their configs."""
    for model in models:
        configs = [model.config]
        if isinstance(model, EncoderDecoderModel):
            configs = [model.config.encoder, model.config.decoder]
        key = "dropout" if hasattr(configs[0], "dropout") else "dropout_rate"
        if getattr(configs[0], key, None) is None:
            raise InputError(f"--dropout cannot be set for a {type(model).__name__}. Leave it out.")
        for config in configs:
            setattr(config, key, rate)
        for name, module in model.named_modules():
            if "lora_dropout" in name:
                continue
            if isinstance(module, nn.Dropout):
                module.p = rate
            elif isinstance(module, nn.RNNBase) or name.endswith("_attn"):
                continue  # their `dropout` is another setting
            elif isinstance(getattr(module, "dropout", None), float):
                module.dropout = rate
