"""The one switch for the fast paths: tuned code that gives the plain code's results sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_switched_off: list[None] = []  # an entry for each open `fast_paths(False)`, in any thread


@contextmanager
def fast_paths(enabled: bool) -> Iterator[None]:
    """Inside, no tuned code runs unless `enabled`."""
    _switched_off.extend([None] * (not enabled))
    try:
        yield
    finally:
        del _switched_off[: not enabled]


def uses_fast_paths() -> bool:
    return not _switched_off


@contextmanager
def gc_disabled() -> Iterator[None]:
    """Importing torch, or making many small lists of ids, sets off collections that can take as long as the work."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
