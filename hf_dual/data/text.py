"""From bytes to lines: decompression, decoding and the limit on a line's length. Only a line feed ends a line."""

import bz2
import codecs
import gzip
import logging
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

MAX_RECORD = 1_000_000  # characters in a line, a table row or a translation unit
COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2")
SURROGATE = re.compile("[\ud800-\udfff]")  # JSON and Python strings can hold one, but no tokenizer takes it

_BLOCK = 65_536
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a ZIP archive or an Office file",
    rb"\xd0\xcf\x11\xe0": "an Office file",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb"%PDF-": "a PDF file",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive",
}
# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


def too_long(name: object, line: int, what: str = "line") -> InputError:
    return InputError(
        f"{name}, line {line}: the {what} has more than {MAX_RECORD:,} characters. "
        "Split the text into sentences, one to a line, and check the file's line ends and quotes."
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """The file's contents, decompressed if they begin like gzip, xz or bz2, whatever its name."""
    try:
        with open(path, "rb") as file:
            start = file.peek(10)
            opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)
            with opener(file) if opener else file as contents:
                yield contents
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        raise InputError(
            f"{path}: the archive is truncated or damaged ({error}). Download or copy it again."
        ) from error


def decoded_blocks(stream: BufferedIOBase, name: object, encoding: str | None) -> Iterator[str]:
    """The text in pieces, as the bytes arrive. All text before a fault is given before the fault is raised."""
    block = stream.read1(_BLOCK)
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, block):
            raise InputError(f"{name} is {kind}, which is not supported. Unpack it, or save it as text, CSV or TSV.")
    marked = next((codec for codec in _MARKED if block.startswith("\ufeff".encode(codec))), None)
    codec = marked or {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(encoding or "", encoding) or "utf-8"
    if not codec.startswith(("utf-16", "utf-32")) and block.count(0) > max(1, len(block) // 10):
        raise InputError(f"{name}, line 1: it is full of NUL bytes. If it is UTF-16, give --encoding utf-16-le.")
    if not codec.startswith("utf") and not block.isascii() and "\ufffd" not in block.decode("utf-8", "replace")[:-1]:
        logger.warning(f"{name} looks like UTF-8 but is read as {codec}. Check the result with `hf-dual data`.")
    decoder, line = codecs.getincrementaldecoder(codec)(), 1
    while True:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            yield (text := error.object[: error.start].decode(codec, "replace"))
            line += text.count("\n")
            raise InputError(
                f"{name}, line {line}: the bytes {error.object[error.start : error.end].hex(' ')} are not {codec}. "
                "Give the real encoding with --encoding, such as cp1252 for a file from Windows or mac_roman for one "
                "in Excel's Macintosh formats, or repair that line."
            ) from None
        yield text
        if not block:
            return
        line += text.count("\n")
        block = stream.read1(_BLOCK)


def line_blocks(stream: BufferedIOBase, name: object, encoding: str | None) -> Iterator[list[str]]:
    """The complete lines that each read brings, without line ends and byte-order marks."""
    return _split(decoded_blocks(stream, name, encoding), name)


def read_text(path: Path, encoding: str | None) -> Iterator[str]:
    """In pieces, without a byte-order mark."""
    with open_bytes(path) as stream:
        blocks = decoded_blocks(stream, path, encoding)
        yield next(blocks).lstrip("\ufeff")
        yield from blocks


def first_characters(path: Path, encoding: str | None) -> str:
    """Enough of them to see how the file is laid out."""
    return next(read_text(path, encoding))


def read_lines(path: Path, encoding: str | None, line_end: str = "\n") -> Iterator[str]:
    for lines in _split((text.replace(line_end, "\n") for text in read_text(path, encoding)), path):
        yield from lines


def _split(blocks: Iterable[str], name: object) -> Iterator[list[str]]:
    count, rest = 0, ""
    for text in blocks:
        *lines, rest = (rest + text).split("\n")
        if not count:
            _check_line_ends(lines[0] if lines else rest, name, most_parts=3)
        if len(lines[0] if lines else rest) > MAX_RECORD:  # any later line lies within one block
            raise too_long(name, count + 1)
        if lines:
            count += len(lines)
            yield [line.rstrip("\r").lstrip("\ufeff") for line in lines]
    if not count:
        _check_line_ends(rest, name, most_parts=1)
    if rest := rest.lstrip("\ufeff"):
        yield [rest.rstrip("\r")]


def _check_line_ends(first_line: str, name: object, most_parts: int) -> None:
    """A stray CR inside a line is text. Many in the first line, or any where no LF follows, are line ends."""
    if sum(map(bool, first_line.split("\r"))) > most_parts:
        raise InputError(f"{name}, line 1: its lines end in CR alone. Convert them to LF, with tr '\\r' '\\n'.")
