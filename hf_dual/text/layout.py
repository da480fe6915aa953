"""Cutting a line into the sentences that are translated and the text around them, which is copied."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
import sentencex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.languages import parse_tag
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import ENTITY, Kind, Span, SpanFinder, between, masked

# No sentence goes on across one of these.
_BLOCK_TAGS = {"blockquote", "br", "button", "caption", "dd", "div", "dt", "entry", "hr", "label", "li", "ol", "option"}
_BLOCK_TAGS |= {"p", "section", "table", "td", "th", "title", "tr", "ul", *(f"h{level}" for level in range(1, 7))}
_BULLETS = regex.compile(r"(?:\s*(?:(?:[-*+–—>#]+|\(?(?:\d{1,3}(?:\.\d+)*[.)]|\p{Ll}\))|\[[ xX]\])\s|[•‣⁃◦▪●■・·]))*")
_BLOCK = regex.compile(r"[^\t\n]+")
_LETTER, _SENTENCE_END = regex.compile(r"\p{L}"), regex.compile(r"[\p{Sentence_Terminal}…;።།].*\p{L}", regex.DOTALL)
_GLUED = regex.compile(r"(?<=[!-~])[!-~]")


class Layout(NamedTuple):
    """`copied` has what comes before each sentence, and at last what follows them all."""

    copied: list[str]
    sentences: list[Sentence]

    def filled(self, translations: Sequence[str]) -> str:
        """Sentences that had no space between them get one, if they are now in a script with spaces."""
        line = self.copied[0]
        for number, (text, after) in enumerate(zip(translations, self.copied[1:], strict=True), start=1):
            needs_space = not after and number < len(translations) and not UNSPACED_LETTER.search(text)
            line += text + (" " if needs_space else after)
        return line


def lay_out(line: str, language: str, finder: SpanFinder, split: bool = True) -> Layout:
    spans = finder.find(line)
    letters, starts = masked(line, spans), [span.start for span in spans]
    # To the splitter a placeholder looks like a name, and markup like spaces.
    text, code = masked(line, spans, word="X"), tag.language if (tag := parse_tag(language)) else language
    is_markup = any(span.tag for span in spans) or bool(ENTITY.search(line))
    copied, sentences, done = [], [], 0
    for block in _blocks(text, spans) if split else [(0, len(line))]:
        first = _BULLETS.match(text, *block).end()  # type: ignore[union-attr]
        for start, end in _sentences(text[first : block[1]], code) if split else [(0, len(line) - first)]:
            start, end = first + start, first + end
            if _LETTER.search(letters, start, end):
                start, end = _with_its_tags(text, spans, starts, start, end, room=(max(done, first), block[1]))
                inside = spans[bisect_left(starts, start) : bisect_left(starts, end)]
                own = [span._replace(start=span.start - start, end=span.end - start) for span in inside]
                copied.append(line[done:start])
                sentences.append(Sentence(line[start : (done := end)], own, finder, is_markup))
    return Layout([*copied, line[done:] if line.strip() else ""], sentences)


def _blocks(text: str, spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    for start, end in between((span for span in spans if span.tag in _BLOCK_TAGS), 0, len(text)):
        yield from (match.span() for match in _BLOCK.finditer(text, start, end))


def _sentences(text: str, language: str) -> list[tuple[int, int]]:
    if not _SENTENCE_END.search(text):
        return [(0, len(text))]
    starts = {sentence["start_index"] for sentence in sentencex.get_sentence_boundaries(language, text)}
    # A name such as "file.Name" or "Yahoo!Mail" has a sentence's end in it, but no space after that.
    whole = {at for at in starts if not _GLUED.match(text, at)}
    return list(pairwise(sorted({0, *whole, len(text)})))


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
