"""From bytes to lines: decompression, decoding and the limit on a line's length. Only a line feed ends a line."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from bs4.dammit import EncodingDetector
from xopen import xopen

from hf_dual.data.request import known_codec
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

MAX_RECORD = 1_000_000  # characters in a line, a table row or a translation unit
MAX_NESTING = 100  # levels of JSON or XML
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


def too_deep(name: object, line: int) -> InputError:
    return InputError(f"{name}, line {line}: it is nested more than {MAX_NESTING} levels deep. Flatten that record.")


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
    if not codec.startswith("utf") and not block.isascii() and "\ufffd" not in block.decode("utf-8", "replace")[:-1]:
        logger.warning(f"{name} looks like UTF-8 but is read as {codec}. Check the result with `hf-dual data`.")
    decoder, line = codecs.getincrementaldecoder(codec)(), 1
    while True:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            yield (text := error.object[: error.start].decode(codec, "replace"))
            line += text.count("\n")
            fault = error.object[error.start : error.end].hex(" ")
            raise InputError(f"{name}, line {line}: the bytes {fault} are not {codec}. {_NOT_TEXT}") from None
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
