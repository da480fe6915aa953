"""People's corrections, in a file of JSON Lines that is also a translation memory and a corpus."""

import json
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException

from hf_dual.errors import InputError

MOST_MEGABYTES = 100
_CORRECTED = "corrected"  # the key of a record that names the language which was corrected


class Correction(NamedTuple):
    languages: tuple[str, str]
    source: str
    target: str


class Corrections:
    """Each record has a key for all of the server's `languages`, so that any of its models can read the file."""

    def __init__(self, path: Path, languages: Sequence[str]) -> None:
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise InputError(f"--corrections writes JSON Lines, so give a name such as {path.with_suffix('.jsonl')}.")
        self.path, self.languages, self._lock = path, languages, threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(self._opened())
        except OSError as error:
            raise InputError(f"Cannot write --corrections {path}: {error.strerror}.") from None

    def read(self) -> Iterator[Correction]:
        """Oldest first. A last line that a crash has cut off was never confirmed to anybody, and is removed."""
        content = self.path.read_bytes()
        *lines, last = content.split(b"\n")
        for number, line in enumerate([*lines, last], start=1):
            try:
                record = json.loads(line) if line.strip() else {}
                texts = {language: record[language].strip() for language in self.languages if record.get(language)}
            except (ValueError, AttributeError, RecursionError):
                if number <= len(lines) or not line.startswith(b'{"'):
                    raise InputError(f"{self.path}, line {number}: this is no correction. Repair that line.") from None
                os.truncate(self.path, len(content) - len(last))
                return
            for source, target in [(*texts,), (*reversed(texts),)] if len(texts) == 2 else ():
                if record.get(_CORRECTED, target) == target:
                    yield Correction((source, target), texts[source], texts[target])

    def append(self, corrections: Sequence[Correction]) -> None:
        """All or none. When this returns, they are on the disk."""
        empty = dict.fromkeys(self.languages, "")
        records = (empty | {x: source, y: target, _CORRECTED: y} for (x, y), source, target in corrections)
        data = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
        with self._lock, open(self._opened(), "ab+", buffering=0) as file:
            if (size := file.seek(0, os.SEEK_END)) + len(data) > MOST_MEGABYTES * 2**20:
                raise HTTPException(507, f"The file of corrections has reached its limit of {MOST_MEGABYTES} MB.")
            file.seek(max(0, size - 1))
            data = b"\n" * (file.read(1) not in (b"", b"\n")) + data  # an editor may have left the last line open
            try:
                if file.write(data) != len(data):
                    raise OSError
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise HTTPException(507, "The correction could not be saved. The server's disk may be full.") from None

    def _opened(self) -> int:
        """Anew for each write, since somebody may have moved the file away. Only its owner can read it."""
        return os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
