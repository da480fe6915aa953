"""Cutting a line into the sentences that are translated and the text around them, which is copied."""

import html
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from hf_dual.data.conventions import Conventions
from hf_dual.data.filters import count_words
from hf_dual.data.sentences import outer_marks, sentence_starts
from hf_dual.data.spans import BREAK, ENTITY, GUARDED, Kind, Span, SpanFinder, between, changed_between, masked
from hf_dual.data.words import INVISIBLE
from hf_dual.text.reading import Reader
from hf_dual.text.rules import Rule
from hf_dual.text.sentence import Sentence, Setting

# No sentence goes on across one of these.
_BLOCK_TAGS = {
    "blockquote",
    BREAK,
    "button",
    "caption",
    "dd",
    "div",
    "dt",
    "entry",
    "hr",
    "label",
    "li",
    "ol",
    "option",
}
_BLOCK_TAGS |= {"p", "section", "table", "td", "th", "title", "tr", "ul", *(f"h{level}" for level in range(1, 7))}
_BULLETS = regex.compile(r"(?:\s*(?:(?:[-*+–—>#]+|\(?(?:\d{1,3}(?:\.\d+)*[.)]|\p{Ll}\))|\[[ xX]\])\s|[•‣⁃◦▪●■・·]))*")
_BLOCK = regex.compile(r"(?:(?! \| )[^\t\n])+")
_LETTER = regex.compile(r"\p{L}")
_DOUBLE_QUOTES, _UNKNOWN = '"“„”«»「', Conventions()
_WIDE_STOP = regex.compile(r"[。！？；]\W*$")


class Layout(NamedTuple):
    """`copied` has what comes before each sentence, and at last what follows them all."""

    line: str
    copied: list[str]
    sentences: list[Sentence]
    wide_stop_gap: str = ""  # what the target language puts after a full-width mark such as 。

    def filled(self, translations: Sequence[str]) -> str:
        if all(text == sentence.raw for text, sentence in zip(translations, self.sentences, strict=True)):
            return self.line if self.line.strip() else ""
        return "".join(gap + text for gap, text in zip(self.gaps(translations), [*translations, ""], strict=True))

    def gaps(self, translations: Sequence[str]) -> list[str]:
        """`copied`, but a single space between two sentences, or none, is as the target language has it."""
        gaps = list(self.copied)
        for number, text in enumerate(translations[:-1], start=1):
            if gaps[number] in ("", " "):
                gaps[number] = self.wide_stop_gap if _WIDE_STOP.search(text) else " "
        return gaps


def lay_out(
    given: str,
    language: str,
    finder: SpanFinder,
    split: bool = True,
    reader: Reader | None = None,
    has_markup: bool = True,
    target: Conventions = _UNKNOWN,
) -> Layout:
    """`target` has the conventions of the language that the line will be translated into."""
    spans = finder.find(given, has_markup)
    is_markup = has_markup and (
        any(given[span.start] == "<" and span.tag for span in spans) or bool(ENTITY.search(given))
    )
    if (line := _as_characters(given, spans)) != given:
        spans = finder.find(line, has_markup)
    # To the splitter a placeholder looks like a name, and markup like spaces.
    text = masked(line, spans, word="X")
    bounds, quoted = _bounds(text, spans, language, split, reader)
    line, marks = _with_quotes(line, quoted, target.quotes), sorted(at for both in quoted for at in both)
    spans = sorted([*spans, *(Span(at, at + 1, Kind.POINT, GUARDED) for at in marks)], key=lambda span: span.start)
    letters = ENTITY.sub(lambda entity: html.unescape(entity[0]).ljust(len(entity[0])), masked(line, spans))
    text, starts = masked(line, spans, word="X"), [span.start for span in spans]

    copied, sentences, done, setting = [], [], 0, Setting(finder, reader, has_markup, is_markup)
    for start, end, first, last in bounds:
        if _LETTER.search(letters, start, end):
            start, end = _with_its_tags(text, spans, starts, start, end, room=(max(done, first), last))
            inside = spans[bisect_left(starts, start) : bisect_left(starts, end)]
            own = [span._replace(start=span.start - start, end=span.end - start) for span in inside]
            copied.append(line[done:start])
            sentences.append(Sentence(line[start:end], own, setting))
            done = end
    return Layout(given, [*copied, line[done:]], sentences, target.wide_stop_gap)


def _as_characters(line: str, spans: Sequence[Span]) -> str:
    """Outside the spans: composed, without invisible marks, and with characters for entities that start no markup."""

    def character(entity: regex.Match[str]) -> str:
        decoded = html.unescape(entity[0])
        return decoded if decoded in "\"'" or (len(decoded) == 1 and not decoded.isascii()) else entity[0]

    if line.isascii() and "&" not in line:
        return line
    return changed_between(
        line, spans, lambda text: unicodedata.normalize("NFC", INVISIBLE.sub("", ENTITY.sub(character, text)))
    )


def _bounds(
    text: str, spans: Sequence[Span], language: str, split: bool, reader: Reader | None
) -> tuple[list[tuple[int, int, int, int]], list[tuple[int, int]]]:
    """The start and the end of each sentence and of its block, and the places of the marks around sentences."""
    bounds, marks, off = [], [], reader.rules_off if reader else ()
    # Where splitting does harm, it is still better than a text that is longer than the model has learnt from.
    most_words = reader.conventions.most_words if reader and Rule.SENTENCES in off else -1
    for block_start, last in _blocks(text, spans) if split else [(0, len(text))]:
        first = _BULLETS.match(text, block_start, last).end()  # type: ignore[union-attr]
        starts = (
            sentence_starts(text[first:last], language) if split and count_words(text[first:last]) > most_words else [0]
        )
        marks += (
            [(first + a, first + b) for a, b in outer_marks(text[first:last], starts)]
            if split and Rule.QUOTATIONS not in off
            else []
        )
        bounds += [(first + start, first + end, first, last) for start, end in pairwise([*starts, last - first])]
    return bounds, marks


def _with_quotes(line: str, enclosures: list[tuple[int, int]], quotes: str) -> str:
    """With the target language's marks in place of the double quotation marks among the `enclosures`."""
    if not (quotes and enclosures):
        return line
    letters = list(line)
    for opening, closing in enclosures:
        if letters[opening] in _DOUBLE_QUOTES:
            letters[opening], letters[closing] = quotes[0], quotes[1]
    return "".join(letters)


def _blocks(text: str, spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    for start, end in between((span for span in spans if span.tag in _BLOCK_TAGS), 0, len(text)):
        for match in _BLOCK.finditer(text, start, end):
            yield match.start() + match[0].startswith("| "), match.end()


def _with_its_tags(
    text: str, spans: Sequence[Span], starts: Sequence[int], start: int, end: int, room: tuple[int, int]
) -> tuple[int, int]:
    """A sentence without the spaces around it, but with the tags that open at its start and close at its end."""
    start, end = end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())
    before, after = bisect_left(starts, start) - 1, bisect_left(starts, end)
    while before >= 0 and spans[before].kind is Kind.OPEN and spans[before].end == start > room[0]:
        start, before = spans[before].start, before - 1
    while after < len(spans) and spans[after].kind is Kind.CLOSE and spans[after].start == end < room[1]:
        end, after = spans[after].end, after + 1
    return start, end
