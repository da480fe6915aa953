"""HTML pages."""

import re
from collections import Counter
from html import escape, unescape
from html.parser import HTMLParser
from itertools import pairwise
from typing import Any, NamedTuple

from hf_dual.data.languages import closeness, is_right_to_left
from hf_dual.data.spans import CODE_TAGS, Role
from hf_dual.data.text import declared_encoding
from hf_dual.data.whole import Source
from hf_dual.documents.job import Job, Splice, quoted, without_tags
from hf_dual.text.passages import Code, Passage

MAX_DEPTH = 512  # as in Chromium


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INLINE = _names("a abbr acronym b bdi bdo big cite data del dfn em font i ins mark nobr q s small span strike strong")
INLINE |= _names("sub sup time u")
_WORDS = _names("code kbd samp tt var math rt rp")
_RUBY = _names("ruby rb rt rp")  # a reading aid for the source's letters, which goes with them
_KEPT = CODE_TAGS | _WORDS | _names("svg textarea xmp")
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_BLOCKS = _names("p div ul ol dl table pre blockquote section article form h1 h2 h3 h4 h5 h6")
# The elements whose end tag may be left out, each with the start tags that end it.
_ENDED_BY = {
    "p": _BLOCKS | {"li"},
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "option": {"option", "optgroup"},
}
_ENDED_BY |= {"rt": _RUBY, "rp": _RUBY}
_ENDED_BY |= {"td": {"td", "th", "tr"}, "th": {"td", "th", "tr"}, "tr": {"tr", "tbody", "tfoot"}}
_PROSE = ("alt", "title", "placeholder", "aria-label", "aria-description")
_DESCRIBING = re.compile(r"(?:og:|twitter:)?(?:description|title)")
_SPACES = re.compile(r"[ \t\r\n\f]+")


class Event(NamedTuple):
    start: int
    kind: str  # "start", "empty", "end", "text" or "other"
    value: str  # a tag's name, or the text
    attributes: dict[str, str] = {}  # noqa: RUF012


def translate(data: bytes, job: Job) -> bytes:
    declared = declared_encoding(data, is_html=True)
    is_latin = (declared or "").lower() in ("iso-8859-1", "latin1", "us-ascii")  # which browsers read as cp1252
    source = Source.decoded(data, job.name, job.encoding, "cp1252" if is_latin else declared)
    splice = Splice(source.text)
    job.translate(Page(source, splice, job).read())
    return source.encoded(splice.text())


def events_of(source: Source, is_whole: bool = True) -> list[Event]:
    """With a last one at the end of the text, or in a fragment where it breaks off."""
    events, starts = list[Event](), [0, *(found.end() for found in re.finditer("\n", source.text))]
    parser: Any = HTMLParser()

    def add(kind: str, value: str = "", attributes: Any = ()) -> None:
        line, column = parser.getpos()
        events.append(Event(starts[line - 1] + column, kind, value, {k: v or "" for k, v in reversed(attributes)}))

    parser.handle_starttag = lambda tag, attributes: add("empty" if tag in _VOID else "start", tag, attributes)
    parser.handle_startendtag = lambda tag, attributes: add("empty", tag, attributes)
    parser.handle_endtag, parser.handle_data = lambda tag: add("end", tag), lambda text: add("text", text)
    parser.handle_comment = parser.handle_decl = parser.handle_pi = parser.unknown_decl = lambda _: add("other")
    try:
        parser.feed(source.text + "<br>")  # `close` would go back over an unfinished tag again and again
    except AssertionError:  # at a section such as <![x[
        add("other")
    if not events or events[-1].start != len(source.text):
        if not events or parser.rawdata:
            add("other")
        if is_whole:
            raise source.error(events[-1].start, "a tag, comment or script begins here and never ends. Close it.")
    return events


def is_kept(tag: Event) -> bool:
    attributes = tag.attributes
    is_marked = attributes.get("translate", "").lower() == "no" or "notranslate" in attributes.get("class", "").split()
    return is_marked or tag.value in _KEPT


