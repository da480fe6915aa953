"""From the lines of a TSV or CSV file to numbered rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hf_dual.data.text import MAX_RECORD, too_long
from hf_dual.errors import InputError

_CR = "\ud800"  # stands for a lone CR, at which `csv` would end the row; decoded text never holds a surrogate
_OPEN_CELL = r'"[^"]*+(?:""[^"]*+)*+'
_CELL = rf'(?:[^\S\t]*+{_OPEN_CELL}"[^\S\t]*+|[^"\t]*+)'
_QUOTED_CELL = re.compile(f'{_OPEN_CELL}"')
_ROW, _OPEN_ROW = re.compile(rf"(?:{_CELL}\t)*+{_CELL}"), re.compile(rf"(?:{_CELL}\t)*+ *{_OPEN_CELL}")


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool  # whether quotes enclose cells, as in CSV, or are part of the text


def split_cells(lines: Iterable[str], dialect: Dialect, name: object) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    rows = _csv_rows(lines, dialect.delimiter, name) if dialect.quoted else _literal_rows(lines, dialect.delimiter)
    for number, row in rows:
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def uses_csv_quotes(lines: Iterable[str]) -> bool:
    """Whether a tab-separated file was written with CSV quoting, as by a spreadsheet or pandas, or has literal quotes.

    That takes every quote to be valid CSV, and one of three signs: a doubled quote, three rows with nothing left
    unquoted, or a tab or line break inside quotes that would otherwise give rows of different widths.
    """
    doubled, all_quoted, quoted_rows, row = False, True, 0, ""
    literal_widths, widths = set(), set()
    for line in lines:
        if not (row or line.strip()):
            continue
        literal_widths.add(line.count("\t"))
        row += line
        if row.count('"') % 2:  # a quoted cell goes on in the next line
            if len(row := row + "\n") > MAX_RECORD or not _OPEN_ROW.fullmatch(row):
                return False
            continue
        if '"' in row and not _ROW.fullmatch(row):
            return False
        bare = _QUOTED_CELL.sub("", row)
        widths.add(bare.count("\t"))
        doubled = doubled or any('""' in cell[1:-1] for cell in _QUOTED_CELL.findall(row))
        all_quoted, quoted_rows, row = all_quoted and not bare.strip(), quoted_rows + ('"' in row), ""
    encloses = len(widths) == 1 and widths not in ({0}, literal_widths)
    return not row and (doubled or (all_quoted and quoted_rows >= 3) or encloses)


def _literal_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    return enumerate((line.split(delimiter) for line in lines), start=1)


def _csv_rows(lines: Iterable[str], delimiter: str, name: object) -> Iterator[tuple[int, list[str]]]:
    first_line, size, quotes = 1, 0, 0

    def feed() -> Iterator[str]:
        nonlocal size, quotes
        for line in lines:
            size, quotes = size + len(line) + 1, quotes + line.count('"')
            if size > MAX_RECORD + 1:
                raise too_long(name, first_line, "row")
            yield (line if quotes % 2 else line.rstrip(" ")).replace("\r", _CR) + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD + 1))
    reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != " ")
    try:
        for row in reader:
            yield first_line, [cell.replace(_CR, "\r") for cell in row]
            first_line, size, quotes = reader.line_num + 1, 0, 0
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line}: a quote is not closed properly ({error}). "
            "Repair the row, or give --quoting none if quotes are part of the text."
        ) from None
