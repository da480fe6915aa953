"""The one reader: whatever a command or the trainer is given becomes a `Corpus` here."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from hf_dual.data.formats import aligned, json, po, records, table, tbx, tmx, wmt, workbook, xliff, xml
from hf_dual.data.formats.verses import joining_ranges
from hf_dual.data.languages import Tag, is_language_code, parse_tag
from hf_dual.data.request import Request, Row
from hf_dual.data.shifts import describe_shift, with_shifts
from hf_dual.data.text import first_characters
from hf_dual.errors import InputError
from hf_dual.runtime.files import is_hub_id

logger = logging.getLogger(__name__)

_ROLES = ("train", "validation", "test")
_FORMATS = (
    "line-aligned files by their prefix or as SOURCE_FILE::TARGET_FILE, a .tsv, .csv, .xlsx, .jsonl, .json, .parquet, "
    ".tmx, .po, .xlf or WMT .xml file (also as .gz, .xz or .bz2), or a Hub id"
)
_NOT_PLAIN_TEXT = (".docx", ".zip", ".tar", ".tgz", ".sgm", ".arrow")


@dataclass(frozen=True)
class Corpus:
    """Rows in their stored order, read afresh by each iteration. A row may have an empty side."""

    name: str
    read: Callable[[], Iterator[Row]]
    # Only for a stream that is not on this machine, which nothing should read whole just to look at it.
    read_mixed: Callable[[str], Iterator[Row]] | None = None
    stated_size: int | None = None
    splits: dict[str, "Corpus"] = field(default_factory=dict)  # a data set's own validation and test sets
    paths: Sequence[Path] = ()  # the files or the folder that it is read from

    def __iter__(self) -> Iterator[Row]:
        return joining_ranges(self.read())

    @property
    def unit(self) -> str:
        """What a message calls one of its rows."""
        return "line" if len(self.paths) == 2 else "pair"

    def check(self) -> int | None:
        """Read a local corpus through, so that a fault stops the work before it starts. Gives the number of rows.

        It is for the commands that show or judge each row, so sides that slip get only a warning.
        """
        if self.read_mixed:
            return self.stated_size
        size, has_slipped = 0, False
        for size, (_, offset) in enumerate(with_shifts(self), start=1):
            if offset and not has_slipped:
                logger.warning(describe_shift(self.name, self.unit, size, offset))
                has_slipped = True
        return size

    def without_slips(self) -> Iterator[Row]:
        """Its rows, less the stretches in which one side has slipped against the other. Mostly those is an error."""
        size, slipped, finding = 0, 0, ""
        for size, (row, offset) in enumerate(with_shifts(self), start=1):
            if offset:
                slipped, finding = slipped + 1, finding or describe_shift(self.name, self.unit, size, offset)
            else:
                yield row
        if 2 * slipped > size:
            raise InputError(f"{finding} {slipped:,} of its {size:,} rows are shifted.")
        if slipped:
            logger.warning(f"{finding} The {slipped:,} shifted rows are left out.")


def open_corpus(data: Any, request: Request, split: str = "train", streaming: bool = True) -> Corpus:
    """`data` is a path, a prefix, a Hub id, a `datasets` data set, or any iterable of pairs or records.

    `split` and `streaming` concern data sets by id or in a folder; without `streaming` they go through the cache.
    """
    datasets = sys.modules.get("datasets")  # slow to import, as is `formats.hub` with it, so files do without
    if datasets and isinstance(data, datasets.Dataset | datasets.IterableDataset):
        return _dataset_corpus(data, request, "the data set", remote=isinstance(data, datasets.IterableDataset))
    if isinstance(data, dict) or not isinstance(data, Iterable | Path):
        raise InputError(f"Cannot read sentences from a {type(data).__name__}. Give a list of pairs, or one split.")
    if not isinstance(data, str | Path):
        rows = list(data)
        return Corpus("The given list", lambda: records.read_records(enumerate(rows), request, "The list's item"))

    name, path = str(data), Path(data).expanduser()
    if path.is_file():
        return Corpus(name, _file_reader(path, request), paths=[path])
    if "::" in name or (files := aligned.files_with_prefix(path, request)):
        paths = aligned.named_files(name, request) if "::" in name else aligned.choose_files(path, files, request)
        return Corpus(name, partial(aligned.read_aligned, paths, request), paths=paths)
    if path.is_dir():
        return replace(_split_corpus(str(path), request, split, streaming=True, remote=False), paths=[path])
    if path.exists():
        raise InputError(f"{name} is a pipe or a device, but a corpus is read more than once. Save it to a file.")
    if is_hub_id(name):
        return _split_corpus(name, request, split, streaming, remote=streaming)
    expected = " and ".join(f"{name}.{language}" for language in request.languages)
    raise InputError(f"{name} does not exist, nor {expected}. Give {_FORMATS}.")


def _file_reader(path: Path, request: Request) -> Callable[[], Iterator[Row]]:
    read = _format_reader(path, request)
    return lambda: _sentences(read(), request, path)


def _format_reader(path: Path, request: Request) -> Callable[[], Iterator[Row]]:
    name = Path(aligned.uncompressed_name(path))
    suffix = name.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return partial(json.read_json, path, request)
    if suffix == ".parquet":
        return partial(records.read_parquet, path, request)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return partial(workbook.read_workbook, path, request)
    if suffix == ".tbx":
        return partial(tbx.read_tbx, path, request)
    if suffix in (".po", ".pot"):
        return partial(po.read_po, path, request)
    if suffix in (".xlf", ".xliff", ".sdlxliff", ".mqxliff"):
        return partial(xliff.read_xliff, path, request)
    if suffix in (".tmx", ".xml"):
        return partial(_read_xml, path, request)
    if suffix in (".csv", ".tsv", ".tab") or (len(request.languages) == 2 and suffix in (".txt", ".utf8", "")):
        return table.open_table(path, request, is_csv=suffix == ".csv")
    unsupported = InputError(f"{path}: the format {suffix} is not supported. Convert it, and give {_FORMATS}.")
    if suffix in _NOT_PLAIN_TEXT:
        raise unsupported
    if len(request.languages) == 1:
        return partial(aligned.read_aligned, [path], request)
    if request.settings.delimiter or table.has_bars(first_characters(path, request.settings.encoding).split("\n")):
        return table.open_table(path, request, is_csv=False)
    if suffix[1:] in request.languages or parse_tag(suffix[1:]):
        raise InputError(
            f"{path} is one side of a corpus. Give the prefix of both files, {path.with_name(name.stem)}, "
            "or name both as SOURCE_FILE::TARGET_FILE."
        )
    raise unsupported


def _read_xml(path: Path, request: Request) -> Iterator[Row]:
    found = xml.read_records(path, request.settings.encoding)
    if first := next(found, None):
        read = tmx.read_tmx if first.element.tag == "tu" else wmt.read_wmt
        yield from read(chain([first], found), path, request)


def _sentences(rows: Iterator[Row], request: Request, where: object) -> Iterator[Row]:
    """Whatever the format, a column in which most rows have a requested language's code is the wrong one."""
    first, wanted = list(islice(rows, 20)), {tag.language for lang in request.languages if (tag := parse_tag(lang))}
    for column in zip(*first, strict=True):
        codes = [cell for cell in column if is_language_code(cell) and cast(Tag, parse_tag(cell)).language in wanted]
        if len(codes) > max(1, len(column) / 2):
            raise InputError(
                f"{where}: the columns that would be read hold language codes, such as {codes[0]!r}. "
                "Name those with the sentences, by --source_column and --target_column or in a header."
            )
    yield from chain(first, rows)


