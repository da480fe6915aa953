"""Opening a customer's glossary and translation memory, for one direction of a dual model."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.languages import closeness, standard_code, with_usual_region
from hf_dual.data.request import NO_CONTEXT, ReaderSettings, Request, Row, WideRow
from hf_dual.data.text import read_lines
from hf_dual.errors import InputError, without_flags
from hf_dual.runtime.speed import gc_disabled
from hf_dual.text.glossary import Entry, Glossary
from hf_dual.text.language import LanguageJudge
from hf_dual.text.memory import Memory
from hf_dual.text.numbers import Numbers

_SAMPLE, _NATS = 50, 5.0  # the rows that tell which column is in which language, and by how much they must


@dataclass(frozen=True)
class Encoded(os.PathLike[str]):
    """The name of a glossary or a memory, with what a command's --resource_encoding says of it."""

    name: str
    encoding: str | None

    def __fspath__(self) -> str:
        return self.name

    __str__ = __fspath__


@contextmanager
def _with_own_remedy(parts: Sequence[Any]) -> Iterator[None]:
    """The flags that describe a corpus do not apply to these files."""
    try:
        yield
    except InputError as error:
        remedy = "Save it as .xlsx or as CSV in UTF-8, with a header that names the two languages."
        if "--encoding" in str(error):
            flag = ", or name its encoding, as in --resource_encoding cp1252 for a CSV file from Excel"
            remedy = f"Save it as .xlsx or in UTF-8{flag * all(isinstance(part, Encoded) for part in parts)}."
        raise without_flags(error, remedy) from None


def open_glossary(data: Any, judge: LanguageJudge, is_forward: bool) -> Glossary:
    """`data` is any `DATA`, TBX or a dict. `is_forward` says whether the direction is the dual model's first."""
    if isinstance(data, Glossary):
        return data
    is_dict = isinstance(data, Mapping)
    with _with_own_remedy([data]):
        corpus, found, is_turned = _rows(list(data.items()) if is_dict else data, judge, is_forward or is_dict)
        rows = [(number, row) for number, row in enumerate(found, start=1) if any(row)]
    # DeepL's entries each have a direction. Those for the other one serve only if this one has none.
    stated = [(number, row) for number, row in rows if closeness(judge.languages[0], _detail(row, "sourceLang", ""))]
    if rows and _detail(rows[0][1], "sourceLang", ""):
        rows, is_turned = stated or rows, not stated
    entries, describe = [Entry(row[0], row[1], number) for number, row in rows], partial(_described, corpus)
    if halves := [entry for entry in entries if not (entry.source and entry.target)]:
        raise InputError(
            f"The glossary has an entry with one side empty: {describe(halves[:1])}. Complete or delete it."
        )
    if not entries and corpus.paths:
        raise InputError(f"The glossary {corpus.name} has no entries.")
    return Glossary(entries, judge.languages, describe, is_turned, judge.lexicons[1].counts if judge.lexicons else ())


def open_memory(data: Any, judge: LanguageJudge, is_forward: bool, numbers: Numbers) -> Memory:
    """`data` is any `DATA`, a dict, or a list of several files with the latest last."""
    if isinstance(data, Memory):
        return data
    is_dict = isinstance(data, Mapping)
    is_several = isinstance(data, list) and all(isinstance(item, str | os.PathLike) for item in data)
    parts = data if is_several else [list(data.items()) if is_dict else data]
    rows = chain.from_iterable(_by_date(_rows(part, judge, is_forward or is_dict, True)[1]) for part in parts)
    with gc_disabled(), _with_own_remedy(parts):
        memory = Memory(((row[0], row[1], _detail(row, "context", NO_CONTEXT)) for row in rows if all(row)), numbers)
    if memory.is_empty and (files := [os.fspath(part) for part in parts if isinstance(part, str | os.PathLike)]):
        raise InputError(f"The memory {', '.join(files)} has no translation between {' and '.join(judge.languages)}.")
    return memory


def names_languages(name: str | Encoded, languages: tuple[str, str]) -> bool:
    """Whether `DATA` says that it has these two."""
    with suppress(InputError):
        request = Request(languages, ReaderSettings(encoding=getattr(name, "encoding", None)), is_for_terms=True)
        if not any(map(any, open_corpus(os.fspath(name), request))):
            return False
        return request.named >= {*languages}
    return False


