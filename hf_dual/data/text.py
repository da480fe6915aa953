"""From bytes to lines: decompression, decoding and the limit on a line's length."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import cast

from bs4.dammit import EncodingDetector
from xopen import xopen

from hf_dual.data.request import known_codec
from hf_dual.errors import InputError

MAX_RECORD = 1_000_000  # characters in a line, a table row or a translation unit
COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")
SURROGATE = re.compile("[\ud800-\udfff]")  # JSON and Python strings can hold one, but no tokenizer takes it
LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")  # at which some reader or other would split

_BLOCK = 65_536
_NOT_TEXT = (
    "If it is a ZIP archive, a PDF or an Office file, unpack it or save it as text. If it is text, repair it, or name "
    "its encoding: --encoding utf-16-le, cp1252 for a file from Windows, or mac_roman for Excel's Macintosh formats."
)


def too_long(name: object, line: int, what: str = "line") -> InputError:
    return InputError(
        f"{name}, line {line}: the {what} has more than {MAX_RECORD:,} characters. "
        "Split the text into sentences, one to a line, and check the file's line ends and quotes."
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """The file's contents, decompressed if they are gzip, xz, bz2 or zstd, whatever its name."""
    try:
        # Opened by its number, the file has no name for xopen to go by.
        with open(path, "rb") as file, xopen(open(file.fileno(), "rb", closefd=False), "rb", threads=0) as contents:
            yield cast(BufferedIOBase, contents)
    except InputError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        raise InputError(
            f"{path}: the archive is truncated or damaged ({error}). Download or copy it again."
        ) from error


def decoded_blocks(stream: BufferedIOBase, name: object, encoding: str | None) -> Iterator[str]:
    """The text in pieces, as the bytes arrive. All text before a fault is given before the fault is raised."""
    block = stream.read1(_BLOCK)
    named = f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding or "utf-8"
    codec = known_codec(next(EncodingDetector(block, user_encodings=[named]).encodings))  # a byte-order mark wins
    if not codec.startswith(("utf-16", "utf-32")) and block.count(0) > max(1, len(block) // 10):
        raise InputError(f"{name}, line 1: it is full of NUL bytes. {_NOT_TEXT}")
    line, later = 1, iter(partial(stream.read1, _BLOCK), b"")
    try:
        for text in codecs.iterdecode(chain([block], later), codec):
            yield text
            line += text.count("\n")
    except UnicodeDecodeError as error:
        yield (text := error.object[: error.start].decode(codec, "replace"))
        line, fault = line + text.count("\n"), error.object[error.start : error.end].hex(" ")
        raise InputError(f"{name}, line {line}: the bytes {fault} are not {codec}. {_NOT_TEXT}") from None


def declared_encoding(data: bytes, is_html: bool = False) -> str | None:
    """Of XML or HTML. A declaration that is legible as ASCII and claims UTF-16 is left over from a conversion."""
    declared = EncodingDetector.find_declared_encoding(data[:4096], is_html, search_entire_document=True)
    return None if (declared or "").startswith("utf") else declared


def line_blocks(stream: BufferedIOBase, name: object, encoding: str | None) -> Iterator[list[str]]:
    """The complete lines that each read brings, without line ends and byte-order marks."""
    return _split(decoded_blocks(stream, name, encoding), name)


def read_text(path: Path, encoding: str | None) -> Iterator[str]:
    """In pieces, without a byte-order mark."""
    with open_bytes(path) as stream:
        blocks = decoded_blocks(stream, path, encoding)
        yield next(blocks, "").lstrip("\ufeff")
        yield from blocks


def first_characters(path: Path, encoding: str | None) -> str:
    """Enough of them to see how the file is laid out."""
    return next(read_text(path, encoding))


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    return chain.from_iterable(_split(read_text(path, encoding), path))


def _split(blocks: Iterable[str], name: object) -> Iterator[list[str]]:
    """A carriage return ends a line only in a text whose first lines mostly end so, as Excel on a Mac writes them."""
    count, rest = 0, ""
    first = next(blocks := iter(blocks), "")
    line_end = re.compile("\r\n?|\n" if len(re.findall("\r[^\n]", first)) > first.count("\n") else "\n")
    for text in chain([first], blocks):
        *lines, rest = line_end.split(rest + text)
        if len(lines[0] if lines else rest) > MAX_RECORD:  # any later line lies within one block
            raise too_long(name, count + 1)
        if lines:
            count += len(lines)
            yield [line.rstrip("\r").lstrip("\ufeff") for line in lines]
    if rest := rest.lstrip("\ufeff"):
        yield [rest.rstrip("\r")]
