"""What every format is given, and how it edits its text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from html import unescape
from operator import itemgetter
from xml.sax.saxutils import escape

from hf_dual.text.passages import Code, Passage

Render = Callable[[], str | None]  # None leaves the text as it is

_ATTRIBUTE = re.compile(r"""(?P<name>[^\s/>=]+)(?:\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]*))?""")


@dataclass(frozen=True)
class Job:
    name: str  # of the file, for messages
    source_lang: str
    target_lang: str
    translate: Callable[[Sequence[Passage]], None]  # fills them all, and is called once
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)  # for the user, on the file as a whole
    fragments: Container[str] = ()  # the names of headings that other pages link to


class Splice:
    """A text with edits, which are rendered once the passages are translated. All else stays as it is.

    An edit may lie within another, as an image's description does within its paragraph. The outer one then has to
    ask for the `text` of the parts that it keeps.
    """

    def __init__(self, original: str) -> None:
        self.original, self._edits, self._is_sorted = original, list[tuple[int, int, Render]](), True

    def edit(self, start: int, end: int, render: Render) -> None:
        self._edits.append((start, end, render))
        self._is_sorted = False

    def replace(self, start: int, end: int, text: str) -> None:
        self.edit(start, end, lambda: text)

    def place(self, start: int, end: int, passage: Passage, escaped: Callable[[str], str]) -> None:
        """The value of each of its codes is a stretch of this text, or a text."""
        self.edit(start, end, lambda: self.written(passage.parts, escaped) if passage.is_changed else None)

    def written(self, parts: Sequence[str | Code], escaped: Callable[[str], str]) -> str:
        return "".join(escaped(part) if isinstance(part, str) else self.code(part) for part in parts)

    def code(self, code: Code) -> str:
        return code.value if isinstance(code.value, str) else self.text(*code.value)

    def text(self, start: int = 0, end: int | None = None) -> str:
        if not self._is_sorted:
            self._edits.sort(key=lambda edit: (edit[0], edit[0] < edit[1], -edit[1]))
            self._is_sorted = True
        stop, pieces, done = len(self.original) if end is None else end, list[str](), start
        for index in range(bisect_left(self._edits, start, key=itemgetter(0)), len(self._edits)):
            first, last, render = self._edits[index]
            if first > stop or (first == stop and end is not None):
                break
            if done <= first and last <= stop and (new := render()) is not None:
                pieces += self.original[done:first], new
                done = last
        return "".join([*pieces, self.original[done:stop]])

    def attributes(self, start: int, end: int) -> dict[str, re.Match[str]]:
        """Of the start tag there, by their names in small letters."""
        found = list(_ATTRIBUTE.finditer(self.original, start + 1, end - 1))[1:]
        return {splice["name"].lower(): splice for splice in reversed(found)}

    def set_attribute(self, start: int, end: int, name: str, value: str) -> None:
        text = f"{name}={quoted(value)}"
        if found := self.attributes(start, end).get(name.lower()):
            self.replace(*found.span(), text)
        else:
            at = end - (2 if self.original[end - 2] == "/" else 1)
            self.replace(at, at, f" {text}")


def without_tags(markup: str) -> str:
    return unescape(re.sub(r"<[^<>]*>", "", markup))


def quoted(value: str) -> str:
    return '"' + escape(value, {'"': "&quot;"}) + '"'
