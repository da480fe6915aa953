"""From a file to its translation."""

import logging
import math
import os
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from hf_dual.check.checker import DualChecker
from hf_dual.check.confidence import Confidence, checker_for, confidences
from hf_dual.data.mixing import chunks
from hf_dual.data.request import known_codec
from hf_dual.data.text import MAX_RECORD
from hf_dual.data.whole import LINE_END, Source, read_whole
from hf_dual.documents import docx, html, locale_json, markdown, po, subtitles, xliff
from hf_dual.documents.formats import LINES, check_output_format, format_of
from hf_dual.documents.job import Job, Splice
from hf_dual.engines.exported import ExportedModel
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel
from hf_dual.runtime.files import writing_bytes
from hf_dual.runtime.progress import progress_bar
from hf_dual.storage.export_layout import is_export
from hf_dual.storage.outputs import check_output
from hf_dual.text.doubts import warn_of_doubts
from hf_dual.text.passages import Passage
from hf_dual.text.resources import files_of
from hf_dual.text.translator import Line, LineTranslation, LineTranslator

logger = logging.getLogger(__name__)

BLOCK = 1024  # passages that are searched together


class Translator(Protocol):
    """What a document needs of a `LineTranslator`."""

    languages: tuple[str, str]

    def translate(self, lines: Sequence[Line]) -> list[LineTranslation]: ...


def _lines(data: bytes, job: Job) -> bytes:
    source = Source.decoded(data, job.name, job.encoding)
    splice, passages = Splice(source.text), list[Passage]()
    for number, (start, line) in enumerate(zip(source.line_starts, LINE_END.split(source.text), strict=True), start=1):
        passages.append(Passage(number, has_markup=True).add(line))
        splice.place(start, start + len(line), passages[-1], str)
    job.translate(passages)
    return source.encoded(splice.text())


_TRANSLATORS: dict[str, Callable[[bytes, Job], bytes]] = {
    LINES: _lines,
    "markdown": markdown.translate,
    "html": html.translate,
    "po": po.translate,
    "xliff": xliff.translate,
    "json": locale_json.translate,
    "srt": partial(subtitles.translate, is_vtt=False),
    "vtt": partial(subtitles.translate, is_vtt=True),
    "docx": docx.translate,
}


