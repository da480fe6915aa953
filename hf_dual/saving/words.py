"""Storing what the directions know besides their weights.

The lexicons are a part of the pair. The phrase tables quote the training text, so they lie in a folder that is never
pushed or exported, and a pair opens without it.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError
from hf_dual.models.texts import TextDirection
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.runtime.speed import gc_disabled
from hf_dual.saving.names import LEXICON_FILE, PHRASES_FOLDER, TABLE_FILES


def write_words(config: Any, directions: Sequence[TextDirection], folder: Path) -> None:
    """The config is told what there is."""
    config.has_lexicon = write_lexicons(directions, folder)
    tables = [one.phrases for one in directions if one.phrases]
    config.has_phrase_table = len(tables) == 2
    if config.has_phrase_table:
        (folder / PHRASES_FOLDER).mkdir()
        for name, table in zip(TABLE_FILES, tables, strict=True):
            _write(folder / PHRASES_FOLDER / name, table().data)
    else:
        config.table_weights = {}


def write_lexicons(directions: Sequence[TextDirection], folder: Path) -> bool:
    """Gives whether they have them."""
    lexicons = {one.label: one.lexicon.as_json() for one in directions if one.lexicon}
    if len(lexicons) == 2:
        _write(folder / LEXICON_FILE, {"hf_dual lexicons": lexicons})
    return len(lexicons) == 2


def read_words(config: Any, directions: Sequence[TextDirection], folder: Path) -> None:
    """A table takes seconds, so it is read when it is first used."""
    if config.has_lexicon:

        def lexicons(content: Any) -> list[Lexicon]:
            return [Lexicon(**content["hf_dual lexicons"][label]) for label in config.directions]

        for direction, lexicon in zip(directions, _read(folder / LEXICON_FILE, lexicons), strict=True):
            direction.lexicon = lexicon
    if config.has_phrase_table and (folder / PHRASES_FOLDER).is_dir():
        for direction, name in zip(directions, TABLE_FILES, strict=True):
            direction.phrases = cache(partial(_read, (folder / PHRASES_FOLDER / name).absolute(), PhraseDecoder))


def _write(path: Path, content: Any) -> None:
    path.write_bytes(json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode())


def _read(path: Path, build: Callable[[Any], Any]) -> Any:
    try:
        with gc_disabled():
            return build(json.loads(path.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The pair is damaged: cannot read {path}: {error!r}") from error
