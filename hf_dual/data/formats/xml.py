"""XML, parsed as a stream. expat opens nothing by itself, so no DTD or entity is fetched."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from hf_dual.data.text import MAX_NESTING, MAX_RECORD, open_bytes, read_text, too_deep, too_long
from hf_dual.errors import InputError

_RECORDS = {"tmx": "tu", "dataset": "seg"}  # the element that is held whole, by the root element of each known kind
# A declaration that is legible as ASCII and claims UTF-16 is left over from a conversion to UTF-8.
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    element: Element
    ancestors: tuple[Element, ...]  # from the root down, with their attributes alone


class _Parser:
    """Collects the records of the XML that is fed to it. Names lose their namespaces."""

    def __init__(self, path: Path) -> None:
        self.path, self.parser = path, expat.ParserCreate(namespace_separator=" ")
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.SkippedEntityHandler = lambda name, _: self._refuse_entity(f"&{name};")
        self.parser.ExternalEntityRefHandler = lambda name, *_: self._refuse_entity(f"&{name};".replace("\f", " "))
        self.finished: list[Record] = []
        self.ancestors: list[Element] = []
        self.builder = TreeBuilder()
        self.line, self.depth = 1, 0  # where the open record starts, and how many of its elements are open
        self.fed = self.kept = 0

    def feed(self, text: str, is_last: bool = False) -> list[Record]:
        try:
            self.parser.Parse(text, is_last)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise InputError(
                f"{self.path}, line {error.lineno}: broken XML ({cause}). Repair or export it again."
            ) from None
        finished, self.finished = self.finished, []
        self.fed = 0 if finished else self.fed + len(text)
        self._check_size(self.fed)
        return finished

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name, attributes = _local(name), {_local(key): value for key, value in attributes.items()}
        if (root := self.ancestors[0].tag if self.ancestors else name) not in _RECORDS:
            raise InputError(f"{self.path} is XML of the kind <{name}>, which is not supported. Export it as TMX.")
        if len(self.ancestors) + self.depth >= MAX_NESTING:
            raise too_deep(self.path, self.parser.CurrentLineNumber)
        if not self.depth and name != _RECORDS[root]:
            self.ancestors.append(Element(name, attributes))
            return
        if not self.depth:
            self.builder, self.line, self.kept = TreeBuilder(), self.parser.CurrentLineNumber, 0
        self.builder.start(name, attributes)
        self.depth += 1

    def _end(self, name: str) -> None:
        if not self.depth:
            self.ancestors.pop()
            return
        element = self.builder.end(_local(name))
        self.depth -= 1
        if not self.depth:
            self.finished.append(Record(self.line, element, tuple(self.ancestors)))
            self.line = self.parser.CurrentLineNumber

    def _text(self, text: str) -> None:
        if self.depth:
            self.kept += len(text)  # entities can make it far more than was fed
            self._check_size(self.kept)
            self.builder.data(text)

    def _check_size(self, characters: int) -> None:
        if characters > MAX_RECORD:
            raise too_long(self.path, self.line, "translation unit")

    def _refuse_entity(self, entity: str) -> NoReturn:
        raise InputError(
            f"{self.path}, line {self.parser.CurrentLineNumber}: an entity ({entity.split()[-1]}) is defined outside "
            "the file, and nothing outside it is fetched. Replace the entity with its text."
        )


def _local(name: str) -> str:
    return name.rpartition(" ")[2]


def read_records(path: Path, encoding: str | None) -> Iterator[Record]:
    parser = _Parser(path)
    with open_bytes(path) as stream:
        declared = _DECLARED_ENCODING.match(stream.read(200))
    for text in read_text(path, encoding or (declared[1].decode() if declared else None)):
        yield from parser.feed(text)
    yield from parser.feed("", is_last=True)
