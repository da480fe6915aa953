"""Which columns of a table, or keys of a record, hold the requested languages."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any, NamedTuple

from hf_dual.data.languages import closeness, match_languages
from hf_dual.data.request import Request, Row, WideRow, beside
from hf_dual.errors import InputError

_SIDES = ("(source|src)", "(target|tgt|trg)")
_TEXT = "(text|string|sentence|segment)"


def _fold(label: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", label).casefold())


def _find(pattern: str, labels: Sequence[str]) -> int | None:
    found = [index for index, label in enumerate(labels) if re.fullmatch(pattern, _fold(label))]
    return found[0] if len(found) == 1 else None


def find_columns(request: Request, labels: Sequence[str], where: object) -> list[int | None]:
    """For each language: the column that a flag names, else the language's own, else a `source` or `target` one.

    A flag's name that is absent gives None, but its number counts only where the header decides nothing.
    """
    open_languages = tuple(
        language
        for language, column in zip(request.languages, request.columns, strict=True)
        if column is None or column.isdecimal()
    )
    by_language = dict(zip(open_languages, match_languages(open_languages, labels, where), strict=True))
    if all(index is None for index in by_language.values()):
        patterns = [f"{side}{_TEXT}?" for side in _SIDES] if len(request.languages) == 2 else [_TEXT]
        by_language = {lang: _find(pattern, labels) for lang, pattern in zip(request.languages, patterns, strict=True)}
    return [
        by_language[language] if language in open_languages else _find(re.escape(_fold(column or "")), labels)
        for language, column in zip(request.languages, request.columns, strict=True)
    ]


def column_picker(request: Request, labels: Sequence[str], where: object) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from a row's cells to those of the requested languages, in their order."""
    indices = []
    found = [None] if all(map(_is_number, request.columns)) else find_columns(request, labels, where)
    for position, (language, column) in enumerate(zip(request.languages, request.columns, strict=True)):
        index = int(column or 0) - 1 if _is_number(column) else found[position]
        if index is None or not 0 <= index < len(labels):
            raise request.lacking(where, column or language, [label for label in labels if label])
        indices.append(index)
    if len(set(indices)) < len(indices):
        raise InputError(f"{where}: both languages would be read from the column {labels[indices[0]]!r}.")

    # Some tables have `source` and `target` columns, and state each row's languages in two further ones.
    stated = [index for side in _SIDES if (index := _find(f"{side}lang(uage)?", labels)) is not None]
    generic = [_find(f"{side}{_TEXT}?", labels) for side in _SIDES]
    if len(stated) < 2 or indices != generic or any(request.columns):
        chosen = zip(request.languages, indices, strict=True)
        request.named.update(
            language for language, index in chosen if closeness(language, labels[index], request.languages)
        )
        return lambda cells: [cells[index] for index in indices]

    request.named.update(request.languages)

    @cache
    def oriented(*languages: str) -> list[int]:
        order = match_languages(request.languages, languages, where)
        if None in order and request.is_for_terms:  # DeepL keeps several language pairs in one glossary
            return []
        if None in order:
            raise request.lacking(where, request.languages[order.index(None)], languages, "stated languages")
        return [indices[position] for position in order if position is not None]

    return lambda cells: [cells[index] for index in oriented(*(str(cells[index]) for index in stated))] or ["", ""]


class _Cell(NamedTuple):
    number: int
    value: Any

    def __str__(self) -> str:
        return str(self.value)


def wide_row(
    row: Row, pick: Callable[[Sequence[Any]], list[Any]], labels: Sequence[str], cells: Sequence[Any], line: int
) -> WideRow:
    """With the cells that `pick` leaves. One without a name of its own is called by its number, as "column_3"."""
    numbered = [_Cell(number, value) for number, value in enumerate(cells)]
    taken, others = {cell.number for cell in pick(numbered) if cell}, dict[str, Any]()
    for (number, value), label in zip(numbered, chain(labels, repeat("")), strict=False):
        if number not in taken:
            others |= beside(others, {label if label and label not in others else f"column_{number + 1}": value})
    return WideRow.of(row, others, line)


def _is_number(column: str | None) -> bool:
    return column is not None and column.isdecimal()
