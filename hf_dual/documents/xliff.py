"""XLIFF 1.2 and 2. Empty targets are filled, and marked for review."""

import re
from xml.sax.saxutils import escape

from hf_dual.data.formats.tree import Element
from hf_dual.data.formats.xliff import DRAFT, ELEMENTS, Segment, marks_in, open_xliff
from hf_dual.data.languages import closeness
from hf_dual.data.spans import Role
from hf_dual.data.whole import Source
from hf_dual.documents.job import Job, Splice, quoted
from hf_dual.text.passages import Passage

_STARTS, _ENDS = ("bpt", "bx", "sc"), ("ept", "ex", "ec")
_ANGULAR = re.compile(r"(START|CLOSE)_(.+?)(?:_\d+)?")


def translate(data: bytes, job: Job) -> bytes:
    source, segments = open_xliff(data, job.name, job.encoding)
    splice, waiting = (
        Splice(source.text),
        [entry for entry in segments if not entry.is_locked and not entry.is_translated],
    )
    waiting = [
        holder for holder in waiting if holder.source.content and holder.unit.attributes.get("approved") != "yes"
    ]
    filled = {entry.head for entry in segments if entry.is_translated}
    for segment in {holder.head: holder for holder in waiting}.values():
        _set_language(source, splice, segment, job, segment.head in filled)
    passages = [Passage(source.line(holder.source.start), has_markup=True, is_label=True) for holder in waiting]
    for segment, passage in zip(waiting, passages, strict=True):
        spaces = {element.attributes.get("xml:space") for element in (segment.head, segment.unit, segment.source)}
        _add(passage, segment.source, source.text, keeps_lines="preserve" in spaces)
    job.translate(passages)
    notes, by_holder = dict[Element, list[str]](), dict[Element, dict[Segment, Passage]]()
    for segment, passage in zip(waiting, passages, strict=True):
        by_holder.setdefault(segment.holder, {})[segment] = passage
        notes.setdefault(segment.unit, []).extend(passage.notes)
    for filling in by_holder.values():
        _fill(splice, filling)
    for unit, own in notes.items():
        _add_notes(splice, unit, own)
    return source.encoded(splice.text())


def _set_language(source: Source, splice: Splice, segment: Segment, job: Job, has_translations: bool) -> None:
    head, (stated_source, stated_target) = segment.head, segment.languages
    if stated_source and not closeness(job.source_lang, stated_source.replace("_", "-")):
        fault = f"its sources are in {stated_source}, and this direction translates from {job.source_lang}."
        raise source.error(head.start, f"{fault} Check --to, or correct the file.")
    if stated_target and closeness(job.target_lang, stated_target):
        return
    if stated_target and has_translations:
        fault = f"it has translations into {stated_target}, and these would be in {job.target_lang}."
        raise source.error(head.start, f"{fault} Start from a file without them, or correct its language.")
    name = "target-language" if segment.is_version_1 else "trgLang"
    splice.set_attribute(head.start, head.inside, name, job.target_lang.replace("_", "-"))


def _add(passage: Passage, element: Element, text: str, keeps_lines: bool) -> None:
    for part in (parts := iter(element.content)):
        if isinstance(part, str):
            passage.add(part if keeps_lines else re.sub(r"[ \t]*\n[ \t]+", " ", part))  # an indented line is wrapped
            continue
        attributes, whole = part.attributes, (part.start, part.end)
        key = attributes.get("rid") or attributes.get("startRef") or attributes.get("id")
        angular = _ANGULAR.fullmatch(attributes.get("equiv") or key or "")
        if part.name == "sm" and attributes.get("translate") == "no" and (end := _end_marker(element, part)):
            next(later for later in parts if later is end)  # all up to there is one code
            passage.add_code(Role.WORD, (part.start, end.end))
        elif attributes.get("translate") == "no" or attributes.get("mtype") == "protected":
            passage.add_code(Role.WORD, whole)
        elif part.name in ELEMENTS and part.content:
            opening, closing = (part.start, part.inside), (part.closing, part.end)
            passage.open(part, opening)
            _add(passage, part, text, keeps_lines)
            passage.close(part, closing)
        elif part.name in _STARTS or (angular and angular[1] == "START"):
            passage.open(angular[2] if angular else key, whole, alone=Role.SILENT)
        elif part.name in _ENDS or angular:
            passage.close(angular[2] if angular else key, whole, alone=Role.SILENT)
        elif part.name not in ("x", "ph"):
            passage.add_code(Role.SILENT, whole)
        elif attributes.get("ctype") == "lb" or attributes.get("subType") == "xlf:lb" or key == "LINE_BREAK":
            passage.add_code(Role.BREAK, whole)
        else:
            is_glued = text[part.start - 1].isalpha() or text[part.end].isalpha()
            passage.add_code(Role.POINT if is_glued else Role.WORD, whole)


