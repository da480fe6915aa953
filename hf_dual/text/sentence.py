"""One sentence as the model reads it, without its markup, and its translation with that markup put back."""

import html
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count
from typing import NamedTuple

import regex

from hf_dual.data.request import NO_CONTEXT
from hf_dual.data.spans import ENTITY, GUARDED, SILENT, Kind, Span, SpanFinder, between, masked, paired
from hf_dual.data.words import Words, plain, split_words
from hf_dual.text.numbers import Numbers
from hf_dual.text.reading import Range, Reader

_MOST_NESTED = 32
_CLOSING = ".,;:!?)"  # no space goes before these
FILLED_IN_ORDER = regex.compile(r"%(?![(%{]|\d+(?:\$|$)).+|\{(?:[:!].*)?\}")  # such as %s and {}, unlike %2$s


@dataclass(eq=False)
class Mark:
    """What is left out of the model's input: an element's two tags, or a point, whose text is its `opening`."""

    opening: str
    source: Range
    closing: str = ""
    children: list["Mark"] = field(default_factory=list)
    space_before: bool = False
    space_after: bool = False
    series: str = ""  # the points of one series must stay in their order

    def walk(self) -> Iterator["Mark"]:
        for child in self.children:
            yield child
            yield from child.walk()


class Setting(NamedTuple):
    """What the sentences of a line share."""

    finder: SpanFinder
    reader: Reader | None = None
    may_have_markup: bool = True
    is_markup: bool = False  # whether the line has a tag or an entity


