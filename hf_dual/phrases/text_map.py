"""A mapping from text to text in two arrays, so that it can be memory-mapped."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np


class TextMap(Mapping[str, str]):
    """Its lines are grouped by a hash of their keys. No text may hold a line feed, and no key a tab."""

    def __init__(self, lines: np.ndarray, starts: np.ndarray) -> None:
        self.lines, self.starts = lines, starts
        self._bytes, self._starts = lines.data, starts.data.cast("B").cast("q")  # quicker to index than arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return TextMap, (self.lines, self.starts)

    @classmethod
    def of(cls, entries: Mapping[str, str]) -> Self:
        lines = [f"\n{key}\t{value}".encode() for key, value in entries.items()]
        count = len(lines) // 4 + 1
        groups = np.array([zlib.crc32(key.encode()) % count for key in entries], np.int64)
        sizes = np.bincount(groups + 1, [*map(len, lines)], count + 1)
        joined = b"".join(map(lines.__getitem__, groups.argsort(kind="stable").tolist()))
        return cls(np.frombuffer(joined + b"\n", np.uint8), sizes.cumsum().astype(np.int64))

    def get(self, key: str, default: str | None = None) -> str | None:  # type: ignore[override]
        group = zlib.crc32(wanted := key.encode()) % (len(self._starts) - 1)
        lines = self._bytes[self._starts[group] : self._starts[group + 1]].tobytes()
        _, is_found, rest = lines.partition(b"\n%b\t" % wanted)
        return rest.partition(b"\n")[0].decode() if is_found else default

    def __getitem__(self, key: str) -> str:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return (line.partition("\t")[0] for line in self._bytes.tobytes().decode().split("\n")[1:-1])

    def __len__(self) -> int:
        return int((self.lines == ord("\n")).sum()) - 1
