"""Making the most of the memory of a CPU and of a GPU."""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import nn

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h


@contextmanager
def parked(modules: Iterable[nn.Module], but: Iterable[nn.Module]) -> Iterator[None]:
    """Inside, their weights wait in the host's memory, except those that the others have too."""
    used = {weight for module in but for weight in module.parameters()}
    idle = {weight: weight.device for module in modules for weight in module.parameters() if weight not in used}
    idle = {weight: device for weight, device in idle.items() if device.type == "cuda"}
    for weight in idle:
        weight.data = weight.data.cpu()
    try:
        yield
    finally:
        for weight, device in idle.items():
            weight.data = weight.data.to(device)


def reuse_freed_memory(device: torch.device) -> None:
    """By default glibc hands a step's tensors back to the system, and the next step pays for each page again."""
    if device.type == "cpu" and (glibc := _glibc()):
        for option, size in {_M_MMAP_THRESHOLD: 2**25, _M_TOP_PAD: 2**26, _M_TRIM_THRESHOLD: 2**28}.items():
            glibc.mallopt(option, size)


def return_freed_memory() -> None:
    """The threads that train have heaps of their own, so what the main thread has freed is of no use to them."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
