"""Storing what the directions know besides their weights.

The lexicons are a part of the model. The phrase tables quote the training text, so they lie in a folder of their own,
which a public copy goes without.
"""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError
from hf_dual.models.base import BaseDirection
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.runtime.speed import gc_disabled
from hf_dual.storage.names import LEXICON_FILE, PHRASES_FOLDER, TABLE_FILES
from hf_dual.storage.table_files import read_table, write_table

logger = logging.getLogger(__name__)


def write_lexicons_and_tables(config: Any, directions: Sequence[BaseDirection], folder: Path) -> None:
    """The config is told what there is."""
    config.has_lexicon = write_lexicons(directions, folder)
    config.has_phrase_table = all(direction.phrases for direction in directions)
    if config.has_phrase_table:
        write_tables(directions, folder)
    else:
        config.table_weights = {}


def write_tables(directions: Sequence[Any], folder: Path) -> None:
    (folder / PHRASES_FOLDER).mkdir()
    for name, direction in zip(TABLE_FILES, directions, strict=True):
        write_table(direction.phrases(), folder / PHRASES_FOLDER / name)


def write_lexicons(directions: Sequence[BaseDirection], folder: Path) -> bool:
    """Gives whether they have them."""
    lexicons = {direction.label: direction.lexicon.as_json() for direction in directions if direction.lexicon}
    if len(lexicons) == 2:
        _write(folder / LEXICON_FILE, {"hf_dual lexicons": lexicons})
    return len(lexicons) == 2


def read_lexicons_and_tables(config: Any, directions: Sequence[BaseDirection], folder: Path) -> None:
    """A table is opened when it is first used."""
    for direction, lexicon in zip(directions, read_lexicons(config, folder), strict=False):
        direction.lexicon = lexicon
    if config.has_phrase_table and (folder / PHRASES_FOLDER).is_dir():
        for direction, name in zip(directions, table_files(folder), strict=True):
            direction.phrases = cache(partial(read_file, (folder / name).absolute(), read_table))
    elif config.has_phrase_table and config.table_weights:
        logger.warning(
            f"This model's phrase table is missing, since {folder} has no {PHRASES_FOLDER}/. It translates without "
            "the table, and so less well than the original. Copy that folder too, if you may."
        )


def read_lexicons(config: Any, folder: Path) -> list[Lexicon]:
    """One for each direction, or none."""

    def lexicons(path: Path) -> list[Lexicon]:
        stored = json.loads(path.read_bytes())["hf_dual lexicons"]
        return [Lexicon(**stored[label]) for label in config.directions]

    return read_file(folder / LEXICON_FILE, lexicons) if config.has_lexicon else []


def table_files(folder: Path) -> list[str]:
    """Their paths within the folder of a model. Release 0.5 wrote them as JSON."""
    names = [f"{PHRASES_FOLDER}/{name}" for name in TABLE_FILES]
    released = [name.replace(".npy", ".json") for name in names]
    return released if (folder / released[0]).exists() and not (folder / names[0]).exists() else names


def _write(path: Path, content: Any) -> None:
    path.write_bytes(json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode())


def read_file(path: Path, read: Callable[[Path], Any]) -> Any:
    try:
        with gc_disabled():
            return read(path)
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The dual model is damaged: cannot read {path}: {error!r}") from error
