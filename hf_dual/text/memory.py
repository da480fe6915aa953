"""A translation memory. A sentence is found also where only its numbers, placeholders or tags differ."""

import html
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import regex

from hf_dual.data.access_keys import without_access_keys
from hf_dual.data.request import NO_CONTEXT, Context, SentencePair
from hf_dual.data.spans import Kind, Span, SpanFinder, between, masked, paired
from hf_dual.data.text import LINE_BREAKS
from hf_dual.data.words import tidy
from hf_dual.text.number_reading import NUMBER
from hf_dual.text.numbers import Numbers
from hf_dual.text.sentence import Sentence

_FINDER, _DIGIT = SpanFinder(), regex.compile(r"\d")
_RESERVED = regex.compile(r"[\x00-\x08\x0e-\x1b\p{Noncharacter_Code_Point}]")
_WORD, _NUMBER = "\x01", "\x02"  # in a key
_MARKS = regex.compile(r"\D")


class Variable(NamedTuple):
    start: int
    end: int
    kind: Kind | None  # None for a number
    text: str


class Memory:
    """Of several units with one source and one context, the last wins."""

    def __init__(self, units: Iterable[tuple[str, str, Context]], numbers: Numbers) -> None:
        self.numbers, self.sources = numbers, dict[str, str]()
        self.targets, self.in_context = dict[str, str](), dict[str, dict[Context, str]]()
        for unit in units:
            self.add(*unit)

    def add(self, written: str, target: str, context: Context = NO_CONTEXT) -> None:
        """A menu's entry also serves without its access key, unless there is a unit for that."""
        if "&" in written or "_" in written:
            bare = without_access_keys(written, target)
            if bare[0] != written and not self.holds(bare[0], context):
                self.add(*bare, context)
        source = tidy(written)
        for text in {source, _with_line_breaks(written)}:
            if context != NO_CONTEXT:
                self.in_context.setdefault(text, {})[context] = target
            elif text != source or "\n" not in written.strip() or source not in self.targets:
                self.targets[text] = target
        if (key := _key(source)) != source:
            self.sources[key] = source
        elif self.sources:
            self.sources.pop(key, None)

    @property
    def is_empty(self) -> bool:
        return not (self.targets or self.in_context)

    def holds(self, text: str, context: Context = NO_CONTEXT) -> bool:
        """Whether there is a unit that may serve."""
        return self._unit(text, context) is not None

    def recall(self, text: str, context: Context = NO_CONTEXT) -> str | None:
        """The whole translation, if the stored source has variables of the same kinds in the same order."""
        if not (unit := self._unit(text, context)):
            return None
        text = tidy(text)
        source, target = unit
        if source == text:
            return target
        old, new = _variables(source), _variables(text)
        if [variable.kind for variable in old] != [variable.kind for variable in new]:
            return None
        is_nested_alike = len(paired(_FINDER.find(source))) == len(paired(_FINDER.find(target)))
        return self._substituted(target, old, new) if is_nested_alike else None

    def recall_words(self, sentence: Sentence, context: Context = NO_CONTEXT) -> str | None:
        """Where the tags differ too much for that: the translation without any, as a model would have written it."""
        if not (unit := self._unit(sentence.raw, context)):
            return None
        source, target = map(_without_tags, unit)
        names = deque(name for name, text in sentence.placeholders.items() if _FINDER.find(text))
        old, new = _variables(source), _variables(_without_tags(tidy(sentence.raw)))
        if [variable.kind for variable in old] != [variable.kind for variable in new] or len(names) != len(
            sentence.placeholders
        ):
            return None
        if len(names) != sum(variable.kind is Kind.WORD for variable in new):
            return None
        text = self._substituted(
            target, old, [variable._replace(text=names.popleft()) if variable.kind else variable for variable in new]
        )
        if text and sentence.setting.is_markup:
            text = html.unescape(text)
        return text if text and sentence.is_kept_by(text) else None

    def _unit(self, written: str, context: Context) -> SentencePair | None:
        """Its translation keeps its line breaks only for a text that has some."""
        text, lines = tidy(written), _with_line_breaks(written)
        is_stored = text in self.targets or text in self.in_context
        source = text if is_stored else self.sources.get(key := _key(text), key)
        if not (target := self._target(lines, context) or self._target(source, context)):
            return None
        kept = [LINE_BREAKS.sub(" ", line) for line in target.split("\n")]
        return source, _RESERVED.sub(
            "", "\n".join(kept) if lines != text else " ".join(filter(None, map(str.strip, kept)))
        )

    def _target(self, source: str, context: Context) -> str | None:
        """Never that of another msgctxt or plural form. A text without a msgctxt takes what all others agree on."""
        stored = self.in_context.get(source, {})
        if target := stored.get(context) or stored.get(Context(context.name)):
            return target
        fitting = {text for own, text in stored.items() if own.form == context.form and not (context.name and own.name)}
        if len(fitting) == 1 and (context.form is not None or source not in self.targets):
            return fitting.pop()
        return self.targets.get(source)

    def _substituted(self, target: str, old: list[Variable], new: list[Variable]) -> str | None:
        """None unless each variable that changes is in the target just as often as in the source."""
        values = defaultdict[str, list[str]](list)
        for before, after in zip(old, new, strict=True):
            values[before.text].append(after.text)
        changing = {text: own for text, own in values.items() if set(own) != {text}}
        pieces, done, used = list[str](), 0, Counter[str]()
        for variable in _variables(target):
            name = (
                variable.text
                if variable.text in values
                else next((x.text for x in old if self._is_same(x, variable)), "")
            )
            if name in changing:
                own, used[name] = changing[name], used[name] + 1
                if used[name] > len(own) or (variable.kind is None and len(set(own)) > 1):  # which number is which?
                    return None
                pieces += target[done : variable.start], self._spelt(own[used[name] - 1], name, variable)
                done = variable.end
        is_whole = all(used[name] == len(own) for name, own in changing.items())
        return "".join([*pieces, target[done:]]) if is_whole else None

    def _spelt(self, text: str, source: str, target: Variable) -> str:
        if target.kind is not None:
            return text
        like_stored = _respelt(text, source, target.text)
        return self.numbers.respelt(text, text) if any(self.numbers.compare(text, like_stored)) else like_stored

    def _is_same(self, source: Variable, target: Variable) -> bool:
        is_number = source.kind is None and target.kind is None
        return is_number and not any(self.numbers.compare(source.text, target.text))


