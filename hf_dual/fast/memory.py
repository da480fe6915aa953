"""By default glibc hands a step's tensors back to the system, and the next step pays for each page again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h


def reuse_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, size in {_M_MMAP_THRESHOLD: 2**25, _M_TOP_PAD: 2**26, _M_TRIM_THRESHOLD: 2**28}.items():
            ctypes.CDLL(None).mallopt(option, size)
