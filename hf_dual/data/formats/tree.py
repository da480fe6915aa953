"""XML as a tree whose elements know their place in the text, so that the rest of a file can stay as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

from hf_dual.data.whole import Source

MAX_DEPTH = 200
_START_TAG = re.compile(r"""<([^\s/>]+)(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")


@dataclass(eq=False, slots=True)
class Element:
    name: str  # without its prefix
    prefix: str  # with its colon
    attributes: dict[str, str]
    content: list["Element | str"]
    start: int
    inside: int  # where its start tag ends
    closing: int = 0  # where its end tag starts; for an empty-element tag, that tag's end
    end: int = 0

    @property
    def children(self) -> list["Element"]:
        return [part for part in self.content if isinstance(part, Element)]

    @property
    def text(self) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.content)

    def child(self, name: str) -> "Element | None":
        return next((child for child in self.children if child.name == name), None)

    def walk(self) -> Iterator["Element"]:
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)


def parse_tree(source: Source) -> Element:
    """expat opens nothing by itself, and a file that defines entities is refused."""
    text, data, parser = source.text, source.text.encode(), expat.ParserCreate("utf-8")
    stack, done = [Element("", "", {}, [], 0, 0)], [0, 0]  # the bytes and the characters before the latest event

    def here() -> int:
        done[:] = parser.CurrentByteIndex, done[1] + len(data[done[0] : parser.CurrentByteIndex].decode())
        return done[1]

    def start(name: str, attributes: dict[str, str]) -> None:
        at, (prefix, colon, local) = here(), name.rpartition(":")
        if len(stack) > MAX_DEPTH:
            raise source.error(at, f"it is nested more than {MAX_DEPTH} levels deep. Flatten that part.")
        tag: Any = _START_TAG.match(text, at)
        stack.append(Element(local, prefix + colon, attributes, [], at, tag.end()))
        stack[-2].content.append(stack[-1])

    def end(name: str) -> None:
        element = stack.pop()
        element.closing = element.end = element.inside
        if text[element.inside - 2] != "/":
            element.closing = here()
            element.end = text.index(">", element.closing) + 1

    def refuse(name: str, *_: Any) -> None:
        raise source.error(here(), f"it uses an entity of its own ({name}). Replace the entity with its text.")

    parser.buffer_text, parser.StartElementHandler, parser.EndElementHandler = True, start, end
    parser.CharacterDataHandler = lambda characters: stack[-1].content.append(characters)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        at = source.line_starts[min(error.lineno, len(source.line_starts)) - 1]
        raise source.error(at, f"broken XML ({expat.ErrorString(error.code)}). Repair or export it again.") from None
    return stack[0].children[0]
