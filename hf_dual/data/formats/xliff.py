"""XLIFF 1.2 and 2: its segments, and those as a corpus."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hf_dual.data.formats.tree import Element, parse_tree
from hf_dual.data.formats.units import Unit, rows_of_units
from hf_dual.data.request import Request, Row
from hf_dual.data.spans import is_placeholder
from hf_dual.data.text import declared_encoding
from hf_dual.data.whole import Source, read_whole

ELEMENTS = {"g", "pc", "mrk"}  # the inline codes that enclose text
DRAFT = "hf-dual:needs-review"  # XLIFF 2 has no such state of its own
_UNTRANSLATED = ("new", "needs-translation", "initial")
# The statuses of Trados and of memoQ that say that a person has confirmed a segment.
_CONFIRMED = (
    "Translated",
    "ApprovedTranslation",
    "ApprovedSignOff",
    "ManuallyConfirmed",
    "Reviewer1Confirmed",
    "Proofread",
)


class Segment(NamedTuple):
    holder: Element  # a <trans-unit>, or in version 2 a <segment>
    unit: Element
    head: Element  # that states the languages: a <file>, or in version 2 the root
    source: Element  # in a <seg-source>, one <mrk mtype="seg">
    target: Element | None  # likewise
    is_excluded: bool  # by translate="no"
    definition: Element | None = None  # the <sdl:seg> in which Trados has its status

    @property
    def is_marked(self) -> bool:
        return self.source.name == "mrk"

    @property
    def is_locked(self) -> bool:
        in_trados = self.definition and self.definition.attributes.get("locked") == "true"
        return self.is_excluded or bool(in_trados) or self.unit.attributes.get("mq:locked") == "locked"

    @property
    def is_draft(self) -> bool:
        if self.definition:
            return self.definition.attributes.get("conf") not in _CONFIRMED
        if status := self.unit.attributes.get("mq:status"):
            return status not in _CONFIRMED
        return self.state in (DRAFT, *_UNTRANSLATED) or self.state.startswith("needs-")

    @property
    def is_version_1(self) -> bool:
        return self.holder is self.unit

    @property
    def languages(self) -> tuple[str | None, str | None]:
        source, target = ("source-language", "target-language") if self.is_version_1 else ("srcLang", "trgLang")
        return self.head.attributes.get(source), self.head.attributes.get(target)

    @property
    def state(self) -> str:
        marked = self.holder.child("target") if self.is_version_1 else self.holder
        attributes = marked.attributes if marked else {}
        is_draft = attributes.get("subState") == DRAFT and attributes.get("state") == "translated"
        return DRAFT if is_draft else attributes.get("state", "")

    @property
    def is_translated(self) -> bool:
        """Some tools fill a new target with a copy of its source."""
        if not self.target or not _text(self.target, with_codes=False).strip():
            return False
        return not (self.state in _UNTRANSLATED and self.target.text == self.source.text)


def open_xliff(data: bytes, name: object, encoding: str | None) -> tuple[Source, list[Segment]]:
    source = Source.decoded(data, name, encoding, declared_encoding(data))
    root = parse_tree(source)
    if root.name != "xliff":
        raise source.error(root.start, f"this is XML of the kind <{root.name}>, and not XLIFF.")

    def segments(element: Element, head: Element, is_locked: bool) -> Iterator[Segment]:
        is_locked = element.attributes.get("translate", "no" if is_locked else "yes") == "no"
        head = element if "source-language" in element.attributes else head
        if element.name not in ("trans-unit", "unit"):
            for child in element.children:
                yield from segments(child, head, is_locked) if child.name != "bin-unit" else ()
            return
        holders = (
            [child for child in element.children if child.name == "segment"] if element.name == "unit" else [element]
        )
        for holder in holders:
            if not (own := holder.child("seg-source") or holder.child("source")):
                raise source.error(holder.start, f"this <{holder.name}> has no <source>. Repair or export it again.")
            whole = Segment(holder, element, head, own, holder.child("target"), is_locked)
            yield from _marked_segments(whole) if own.name == "seg-source" else [whole]

    return source, list(segments(root, root, False))


def marks_in(element: Element | None) -> dict[str, Element]:
    """The segments of a <seg-source> or of its <target>, by their ids."""
    found = (inner for inner in (element.walk() if element else ()) if inner.attributes.get("mtype") == "seg")
    return {segment.attributes.get("mid", str(number)): segment for number, segment in enumerate(found)}


def _marked_segments(whole: Segment) -> list[Segment]:
    """A target that has text but no marks is the translation of the whole unit."""
    sources, targets = marks_in(whole.source), marks_in(whole.target)
    if not sources or (whole.target and whole.target.text.strip() and not targets):
        return [whole]
    listed = whole.unit.child("seg-defs")
    definitions = {child.attributes.get("id"): child for child in (listed.children if listed else ())}
    return [
        whole._replace(source=own, target=targets.get(id_), definition=definitions.get(id_.replace("_x0020_", " ")))
        for id_, own in sources.items()
    ]


def read_xliff(path: Path, request: Request) -> Iterator[Row]:
    """Inline codes are dropped, except for a review, which has them as plain tags."""

    def unit(segment: Segment) -> Unit:
        details = {"id": segment.unit.attributes.get("id", "")}
        if not segment.is_version_1 and "id" in segment.holder.attributes:
            details["segment"] = segment.holder.attributes["id"]
        if segment.is_marked:
            details["segment"] = segment.source.attributes.get("mid", "")
        target = _text(segment.target, request.is_for_review) if segment.target and segment.is_translated else ""
        return Unit(_text(segment.source, request.is_for_review), target, segment.is_draft, details)

    _, segments = open_xliff(read_whole(path), path, request.settings.encoding)
    for languages, some in groupby(segments, lambda segment: segment.languages):
        yield from rows_of_units((unit(part) for part in some if not part.is_excluded), languages, path, request)


def _stand_in(code: Element) -> str:
    """A placeholder for a code that stands for a word, or else a mark where one keeps two words apart."""
    if code.name not in ("x", "ph"):
        return ""
    attributes = code.attributes
    shown = attributes.get("equiv-text") or attributes.get("disp") or attributes.get("equiv") or code.text
    if is_placeholder(shown):
        return shown
    is_value = str(attributes.get("equiv") or attributes.get("id")).startswith("INTERPOLATION")
    return f"{{{attributes.get('id')}}}" if is_value else "\0"


def _text(element: Element, with_codes: bool) -> str:
    text = ""
    for part in element.content:
        if isinstance(part, str):
            text += part
            continue
        is_element, has_tag = part.name in ELEMENTS, with_codes and part.name != "mrk"
        tag = f'{part.name} id="{part.attributes.get("id", "")}"'
        if is_element:
            inner = _text(part, with_codes)
            text += f"<{tag}>{inner}</{part.name}>" if has_tag else inner
        else:
            text += f"<{tag}/>" if has_tag else _stand_in(part)
    return re.sub(r"(?<=\w)\0+(?=\w)", " ", text).replace("\0", "")
