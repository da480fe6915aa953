"""What has been written into an output folder, so that a later run can tell its own files from a person's."""

import json
import os
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import xxhash

from hf_dual.runtime.files import writing_text

JOURNAL_FILE = ".hf-dual.jsonl"


def digest(content: Path | bytes) -> str:
    hashed = xxhash.xxh3_128(content if isinstance(content, bytes) else b"")
    if isinstance(content, Path):
        with content.open("rb") as file:
            while block := file.read(2**20):
                hashed.update(block)
    return hashed.hexdigest()


class Journal:
    """A line is added before its file is written, so a run that is killed loses nothing and mistakes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / JOURNAL_FILE
        self._written = defaultdict[str, dict[str, str]](dict)  # by name and digest, what the file was made from
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, LookupError, TypeError):  # a line that was cut off
                entry = json.loads(line)
                self._written[entry["file"]][entry["output"]] = entry["source"]

    def source_of(self, name: str) -> str | None:
        """What an output was made from; "" if there is none, and None if it is somebody else's."""
        path = self.folder / name
        if not os.path.lexists(path):
            return ""
        if path.is_symlink() or not path.is_file():
            return None
        return self._written[name].get(digest(path), None if path.stat().st_size else "")

    def write(self, name: str, source: str, content: Path | bytes) -> None:
        """A path is copied."""
        path, output = self.folder / name, digest(content)
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + _line(name, source, output))
        scratch = path.with_name(f".partial-{digest(os.fsencode(path.name))}")
        try:
            if isinstance(content, Path):
                shutil.copyfile(content, scratch)
                scratch.chmod(content.stat().st_mode | 0o200)
            else:
                scratch.write_bytes(content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
        self._written[name] = {output: source}

    def names(self) -> set[str]:
        return {name for name, own in self._written.items() if own}

    def close(self) -> None:
        """It keeps only what still counts."""
        with writing_text(self.path) as file:
            for name, own in sorted(self._written.items()):
                file.writelines(_line(name, source, output) + "\n" for output, source in own.items())


def _line(name: str, source: str, output: str) -> str:
    return json.dumps({"file": name, "source": source, "output": output})
