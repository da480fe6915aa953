"""Writing files so that a crash or a full disk, at any moment, leaves either the old content or the new."""

import glob
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from filelock import FileLock
from xopen import xopen

from hf_dual.errors import InputError

CONFIG_FILE = "config.json"  # a folder counts as complete once it has this file
_SCRATCH = "_saving-"
_DATA_FILE = re.compile(r"\.([ct]sv|xlsx|jsonl?|parquet|tmx|tbx|po|xlf|xliff|xml|txt|gz|xz|bz2)$")


def is_hub_id(name: str) -> bool:
    """Whether `name` looks like owner/repository, and is neither a path nor the prefix of files."""
    looks_right = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name, re.ASCII) and not _DATA_FILE.search(name)
    return bool(looks_right) and not (Path(name).exists() or glob.glob(f"{name}.*"))


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose entries move into `folder` once all are written, `config.json` last.

    A failed write leaves `folder` as it was, and a folder that has `config.json` is never a mix of two saves.
    """
    folder.mkdir(parents=True, exist_ok=True)
    finish_cut_saves(folder)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
    try:
        with FileLock(scratch / "lock"):
            with _writing(folder):
                (scratch / "partial").mkdir()
                (scratch / "old").mkdir()
                yield scratch / "partial"
                _flush(scratch / "partial")
            (scratch / "partial").rename(scratch / "whole")
            _move_in(scratch, folder)
    finally:
        if not (scratch / "whole").exists():
            shutil.rmtree(scratch, ignore_errors=True)


def finish_cut_saves(folder: Path) -> None:
    """Complete a `replacing` that was killed while it moved entries, and clear away one killed before that."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        if scratch.is_dir() and {entry.name for entry in scratch.iterdir()} <= {"lock", "old", "partial", "whole"}:
            with FileLock(scratch / "lock"):  # waits for a writer that is still alive
                if (scratch / "whole").exists():
                    _move_in(scratch, folder)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def creating(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder`, in one rename, once it is written."""
    scratch = folder.with_name(f"_partial-{folder.name}")
    for stale in (*folder.parent.glob("_partial-*"), *folder.parent.glob("_discarded-*")):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        with _writing(folder):
            scratch.mkdir(parents=True)
            yield scratch
            _flush(scratch)
        discard(folder)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    """As `writing_bytes`, for UTF-8."""
    with writing_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="\n")
        try:
            yield text
        finally:
            text.detach()


@contextmanager
def writing_bytes(path: Path) -> Iterator[BinaryIO]:
    """A scratch file that takes the place of `path` once it is written, compressed if the name asks for that.

    Until then it has no name, so a kill leaves nothing behind. A pipe or a device is written directly.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as direct:
            yield direct
        return
    target = path.resolve()  # a link stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    whole = target.with_name(f"_partial.{target.name[:40]}{path.suffix.lower()}")
    with tempfile.TemporaryFile(dir=target.parent) as file:
        yield file
        file.seek(0)
        try:
            whole.unlink(missing_ok=True)
            with xopen(whole, "wb", threads=0) as copy:
                if target.exists():
                    shutil.copymode(target, whole)
                shutil.copyfileobj(file, copy)
            _sync(whole)
            whole.replace(target)
        finally:
            whole.unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """Remove `folder`, if it exists, so that no half of it is ever left under its name."""
    if folder.exists():
        doomed = folder.with_name(f"_discarded-{folder.name}")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(folder.rename(doomed), ignore_errors=True)


def _move_in(scratch: Path, folder: Path) -> None:
    """Can be repeated from any point at which it was killed."""
    whole = scratch / "whole"
    names = sorted((entry.name for entry in whole.iterdir()), key=lambda name: name == CONFIG_FILE)
    if len(names) > 1:  # a single file takes its place in one step
        for name in reversed(names):
            if (folder / name).exists():
                (folder / name).rename(scratch / "old" / name)
    for name in names:
        (whole / name).replace(folder / name)
    whole.rmdir()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """torch, safetensors and tokenizers each report a full disk with an error of their own."""
    try:
        yield
    except (InputError, AttributeError, LookupError, TypeError):  # which no disk causes
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise OSError(
            f"Cannot write {folder}: {cause}. If the disk is full, make room. What was saved before is untouched."
        ) from error


def _flush(folder: Path) -> None:
    """Or a power cut could leave the new name on files that never reached the disk.

    safetensors writes for the owner alone, so its files get the mode that the umask gave the new `folder`.
    """
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with suppress(OSError):  # some file systems have no modes
                if path.suffix == ".safetensors":
                    path.chmod(folder.stat().st_mode & 0o666)
            _sync(path)


def _sync(path: Path) -> None:
    with suppress(PermissionError), path.open("rb+") as file:
        os.fsync(file.fileno())


def checkpoints_in(output_dir: str | Path) -> list[Path]:
    """By step. Each is whole, since `creating` gives it its name only once it is written.

    The stock `sort_checkpoints` would also take a user's `checkpoint-5-backup`, which rotation would then delete.
    """
    found = [path for path in Path(output_dir).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.partition("-")[2]))
