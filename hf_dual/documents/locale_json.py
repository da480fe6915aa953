"""JSON locale files. The values are translated, with the words inside ICU's plurals and selections."""

import json
import re
from functools import partial

from hf_dual.data.languages import closeness, is_language_code
from hf_dual.data.text import SURROGATE
from hf_dual.data.whole import Source
from hf_dual.documents.job import Job, Splice
from hf_dual.text.passages import Passage

_MAX_NESTING = 100
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+"?)(?P<colon>\s*:)?|[\[\]{}]')
# An identifier, a file's name, a key of the keyboard or a size.
_NOT_PROSE = re.compile(
    r"[a-z]+(?:[A-Z][a-z\d]+)+|[\w/-]+(?:\.\w{2,})+|\w+(?:\+\w+)+|\d[\d.]*[a-z]{1,3}|[a-z]{2}[-_][A-Z]{2}"
)
_LANGUAGE_KEYS = ("@@locale", "locale", "lang", "language")


def translate(data: bytes, job: Job) -> bytes:
    source = Source.decoded(data, job.name, job.encoding)
    values, splice, passages = _values(source), Splice(source.text), list[Passage]()
    is_ascii = source.text.isascii() and "\\u" in source.text
    # A browser extension's messages.json has notes for translators beside each message.
    extension = {path[:1] for path, _ in values if path[1:] == ("message",)}
    is_extension = bool(extension) and all(path[:1] in extension and len(path) > 1 for path, _ in values)
    is_extension &= all(path[1] in ("message", "description", "placeholders") for path, _ in values if len(path) > 1)
    for path, token in values:
        value = json.loads(token[0])
        if SURROGATE.search(value):
            raise source.error(
                token.start(), "a text holds half of a surrogate pair, which is no character. Repair it."
            )
        if path[-1:] and path[-1] in _LANGUAGE_KEYS and is_language_code(value):
            if closeness(job.source_lang, value):
                splice.replace(*token.span(), json.dumps(job.target_lang))
        elif not (_is_metadata(path, is_extension) or _NOT_PROSE.fullmatch(value)):
            passages.append(passage := Passage(source.line(token.start()), has_markup=True, is_label=True).add(value))
            splice.place(*token.span(), passage, partial(_written, value, is_ascii))
    job.translate(passages)
    return source.encoded(splice.text())


def _written(source: str, is_ascii: bool, text: str) -> str:
    """In ICU's format, an apostrophe before a brace would quote it."""
    return json.dumps(text if "'{" in source else text.replace("'{", "’{"), ensure_ascii=is_ascii)


def _is_metadata(path: tuple[str, ...], is_extension: bool) -> bool:
    return any(key.startswith(("@", "$")) for key in path) or (is_extension and path[1:] != ("message",))


def _values(source: Source) -> list[tuple[tuple[str, ...], re.Match[str]]]:
    """Each string that is no key, with the keys that lead to it."""
    values, path = [], list[str]()
    for token in _TOKEN.finditer(source.text):
        if token["colon"]:
            path[-1:] = [token["string"][1:-1]]
        elif token["string"]:
            values.append((tuple(path), token))
        elif token[0] in "]}":
            del path[-1:]
        elif len(path) < _MAX_NESTING:
            path.append("")
        else:
            raise source.error(token.start(), f"it is nested more than {_MAX_NESTING} levels deep. Flatten it.")
    try:
        json.loads(source.text, parse_int=str)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"this is not JSON ({error.msg}). Repair it.") from None
    return values
