"""A translation memory. A sentence is found also where only its numbers, placeholders or tags differ."""

import html
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import regex

from hf_dual.data.request import Pair
from hf_dual.data.text import LINE_BREAKS
from hf_dual.data.words import tidy
from hf_dual.text.numbers import NUMBER, Languages, compare_numbers
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import Kind, Span, SpanFinder, between, masked, paired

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
    """Of several units with one source, the last wins."""

    def __init__(self, units: Iterable[Pair], languages: Languages) -> None:
        self.languages, self.targets, self.sources = languages, dict[str, str](), dict[str, str]()
        for source, target in units:
            self.targets[source := tidy(source)] = target
            if (key := _key(source)) != source:
                self.sources[key] = source
            elif self.sources:
                self.sources.pop(key, None)

    def holds(self, text: str) -> bool:
        """Whether there is a unit that may serve."""
        return self._unit(tidy(text)) is not None

    def recall(self, text: str) -> str | None:
        """The whole translation, if the stored source has variables of the same kinds in the same order."""
        if not (unit := self._unit(text := tidy(text))):
            return None
        source, target = unit
        if source == text:
            return target
        old, new = _variables(source), _variables(text)
        if [one.kind for one in old] != [one.kind for one in new]:
            return None
        is_nested_alike = len(paired(_FINDER.find(source))) == len(paired(_FINDER.find(target)))
        return self._substituted(target, old, new) if is_nested_alike else None

    def recall_words(self, sentence: Sentence) -> str | None:
        """Where the tags differ too much for that: the translation without any, as a model would have written it."""
        if not (unit := self._unit(tidy(sentence.raw))):
            return None
        source, target = map(_without_tags, unit)
        names = deque(name for name, text in sentence.stand_ins.items() if _FINDER.find(text))
        old, new = _variables(source), _variables(_without_tags(tidy(sentence.raw)))
        if [one.kind for one in old] != [one.kind for one in new] or len(names) != len(sentence.stand_ins):
            return None
        if len(names) != sum(one.kind is Kind.WORD for one in new):
            return None
        text = self._substituted(target, old, [one._replace(text=names.popleft()) if one.kind else one for one in new])
        if text and sentence.setting.is_markup:
            text = html.unescape(text)
        return text if text and sentence.is_kept_by(text) else None

    def _unit(self, text: str) -> Pair | None:
        source = text if text in self.targets else self.sources.get(key := _key(text), key)
        if source not in self.targets:
            return None
        return source, _RESERVED.sub("", LINE_BREAKS.sub(" ", self.targets[source]))

    def _substituted(self, target: str, old: list[Variable], new: list[Variable]) -> str | None:
        """None unless each variable that changes is in the target just as often as in the source."""
        values = defaultdict[str, list[str]](list)
        for before, after in zip(old, new, strict=True):
            values[before.text].append(after.text)
        changing = {text: own for text, own in values.items() if set(own) != {text}}
        pieces, done, used = list[str](), 0, Counter[str]()
        for one in _variables(target):
            name = one.text if one.text in values else next((x.text for x in old if self._is_same(x, one)), "")
            if name in changing:
                own, used[name] = changing[name], used[name] + 1
                if used[name] > len(own) or (one.kind is None and len(set(own)) > 1):  # which number is which?
                    return None
                pieces += target[done : one.start], _respelt(own[used[name] - 1], name, one.text)
                done = one.end
        is_whole = all(used[name] == len(own) for name, own in changing.items())
        return "".join([*pieces, target[done:]]) if is_whole else None

    def _is_same(self, source: Variable, target: Variable) -> bool:
        is_number = source.kind is None and target.kind is None
        return is_number and not any(compare_numbers(source.text, target.text, self.languages))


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
    found += [Variable(*one.span(), None, one[0]) for one in NUMBER.finditer(masked(text, spans) if spans else text)]
    return sorted(found, key=lambda one: one.start)


def _key(text: str) -> str:
    spans = _FINDER.find(text)
    if spans:
        text = " ".join(_joined(text, spans, [_WORD if one.kind is Kind.WORD else "" for one in spans]).split())
    return NUMBER.sub(_NUMBER, text) if _DIGIT.search(text) else text


def _without_tags(text: str) -> str:
    tags = [span for span in _FINDER.find(text) if span.kind is not Kind.WORD]
    return " ".join(_joined(text, tags, [""] * len(tags)).split())


def _joined(text: str, spans: list[Span], fillers: list[str]) -> str:
    stretches = between(spans, 0, len(text))
    return "".join(text[start:end] + filler for (start, end), filler in zip(stretches, [*fillers, ""], strict=True))
