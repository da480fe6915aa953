"""The checks that need no model: what a translation must have just as its source has it."""

import html
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

from hf_dual.data.request import SentencePair
from hf_dual.data.spans import ADDRESS, Kind, SpanFinder, masked, paired
from hf_dual.data.words import tidy
from hf_dual.text.numbers import Numbers
from hf_dual.text.sentence import FILLED_IN_ORDER

_FINDER = SpanFinder()
_PLACEHOLDER = regex.compile(r"[%${\ufdd0]|#\{|\[X")
_CHOICE = regex.compile(r"\{\s*([\w.]+)\s*,\s*(plural|select)")
_PROSE_ATTRIBUTE = regex.compile(r"""\s(?:alt|title|placeholder|aria-label|lang|hreflang)\s*=\s*(?:"[^"]*"|'[^']*')""")


class Parts(NamedTuple):
    words: str  # all else
    placeholders: list[str]
    tags: list[str]
    urls: list[str]
    elements: int  # whose tags nest


def parts_of(text: str) -> Parts:
    spans = _FINDER.find(text)
    if not spans:
        return Parts(html.unescape(text) if "&" in text and ";" in text else text, [], [], [], 0)
    placeholders, tags, urls = [], [], []
    for start, end, kind, tag in spans:
        own = text[start:end]
        if own[0] == "<" and (tag or kind is Kind.WORD) and not ADDRESS.fullmatch(own[1:-1]):
            tags += [" ".join(_PROSE_ATTRIBUTE.sub("", tag).split()) for tag in regex.findall("<[^<>]*>", own)]
        elif ADDRESS.fullmatch(own.strip("<>")) or own.startswith("]("):
            urls.append(own)
        elif kind is Kind.WORD and _PLACEHOLDER.match(own) and own != "%%":
            placeholders.append(choice[1] if (choice := _CHOICE.match(own)) else own)  # a plural's words are prose
    words = masked(text, spans, tag="\0")
    words = regex.sub(r"(?<=\w)\0+(?=\p{Lu})", " ", words).replace("\0", "")
    words = regex.sub(r" (?=[.,;:!?](?!\w))", "", " ".join(html.unescape(words).split()))
    return Parts(words, placeholders, tags, urls, len(paired(spans)))


def formal_flags(source: Parts, translation: Parts, numbers: Numbers) -> dict[str, bool]:
    """Placeholders that are filled in order, as %s is, must keep it, unless the translation numbers them."""
    sides = [
        [regex.sub(r"^%\d+\$", "%", placeholder) for placeholder in side.placeholders] for side in (source, translation)
    ]
    in_order = [list(filter(FILLED_IN_ORDER.fullmatch, side.placeholders)) for side in (source, translation)]
    return {
        "numbers": numbers.compare(source.words, translation.words).is_wrong,
        "placeholders": Counter(sides[0]) != Counter(sides[1]) or (all(in_order) and in_order[0] != in_order[1]),
        "tags": Counter(source.tags) != Counter(translation.tags) or source.elements != translation.elements,
        "urls": Counter(source.urls) != Counter(translation.urls),
    }


class Consistency:
    """Finds the sources that have more than one translation. It holds hashes, and no text."""

    def __init__(self, rows: Iterable[SentencePair]) -> None:
        self._translations: dict[int, int | None] = {}
        for source, translation in rows:
            key, own = hash(tidy(source)), hash(tidy(translation))
            if source.strip() and translation.strip() and self._translations.setdefault(key, own) != own:
                self._translations[key] = None

    def is_broken_by(self, source: str) -> bool:
        return self._translations.get(hash(tidy(source)), 0) is None
