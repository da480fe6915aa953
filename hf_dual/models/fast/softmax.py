"""The softmax of an output layer. In a narrow model on a CPU, torch's takes half as long as the matrix product."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_NATS = math.log(2)  # in a bit
_NARROW = 256  # features
_LARGEST_LOG_SUM = 50  # up to which float32 holds every term that matters, with room for a gradient's factors


class Softmax(NamedTuple):
    """In float32. A row's probabilities are its `terms` divided by its entry of `sums`."""

    terms: Tensor
    sums: Tensor
    log_sums: Tensor  # of each row's exp(logits)
    picked: Tensor  # logits


def softmax(
    features: Tensor, weight: Tensor, bias: Tensor | None, columns: Tensor, rows: Tensor | None = None
) -> Softmax:
    """Of features · weightᵀ + bias, without gradients. It picks the logits at `columns`, by default one in each row.

    Logits of ordinary size need no subtraction of their maximum, and powers of 2 take half the time of those of e.
    """
    rows = torch.arange(len(columns), device=columns.device) if rows is None else rows
    is_float32 = features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if features.is_cpu and is_float32 and features.shape[1] <= _NARROW:
        bits = functional.linear(features / _NATS, weight, None if bias is None else bias / _NATS)
        picked, sums = bits[rows, columns] * _NATS, bits.exp2_().sum(dim=1)
        if _are_ordinary(log_sums := sums.log()):
            return Softmax(bits, sums, log_sums, picked)
    logits = functional.linear(features, weight, bias)
    terms = logits.softmax(dim=1, dtype=torch.float32)
    log_sums = logits.amax(dim=1).float() - terms.amax(dim=1).log()
    return Softmax(terms, torch.ones_like(log_sums), log_sums, logits[rows, columns].float())


def log_sum_exp(logits: Tensor) -> Tensor:
    """Over the last dimension of float32 logits, in the manner of `softmax`."""
    if not logits.is_cpu:
        return logits.logsumexp(dim=-1)
    log_sums = (logits * (1 / _NATS)).exp2_().sum(dim=-1).log()
    return log_sums if _are_ordinary(log_sums) else logits.logsumexp(dim=-1)


def _are_ordinary(log_sums: Tensor) -> bool:
    return bool((log_sums.abs() < _LARGEST_LOG_SUM).all())