class Sentence:
    """In `text`, each span that is like a word has a placeholder such as X1, unless `placeholders` is off.

    With `numbers`, its figures are such spans too, which come back as the target language writes them.
    """

    context = NO_CONTEXT  # of its message, for the memory

    def __init__(
        self,
        raw: str,
        spans: Sequence[Span],
        setting: Setting,
        placeholders: bool = True,
        numbers: Numbers | None = None,
    ) -> None:
        self.raw, self.setting, self._numbers, reader = raw, setting, numbers, setting.reader
        self._given = spans
        unreadable = list(reader.unreadable(self._unspanned(spans))) if reader else []
        self.has_unreadable_words, self.spans = bool(unreadable), _with_guarded(spans, unreadable)
        if numbers:
            self.spans = _with_guarded(self.spans, numbers.figures(self._unspanned(self.spans)))

        protected = [span for span in self.spans if span.kind is Kind.WORD] if placeholders else []
        named = dict(zip(_unused_names(raw, len(protected)), protected, strict=False))
        self.placeholders = {name: self._written(span) for name, span in named.items()}
        self._figures = {name: raw[span.start : span.end] for name, span in named.items() if self._is_figure(span)}
        text, offsets = self._readable()
        self.words, self.shouted = split_words(text), list[Range]()
        self.root = self._tree(offsets)
        if reader:
            self.words, self.shouted = reader.recased(self.words)
        self.text = "".join(self.words)

    def without_placeholders(self) -> "Sentence":
        return Sentence(self.raw, self._given, self.setting, False, self._numbers)

    def with_figures_guarded(self, numbers: Numbers) -> "Sentence":
        """With placeholders for its numbers and signs too."""
        return Sentence(self.raw, self._given, self.setting, numbers=numbers)

    def without_names(self, text: str) -> str:
        """With spaces in place of the placeholders."""
        return self._names.sub(lambda name: " " * len(name[0]), text) if self.placeholders else text

    @property
    def text_with_figures(self) -> str:
        """Its `text` with its figures, and with spaces in place of the other placeholders."""
        return (
            self._names.sub(lambda name: self._figures.get(name[0], " "), self.text) if self.placeholders else self.text
        )

    def with_figures(self, translation: str) -> str:
        """The same for a translation."""
        if not self.placeholders:
            return translation
        return self._names.sub(
            lambda name: self.placeholders[name[0]] if name[0] in self._figures else " ", translation
        )

    def _is_figure(self, span: Span) -> bool:
        return bool(self._numbers) and span.tag == GUARDED and span.kind is Kind.WORD

    def _written(self, span: Span) -> str:
        text = self.raw[span.start : span.end]
        return self._numbers.written(text) if self._numbers and self._is_figure(span) else text

    def is_kept_by(self, translation: str) -> bool:
        """Whether each placeholder came through once, in an order and among neighbours that keep its span as it was."""
        if not self.placeholders:
            return True
        if sorted(self._names.findall(translation)) != sorted(self.placeholders):
            return False
        if regex.search(rf"(?:{self._names.pattern})(?:\d|X\d)|\d(?:{self._names.pattern})", translation):
            return translation == self.text  # figures would run together
        found, wanted = (self._protected(self._restored(text)) for text in (translation, self.text))
        in_order = [list(filter(FILLED_IN_ORDER.fullmatch, texts)) for texts in (found, wanted)]
        return sorted(found) == sorted(wanted) and in_order[0] == in_order[1]

    def _protected(self, text: str) -> list[str]:
        spans = self.setting.finder.find(text, self.setting.may_have_markup)
        return [text[start:end] for start, end, kind, _ in spans if kind is Kind.WORD]

    def _unspanned(self, spans: Sequence[Span]) -> str:
        text = masked(self.raw, spans, *"\n" * 3) if spans else self.raw
        return ENTITY.sub(lambda entity: "\n" * len(entity[0]), text)

    @cached_property
    def _names(self) -> regex.Pattern[str]:
        return regex.compile("|".join(self.placeholders))

    def finished(self, translation: str, places: dict[Mark, Range]) -> str:
        """With each mark at its place among the words of the `translation`."""
        if not self.root.children:
            return self._restored(translation)
        words = split_words(translation)
        parts = list(_in_order(self.root, (0, len(words)), words, places))
        marks = [*self.root.walk()]
        waiting = {
            name: iter([mark for mark in marks if mark.series == name]) for name in {mark.series for mark in marks}
        }
        writer = _Writer()
        for part in parts:
            if isinstance(part, str):
                writer.word(part, self._restored(part.lstrip()))
            elif isinstance(part, Mark):
                writer.point(next(waiting[part.series]) if part.series else part)
            else:
                writer.tag(*part)
        return writer.text + writer.held

    def as_markup(self, text: str) -> str:
        """Somebody's translation, which may have tags and entities, with any bare & or < escaped as the line needs."""
        return (
            regex.sub(r"&(?!#?\w+;)|<(?![\w/!?][^<>]*>)", lambda mark: html.escape(mark[0]), text)
            if self._escapes
            else text
        )

    def _restored(self, text: str) -> str:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace("]]>", "]]&gt;") if self._escapes else text
        return self._names.sub(lambda name: self.placeholders[name[0]], text) if self.placeholders else text

    @cached_property
    def _escapes(self) -> bool:
        """Not where the source has a bare & or < of its own, for then it is no XML."""
        return self.setting.is_markup and not regex.search(r"<|&(?!#?\w+;)", masked(self.raw, self.spans))

    def _readable(self) -> tuple[str, list[int]]:
        """The model's input, and for each span how many characters other than spaces come before it."""
        names, offsets = iter(self.placeholders), []
        parts = (self.raw[start:end] for start, end in between(self.spans, 0, len(self.raw)))
        spelt = self.setting.reader.spelt if self.setting.reader else plain
        text, *chunks = (spelt(ENTITY.sub(lambda found: html.unescape(found[0]), part)) for part in parts)
        size, separates = len("".join(text.split())), False
        for span, chunk in zip(self.spans, chunks, strict=True):
            offsets.append(size)
            if span.kind is Kind.WORD and self.placeholders:
                chunk = next(names) + chunk
            elif span.tag == SILENT:
                pass
            elif chunk and chunk[0].strip() in _CLOSING:
                text = text.rstrip()
            else:  # a tag inside a word leaves it whole, but not so two elements side by side, or anything else
                separates |= span.kind in (Kind.WORD, Kind.POINT) or (span.kind is Kind.CLOSE and not chunk)
            gap = " " * (separates and text[-1:].isalnum() and chunk[:1].isalnum())
            text, size, separates = text + gap + chunk, size + len("".join(chunk.split())), separates and not chunk
        return " ".join(text.split()), offsets

    def _tree(self, offsets: list[int]) -> Mark:
        ends = list(accumulate(len("".join(word.split())) for word in self.words))
        visible, pairs = masked(self.raw, self.spans, word="x", point="x", tag="\0"), paired(self.spans)
        shown = [at for at, character in enumerate(visible) if character != "\0"] if self.spans else []
        letters = visible.replace("\0", "")
        steps = dict.fromkeys(pairs, 1) | dict.fromkeys(pairs.values(), -1)
        if max(accumulate(steps[index] for index in sorted(steps)), default=0) > _MOST_NESTED:
            pairs = {}  # each tag is then a point, and they keep their order

        def children(index: int, stop: int) -> Iterator[Mark]:
            while index < stop:
                span, last = self.spans[index], self.spans[closing := pairs.get(index, index)]
                start, text = bisect_right(ends, offsets[index]), self._written(span._replace(end=last.end))
                if offsets[index] < offsets[closing]:
                    opening, ending = (self.raw[tag.start : tag.end] for tag in (span, last))
                    words = start, bisect_left(ends, offsets[closing]) + 1
                    yield Mark(opening, words, ending, list(children(index + 1, closing)))
                elif span.kind is not Kind.WORD or not self.placeholders:
                    before, after = bisect_left(shown, span.start), bisect_left(shown, last.end)
                    left, right = letters[max(0, before - 1) : before], letters[after : after + 1]
                    is_word, is_half = span.kind is Kind.WORD, span is last and span.kind in (Kind.OPEN, Kind.CLOSE)
                    series = (
                        f"tags {stop}" if is_half else "values" if is_word and FILLED_IN_ORDER.fullmatch(text) else ""
                    )
                    spaces = is_word or not left.strip(), is_word or right.strip() in _CLOSING
                    yield Mark(text, (start, start), "", [], *spaces, series)
                index = closing + 1

        return Mark("", (0, len(self.words)), children=list(children(0, len(self.spans))))


