"""TSV and CSV: the delimiter, the header and the columns are worked out from the first rows."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hf_dual.data.columns import column_picker, find_columns, wide_row
from hf_dual.data.formats.cells import Dialect, split_cells, uses_csv_quotes
from hf_dual.data.languages import is_language_code, parse_tag
from hf_dual.data.request import BARS, Request, Row
from hf_dual.data.text import read_lines
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

Sample = list[tuple[int, list[str]]]
_SAMPLE_LINES, _HEADER_ROWS = 200, 10
_NOT_A_SENTENCE = re.compile(
    r"^[\W\d_]*$|^\S*\d\S*$|https?://|www\.|\.org\b|\bCC[- ]?(BY|0)|©|attribution", re.IGNORECASE
)
_BARS = re.compile(r"(^| )\|{3}( |$)|^[^|]+\|{3}[^|]+$")
_COMMENT = re.compile(r"^#[^\t,;]*$|^#.*-\*- coding.*")  # of a glossary, as OmegaT writes one
_NAME_COLUMNS = "Add a header with the language codes, or give --source_column and --target_column as numbers."


def open_table(path: Path, request: Request, is_csv: bool) -> Callable[[], Iterator[Row]]:
    """Work out the layout once; the result reads the rows, as often as it is called."""

    def lines() -> Iterator[str]:
        found = read_lines(path, request.settings.encoding)
        return (_COMMENT.sub("", line) for line in found) if request.is_for_terms else found

    dialect, sample = _choose_dialect(path, lines, request, is_csv)
    return table_reader(lambda: split_cells(lines(), dialect, path), sample, path, request, dialect.delimiter)


def table_reader(
    rows: Callable[[], Iterator[tuple[int, list[str]]]],
    sample: Sample,
    path: Path,
    request: Request,
    delimiter: str = "",
) -> Callable[[], Iterator[Row]]:
    """From numbered rows of cells, of which `sample` has the first."""
    if not sample:
        return lambda: iter(())
    labels = _labels_of_stated_languages(sample, request)
    header = None if labels else _find_header(sample, request, path)
    start = header if header is not None else next((i for i, (_, cells) in enumerate(sample) if len(cells) > 1), 0)
    line, first = sample[start]
    if header is None and not labels:
        pick = _headerless_picker(sample[start:], request, path)
    else:
        pick = column_picker(request, labels or first, f"{path}, line {line}")
    if start:
        logger.warning(f"{path}: the table starts at line {line}; the lines above it are skipped as a title.")
    width = max(len(request.languages), max(index + 1 for index, cell in enumerate(first) if cell))
    width = max([width, *(int(column) for column in request.columns if column and column.isdecimal())])

    def read() -> Iterator[Row]:
        for number, cells in islice(rows(), start if header is None else start + 1, None):
            if request.is_for_terms and len(cells) > 1 and (delimiter == "\t" or len(cells) < len(first)):
                cells = (cells + [""] * len(first))[: len(first)]  # OmegaT's comments are optional
            if len(cells) != len(first) and (len(cells) < width or any(cells[width:])):
                raise InputError(
                    f"{path}, line {number}: the row has {len(cells)} columns but line {line} has {len(first)}, "
                    f"split at {delimiter!r}. Repair the row, or check --delimiter and --quoting."
                )
            row = tuple(pick(cells))
            names = first if header is not None else labels if labels and request.is_for_terms else ()
            yield wide_row(row, pick, names, cells, number) if request.keeps_columns else row

    return read


def names_its_columns(rows: Sample, request: Request) -> bool:
    return any(_names_columns(cells, request) for _, cells in rows[:_HEADER_ROWS])


def has_bars(lines: Sequence[str]) -> bool:
    """Whether these are `source ||| target` lines, as word aligners take them."""
    barred = sum(bool(_BARS.search(line)) for line in lines)
    return barred > max(sum(map(bool, lines)) / 2, sum("\t" in line for line in lines))


def _choose_dialect(
    path: Path, read: Callable[[], Iterator[str]], request: Request, is_csv: bool
) -> tuple[Dialect, Sample]:
    settings = request.settings
    lines = list(islice(read(), _SAMPLE_LINES))
    samples: dict[Dialect, Sample] = {}
    given = settings.delimiter or (BARS if has_bars(lines) else None)
    for delimiter in [given] if given else ",;\t|" if is_csv else "\t,;":
        if delimiter == BARS:
            quoted = False
        elif settings.quoting:
            quoted = settings.quoting == "csv"
        elif delimiter == "\t" and any(delimiter in line for line in lines):
            quoted = uses_csv_quotes(read())
        else:
            quoted = delimiter != "\t"
        sample = samples[Dialect(delimiter, quoted)] = []
        with suppress(InputError):  # a wrong delimiter, or the sample's end inside quotes; reading reports real faults
            for row in split_cells(lines, Dialect(delimiter, quoted), path):
                sample.append(row)

    def regularity(dialect: Dialect) -> tuple[bool, int]:
        """Whether a row looks like a header, and how many rows have the commonest width."""
        rows = [cells for _, cells in samples[dialect] if len(cells) > 1]
        named = any(_names_columns(cells, request) for cells in rows[:_HEADER_ROWS])
        eligible = named or is_csv or dialect == next(iter(samples))  # plain prose has commas too
        return named, max(Counter(map(len, rows)).values(), default=0) if eligible else 0

    best, *others = sorted(samples, key=regularity, reverse=True)
    tied = [other for other in others if regularity(other) == regularity(best) and regularity(best)[1]]
    if tab := next((dialect for dialect in [best, *tied] if tied and dialect.delimiter == "\t"), None):
        best = tab  # sentences hold commas, but hardly ever tabs
    elif tied:
        raise InputError(
            f"{path}: its columns could be split at {best.delimiter!r} or {tied[0].delimiter!r}. Give --delimiter."
        )
    if not samples[best]:  # raises the fault that emptied the sample, if there is one
        samples[best] = list(islice(split_cells(read(), best, path), _SAMPLE_LINES))
    return best, samples[best]


def _found(cells: Sequence[str], request: Request) -> int:
    """How many of the requested columns these cells name."""
    try:
        return sum(index is not None for index in find_columns(request, cells, ""))
    except InputError:  # ambiguous, which `column_picker` reports once this row is taken as the header
        return len(request.languages)


def _names_columns(cells: Sequence[str], request: Request) -> bool:
    return _found(cells, request) == len(request.languages)


def _labels_of_stated_languages(sample: Sample, request: Request) -> list[str] | None:
    """Column names for a table without a header whose rows state their languages, as in `en⇥de⇥A cat.⇥Eine Katze.`"""
    rows = [cells for _, cells in sample if len(cells) > 1]
    columns = list(zip(*rows, strict=False))
    codes = [index for index, cells in enumerate(columns) if all(map(is_language_code, cells))]
    if len(codes) != 2 or len(request.languages) != 2 or any(request.columns):
        return None
    texts = [index for index, cells in enumerate(columns) if index not in codes and _is_prose(cells, len(columns) > 4)]
    if len(texts) != 2:
        return None
    names = dict(zip(codes + texts, ("sourceLang", "targetLang", "source", "target"), strict=True))
    return [names.get(index, "") for index in range(len(columns))]


def _find_header(sample: Sample, request: Request, path: Path) -> int | None:
    rows = [cells for _, cells in sample[:_HEADER_ROWS]]
    for index, cells in enumerate(rows):
        if _names_columns(cells, request):
            filled = sum(map(bool, cells))
            set_apart = index and sample[index][0] > sample[index - 1][0] + 1
            if set_apart or all(sum(map(bool, above)) < max(filled, 2) for above in rows[:index]):
                return index
            if not any(request.columns):
                raise InputError(
                    f"{path}, line {sample[index][0]}: this looks like the header, but full rows stand above it. "
                    "Delete them, or, if it is a sentence pair, give --source_column and --target_column as numbers."
                )
    if all(column and column.isdecimal() for column in request.columns):
        return None
    # A header that lacks a requested column is still a header, and the error then lists what it has.
    for index, cells in enumerate(rows):
        if sum(map(bool, cells)) > 1:
            languages = sum(cell[-1:] not in ".!?" and bool(parse_tag(cell, request.languages)) for cell in cells)
            named = any(column and not column.isdecimal() for column in request.columns)
            return index if named or languages > 1 or (languages and _found(cells, request)) else None
    return None


def _headerless_picker(sample: Sample, request: Request, path: Path) -> Callable[[Sequence[str]], list[str]]:
    line, first = sample[0]
    wanted = len(request.languages)
    if len(first) < wanted:
        raise InputError(
            f"{path}, line {line}: it has one column, but pairs need two. For line-aligned files give their common "
            "prefix (train for train.en and train.de) or SOURCE_FILE::TARGET_FILE; for a table give --delimiter."
        )
    if any(request.columns):
        return column_picker(request, [str(number + 1) for number in range(len(first))], f"{path}, line {line}")
    columns = [
        [cells[index] for _, cells in sample if index < len(cells) and cells[index]] for index in range(len(first))
    ]
    if any(columns[wanted:]):
        prose = [index + 1 for index, cells in enumerate(columns) if _is_prose(cells, index >= wanted)]
        if (prose[:wanted] if request.is_for_terms else prose) != list(range(1, wanted + 1)):
            raise InputError(
                f"{path}, line {line}: it has no known header and {len(first)} columns: {first}. {_NAME_COLUMNS}"
            )
    parts = re.split(r"[._ ]", path.name)
    if wanted == 2 and "-".join(reversed(request.languages)) in parts:
        raise InputError(
            f"{path} has no header, and its name has the other order of the languages. If its columns do too, give "
            "--source_column 2 --target_column 1, and otherwise --source_column 1 --target_column 2."
        )
    request.named.update(request.languages if "-".join(request.languages) in parts else ())
    reading = " and ".join(f"column {index + 1} as {lang}" for index, lang in enumerate(request.languages))
    logger.info(f"{path} has no header, so reading {reading}. Its first row is {first[:wanted]}.")
    return lambda cells: list(cells[:wanted])


def _is_prose(cells: Sequence[str], is_extra: bool) -> bool:
    """Whether a column holds sentences, and not ids, scores, labels or an attribution."""
    cells = [cell for cell in cells if cell]
    if sum(not _NOT_A_SENTENCE.search(cell) for cell in cells) <= len(cells) / 2:
        return False
    if not is_extra:
        return len(cells) < 5 or len(set(cells)) > 1
    repetitive = len(cells) > 1 and (len(set(cells)) <= len(cells) / 2 or len({cell[:8] for cell in cells}) == 1)
    return not repetitive and any(" " in cell or not cell.isascii() or cell[-1] in ".!?" for cell in cells)