def _with_line_breaks(text: str) -> str:
    return "\n".join(map(tidy, text.strip().split("\n")))


def _respelt(number: str, source: str, target: str) -> str:
    """With the marks that the stored translation has for those of its source, as in 1,5 for 1.5."""
    marks = _MARKS.findall(source), _MARKS.findall(target)
    if source == target or len(marks[0]) != len(marks[1]) or source.count(".") > 1:
        return number
    table = dict(zip(*marks, strict=True))
    return number.translate(str.maketrans({new: old for old, new in table.items() if new in ".,"} | table))


def _variables(text: str) -> list[Variable]:
    spans = _FINDER.find(text)
    found = [Variable(start, end, kind, text[start:end]) for start, end, kind, _ in spans]
    found += [
        Variable(*match.span(), None, match[0]) for match in NUMBER.finditer(masked(text, spans) if spans else text)
    ]
    return sorted(found, key=lambda variable: variable.start)


def _key(text: str) -> str:
    spans = _FINDER.find(text)
    if spans:
        text = " ".join(_joined(text, spans, [_WORD if span.kind is Kind.WORD else "" for span in spans]).split())
    return NUMBER.sub(_NUMBER, text) if _DIGIT.search(text) else text


def _without_tags(text: str) -> str:
    tags = [span for span in _FINDER.find(text) if span.kind is not Kind.WORD]
    return " ".join(_joined(text, tags, [""] * len(tags)).split())


def _joined(text: str, spans: list[Span], fillers: list[str]) -> str:
    stretches = between(spans, 0, len(text))
    return "".join(text[start:end] + filler for (start, end), filler in zip(stretches, [*fillers, ""], strict=True))
