"""What a caller wants from a corpus, and the flags that say how to read one."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from hf_dual.errors import InputError
from hf_dual.settings import Name, Once, Usage, check

Row = tuple[str, ...]  # one sentence for each requested language; "" where the corpus has none
SentencePair = tuple[str, str]
BARS = "|||"  # the one delimiter of several characters
DEFAULT_LANGUAGES = "en", "de"


class Context(NamedTuple):
    """What tells apart the translations of one text in a gettext catalogue."""

    name: str = ""  # its msgctxt
    form: int | None = None  # of a plural


NO_CONTEXT = Context()


class WideRow(Row):
    """A row that also has its other columns, by name."""

    others: dict[str, Any]
    line: int  # of its file, or 0 if that is not known

    @classmethod
    def of(cls, row: Iterable[str], others: dict[str, Any], line: int = 0) -> "WideRow":
        wide = cls(row)
        wide.others, wide.line = others, line
        return wide


def beside(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `second`, under names that `first` lacks: one that is taken gets the prefix "other_"."""
    renamed: dict[str, Any] = {}
    for name, value in second.items():
        free = name
        while free in first or free in renamed or (free != name and free in second):
            free = f"other_{free}"
        renamed[free] = value
    return renamed


class Number(str):
    """Of JSON, as it is written."""


def known_codec(encoding: str) -> str:
    """Python's own name for it."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16-le.") from None
    return codecs.lookup(encoding).name


@dataclass
class ReaderSettings:
    """How a corpus is read.

    Args:
        source_column: The name of the column that has the source sentences, or its number from 1.
        target_column: The name of the column that has the target sentences, or its number from 1.
        encoding: The encoding of text files that have no byte-order mark. By default UTF-8.
        delimiter: The character between the cells of a table, or 'tab', or '|||'. By default it is detected.
        quoting: Whether quotation marks enclose a table's cells (csv) or are text (none). By default it is detected.
        dataset_config: The configuration of a Hub data set, such as de-en. By default the languages choose it.
    """

    source_column: Name | None = None
    target_column: Name | None = None
    encoding: Name | None = None
    delimiter: Name | None = None
    quoting: Annotated[Literal["csv", "none"], Usage(action=Once)] | None = None
    dataset_config: Name | None = None

    def __post_init__(self) -> None:
        check(self)
        self.encoding = self.encoding and known_codec(self.encoding)
        if self.delimiter in ("tab", r"\t"):
            self.delimiter = "\t"
        if self.delimiter is not None and self.delimiter != BARS and not re.fullmatch(r'[^"\r\n]', self.delimiter):
            raise InputError(f"--delimiter must be 'tab', '|||' or one character but a quote; not {self.delimiter!r}.")
        if self.source_column is not None and self.source_column == self.target_column:
            raise InputError(f"--source_column and --target_column are both {self.source_column!r}.")


@dataclass(frozen=True)
class Request:
    """Two languages for parallel text, one for monolingual text."""

    languages: tuple[str, ...]
    settings: ReaderSettings = field(default_factory=ReaderSettings)
    token: str | bool | None = field(default=None, repr=False)  # for a private data set
    keeps_columns: bool = False  # whether the rows of a table or of records are `WideRow`s
    is_for_memory: bool = False  # whether a unit keeps its line breaks, and has its `context` and its `languages`
    is_for_review: bool = False  # or else the drafts of a PO or XLIFF file are left out
    is_for_terms: bool = False  # whether it is a glossary or a dictionary, whose rows may end in comments
    has_language_flags: bool = False  # or else the languages are those of a dual model
    named: set[str] = field(default_factory=set, compare=False)  # the languages that the text read so far has named

    def check_named(self, where: object, given: Iterable[str | None]) -> None:
        """After reading: a language that was not `given`, and so is only a default, must be one that the text names."""
        flags = zip(self.languages, given, ("--source_lang", "--target_lang"), strict=True)
        if missing := [flag for language, own, flag in flags if not own and language not in self.named]:
            raise InputError(f"{where} does not say which languages it is in. Give {' and '.join(missing)}.")

    def lacking(self, where: object, missing: str, present: Sequence[str], kind: str = "columns") -> InputError:
        remedy = f"Check that it is the right data for a model of {' and '.join(self.languages)}"
        if self.has_language_flags:
            remedy = "Check --source_lang and --target_lang"
        if kind == "columns":
            remedy += ", or name the columns with --source_column and --target_column"
        return InputError(f"{where}: {missing!r} is not among its {kind}: {', '.join(present) or 'none'}. {remedy}.")

    @property
    def columns(self) -> tuple[str | None, ...]:
        """For each language, the column that a flag names. The flags describe parallel text only."""
        return (self.settings.source_column, self.settings.target_column) if len(self.languages) == 2 else (None,)