def add_attributes(splice: Splice, tag: Event, end: int, line: int) -> list[Passage]:
    """The passages of those that hold prose."""
    attributes, names, passages = tag.attributes, list(_PROSE), []
    if tag.value == "input" and attributes.get("type") in ("submit", "button", "reset") and "name" not in attributes:
        names.append("value")  # with a name, it is sent to the server
    if tag.value == "meta" and _DESCRIBING.fullmatch(attributes.get("name") or attributes.get("property", "")):
        names.append("content")
    for name in filter(attributes.get, [*names, *["label"] * (tag.value in ("optgroup", "option"))]):
        if found := splice.attributes(tag.start, end).get(name):
            passages.append(passage := Passage(line).add(_SPACES.sub(" ", attributes[name])))
            splice.place(*found.span("value"), passage, quoted)
    return passages


class Page:
    """Finds the passages. A run of text and inline elements is one."""

    def __init__(self, source: Source, splice: Splice, job: Job, is_whole: bool = True) -> None:
        self.source, self.splice, self.job, self.events = source, splice, job, events_of(source, is_whole)
        self.passages, self.run = list[Passage](), list[tuple[Event, int, Role | None]]()
        self.open, self.counts = list[tuple[Event, bool]](), Counter[str]()  # each element with whether it is kept
        self.word: Event | None = None  # the kept inline element that is open

    def read(self) -> list[Passage]:
        for event, following in pairwise(self.events):
            was_kept, end = self.is_in_kept, following.start
            if event.kind == "end":
                self._close(event.value, event.start, end)
            elif event.kind in ("start", "empty"):
                was_kept = self._open(event, end)
            if was_kept or self.word:
                continue
            if event.kind in ("text", "other") or event.value in INLINE or event.value in ("img", "wbr", "br", *_RUBY):
                self.run.append((event, end, None))
            else:
                self._flush()
        self._flush()
        return self.passages

    @property
    def is_in_kept(self) -> bool:
        return bool(self.open and self.open[-1][1])

    def _open(self, tag: Event, end: int) -> bool:
        """Gives whether the tag lies in a kept element."""
        while self.open and tag.value in _ENDED_BY.get(self.open[-1][0].value, ()):
            self._close(self.open[-1][0].value, tag.start, tag.start)
        language = tag.attributes.get("lang") or tag.attributes.get("xml:lang")
        is_foreign = bool(
            language and tag.value not in ("html", "body") and not closeness(self.job.source_lang, language)
        )
        is_resumed = tag.attributes.get("translate", "").lower() == "yes" and not self.word
        was_kept = self.is_in_kept and not is_resumed
        keeps = was_kept or is_foreign or (is_kept(tag) and tag.value not in ("html", "body"))
        if not keeps or (not was_kept and tag.value in _KEPT):
            self.passages += add_attributes(self.splice, tag, end, self.source.line(tag.start))
        if not keeps:
            self._set_language(tag, end)
        if tag.kind == "start":
            if len(self.open) >= MAX_DEPTH:
                raise self.source.error(tag.start, f"it is nested more than {MAX_DEPTH} levels deep. Close its tags.")
            self.open.append((tag, keeps))
            self.counts[tag.value] += 1
            if keeps and not was_kept and (tag.value in INLINE or tag.value in _WORDS or tag.value == "svg"):
                self.word = tag
            elif keeps and not was_kept:
                self._flush()
                return True
        return was_kept

    def _close(self, name: str, start: int, end: int) -> None:
        while self.counts[name]:
            tag, _ = self.open.pop()
            self.counts[tag.value] -= 1
            if tag is self.word:
                self.run.append(
                    (tag, end if tag.value == name else start, Role.POINT if tag.value == "svg" else Role.WORD)
                )
                self.word = None
                if tag.value != name and name not in _RUBY:
                    self._flush()
            if tag.value == name:
                break
        if self.is_in_kept and not self.word:
            self._flush()

    def _set_language(self, tag: Event, end: int) -> None:
        for name in {"lang", "xml:lang"}.intersection(tag.attributes):
            self.splice.set_attribute(tag.start, end, name, self.job.target_lang.replace("_", "-"))
        direction = "rtl" if is_right_to_left(self.job.target_lang) else "ltr"
        if tag.value == "html" and tag.attributes.get("dir", "ltr").lower() not in (direction, "auto"):
            self.splice.set_attribute(tag.start, end, "dir", direction)

    def _flush(self) -> None:
        run, self.run, text = self.run, [], self.source.text
        if not any(event.kind == "text" and event.value.strip() for event, _, _ in run):
            return
        raw = text[run[0][0].start : run[-1][1]]
        start, end = run[-1][1] - len(raw.lstrip(" \t\r\n\f")), run[0][0].start + len(raw.rstrip(" \t\r\n\f"))
        passage = Passage(self.source.line(start))
        worded = [(piece.start, stop) for piece, stop, _ in run if piece.kind == "text" and piece.value.strip()]
        first = worded[0][1] - len(text[slice(*worded[0])].lstrip())
        last = worded[-1][0] + len(text[slice(*worded[-1])].rstrip())
        for event, stop, role in run:
            if event.kind != "text" and event.value in _RUBY:
                continue
            if role:
                passage.add_code(role, (event.start, stop), without_tags(text[event.start : stop]))
            elif event.kind == "text":  # the spaces before the first word and after the last keep their lines
                a, b = max(start, event.start), min(end, stop)
                words = _SPACES.sub(" ", unescape(text[max(a, first) : min(b, last)]))
                passage.add(text[a : min(b, first)] + words + text[max(a, last) : b])
            else:
                add_tag(passage, event, (event.start, stop))
        join_raised(passage, self.splice)
        _separate_links(passage, text)
        self.splice.place(start, end, passage, lambda written: escape(written, quote=False))
        self.passages.append(passage)