def _with_guarded(spans: Sequence[Span], stretches: Sequence[tuple[int, int]]) -> Sequence[Span]:
    """Stretches that touch become one span."""
    guarded: list[Span] = []
    for start, end in stretches:
        start = guarded.pop().start if guarded and guarded[-1].end == start else start
        guarded.append(Span(start, end, Kind.WORD, GUARDED))
    return sorted([*spans, *guarded], key=lambda span: span.start) if guarded else spans


def _unused_names(text: str, needed: int) -> Iterator[str]:
    """All of one length, so that none is the start of another."""
    first = 10 ** len(str(needed + text.count("X"))) if needed + text.count("X") > 9 else 1
    return (name for number in count(first) if (name := f"X{number}") not in text) if needed else iter(())


def _in_order(
    parent: Mark, place: Range, words: Words, places: dict[Mark, Range]
) -> Iterator[str | Mark | tuple[str, bool]]:
    """Words, points, and tags with whether they open."""
    done = place[0]
    for child in sorted(parent.children, key=places.__getitem__):
        yield from words[done : places[child][0]]
        if child.closing:
            yield from ((child.opening, True), *_in_order(child, places[child], words, places), (child.closing, False))
        else:
            yield child
        done = places[child][1]
    yield from words[done : place[1]]


class _Writer:
    """What opens is `held` back until the space before the next word has been written."""

    def __init__(self) -> None:
        self.text, self.held, self.wants_space = "", "", False

    def word(self, word: str, text: str) -> None:
        space = word[: len(word) - len(word.lstrip())]
        self._write(space or " " * (self.wants_space and word not in _CLOSING), text)

    def point(self, mark: Mark) -> None:
        if mark.space_before and not mark.space_after:
            self.held += mark.opening
        else:
            self._write(" " * (mark.space_before or self.wants_space), mark.opening)
            self.wants_space = mark.space_after

    def tag(self, text: str, opens: bool) -> None:
        if opens:
            self.held += text
        else:
            self.text, self.held = self.text + self.held + text, ""

    def _write(self, space: str, text: str) -> None:
        self.text += space * bool(self.text) + self.held + text
        self.held, self.wants_space = "", False
