"""A file that is read whole, as a document or a catalogue is."""

import re
from bisect import bisect_right
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Self

from bs4.dammit import EncodingDetector

from hf_dual.data.text import decoded_blocks, open_bytes
from hf_dual.errors import InputError

MAX_FILE = 200 * 2**20  # bytes, after any decompression
LINE_END = re.compile(r"\r\n?|\n")


def read_whole(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return within_limit(stream.read(MAX_FILE + 1), path)


def within_limit(data: bytes, name: object) -> bytes:
    if len(data) > MAX_FILE:
        raise InputError(f"{name} has more than {MAX_FILE >> 20} MB. Split it into smaller files.")
    return data


class Source:
    """A file's text, with what it takes to name a place in it and to write it as it was."""

    def __init__(self, text: str, name: object, codec: str = "utf-8", mark: bytes = b"") -> None:
        self.text, self.name, self.codec, self.mark = text, name, codec, mark

    @classmethod
    def decoded(cls, data: bytes, name: object, encoding: str | None, declared: str | None = None) -> Self:
        """A byte-order mark comes before the given `encoding`, and that before the one which the file declares."""
        rest, marked = EncodingDetector.strip_byte_order_mark(data)
        if declared and declared.lower().startswith("utf"):  # it is legible as ASCII, so it is no UTF-16
            declared = None
        try:
            "".encode(declared or "utf-8")
        except LookupError:
            raise InputError(f"{name} declares the unknown encoding {declared}. Name its real one.") from None
        text = "".join(decoded_blocks(BytesIO(data), name, encoding or declared)).removeprefix("\ufeff")
        return cls(text, name, marked or declared or "utf-8", data[: len(data) - len(rest)])

    def encoded(self, text: str) -> bytes:
        """In its own encoding, if it has declared or marked one. HTML and XML can spell any character in that."""
        return self.mark + text.encode(self.codec, "xmlcharrefreplace")

    @cached_property
    def newline(self) -> str:
        return found[0] if (found := LINE_END.search(self.text)) else "\n"

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in LINE_END.finditer(self.text))]

    def line(self, at: int) -> int:
        return bisect_right(self.line_starts, at)

    def error(self, at: int, fault: str) -> InputError:
        return InputError(f"{self.name}, line {self.line(at)}: {fault}")
