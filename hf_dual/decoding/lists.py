"""Reading other systems' candidate translations, as JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hf_dual.data.text import SURROGATE
from hf_dual.errors import InputError

_SHAPE = 'Give one object on each line, as {"source": "...", "candidates": ["...", "..."]}.'


class CandidateList(NamedTuple):
    source: str
    candidates: list[str]
    reference: str = ""


def read_lists(
    lines: Iterable[tuple[int, str]], name: object, with_references: bool = False
) -> Iterator[CandidateList]:
    """From numbered lines. A blank one is an empty list, so that the output's lines stay beside the input's."""
    for number, line in lines:
        try:
            yield _parsed(json.loads(line, strict=False), with_references) if line.strip() else CandidateList("", [])
        except (ValueError, RecursionError) as error:
            fault = error if isinstance(error, InputError) else f"this is not JSON ({getattr(error, 'msg', error)})"
            raise InputError(f"{name}, line {number}: {fault}. {_SHAPE}") from None


def _parsed(record: Any, with_references: bool) -> CandidateList:
    keys = CandidateList._fields[: 2 + with_references]
    if missing := [key for key in keys if not isinstance(record, dict) or key not in record]:
        raise InputError(f'it has no "{missing[0]}"')
    for key in keys:
        texts = record[key] if key == "candidates" else [record[key]]
        if not isinstance(texts, list) or not all(
            isinstance(item, str) and not SURROGATE.search(item) for item in texts
        ):
            wanted = "a list of texts" if key == "candidates" else "a text"
            raise InputError(f'"{key}" must be {wanted}, but it is {record[key]!a:.60}')
    return CandidateList(record["source"].strip(), *(record[key] for key in keys[1:]))
