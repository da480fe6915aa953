"""The sentences of a document, for learning from."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import ReaderSettings, Request
from hf_dual.data.sentences import sentence_starts
from hf_dual.data.text import read_lines
from hf_dual.data.whole import read_whole
from hf_dual.documents.formats import LINES, format_of
from hf_dual.documents.translation import passages_of
from hf_dual.errors import InputError


class Prose(NamedTuple):
    text: str
    line: int  # at which its paragraph starts. In DOCX it is the paragraph's number, and in XLIFF the segment's


def sentences_of(path: Path, language: str, encoding: str | None = None, split: bool = True) -> list[Prose]:
    found = []
    for text, line in _paragraphs(path, language, encoding):
        for part in text.split("\n") if split else [text]:
            starts = sentence_starts(part, language) if split else [0]
            found += [Prose(" ".join(part[a:b].split()), line) for a, b in pairwise([*starts, len(part)])]
    return [sentence for sentence in found if sentence.text]


def _paragraphs(path: Path, language: str, encoding: str | None) -> list[Prose]:
    if (format := format_of(path)) == LINES:
        return [Prose(text, line) for line, text in enumerate(read_lines(path, encoding), start=1)]
    if format in ("po", "xliff"):  # whose translations may be what is wanted
        with suppress(InputError):
            rows = open_corpus(path, Request((language,), ReaderSettings(encoding=encoding), keeps_columns=True))
            return [Prose(row[0], getattr(row, "line", 0) or number) for number, row in enumerate(rows, start=1)]
    passages = passages_of(read_whole(path), format, str(path), language, encoding)
    return [Prose(passage.prose, int(str(passage.place).partition(" ")[0])) for passage in passages]
