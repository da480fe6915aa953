"""WMT's test sets in XML: each <doc> has a <src> and any number of <ref>, whose <seg> elements match by id."""

import logging
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hf_dual.data.formats.xml import Record
from hf_dual.data.languages import match_languages
from hf_dual.data.request import Request, Row, WideRow
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)


class _Version(NamedTuple):
    language: str
    translator: str | None  # None for the source


def read_wmt(segments: Iterable[Record], path: Path, request: Request) -> Iterator[Row]:
    """Of several references, the one whose translator a column flag names, or else the file's first."""
    seen: dict[_Version, None] = {}
    used: list[dict[_Version, None]] = [{} for _ in request.languages]
    incomplete = 0
    request.named.update(request.languages)
    for name, document in _documents(segments, path):
        seen |= dict.fromkeys(document)
        chosen = _choose([version for version in seen if version in document], request, path)
        if len(chosen) < len(request.languages):
            incomplete += 1
            continue
        for own, version in zip(used, chosen, strict=True):
            own[version] = None
        for number in dict.fromkeys(number for version in chosen for number in document[version]):
            row = tuple(document[version].get(number, "") for version in chosen)
            yield WideRow.of(row, {"doc": name, "seg": number}) if request.keeps_columns else row

    if not all(used):
        wanted = " with ".join(map(_describe, map(_Version, request.languages, request.columns)))
        raise request.lacking(path, wanted, list(map(_describe, seen)), "texts")
    if incomplete:
        logger.warning(f"{path}: left out {incomplete:,} documents that lack {' or '.join(request.languages)}.")
    for own, column, flag in zip(used, request.columns, ("--source_column", "--target_column"), strict=False):
        languages = {version.language for version in own if version.translator is not None}
        others = [
            version.translator
            for version in seen
            if version.translator and version.language in languages and version not in own
        ]
        if (others or sum(version.translator is not None for version in own) > 1) and not column:
            remedy = f" For another, give {flag} {' or '.join(others)}." if others else ""
            logger.warning(f"{path} has several references; reading {' and '.join(map(_describe, own))}.{remedy}")


def _documents(segments: Iterable[Record], path: Path) -> Iterator[tuple[str | None, dict[_Version, dict[str, str]]]]:
    """Each one's id, and each of its versions' texts by id. Systems' outputs, in <hyp>, are passed over."""
    for docs, records in groupby(
        segments, lambda record: [ancestor for ancestor in record.ancestors if ancestor.tag == "doc"]
    ):
        document: dict[_Version, dict[str, str]] = {}
        for line, segment, ancestors in records:
            for holder in (ancestor for ancestor in ancestors if ancestor.tag in ("src", "ref")):
                translator = holder.get("translator", "") if holder.tag == "ref" else None
                texts = document.setdefault(_Version(holder.get("lang", ""), translator), {})
                if (number := segment.get("id", str(len(texts) + 1))) in texts:
                    raise InputError(f"{path}, line {line}: this text has two segments with the id {number}.")
                texts[number] = "".join(segment.itertext()).strip()
        yield docs[0].get("id") if docs else None, document


def _choose(versions: list[_Version], request: Request, path: Path) -> list[_Version]:
    """For each requested language that the document has, its first fitting version."""
    labels = list(dict.fromkeys(version.language for version in versions))
    chosen = []
    for index, translator in zip(match_languages(request.languages, labels, path), request.columns, strict=True):
        own = [version for version in versions if index is not None and version.language == labels[index]]
        chosen += [version for version in own if translator in (None, version.translator)][:1]
    return chosen


def _describe(version: _Version) -> str:
    return version.language + (f" by translator {version.translator}" if version.translator else "")
