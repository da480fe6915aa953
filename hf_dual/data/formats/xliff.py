"""XLIFF 1.2 and 2: its segments, and those as a corpus."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hf_dual.data.formats.tree import Element, parse_tree
from hf_dual.data.formats.units import Unit, rows_of_units
from hf_dual.data.request import Request, Row
from hf_dual.data.whole import Source, declared_encoding, read_whole

ELEMENTS = {"g", "pc", "mrk"}  # the inline codes that enclose text
DRAFT = "hf-dual:needs-review"  # XLIFF 2 has no such state of its own
_UNTRANSLATED = ("new", "needs-translation", "initial")


class Segment(NamedTuple):
    holder: Element  # a <trans-unit>, or in version 2 a <segment>
    unit: Element
    head: Element  # that states the languages: a <file>, or in version 2 the root
    source: Element
    target: Element | None
    is_locked: bool  # by translate="no"

    @property
    def is_version_1(self) -> bool:
        return self.holder is self.unit

    @property
    def languages(self) -> tuple[str | None, str | None]:
        source, target = ("source-language", "target-language") if self.is_version_1 else ("srcLang", "trgLang")
        return self.head.attributes.get(source), self.head.attributes.get(target)

    @property
    def state(self) -> str:
        marked = self.target if self.is_version_1 else self.holder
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
            yield Segment(holder, element, head, own, holder.child("target"), is_locked)

    return source, list(segments(root, root, False))


def read_xliff(path: Path, request: Request) -> Iterator[Row]:
    """Inline codes are dropped, except for a review, which has them as plain tags."""

    def unit(segment: Segment) -> Unit:
        details = {"id": segment.unit.attributes.get("id", "")}
        if not segment.is_version_1 and "id" in segment.holder.attributes:
            details["segment"] = segment.holder.attributes["id"]
        target = _text(segment.target, request.is_for_review) if segment.target and segment.is_translated else ""
        is_draft = segment.state == DRAFT or segment.state.startswith("needs-")
        return Unit(_text(segment.source, request.is_for_review), target, is_draft, details)

    _, segments = open_xliff(read_whole(path), path, request.settings.encoding)
    for languages, some in groupby(segments, lambda segment: segment.languages):
        yield from rows_of_units((unit(one) for one in some if not one.is_locked), languages, path, request)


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
            text += f"<{tag}/>" if has_tag else "\0" if part.name in ("x", "ph") else ""
    return re.sub(r"(?<=\w)\0+(?=\w)", " ", text).replace("\0", "")
