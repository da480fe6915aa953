"""The one reader: whatever a command or the trainer is given becomes a `Corpus` here."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from hf_dual.data.formats import aligned, records, table, tmx
from hf_dual.data.languages import parse_tag
from hf_dual.data.request import Request, Row
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

_FORMATS = (
    "a prefix of line-aligned files, .tsv, .csv, .jsonl, .parquet or .tmx (also as .gz, .xz or .bz2), or a Hub id"
)
_NOT_PLAIN_TEXT = (".xlsx", ".xls", ".ods", ".docx", ".zip", ".tar", ".tgz", ".zst", ".xliff", ".xlf", ".sgm", ".arrow")


@dataclass(frozen=True)
class Corpus:
    """Rows in their stored order, read afresh by each iteration. A row may have an empty side."""

    name: str
    read: Callable[[], Iterator[Row]]
    # Only for a stream that is not on this machine, which nothing should read whole just to look at it.
    read_mixed: Callable[[str], Iterator[Row]] | None = None
    stated_size: int | None = None
    splits: dict[str, "Corpus"] = field(default_factory=dict)  # a data set's own validation and test sets

    def __iter__(self) -> Iterator[Row]:
        return self.read()

    def check(self) -> int | None:
        """Read a local corpus through, so that a fault stops the work before it starts. Gives the number of rows."""
        return self.stated_size if self.read_mixed else sum(1 for _ in self)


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
        return Corpus(name, _file_reader(path, request))
    if files := aligned.files_with_prefix(path, request):
        return Corpus(name, partial(aligned.read_aligned, aligned.choose_files(path, files, request), request))
    if path.is_dir():
        return _split_corpus(str(path), request, split, streaming=True, remote=False)
    if path.exists():
        raise InputError(f"{name} is a pipe or a device, but a corpus is read more than once. Save it to a file.")
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists():
        return _split_corpus(name, request, split, streaming, remote=streaming)
    expected = " and ".join(f"{name}.{language}" for language in request.languages)
    raise InputError(f"{name} does not exist, nor {expected}. Give {_FORMATS}.")


def _file_reader(path: Path, request: Request) -> Callable[[], Iterator[Row]]:
    name = Path(aligned.uncompressed_name(path))
    suffix = name.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return partial(records.read_json_lines, path, request)
    if suffix == ".parquet":
        return partial(records.read_parquet, path, request)
    if suffix in (".tmx", ".xml"):
        return partial(tmx.read_tmx, path, request)
    if suffix in (".csv", ".tsv", ".tab") or (len(request.languages) == 2 and suffix in (".txt", "")):
        return table.open_table(path, request, is_csv=suffix == ".csv")
    if len(request.languages) == 1 and suffix not in _NOT_PLAIN_TEXT:
        return partial(aligned.read_aligned, [path], request)
    if request.settings.delimiter:
        return table.open_table(path, request, is_csv=False)
    if suffix[1:] in request.languages or parse_tag(suffix[1:]):
        raise InputError(f"{path} is one side of a corpus. Give the prefix of both files: {path.with_name(name.stem)}")
    raise InputError(f"{path}: the format {suffix} is not supported. Convert it, and give {_FORMATS}.")


def _split_corpus(name: str, request: Request, role: str, streaming: bool, remote: bool) -> Corpus:
    from hf_dual.data.formats import hub

    splits = hub.load_splits(name, request, streaming)
    corpora = {split: _dataset_corpus(data, request, f"{name} ({split})", remote) for split, data in splits.items()}
    chosen = hub.find_split(list(splits), role)
    if chosen is None and len(splits) == 1 and role in ("train", "validation", "test"):
        (chosen,) = splits
        logger.warning(f"{name} has no {role} split, so its only one, {chosen}, is read.")
    if chosen is None:
        raise InputError(f"{name} has no {role} split. It has {', '.join(splits)}; choose one with --split.")
    own = {other: hub.find_split(list(splits), other) for other in ("validation", "test")}
    return replace(
        corpora[chosen], splits={other: corpora[split] for other, split in own.items() if split and split != chosen}
    )


def _dataset_corpus(dataset: Any, request: Request, name: str, remote: bool) -> Corpus:
    from hf_dual.data.formats import hub

    read = partial(hub.read_dataset, dataset, request, name)
    if not remote:
        return Corpus(name, read)
    sharded = cache(partial(hub.finely_sharded, dataset, name))
    return Corpus(name, read, lambda seed: hub.read_mixed(sharded(), request, name, seed), hub.stated_size(dataset))
