"""The reader of parallel and monolingual text."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError

Pair = tuple[str, str]


def read_sentences(name: str) -> list[str]:
    """The lines of a UTF-8 file. Only a line feed ends a line."""
    try:
        with (gzip.open if name.endswith(".gz") else open)(name, "rb") as file:
            return [line.decode("utf-8-sig").strip() for line in file]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def read_pairs(prefix: str, source_lang: str, target_lang: str) -> list[Pair]:
    """The pairs of two line-aligned files, such as `train.en` and `train.de` for the prefix `train`."""
    paths = [Path(f"{prefix}.{lang}") for lang in (source_lang, target_lang)]
    xs, ys = (read_sentences(str(path)) for path in paths)
    if len(xs) != len(ys):
        raise InputError(f"{paths[0]} has {len(xs):,} lines but {paths[1]} has {len(ys):,}. Align them line by line.")
    return list(zip(xs, ys, strict=True))


def as_pairs(rows: Any, source_lang: str, target_lang: str) -> list[Pair]:
    """Pairs from (x, y) tuples, from rows with a column for each language, or from `translation` dicts."""
    pairs = []
    for row in rows:
        if isinstance(row, Mapping):
            columns = row.get("translation", row)
            row = columns[source_lang], columns[target_lang]
        pairs.append((row[0], row[1]))
    return pairs
