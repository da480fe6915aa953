"""From the lines of a TSV or CSV file to numbered rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hf_dual.data.text import MAX_RECORD, too_long
from hf_dual.errors import InputError

_CR = "\ud800"  # stands for a lone CR, at which `csv` would end the row; decoded text never holds a surrogate
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool  # whether quotes enclose cells, as in CSV, or are part of the text


def split_cells(lines: Iterable[str], dialect: Dialect, name: object) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    rows = _csv_rows(lines, dialect.delimiter, name) if dialect.quoted else _literal_rows(lines, dialect.delimiter)
    for number, row in rows:
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def uses_csv_quotes(lines: Iterable[str], delimiter: str) -> bool:
    """Whether a tab-separated file was written with CSV quoting, as spreadsheets do, and not with literal quotes.

    That takes every quote to be valid CSV, and either a doubled quote or three rows with nothing left unquoted.
    """
    doubled, all_quoted, rows = False, True, 0
    for line in lines:
        if '"' not in line:
            all_quoted = all_quoted and not line.strip()
            continue
        rows += 1
        for cell in filter(None, map(str.strip, line.split(delimiter))):
            if '"' in cell and not _QUOTED_CELL.fullmatch(cell):
                return False
            doubled, all_quoted = doubled or '""' in cell[1:-1], all_quoted and '"' in cell
    return doubled or (all_quoted and rows >= 3)


def _literal_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    return enumerate((line.split(delimiter) for line in lines), start=1)


def _csv_rows(lines: Iterable[str], delimiter: str, name: object) -> Iterator[tuple[int, list[str]]]:
    first_line, size = 1, 0

    def feed() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line) + 1
            if size > MAX_RECORD + 1:
                raise too_long(name, first_line, "row")
            yield line.replace("\r", _CR).rstrip(" ") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD + 1))
    reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != " ")
    try:
        for row in reader:
            yield first_line, [cell.replace(_CR, "\r") for cell in row]
            first_line, size = reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line}: a quote is not closed properly ({error}). "
            "Repair the row, or give --quoting none if quotes are part of the text."
        ) from None
