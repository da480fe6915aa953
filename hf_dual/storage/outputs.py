"""A command never writes over what it reads, and finds out before its work whether it can write at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.storage.export_layout import export_entries, is_export, read_export_config
from hf_dual.storage.manifest import read_manifest
from hf_dual.storage.names import CHECKPOINTS_FOLDER, MANIFEST_FILE, STAGES_FOLDER, STATE_FILE


def check_output(flag: str, output: Path, models: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """`inputs` are files or folders. It goes by the files themselves, so no link or other spelling gets past it."""
    for name in models:
        if any(_lies_in(output, part) or _is_one_of(output, part) for part in _parts(Path(name).expanduser())):
            raise InputError(f"{flag} would write {output}, which is a part of the model {name}. Choose another name.")
    if any(_is_one_of(output, path) for path in inputs):
        raise InputError(f"{flag} would replace {output}, which is an input of this command. Choose another name.")
    if output.exists() and not output.is_file():  # a folder, a pipe or a device
        return
    nearest = next(folder for folder in output.resolve().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{flag} cannot be written in {nearest}: {error.strerror}. Choose another place.") from None
    if output.exists() and not (os.access(output, os.W_OK) and output.stat().st_mode & 0o222):
        raise InputError(f"{flag} {output} is read-only. Choose another name, or allow writing to it.")


def _parts(model_folder: Path) -> Iterator[Path]:
    if is_export(model_folder):
        yield from (model_folder / name for name in export_entries(read_export_config(model_folder)))
        return
    from hf_dual.models.loading import holds_model, locate, read_config  # which import transformers

    if holds_model(model_folder):
        names = *read_manifest(model_folder), MANIFEST_FILE, STATE_FILE, STAGES_FOLDER, CHECKPOINTS_FOLDER
        yield from (model_folder / entry for entry in {name.partition("/")[0] for name in names})
        yield from (locate(model_folder, name) for name in read_config(model_folder).stored_folders)


def _lies_in(output: Path, part: Path) -> bool:
    return output.resolve().is_relative_to(part.resolve())


def _is_one_of(output: Path, path: Path) -> bool:
    """Whether it is the file `path`, or a file in that folder. A terminal or a pipe is never replaced."""
    for file in [path, *path.rglob("*")] if output.is_file() else ():
        with suppress(OSError):
            if os.path.samefile(file, output):
                return True
    return False
