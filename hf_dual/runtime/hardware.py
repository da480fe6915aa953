"""What a device is good at, and how much it holds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

_BATCH_LOGITS = 2**28  # a gigabyte in fp32, of which training holds several copies for each direction
_USABLE_SHARE = 0.7  # of a GPU's memory; validation and the allocator need the rest
_TRAINING_BYTES = 16  # beside a weight: its gradient, a copy of that, and the optimiser's two moments
_FEATURE_BYTES = 12  # that a token leaves for the backward pass, for each row and column of a matrix
_FEWEST_TOKENS = 128


def computes_in_bf16(device: torch.device) -> bool:
    """Whether the hardware does. An emulation is slow."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).major >= 8
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # on a Mac, torch has no kernels for it
        return False
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """torch prefers that kernel on a recent GPU, but it is planned anew for every shape."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def fitting_tokens(models: Iterable[nn.Module], vocab_size: int, device: torch.device) -> int:
    """About the most that one batch can have, if these models train on it together."""
    if device.type != "cuda":
        return max(1, _BATCH_LOGITS // vocab_size)
    return tokens_within(models, torch.cuda.get_device_properties(device).total_memory)


def tokens_within(models: Iterable[nn.Module], memory: int) -> int:
    weights = [weight for model in models for weight in model.parameters()]
    held = sum(weight.nbytes + weight.requires_grad * _TRAINING_BYTES * weight.numel() for weight in set(weights))
    each = _FEATURE_BYTES * sum(sum(weight.shape) for weight in weights if weight.dim() == 2)
    return max(_FEWEST_TOKENS, int((_USABLE_SHARE * memory - held) / each))
