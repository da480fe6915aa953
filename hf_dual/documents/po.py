"""Gettext's PO files. Empty translations are filled, and marked as fuzzy, so they are not used before a review."""

import re
from collections import Counter

from hf_dual.data.formats.po import Catalogue, Entry, PluralForm, usual_plural_rule
from hf_dual.data.languages import closeness
from hf_dual.data.request import Context
from hf_dual.data.spans import Kind, SpanFinder
from hf_dual.data.whole import Source
from hf_dual.documents.job import Job, Splice
from hf_dual.errors import InputError
from hf_dual.text.passages import Passage

_ESCAPES = {ord(character): f"\\{letter}" for character, letter in zip('\\"\n\r\t\a\b\f\v', '\\"nrtabfv', strict=True)}
_FINDER = SpanFinder()
_PRINTF_FLAGS = re.compile(r"(?:c|objc|python|php|perl|awk|lua|ruby|javascript|java-printf)-format")


def translate(data: bytes, job: Job) -> bytes:
    catalogue = Catalogue(data, job.name, job.encoding)
    source, splice = catalogue.source, Splice(catalogue.source.text)
    waiting = [entry for entry in catalogue.messages if not all(comment.value for _, comment in entry.targets)]
    if not waiting:
        return data
    settings = _settings(catalogue, job)
    forms = catalogue.plural_forms(settings.get("Plural-Forms") or usual_plural_rule(job.target_lang))
    passages = [_passages(entry, source, forms) for entry in waiting]
    job.translate([passage for own in passages for passage in own.values()])
    for entry, own in zip(waiting, passages, strict=True):
        _fill(splice, entry, own, source.newline)
        first = entry.comments[0] if entry.comments else next(iter(entry.fields.values()))
        notes = dict.fromkeys(note for passage in own.values() for note in passage.notes)
        splice.replace(first.start, first.start, "".join(f"# hf-dual: {note}{source.newline}" for note in notes))
        _mark(splice, entry, source.newline)

    header = "".join(f"{name}: {value}\n" for name, value in settings.items())
    if not catalogue.header:
        lines = ['msgid ""', _field("msgstr", header, source.newline), "", splice.text()]
        splice = Splice(source.newline.join(lines))
    elif settings != catalogue.settings:
        splice.replace(*catalogue.header.targets[0][1][1:], _field("msgstr", header, source.newline))
    return (source.mark if source.codec == "utf-8" else b"") + splice.text().encode()


def _settings(catalogue: Catalogue, job: Job) -> dict[str, str]:
    """The header of the result."""
    settings, language = dict(catalogue.settings), catalogue.settings.get("Language")
    if not (language and closeness(job.target_lang, language)):
        if language and any(comment.value for entry in catalogue.messages for _, comment in entry.targets):
            raise InputError(
                f"{job.name} has translations into {language}, and these would be in {job.target_lang}. "
                "Start from its template, or correct the Language in its header."
            )
        settings["Language"] = job.target_lang.replace("-", "_")
        if language:
            settings.pop("Plural-Forms", None)
    if not settings.get("Content-Type", "").lower().endswith("charset=utf-8"):
        settings["Content-Type"] = "text/plain; charset=UTF-8"
    has_plurals = "Plural-Forms" in settings or any("msgid_plural" in entry.fields for entry in catalogue.messages)
    if has_plurals and not re.search(r"nplurals\s*=\s*\d", settings.get("Plural-Forms", "")):
        settings["Plural-Forms"] = usual_plural_rule(job.target_lang)
    return settings


def _fill(splice: Splice, entry: Entry, passages: dict[str, Passage], newline: str) -> None:
    """A form that somebody has translated stays as it is."""
    given = {name: splice.original[target.start : target.end] for name, target in entry.targets if target.value}
    lines = {name: _field(name, _written(passage, entry), newline) for name, passage in passages.items()}
    splice.replace(entry.targets[0][1].start, entry.targets[-1][1].end, newline.join((lines | given).values()))


def _passages(entry: Entry, source: Source, forms: list[PluralForm]) -> dict[str, Passage]:
    """By the field that each fills."""

    def passage(name: str, form: int | None, text: str) -> Passage:
        line = source.line(entry.fields[name].start)
        return Passage(line, has_markup=True, context=Context(entry.context, form), is_label=True).add(text)

    singular = entry.fields["msgid"].value
    if "msgid_plural" not in entry.fields:
        return {"msgstr": passage("msgid", None, singular)}
    plural = entry.fields["msgid_plural"].value
    texts = {("msgid", False): singular, ("msgid", True): _counted(singular, plural), ("msgid_plural", True): plural}
    return {f"msgstr[{number}]": passage(form.field, number, texts[form]) for number, form in enumerate(forms)}


def _counted(singular: str, plural: str) -> str:
    """For a form that serves 21 as well as 1: "One dog" needs the count of "%d dogs"."""
    words, others = singular.split(" "), plural.split(" ")
    placeholders = [plural[start:end] for start, end, kind, _ in _FINDER.find(plural) if kind is Kind.WORD]
    if not (lacking := [own for own in placeholders if own not in singular]):
        return singular
    if len(words) != len(others):
        return plural
    return " ".join(
        other if any(own in other for own in lacking) else word for word, other in zip(words, others, strict=True)
    )


def _written(passage: Passage, entry: Entry) -> str:
    """In a format string, a percent sign that the model has written is doubled."""
    text, original = passage.text, "".join(own.value for name, own in entry.fields.items() if name.startswith("msgid"))
    if not any(map(_PRINTF_FLAGS.fullmatch, entry.flags)):
        return text
    directives = Counter(re.findall(r"(?s)%.", original))
    return re.sub(
        r"(?s)%.?", lambda found: found[0] if directives[found[0]] or found[0] == "%%" else f"%{found[0]}", text
    )


def _field(name: str, value: str, newline: str) -> str:
    lines = [f'"{line.translate(_ESCAPES)}"' for line in re.findall(r"[^\n]*\n|[^\n]+", value)]
    return f"{name} " + newline.join(lines if len(lines) == 1 else ['""', *lines])


def _mark(splice: Splice, entry: Entry, newline: str) -> None:
    if "fuzzy" in entry.flags:
        return
    if flags := next((comment for comment in entry.comments if comment.value.startswith("#,")), None):
        splice.replace(flags.start, flags.end, f"#, fuzzy, {flags.value[2:].strip()}")
    else:
        following = next(
            (comment for comment in entry.comments if comment.value.startswith("#|")), next(iter(entry.fields.values()))
        )
        splice.replace(following.start, following.start, f"#, fuzzy{newline}")
