"""Gettext's PO files, as entries that know their place in the text, and as a corpus.

babel and polib write a catalogue anew, in their own layout, and pass over broken lines. So the lines are read here.
"""

import codecs
import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from babel import localedata
from babel.messages.plurals import get_plural

from hf_dual.data.formats.units import Unit, rows_of_units
from hf_dual.data.languages import standard_code
from hf_dual.data.request import Context, Request, Row
from hf_dual.data.whole import Source, read_whole
from hf_dual.errors import InputError

_LINE = re.compile(r"[^\r\n]+")
_FIELD = re.compile(
    r'\s*(msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)?((?:\s*"(?:[^"\\]|\\[abfnrtv"\'\\0-7x])*+")++)\s*'
)
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_CHARSET = re.compile(rb'(?m)^"Content-Type:[^"\n]*charset=(?!CHARSET)([\w-]+)')
# The fields that may come after each.
_NEXT = {"": "msgctxt|msgid", "msgctxt": "msgid", "msgid": "msgid_plural|msgstr", "msgid_plural": r"msgstr\[0\]"}


class Field(NamedTuple):
    value: str
    start: int
    end: int


class PluralForm(NamedTuple):
    field: str  # that it translates
    is_for_many: bool  # whether it serves more counts than 1 and 0


@dataclass
class Entry:
    comments: list[Field] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)

    @property
    def targets(self) -> list[tuple[str, Field]]:
        return [(name, entry) for name, entry in self.fields.items() if name.startswith("msgstr")]

    @property
    def flags(self) -> list[str]:
        return [
            flag.strip()
            for comment in self.comments
            if comment.value[:2] == "#,"
            for flag in comment.value[2:].split(",")
        ]

    @property
    def context(self) -> str:
        return self.fields["msgctxt"].value if "msgctxt" in self.fields else ""

    @property
    def is_header(self) -> bool:
        return not self.fields["msgid"].value and "msgctxt" not in self.fields


class Catalogue:
    def __init__(self, data: bytes, name: object, encoding: str | None) -> None:
        declared = _CHARSET.search(data)
        self.source = Source.decoded(data, name, encoding, declared[1].decode() if declared else None)
        entries = list(_entries(self.source))
        self.header = next((entry for entry in entries if entry.is_header), None)
        self.messages = [entry for entry in entries if not entry.is_header]
        lines = self.header.targets[0][1].value.split("\n") if self.header else []
        self.settings = {
            name.strip(): value.strip() for name, _, value in (text.partition(":") for text in lines) if name
        }

    def plural_forms(self, rule: str) -> list[PluralForm]:
        """Of several, the one for 1 translates the singular."""
        try:
            count, expression = re.findall(r"nplurals\s*=\s*(\d\d?)\s*;\s*plural\s*=([^;]+)", rule)[0]
            form_of = gettext.c2py(expression.strip())
            singular, of_many = form_of(1) if int(count) > 1 else None, set(map(form_of, range(2, 202)))
        except (IndexError, ValueError, ZeroDivisionError):
            at = self.header.targets[0][1].start if self.header else 0
            raise self.source.error(at, f"its Plural-Forms ({rule}) are no rule. Repair the header.") from None
        return [
            PluralForm("msgid", number in of_many) if number == singular else PluralForm("msgid_plural", True)
            for number in range(max(1, int(count)))
        ]


def usual_plural_rule(language: str) -> str:
    codes = [code := standard_code(language).replace("-", "_"), code.partition("_")[0], "en"]
    return get_plural(next(filter(localedata.exists, codes))).plural_forms


def read_po(path: Path, request: Request) -> Iterator[Row]:
    """Of a message with plural forms, the singular and the last are read. A memory gets each form too."""
    catalogue = Catalogue(read_whole(path), path, request.settings.encoding)
    forms = []
    with suppress(InputError):  # a template has no rule
        forms = [form.field for form in catalogue.plural_forms(catalogue.settings.get("Plural-Forms", ""))]

    def units(entry: Entry) -> Iterator[Unit]:
        fields, targets, context = entry.fields, [target.value for _, target in entry.targets], entry.context

        def unit(name: str, target: str, form: int | None = None) -> Unit:
            details = {"id": f"{context}\x04{fields[name].value}" if context else fields[name].value}
            details["line"] = str(catalogue.source.line(fields[name].start))
            return Unit(fields[name].value, target, "fuzzy" in entry.flags, details, Context(context, form))

        if "msgid_plural" not in fields:
            yield unit("msgid", targets[0])
            return
        names = forms if len(forms) == len(targets) else ["msgid", *["msgid_plural"] * (len(targets) - 1)]
        yield unit("msgid", targets[names.index("msgid") if "msgid" in names else 0])
        is_other_text = fields["msgid_plural"].value != fields["msgid"].value
        if len(targets) > 1 and (is_other_text or not request.is_for_memory):
            yield unit("msgid_plural", targets[-1])
        if request.is_for_memory:
            yield from (unit(name, targets[form], form) for form, name in enumerate(names))

    languages = catalogue.settings.get("X-Source-Language"), catalogue.settings.get("Language")
    return rows_of_units(chain.from_iterable(map(units, catalogue.messages)), languages, path, request)


def _entries(source: Source) -> Iterator[Entry]:
    entry, last, pieces = Entry(), "", list[str]()

    def finish_field() -> None:
        if last:
            try:
                value = codecs.escape_decode("".join(pieces).encode())[0].decode()
            except ValueError:
                raise source.error(entry.fields[last].start, "an escape gives no character. Repair it.") from None
            entry.fields[last] = entry.fields[last]._replace(value=value)

    for line in _LINE.finditer(source.text):
        if not (text := line[0].strip()):
            continue
        found = None if text[0] == "#" else _FIELD.fullmatch(text)
        if text[0] != "#" and not (found and (found[1] or last)):
            raise source.error(line.start(), "this is no line of a PO file. Check its quotes and its backslashes.")
        if found and not found[1]:
            pieces += _STRING.findall(found[2])
            entry.fields[last] = entry.fields[last]._replace(end=line.end())
            continue
        if found or last.startswith("msgstr"):
            finish_field()
        if last.startswith("msgstr") and not (found and found[1].startswith("msgstr")):
            yield entry
            entry, last = Entry(), ""
        if not found:
            entry.comments = [] if text.startswith("#~") else [*entry.comments[-99:], Field(text, *line.span())]
            continue
        wanted = _NEXT.get(last, rf"msgstr\[{len(entry.targets)}\]" if "[" in last else "msgid")
        if not re.fullmatch(wanted, found[1]):
            expected = wanted.replace("\\", "").replace("|", " or ")
            raise source.error(line.start(), f"it has {found[1]} where {expected} must come. Repair that entry.")
        last, pieces = found[1], _STRING.findall(found[2])
        entry.fields[last] = Field("", *line.span())
    if last and not last.startswith("msgstr"):
        raise source.error(entry.fields[last].start, "the file ends before this entry's msgstr. Is it cut off?")
    if last:
        finish_field()
        yield entry
