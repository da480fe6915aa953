"""The manifest of a folder: the files that hf_dual has written there. Any other is somebody's own, and is kept."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from hf_dual.runtime.files import CONFIG_FILE, replacing
from hf_dual.storage.migration import released_manifest
from hf_dual.storage.names import MANIFEST_FILE, STATE_FILE

logger = logging.getLogger(__name__)
Manifest = dict[str, str | None]  # by relative path: the digest of a file that people go on to edit, or else None


def read_manifest(folder: Path) -> Manifest:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads((folder / MANIFEST_FILE).read_bytes())["files"])
    return released_manifest(folder)


def files_in(folder: Path, entries: Iterable[str]) -> dict[str, Path]:
    """Those at and under these entries of the folder, by their relative paths."""
    paths = (path for name in entries for path in (folder / name, *sorted((folder / name).rglob("*"))))
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def foreign_files(folder: Path, entries: Iterable[str]) -> dict[str, Path]:
    """Those of `files_in` that hf_dual did not write, or that somebody has edited since."""
    manifest = read_manifest(folder) | dict.fromkeys((MANIFEST_FILE, STATE_FILE))
    return {
        name: path
        for name, path in files_in(folder, entries).items()
        if name not in manifest or (manifest[name] is not None and manifest[name] != _digest(path))
    }


@contextmanager
def recording(folder: Path) -> Iterator[Path]:
    """As `replacing`, and the manifest gets what is written. A foreign file whose name is needed gets another."""
    with replacing(folder) as scratch:
        yield scratch
        entries = [entry.name for entry in scratch.iterdir() if entry.name != STATE_FILE]
        before = read_manifest(folder)
        manifest = {name: digest for name, digest in before.items() if name.partition("/")[0] not in entries}
        for name, path in files_in(scratch, entries).items():
            manifest[name] = None if "/" in name or name == CONFIG_FILE else _digest(path)
        for name, path in foreign_files(folder, entries).items():
            if (scratch / name).is_file() and _digest(scratch / name) == _digest(path):
                manifest[name] = before.get(name, "")  # it is written as its author left it, and stays theirs
            else:
                _carry_over(folder, name, scratch)
        (scratch / MANIFEST_FILE).write_text(json.dumps({"files": manifest}, indent=1) + "\n", encoding="utf-8")


def remove(folder: Path, entries: Iterable[str], kept: Container[str] = ()) -> None:
    """Delete hf_dual's own files at and under these entries, except the `kept` ones, and the folders left empty."""
    for entry in entries:
        for name in files_in(folder, [entry]).keys() - foreign_files(folder, [entry]).keys():
            if name not in kept:
                (folder / name).unlink()
        with suppress(OSError):
            (folder / entry).rmdir()


def _carry_over(folder: Path, name: str, scratch: Path) -> None:
    if (kept := scratch / name).exists():
        others = (f"{name}.orig{number or ''}" for number in count())
        kept = scratch / next(other for other in others if not (folder / other).exists())
        logger.warning(f"hf_dual needs the name of {folder / name}, so that file is now {kept.name}.")
    kept.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(folder / name, kept, follow_symlinks=False)
    except (OSError, NotImplementedError):  # a file system without hard links
        shutil.copy2(folder / name, kept, follow_symlinks=False)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
