"""TMX translation memories."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from lxml.etree import _Element as Element

from hf_dual.data.formats.units import as_meant
from hf_dual.data.formats.xml import Record
from hf_dual.data.languages import match_languages
from hf_dual.data.request import NO_CONTEXT, Request, Row, WideRow, beside
from hf_dual.data.spans import is_placeholder
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

_CODES = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original document's markup, not text
# What a code may hold, in HTML, RTF or a word processor's XML, or else its TMX type.
_BREAK = re.compile(
    r"</?(\w+:)?(br|p|div|li|tr|td|th|h\d|hr|tab|line-break)\b|\\(n|t|par|line|tab)\b|&nbsp;|^\s+$|^[lpc]b$", re.I
)
_FORMATTING = re.compile(r"</?(a|b|i|u|s|em|strong|span|font|sub|sup|cf|wbr)\b|&shy;|\\-|\xad", re.I)
# Control characters, which XML cannot hold: the first stands for a space, the second for one only between two words.
_SPACE, _WORD_END = "\1", "\2"


def read_tmx(units: Iterable[Record], path: Path, request: Request) -> Iterator[Row]:
    """One row for each unit. A language that a unit lacks is an empty side; one that all units lack is an error."""
    wanted = tuple(column or language for column, language in zip(request.columns, request.languages, strict=True))
    request.named.update(wanted)
    present: set[str] = set()
    found: set[str] = set()
    unused = 0

    @cache
    def labels(*languages: str) -> list[str]:
        matches = match_languages(wanted, languages, f"{path}, line {line}", prefers_usual=request.is_for_memory)
        present.update(language.lower() for language in languages)
        found.update(language for language, index in zip(wanted, matches, strict=True) if index is not None)
        return ["" if index is None else languages[index] for index in matches]

    for line, unit, _ in units:
        variants = _variants(unit, f"{path}, line {line}")
        own = labels(*variants)
        chosen = [variants.get(label) or [""] for label in own]
        unused += sum(len(texts) - 1 for texts in chosen)
        row = as_meant(tuple(texts[0] for texts in chosen), request)
        further = {"languages": own, "context": NO_CONTEXT} if request.is_for_memory else {}
        yield WideRow.of(row, _details(unit) | further, line) if request.keeps_columns else row
    for language in wanted:
        if present and language not in found:
            raise request.lacking(path, language, sorted(present), "languages")
    if unused:
        logger.warning(f"{path}: of several variants in one language the first is read, which leaves out {unused:,}.")


def _details(unit: Element) -> dict[str, str]:
    """Its attributes, such as the id `tuid`, with its notes and properties."""
    details = dict(unit.attrib)
    for child in unit:
        if child.tag in ("note", "prop"):
            details |= beside(details, {child.get("type", child.tag): child.text or ""})
    return details


def _variants(unit: Element, where: str) -> dict[str, list[str]]:
    """The unit's different texts that are not empty, by language as it is first spelt."""
    spellings: dict[str, str] = {}
    variants: dict[str, list[str]] = {}
    for variant in unit.iter("tuv"):
        if not (language := variant.get("lang")):
            raise InputError(f"{where}: each <tuv> of this unit needs an xml:lang.")
        texts = variants.setdefault(spellings.setdefault(language.lower(), language), [])
        marked = "".join(map(_marked_text, variant.iter("seg")))
        if _SPACE in marked or _WORD_END in marked:
            marked = re.sub(rf"(?<=\w){_WORD_END}+(?=\w)", " ", marked).replace(_WORD_END, "")
            marked = re.sub(rf"(?<=[^\s{_SPACE}]){_SPACE}+(?=[^\s{_SPACE}])", " ", marked).replace(_SPACE, "")
        if (text := marked.strip()) and text not in texts:
            texts.append(text)
    return variants


def _marked_text(element: Element) -> str:
    """Without the codes, but with their placeholders, and with a mark where one kept two words apart."""
    if element.tag not in _CODES:
        return (element.text or "") + "".join(_marked_text(child) + (child.tail or "") for child in element)
    markup = element.text or ""
    if element.tag == "ph" and is_placeholder(markup.strip()):
        return markup
    if _BREAK.search(markup) or _BREAK.search(element.get("type", "")):
        return _SPACE
    return _WORD_END if element.tag == "ph" and not _FORMATTING.search(markup) else ""
