"""Spreadsheets: the rows of a workbook's sheets, as a table's cells."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from hf_dual.data.formats.table import Sample, names_its_columns, table_reader
from hf_dual.data.request import Request, Row
from hf_dual.data.whole import read_whole
from hf_dual.errors import InputError, first_line


def read_workbook(path: Path, request: Request) -> Iterator[Row]:
    """All sheets whose header names the columns, or else the only one. A formula gives its stored value."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum  # which an export does without

    data = read_whole(path)
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        has_ranges = ".ods" not in path.name.lower()
        sheets = {name: _rows(book.get_sheet_by_name(name, load_merged_cells=has_ranges), has_ranges) for name in names}
    except CalamineError as error:
        raise InputError(f"{path} is no workbook, is damaged or has a password: {first_line(error)}") from None
    sheets = {name: rows for name, rows in sheets.items() if rows}
    named = {name: rows for name, rows in sheets.items() if names_its_columns(rows, request)}
    if not named and len(sheets) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(sheets)}. "
            f"Give those to be read a header with {' and '.join(request.languages)}."
        )
    for name, rows in (named or sheets).items():
        where = path.with_name(f"{path.name} (sheet {name.replace('/', ' ')})")
        yield from table_reader(rows.__iter__, rows[:200], where, request)()


def _rows(sheet: Any, has_ranges: bool) -> Sample:
    """Those that are not empty, with their numbers. Columns that are empty throughout are none of the table's."""
    values = sheet.to_python(skip_empty_area=False)
    for (first, column), (last, _) in (has_ranges and sheet.merged_cell_ranges) or ():  # one headword of several rows
        for row in values[first + 1 : last + 1]:
            row[column : column + 1] = values[first][column : column + 1]
    columns = [[*map(_text, column)] for column in zip(*values, strict=True)]
    rows = zip(*(column for column in columns if any(column)), strict=True)
    return [(number, list(cells)) for number, cells in enumerate(rows, start=1) if any(cells)]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