def _split_corpus(name: str, request: Request, role: str, streaming: bool, remote: bool) -> Corpus:
    from hf_dual.data.formats import hub

    def corpus(split: str) -> Corpus:
        if not isinstance(splits[split], list):
            return _dataset_corpus(splits[split], request, f"{name} ({split})", remote)
        readers = cache(lambda: [_file_reader(path, request) for path in splits[split]])
        return Corpus(f"{name} ({split})", lambda: chain.from_iterable(read() for read in readers()))

    splits = hub.load_splits(name, request, streaming)
    chosen = hub.find_split(list(splits), role)
    if chosen is None and len(splits) == 1 and role in _ROLES:
        (chosen,) = splits
        logger.warning(f"{name} has no {role} split, so its only one, {chosen}, is read.")
    if chosen is None:
        flag = f"--{role}_split" if role in _ROLES else "--train_split, --validation_split or --test_split"
        raise InputError(
            f"{name} has no {role} split. It has {', '.join(splits)}; choose one with --split, or in a recipe {flag}."
        )
    own = {other: hub.find_split(list(splits), other) for other in _ROLES[1:]}
    return replace(
        corpus(chosen), splits={other: corpus(split) for other, split in own.items() if split and split != chosen}
    )


def _dataset_corpus(dataset: Any, request: Request, name: str, remote: bool) -> Corpus:
    from hf_dual.data.formats import hub

    def read() -> Iterator[Row]:
        return _sentences(hub.read_dataset(dataset, request, name), request, name)

    if not remote:
        return Corpus(name, read)
    sharded = cache(partial(hub.finely_sharded, dataset, request, name))
    return Corpus(name, read, lambda seed: hub.read_mixed(sharded(), request, name, seed), hub.stated_size(dataset))