def _end_marker(element: Element, start: Element) -> Element | None:
    """The <em> that ends the range which an <sm> starts."""
    ends = (child for child in element.children if child.name == "em" and child.start > start.start)
    return next((child for child in ends if child.attributes.get("startRef") == start.attributes.get("id")), None)


def _fill(splice: Splice, passages: dict[Segment, Passage]) -> None:
    """The waiting segments of one holder, which has one target."""
    segment, text = next(iter(passages)), splice.original
    own = segment.holder.child("seg-source") or segment.holder.child("source")
    target, is_from_memory = segment.holder.child("target"), all(entry.is_from_memory for entry in passages.values())
    assert own
    contents = {holder: _content(holder.source, passage, text) for holder, passage in passages.items()}
    content = _with_segments(own, target, contents, text) if segment.is_marked else contents[segment]
    attributes = dict(target.attributes) if target else {k: v for k, v in own.attributes.items() if k == "xml:space"}
    if segment.definition:  # Trados has a status for each segment
        for holder, passage in passages.items():
            for name, value in {"conf": "Draft", "origin": "tm" if passage.is_from_memory else "mt"}.items():
                if holder.definition:
                    splice.set_attribute(holder.definition.start, holder.definition.inside, name, value)
    elif segment.is_version_1:
        origin = "leveraged-tm" if is_from_memory else "mt-suggestion"
        attributes |= {"state": "needs-review-translation", "state-qualifier": origin}
    else:
        for name, value in {"state": "translated", "subState": DRAFT}.items():
            splice.set_attribute(segment.holder.start, segment.holder.inside, name, value)
    tag = f"{own.prefix}target"
    element = f"<{tag}{''.join(f' {name}={quoted(value)}' for name, value in attributes.items())}>{content}</{tag}>"
    if target:
        splice.replace(target.start, target.end, element)
    else:
        before = text[max(0, own.start - 200) : own.start]
        splice.replace(own.end, own.end, before[len(before.rstrip()) :] + element)


def _content(source: Element, passage: Passage, text: str) -> str:
    # With a splice that has no edits, so that the file's own is not sorted anew for each unit.
    return Splice(text).written(passage.parts, escape) if passage.is_changed else text[source.inside : source.closing]


def _with_segments(source: Element, target: Element | None, contents: dict[Segment, str], text: str) -> str:
    """A target's content, with these segments filled. One that lacks a segment is laid out anew like its source."""
    sources, targets = marks_in(source), marks_in(target)
    layout = target if target and targets.keys() >= sources.keys() else source
    filled, pieces, done = {holder.source: content for holder, content in contents.items()}, list[str](), layout.inside
    for id_, mark in marks_in(layout).items():
        kept = text[targets[id_].inside : targets[id_].closing] if id_ in targets else ""
        content = filled.get(sources.get(id_, mark), kept)
        opening = text[mark.start : mark.inside - 1].removesuffix("/")
        pieces += text[done : mark.start], f"{opening}>{content}</{mark.prefix}mrk>"
        done = mark.end
    return "".join([*pieces, text[done : layout.closing]])


def _add_notes(splice: Splice, unit: Element, notes: list[str]) -> None:
    """Where the schema has them: in version 1 after the target, and in version 2 before the unit's own elements."""
    x, is_version_1 = unit.prefix, unit.name == "trans-unit"
    author = "from" if is_version_1 else "category"
    if not (text := "".join(f'<{x}note {author}="hf-dual">{escape(note)}</{x}note>' for note in notes)):
        return
    if is_version_1:
        at = max(child.end for child in unit.children if child.name in ("source", "seg-source", "target"))
    elif (own := unit.child("notes")) and own.children:
        at = own.closing
    else:
        at, text = next(child.start for child in unit.children if child.prefix == x), f"<{x}notes>{text}</{x}notes>"
    splice.replace(at, at, text)