def files_of(name: str | os.PathLike[str]) -> list[Path]:
    """Those that `DATA` of this name may be read from."""
    paths = [Path(part).expanduser() for part in os.fspath(name).split("::")]
    found = ([path] if path.exists() else sorted(path.parent.glob(f"{glob.escape(path.name)}.*")) for path in paths)
    return [path for path in chain.from_iterable(found) if path.exists()]


def _rows(
    data: Any, judge: LanguageJudge, is_in_order: bool, is_memory: bool = False
) -> tuple[Corpus, Iterator[Row], bool]:
    """In the direction's order, and whether that is not the data's own.

    Columns that name no language are taken to be in the dual model's order, unless their words clearly say otherwise.
    """
    name = os.fspath(data).lower() if isinstance(data, str | os.PathLike) else ""
    is_turned = not is_in_order and ".tbx" not in name
    languages = judge.languages[0], judge.variety
    request = Request(
        languages[::-1] if is_turned else languages,
        ReaderSettings(encoding=data.encoding if isinstance(data, Encoded) else None),
        keeps_columns=".tmx" in name or not is_memory,
        is_for_memory=is_memory,
        is_for_terms=not is_memory,
    )
    corpus = open_corpus(os.fspath(data) if isinstance(data, os.PathLike) else data, request)
    rows = corpus.without_slips() if is_memory and len(corpus.paths) == 2 else iter(corpus)
    if request.keeps_columns and is_memory:
        rows = _of_one_region(rows, judge.variety, side=int(not is_turned))
    first = list(islice(rows, _SAMPLE))
    if not request.named:
        scores = [judge.log_probs([row[side] for row in first if all(row)]) for side in (0, 1)]
        lead = sum((a[0] - a[1]) - (b[0] - b[1]) for a, b in zip(*scores, strict=True))  # of the direction's order
        is_turned = lead < 0 if abs(lead) > _NATS * len(first) ** 0.5 else is_turned
    return corpus, map(_turned, chain(first, rows)) if is_turned else chain(first, rows), is_turned


def _detail(row: Row, name: str, default: Any) -> Any:
    return row.others.get(name, default) if isinstance(row, WideRow) else default


def _of_one_region(rows: Iterator[Row], language: str, side: int) -> Iterator[Row]:
    """A code without a region takes TMX's units of any one. Of several, it takes the language's usual region."""
    units = [row for row in rows if all(row)]
    labels = {_detail(row, "languages", ("", ""))[side] for row in units}
    regional = sorted({standard_code(label) for label in labels if closeness(language, label) == 1})
    if len(regional) < 2:
        return iter(units)
    usual = {label for label in labels if closeness(with_usual_region(language), label)}
    if not usual:
        raise InputError(
            f"The memory has {' and '.join(regional)}. Give one of them as the language to translate into."
        )
    return (row for row in units if _detail(row, "languages", ("", ""))[side] in usual)


def _turned(row: Row) -> Row:
    return WideRow.of(row[::-1], row.others) if isinstance(row, WideRow) else row[::-1]


def _by_date(rows: Iterator[Row]) -> Iterable[Row]:
    """TMX says when each unit was changed."""
    first = list(islice(rows, 1))
    if not (first and _detail(first[0], "languages", None)):
        return chain(first, rows)
    details: Any = ((row.others, tuple(row)) for row in chain(first, rows))  # type: ignore[attr-defined]
    dated = [(others.get("changedate") or others.get("creationdate", ""), row) for others, row in details]
    return (row for _, row in sorted(dated, key=lambda entry: entry[0]))


def _described(corpus: Corpus, entries: Sequence[Entry]) -> str:
    places = {entry: f"entry {entry.number}" for entry in entries}
    with suppress(InputError):  # not every file is text
        lines = list(read_lines(corpus.paths[0], None)) if corpus.paths and corpus.paths[0].is_file() else []
        for entry in entries:
            later = enumerate(lines[entry.number - 1 :], start=entry.number)
            if line := next((n for n, text in later if entry.source in text and entry.target in text), None):
                places[entry] = f"line {line}"
    listed = " and ".join(f"{places[entry]} ({entry.source!r} → {entry.target!r})" for entry in entries)
    return f"{corpus.name}, {listed}" if corpus.paths else listed