def add_tag(passage: Passage, tag: Event, stretch: tuple[int, int]) -> None:
    if tag.kind == "start" and tag.value in INLINE:
        passage.open(tag.value, stretch)
    elif tag.kind == "end" and tag.value in INLINE:
        passage.close(tag.value, stretch)
    elif tag.kind == "other" or tag.value == "wbr":
        passage.add_code(Role.SILENT, stretch)
    else:
        passage.add_code(Role.POINT if tag.value == "img" else Role.BREAK, stretch)


def join_raised(passage: Passage, splice: Splice) -> None:
    """A superscript or subscript without a word in it is a mark, and not text."""
    parts, places = list[str | Code](), dict[Code, int]()
    for part in passage.parts:
        if isinstance(part, Code) and part.partner and isinstance(part.partner.value, tuple):
            (start, _), at = part.partner.value, places[part.partner]
            if re.match(r"(?i)<su[bp]\b", splice.original[start : start + 5]) and not any(
                isinstance(piece, str) and re.search(r"[^\W\d]{3}", piece) for piece in parts[at:]
            ):
                parts[at:] = [Code(Role.POINT, (start, part.value[1]))]
                continue
        if isinstance(part, Code):
            places[part] = len(parts)
        parts.append(part)
    passage.parts = parts


def _separate_links(passage: Passage, text: str) -> None:
    """Links with no word between them are a menu, and not a sentence."""
    depth, ends = 0, set[Code]()
    for part in passage.parts:
        if isinstance(part, str):
            if not depth and any(map(str.isalpha, part)):
                return
        elif part.role in (Role.OPEN, Role.CLOSE) and re.match(r"(?i)</?a\b", text[slice(*part.value)]):
            depth += 1 if part.role is Role.OPEN else -1
            ends.update([part] if not depth else [])
    passage.parts = [
        piece for part in passage.parts for piece in ([part, Code(Role.BREAK, "")] if part in ends else [part])
    ]