def translate_document(
    pair: BaseDualModel | str | os.PathLike[str],
    input: str | os.PathLike[str],
    output: str | os.PathLike[str],
    tgt_lang: str,
    *,
    format: str | None = None,
    encoding: str | None = None,
    no_dual: bool = False,
    confidence: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Write a file of the same kind, with only its prose translated.

    Args:
        pair: A dual model, its folder or its Hub id, or the folder of an export.
        input: A Markdown, HTML, PO, XLIFF, JSON, SRT, WebVTT, DOCX or text file.
        output: The new file, which appears only once it is complete.
        tgt_lang: The language to translate into.
        format: The format, where the extension does not tell it.
        encoding: That of a file which does not state its own: UTF-8.
        no_dual: True for plain beam search.
        confidence: True to check each translation. PO and XLIFF get the findings as notes.
        **options: Further options of the pipeline, such as `glossary`, `memory` or `num_beams`.

    Returns:
        The passages to check, each as its `place` (a line, or in DOCX a paragraph) and its `doubts`.

    Example:
        >>> translate_document(model, "guide.md", "guide.de.md", tgt_lang="de")
    """
    path, target = Path(input).expanduser(), Path(output).expanduser()
    check_output_format(name := format_of(path, format), path, target)
    given = (options.get("glossary"), options.get("memory"))
    named = [item for resource in given for item in (resource if isinstance(resource, list | tuple) else [resource])]
    resources = [file for item in named if isinstance(item, str | os.PathLike) for file in files_of(item)]
    check_output("output", target, [os.fspath(pair)] if isinstance(pair, str | os.PathLike) else [], [path, *resources])
    data = read_whole(path)
    if isinstance(pair, str | os.PathLike) and is_export(folder := Path(pair).expanduser()):
        pair = ExportedModel(folder)
    elif isinstance(pair, str | os.PathLike):
        from hf_dual.dual_model.model import DualModel

        pair = DualModel.from_pretrained(pair)
    translator = LineTranslator.open(pair, tgt_lang, dual=not no_dual, **options)
    result, passages = translated(
        data, name, str(path), translator, encoding, checker=checker_for(translator) if confidence else None
    )
    with writing_bytes(target) as file:
        file.write(result)
    return doubtful(passages)


def passages_of(data: bytes, format: str, name: str, language: str, encoding: str | None) -> list[Passage]:
    """Those that would be translated."""
    found: list[Passage] = []
    _TRANSLATORS[format](data, Job(name, language, language, found.extend, encoding))
    return _worded(found, format, name)


def lines_of(data: bytes, format: str, name: str, languages: tuple[str, str], encoding: str | None) -> list[Line]:
    """What `translated` will ask its translator for."""

    def stop(passages: Sequence[Passage]) -> None:
        raise _CollectedError([*map(_line, _worded(passages, format, name))])

    try:
        _TRANSLATORS[format](data, Job(name, *languages, stop, encoding and known_codec(encoding)))
    except _CollectedError as collected:
        return collected.args[0]
    return []


class _CollectedError(Exception):
    """It ends a format's work once its passages are known."""


def doubtful(passages: Iterable[Passage]) -> list[dict[str, Any]]:
    return [
        {"place": passage.place, "doubts": sorted(map(str, passage.doubts))} for passage in passages if passage.doubts
    ]


def translated(
    data: bytes,
    format: str,
    name: str,
    translator: Translator,
    encoding: str | None = None,
    description: str | None = None,
    checker: DualChecker | None = None,
    most_characters: float = math.inf,
    fragments: Container[str] = (),
    notes: list[str] | None = None,
    is_one_of_many: bool = False,
) -> tuple[bytes, list[Passage]]:
    """The new file, and its passages. A `description` shows a progress bar. `fragments` and `notes` are a `Job`'s."""
    found, notes = list[Passage](), [] if notes is None else notes

    def fill(passages: Sequence[Passage]) -> None:
        found.extend(_worded(passages, format, name))
        if sum(len(passage.text) for passage in found) > most_characters:
            raise InputError(f"{name} has more than {most_characters:,} characters of text. Split it.")
        _fill(found, translator, description, checker)

    job = Job(name, *translator.languages, fill, encoding and known_codec(encoding), notes, fragments)
    result = _TRANSLATORS[format](data, job)
    for note in notes:
        logger.warning(note)
    warn_of_doubts(((passage.place, passage.doubts) for passage in found), f"{name}, " * is_one_of_many + _unit(format))
    return result, found


def _unit(format: str) -> str:
    return "paragraph" if format == "docx" else "line"


def _worded(passages: Sequence[Passage], format: str, name: str) -> list[Passage]:
    found = [passage for passage in passages if any(map(str.isalpha, passage.text))]
    if long := next((passage for passage in found if len(passage.text) > MAX_RECORD), None):
        raise InputError(f"{name}, {_unit(format)} {long.place}: it has more than {MAX_RECORD:,} characters. Split it.")
    return found


def _line(passage: Passage) -> Line:
    return Line(passage.as_line(), passage.has_markup, passage.context, passage.is_label)


def _fill(
    passages: Iterable[Passage], translator: Translator, description: str | None, checker: DualChecker | None
) -> None:
    """Equal passages are translated once."""
    equals: dict[Line, list[Passage]] = {}
    for passage in passages:
        equals.setdefault(_line(passage), []).append(passage)
    with progress_bar(description, total=len(equals), unit="passage") as bar:
        for some in chunks(equals, BLOCK):
            results = translator.translate(some)
            judged = confidences(checker, results) if checker else [None] * len(results)
            for key, result, confidence in zip(some, results, judged, strict=True):
                for passage in equals[key]:
                    _take(passage, result, confidence)
            bar.update(len(some))


def _take(passage: Passage, result: LineTranslation, confidence: Confidence | None) -> None:
    passage.fill(result.text)
    passage.doubts |= result.doubts
    passage.is_from_memory, passage.sentences = result.is_from_memory, result.sentences
    if result.recalled:
        passage.notes.append(f"{'From' if result.is_from_memory else 'In part from'} the translation memory.")
    if confidence:
        passage.notes += [str(confidence), *(f"Check: {doubt}." for doubt in sorted(result.doubts))]
        passage.doubts.update(f"it is flagged as {flag}" for flag in confidence.flags)
