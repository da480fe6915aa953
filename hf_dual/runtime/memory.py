"""By default glibc hands a step's tensors back to the system, and the next step pays for each page again."""

import ctypes
import platform
from functools import cache

import torch

from hf_dual.runtime.speed import uses_fast_paths

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h


def reuse_freed_memory(device: torch.device) -> None:
    if uses_fast_paths() and device.type == "cpu" and (glibc := _glibc()):
        for option, size in {_M_MMAP_THRESHOLD: 2**25, _M_TOP_PAD: 2**26, _M_TRIM_THRESHOLD: 2**28}.items():
            glibc.mallopt(option, size)


def return_freed_memory() -> None:
    """The threads that train have heaps of their own, so what the main thread has freed is of no use to them."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
