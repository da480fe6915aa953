"""TMX translation memories, parsed as a stream. expat opens nothing by itself, so no DTD or entity is fetched."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NoReturn
from xml.parsers import expat

from hf_dual.data.languages import match_languages, unknown_language
from hf_dual.data.request import ReaderSettings, Request, Row
from hf_dual.data.text import MAX_RECORD, decoded_blocks, open_bytes, too_long
from hf_dual.errors import InputError

_CODES = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original document's markup, not text
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")

Unit = tuple[int, list[str], list[str]]  # its line, its languages and their texts


class _Units:
    """Collects the translation units of the XML that is fed to it."""

    def __init__(self, path: Path) -> None:
        self.path, self.parser = path, expat.ParserCreate(namespace_separator=" ")
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.SkippedEntityHandler = lambda name, _: self._refuse_entity(f"&{name};")
        self.parser.ExternalEntityRefHandler = lambda name, *_: self._refuse_entity(f"&{name};".replace("\f", " "))
        self.finished: list[Unit] = []
        self.unit: Unit = (1, [], [])
        self.is_tmx = self.in_segment = False
        self.open_codes = self.fed = self.kept = 0

    def feed(self, text: str, is_last: bool = False) -> list[Unit]:
        try:
            self.parser.Parse(text, is_last)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise InputError(
                f"{self.path}, line {error.lineno}: broken XML ({cause}). Repair or export it again."
            ) from None
        finished, self.finished = self.finished, []
        self.fed = 0 if finished else self.fed + len(text)
        if self.fed > MAX_RECORD:
            raise too_long(self.path, self.unit[0], "translation unit")
        return finished

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(" ")[2]
        if not self.is_tmx and name != "tmx":
            raise InputError(f"{self.path} is XML of the kind <{name}>, which is not supported. Export it as TMX.")
        self.is_tmx = True
        if name == "tu":
            self.unit, self.kept = (self.parser.CurrentLineNumber, [], []), 0
        elif name == "tuv":
            language = next((value for key, value in attributes.items() if key.rpartition(" ")[2] == "lang"), None)
            if language is None:
                raise InputError(f"{self.path}, line {self.parser.CurrentLineNumber}: this <tuv> needs an xml:lang.")
            self.unit[1].append(language)
            self.unit[2].append("")
        elif name == "seg":
            self.in_segment = bool(self.unit[1])
        elif name in _CODES:
            self.open_codes += 1

    def _end(self, name: str) -> None:
        name = name.rpartition(" ")[2]
        if name == "tu":
            self.finished.append(self.unit)
            self.unit = (self.parser.CurrentLineNumber, [], [])
        elif name == "seg":
            self.in_segment = False
        elif name in _CODES:
            self.open_codes -= 1

    def _text(self, text: str) -> None:
        if self.in_segment and not self.open_codes:
            self.kept += len(text)
            if self.kept > MAX_RECORD:
                raise too_long(self.path, self.unit[0], "translation unit")
            self.unit[2][-1] += text

    def _refuse_entity(self, entity: str) -> NoReturn:
        raise InputError(
            f"{self.path}, line {self.parser.CurrentLineNumber}: an entity ({entity.split()[-1]}) is defined outside "
            "the file, and nothing outside it is fetched. Replace the entity with its text."
        )


def _read_units(path: Path, encoding: str | None) -> Iterator[Unit]:
    units = _Units(path)
    stream: Any
    with open_bytes(path) as stream:
        if encoding is None and (declared := _DECLARED_ENCODING.match(stream.peek(200))):
            # The declaration was legible as ASCII, so a claim of UTF-16 is left over from a conversion.
            name = declared[1].decode()
            encoding = None if name.lower().startswith("utf") else ReaderSettings(encoding=name).encoding
        for text in decoded_blocks(stream, path, encoding):
            yield from units.feed(text)
    yield from units.feed("", is_last=True)


def read_tmx(path: Path, request: Request) -> Iterator[Row]:
    """One row for each unit. A language that a unit lacks is an empty side; one that all units lack is an error."""
    wanted = tuple(column or language for column, language in zip(request.columns, request.languages, strict=True))
    present: set[str] = set()
    found: set[str] = set()

    @cache
    def positions(*languages: str) -> list[int | None]:
        matches = match_languages(wanted, languages, f"{path}, line {line}")
        present.update(language.lower() for language in languages)
        found.update(language for language, index in zip(wanted, matches, strict=True) if index is not None)
        return matches

    for unit in _read_units(path, request.settings.encoding):
        line, languages, texts = unit
        yield tuple("" if index is None else texts[index].strip() for index in positions(*languages))
    for language in wanted:
        if present and language not in found:
            raise unknown_language(path, language, sorted(present), "languages")
