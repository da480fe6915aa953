"""Data sets of the `datasets` library: by Hub id, from a folder in the Hub's layout, or as Python objects."""

import csv
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Any

import datasets

from hf_dual.data.formats.aligned import advice_for_folder
from hf_dual.data.formats.records import BATCH_ROWS, arrow_records, read_records
from hf_dual.data.formats.row_groups import by_row_group
from hf_dual.data.languages import match_languages
from hf_dual.data.mixing import WINDOW
from hf_dual.data.request import Request, Row
from hf_dual.errors import InputError, first_line, mistyped

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {"validation": ("validation", "val", "valid", "dev"), "test": ("test", "devtest")}
_NOT_DATA = re.compile(r"(^|/)(\.|__|readme|licen[cs]e|dataset_info)|\.(md|py|sh|ya?ml)$", re.IGNORECASE)


@contextmanager
def _reporting(name: str, request: Request) -> Iterator[None]:
    """`datasets` passes on the errors of HTTP clients, Arrow and pandas, which have no common base."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if Path(name).is_dir():
            cause, advice = first_line(error.__cause__ or error), advice_for_folder(Path(name), request)
            raise InputError(f"Cannot read the folder {name}: {cause} {advice}") from error
        if "/" in name and Path(name).parent.is_dir():
            raise mistyped(Path(name), "it does not exist") from error
        files = " and ".join(f"{name}.{language}" for language in request.languages)
        raise InputError(
            f"{name} does not exist, nor {files}, and there is no Hub data set of that name to be read: "
            f"{first_line(error)} A private one needs a token (`hf auth login`, or HF_TOKEN)."
        ) from error


def load_splits(name: str, request: Request, streaming: bool) -> dict[str, Any]:
    """Each split's data set; but for a folder of tables with no card to describe them, its files."""
    with _reporting(name, request):
        options = {"token": request.token, **_choose_config(name, request)}
        builder = datasets.load_dataset_builder(name, **options)
        if builder.name == "text" and len(request.languages) == 2:
            raise InputError(f"{name} holds plain text files. {advice_for_folder(Path(name), request)}")
        if Path(name).is_dir() and builder.config.name == "default":
            files = {str(split): list(map(Path, own)) for split, own in builder.config.data_files.items()}
            _warn_of_other_files(Path(name, options.get("data_dir", "")), [p for own in files.values() for p in own])
            if builder.name == "csv" and "configs:" not in _card(Path(name)):
                return files
        if builder.name == "csv":  # pandas would read NA as missing, and alter the literal quotes of TSV
            literal = builder.config.sep == "\t" and request.settings.quoting != "csv"
            options |= {"na_filter": False, "quoting": csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL}
        return dict(datasets.load_dataset(name, streaming=streaming, **options))


def _card(folder: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if (path := folder / "README.md").is_file() else ""


def _warn_of_other_files(folder: Path, read: Sequence[Path]) -> None:
    """`datasets` takes files of one format alone and, once some name has a split in it, only those with such names."""
    taken = {path.resolve() for path in read}
    others = [
        name
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.resolve() not in taken
        if not _NOT_DATA.search(name := path.relative_to(folder).as_posix())
    ]
    if others:
        listed = ", ".join(others[:10]) + (f" and {len(others) - 10:,} more" if others[10:] else "")
        logger.warning(
            f"{folder}: left out {listed}. A folder's files are read if they have one format and, as soon as one has "
            "train, validation or test in its name, all do. To read another, give it by its own name."
        )


def find_split(splits: Sequence[str], role: str) -> str | None:
    return next((split for split in _SPLIT_NAMES.get(role, (role,)) if split in splits), None)


def stated_size(dataset: Any) -> int | None:
    if isinstance(dataset, datasets.Dataset):
        return len(dataset)
    split = (dataset.info.splits or {}).get(str(dataset.split))
    return split.num_examples or None if split else None


def read_dataset(dataset: Any, request: Request, name: str, numbering: str = "row") -> Iterator[Row]:
    batches = dataset.with_format("arrow").iter(batch_size=BATCH_ROWS)
    try:
        yield from read_records(arrow_records(batches), request, f"{name}, {numbering}")
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Reading {name} failed: {first_line(error)} Check the connection, or the files, and try again."
        ) from error


def read_mixed(dataset: datasets.IterableDataset, request: Request, name: str, seed: str) -> Iterator[Row]:
    """The shards in random order, ten at a time, through a shuffle buffer."""
    mixed = dataset.shuffle(seed=zlib.crc32(seed.encode()), buffer_size=2 * WINDOW)
    return read_dataset(mixed, request, name, "shuffled row")


def finely_sharded(dataset: datasets.IterableDataset, request: Request, name: str) -> datasets.IterableDataset:
    """With each Parquet row group as a shard, a corpus that is sorted by length or by source can be mixed."""
    with _reporting(name, request):
        sharded = by_row_group(dataset)
    if (stated_size(dataset) or 0) > 2 * WINDOW * sharded.num_shards:
        logger.warning(
            f"{name} has only {sharded.num_shards} parts, so a stream cannot mix it fully. "
            "If it is sorted, download it and give the folder, which is mixed on disk."
        )
    return sharded


def _choose_config(name: str, request: Request) -> dict[str, Any]:
    configs = datasets.get_dataset_config_names(name, token=request.token)
    if wanted := request.settings.dataset_config:
        if wanted not in configs:
            raise InputError(f"{name} has no config {wanted!r}. It has {', '.join(configs)}.")
        return {"name": wanted}
    if config := _matching(configs, request, name):
        request.named.update(request.languages if config == "-".join(request.languages) else ())
        return {"name": config}
    folders = [path.name for path in Path(name).iterdir() if path.is_dir()] if Path(name).is_dir() else []
    if configs == ["default"] and (folder := _matching(folders, request, name)):  # the layout without its README
        return {"data_dir": folder}
    if len(configs) > 1 and "default" not in configs:
        error = request.lacking(name, "-".join(request.languages), configs, "configs")
        raise InputError(f"{error} Or give --dataset_config.")
    return {}


def _matching(labels: Sequence[str], request: Request, name: str) -> str | None:
    """The label that consists of the requested languages: in their order if there is one, else in the other."""
    for languages in permutations(request.languages):
        fitting = []
        for label in labels:
            cuts = [[label[:i], label[i + 1 :]] for i, mark in enumerate(label) if mark in "-_"]
            ways = cuts if len(languages) == 2 else [[label]]
            if any(
                all(match_languages((lang,), [part], name) == [0] for lang, part in zip(languages, way, strict=True))
                for way in ways
            ):
                fitting.append(label)
        if "-".join(languages) in fitting:
            return "-".join(languages)
        if len(fitting) > 1:
            raise InputError(f"{name}: the config could be {' or '.join(fitting)}. Give --dataset_config.")
        if fitting:
            return fitting[0]
    return None
