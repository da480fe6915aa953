"""JSON Lines, and one JSON array of records. Both are read as a stream."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from hf_dual.data.formats.records import read_records
from hf_dual.data.request import Number, Request, Row
from hf_dual.data.text import MAX_RECORD, first_characters, read_lines, read_text, too_long
from hf_dual.errors import InputError

_DECODER = json.JSONDecoder(strict=False, parse_int=Number, parse_float=Number)
_ARRAY_START = re.compile(r"\s*\[(?=\s*[\[{\]])")
_SPACE = re.compile(r"\s*")


def read_json(path: Path, request: Request) -> Iterator[Row]:
    encoding = request.settings.encoding
    records = _array if _ARRAY_START.match(first_characters(path, encoding)) else _lines
    return read_records(records(path, encoding), request, f"{path}, line")


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if line.strip():
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, getattr(error, "msg", error)) from None


def _array(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    """Each item with its first line. An item that does not decode may only be cut short, so it waits for more text."""
    text, line, expected = "", 1, "["
    for block in chain(read_text(path, encoding), [None]):
        text, done = text + (block or ""), 0
        while (start := _SPACE.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            line, done = line + text.count("\n", done, start), start
            if text[start] in expected.removeprefix("item"):
                done, expected = start + 1, "" if text[start] == "]" else "item]"
            elif not expected.startswith("item"):
                raise _not_json(path, line, f"unexpected {text[start]!r}")
            else:
                try:
                    item, done = _DECODER.raw_decode(text, start)
                except (ValueError, RecursionError) as error:
                    if len(text) - start > MAX_RECORD:
                        raise too_long(path, line, "item, if it is JSON,") from None
                    if block is None:
                        raise _not_json(path, line, getattr(error, "msg", error)) from None
                    break
                yield line, item
                line, expected = line + text.count("\n", start, done), ",]"
        text = text[done:]
    if expected:
        raise _not_json(path, line, "the array is not closed")


def _not_json(path: Path, line: int, cause: object) -> InputError:
    return InputError(
        f"{path}, line {line}: this is not JSON ({cause}). Give one whole object on each line, or one array of objects."
    )
