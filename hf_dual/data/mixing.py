"""Seeded random orders of rows that are in memory (a sequence) or too many for it (a `Stream`)."""

import hashlib
import marshal
import os
import random
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")

WINDOW = 100_000  # rows that a stream holds in memory to shuffle
_BLOCK = 250  # rows that a spool reads at once
_SAMPLE = 2000


@dataclass(frozen=True)
class Stream:
    """Rows that are read anew for each pass. `size` may be an estimate, and is None where nothing is known."""

    shuffled: Callable[[str], Iterator[Any]]
    size: int | None
    digest: str | None = None  # of all rows, where they have been read through

    @cached_property
    def sample(self) -> list[Any]:
        return list(islice(self.shuffled("sample"), _SAMPLE))


Rows = Sequence[Any] | Stream


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def shuffled(rows: Rows, seed: str) -> Iterator[Any]:
    """Every row once, in an order that depends on the seed alone."""
    if isinstance(rows, Stream):
        return rows.shuffled(seed)
    order = list(rows)
    random.Random(seed).shuffle(order)
    return iter(order)


def size(rows: Rows) -> int:
    """The number of rows; a stream of unknown size counts as a million."""
    return len(rows) if not isinstance(rows, Stream) else 1_000_000 if rows.size is None else rows.size


def sample(rows: Rows) -> Sequence[Any]:
    """A few thousand rows from all over the corpus, for rough estimates: those of a sequence are evenly spaced."""
    return rows.sample if isinstance(rows, Stream) else rows[:: max(1, len(rows) // _SAMPLE)]


def evenly_spaced(items: Sequence[Item], most: int | None) -> list[Item]:
    count = min(len(items), most or len(items))
    return [items[number * len(items) // count] for number in range(count)]


def digest(rows: Rows) -> str:
    """Differs where the rows do. For a stream that has not been read through, it covers the size and a sample."""
    if isinstance(rows, Stream):
        return rows.digest or digest([rows.size, *rows.sample])
    hashed = hashlib.sha256()
    for some in chunks(rows, WINDOW):
        hashed.update(_as_bytes(some))
    return hashed.hexdigest()


def summary(rows: Rows) -> Stream:
    """The `size` and the `sample` of `rows`, small enough to send to a process that does not read them."""
    stream = Stream(_read_elsewhere, size(rows))
    vars(stream)["sample"] = list(sample(rows))  # where `cached_property` looks first
    return stream


def _read_elsewhere(seed: str) -> Iterator[Any]:
    raise RuntimeError("Only the main process reads this corpus.")


def _as_bytes(rows: list[Any]) -> bytes:
    return marshal.dumps(rows, 2)  # later versions depend on reference counts


def through(rows: Rows, step: Callable[[Iterable[Any]], Iterable[Any]]) -> Rows:
    """The rows after `step`, which maps them or drops a few: at once for a sequence, on each pass for a stream."""
    if isinstance(rows, Stream):
        return Stream(lambda seed: iter(step(rows.shuffled(seed))), rows.size)
    return list(step(rows))


def concatenate(first: Rows, second: Rows) -> Rows:
    if not isinstance(first, Stream) and not isinstance(second, Stream):
        return [*first, *second]

    def interleaved(seed: str) -> Iterator[Any]:
        rng, sources = random.Random(seed), [shuffled(first, seed), shuffled(second, seed)]
        share = size(second) / max(1, size(first) + size(second))
        while (row := next(sources[side := rng.random() < share], None)) is not None:
            yield row
        yield from sources[not side]

    return Stream(interleaved, size(first) + size(second))


def spool(rows: Iterable[Any]) -> Stream:
    """Copy `rows` to a temporary file in a way that lets every later pass mix them fully, in constant memory.

    Each window is shuffled and cut into small blocks. A pass fills its windows with blocks from all over the file
    and shuffles again, so even a corpus that is sorted gives batches that look like the whole.
    """
    file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the stream)
    offsets, count, rng, hashed = [], 0, random.Random(0), hashlib.sha256()
    for window in chunks(rows, WINDOW):
        rng.shuffle(window)
        count += len(window)
        for block in chunks(window, _BLOCK):
            hashed.update(content := _as_bytes(block))
            offsets.append((file.seek(0, os.SEEK_END), file.write(content)))
        window.clear()  # or two windows would be alive while the next one fills

    def mixed(seed: str) -> Iterator[Any]:
        rng = random.Random(seed)
        for blocks in chunks(rng.sample(offsets, len(offsets)), WINDOW // _BLOCK):
            window = []
            for offset, length in blocks:
                file.seek(offset)
                window += marshal.loads(file.read(length))
            rng.shuffle(window)
            yield from window

    weakref.finalize(mixed, file.close)
    return Stream(mixed, count, hashed.hexdigest())
