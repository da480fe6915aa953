"""Records with named fields: JSON, Parquet, rows of a data set, and Python objects."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import Any

from hf_dual.data.columns import column_picker, wide_row
from hf_dual.data.request import Request, Row, beside
from hf_dual.data.text import MAX_RECORD, SURROGATE, open_bytes
from hf_dual.errors import InputError

BATCH_ROWS = 2000


def read_records(records: Iterable[tuple[int, Any]], request: Request, where: str) -> Iterator[Row]:
    """Rows from numbered records; `where` precedes the number in an error, as in "file, line".

    A record is a sequence of sentences, or a mapping with a key for each language, directly or under `translation`.
    """
    pickers: dict[tuple[Any, ...], Callable[[Sequence[Any]], list[Any]]] = {}
    for number, record in records:
        outer = record
        if isinstance(record, Mapping):
            if isinstance(nested := record.get("translation"), Mapping):
                record = nested
            if (keys := tuple(record)) not in pickers:
                pickers[keys] = column_picker(request, list(map(str, keys)), f"{where} {number}")
            values = pickers[keys](list(record.values()))
        elif isinstance(record, list | tuple) and len(record) == len(request.languages):
            values = list(record)
        else:
            raise InputError(
                f"{where} {number}: expected an object with the keys {' and '.join(request.languages)}, or a list of "
                f"{len(request.languages)} sentences, but found {str(record)[:60]!r}."
            )
        row = tuple([_sentence(value, where, number) for value in values])
        if request.keeps_columns and isinstance(record, Mapping):
            row = wide_row(
                row, pickers[keys], list(map(str, keys)), list(record.values()), number * where.endswith("line")
            )
            around = {key: value for key, value in outer.items() if value is not record and outer is not record}
            row.others |= beside(row.others, around)
        yield row


def _sentence(value: Any, where: str, number: int) -> str:
    if isinstance(value, str):
        if len(value) > MAX_RECORD:
            raise InputError(f"{where} {number}: a text has more than {MAX_RECORD:,} characters. Split it.")
        if not value.isascii() and SURROGATE.search(value):
            raise InputError(
                f"{where} {number}: a text holds half of a surrogate pair, which is no character. Repair it."
            )
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if type(value) in (int, float):
        return str(value)
    raise InputError(f"{where} {number}: expected a sentence as text, but found {str(value)[:60]}.")


def arrow_records(batches: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    return enumerate((record for batch in batches for record in batch.to_pylist()), start=1)


def read_parquet(path: Path, request: Request) -> Iterator[Row]:
    import pyarrow  # which an export does without
    from pyarrow import parquet

    with ExitStack() as stack:
        file: Any = stack.enter_context(open_bytes(path))
        if not isinstance(file, BufferedReader):  # Parquet is read from its end, so it must be unpacked first
            packed, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, file)
        try:
            batches = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(BATCH_ROWS)
            yield from read_records(arrow_records(batches), request, f"{path}, row")
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is truncated or is not Parquet ({error}). Download or copy it again.") from error
