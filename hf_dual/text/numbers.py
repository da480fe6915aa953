"""Whether a translation has the numbers of its source. They compare by value, however each language writes them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import regex
from babel.numbers import format_compact_decimal, get_decimal_symbol, get_group_symbol

from hf_dual.data.conventions import EITHER, Conventions
from hf_dual.data.languages import cldr_locale, parse_tag
from hf_dual.models.base import BaseDualModel
from hf_dual.phrases.lexicon import Lexicon
from hf_dual.text.number_reading import Number, NumberReader
from hf_dual.text.numerals import learnt_numerals, numerals

Languages = tuple[str, str]

_MAY_BE_A_WORD = regex.compile(r"1?\d|\d0")
_AMBIGUOUS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")  # 1,500 is one and a half in German
_SIGNS = r"[[\p{Sm}\p{No}§¶†‡‰℃℉№\u3371-\u33df]--\p{ASCII}--[−]]"  # with units of one character, such as ㎡
_SIGN = regex.compile(_SIGNS, regex.VERSION1)
# Numbers and signs with only marks between them, such as a telephone number or "≤ 5", also in a word as in A4 and m².
_FIGURE = rf"(?:(?<![^\s(\[=:])[-−–](?=\d))?(?:\d|{_SIGNS})(?:[-–/.,:'’ ]?(?:\d|{_SIGNS}))*"
_IN_WORD = regex.compile(rf"(?:(?<!\w)\p{{LC}}+)?(?:{_FIGURE})", regex.VERSION1)
_ROUNDING = 0.08  # by which a measure may differ in another unit
_BUDDHIST_ERA = 543
_SAME_PLACE = 0.05  # of their sentences' lengths


class Difference(NamedTuple):
    lost: list[Number]  # of the source
    new: list[Number]  # of the translation

    @property
    def loses_figure(self) -> bool:
        return any(number.has_digits for number in self.lost)

    @property
    def changes_number(self) -> bool:
        """Whether the translation has another number in place of one, or a large one from nowhere."""
        return bool(self.lost and self.new) or not all(map(_may_go_unsaid, self.new))

    @property
    def is_wrong(self) -> bool:
        """A small number that is merely missing may have become a word that is not known, such as "both"."""
        return self.changes_number or not all(map(_may_go_unsaid, self.lost))


class Numbers:
    """For one direction. The `conventions` are those of the two languages, and so are the `lexicons`, if any."""

    def __init__(
        self,
        languages: Languages,
        conventions: Sequence[Conventions] = (Conventions(), Conventions()),
        lexicons: Sequence[Lexicon | None] = (None, None),
    ) -> None:
        known = [numerals(language) for language in languages]
        known = [
            (learnt_numerals(lexicon, own, other) if lexicon else {}) | own
            for lexicon, own, other in zip(lexicons, known, known[::-1], strict=True)
        ]
        self.source, self.target = (
            NumberReader(language, words, _decimal_mark(language, own), own.letter_digits)
            for language, words, own in zip(languages, known, conventions, strict=True)
        )
        self._read_source = lru_cache(maxsize=64)(self.source.read)  # many candidates have one source

    @classmethod
    def of(cls, model: BaseDualModel, tgt_lang: str) -> Self:
        there, back = model.translators(tgt_lang)
        languages = there.source_lang, there.target_lang
        conventions = list(map(model.conventions, languages))
        return cls((languages[0], model.variety(tgt_lang)), conventions, (there.lexicon, back.lexicon))

    def compare(self, source: str, translation: str) -> Difference:
        lost, new = list(self._read_source(source)), self.target.read(translation)
        for is_same in (_has_same_value, _is_converted, self._has_same_figure, self._is_same_year):
            _cancel(lost, new, is_same)
        _cancel_parts(lost, new)
        _cancel_parts(new, lost)

        sizes = len(source), len(translation)
        sure_lost, sure_new = ([number for number in side if number.is_sure] for side in (lost, new))
        if not (sure_lost and sure_new):
            sure_lost, sure_new = (
                sure_lost + _ones_facing(lost, sure_new, *sizes),
                sure_new + _ones_facing(new, sure_lost, *sizes[::-1]),
            )
        sure_lost, sure_new = sure_lost + _contradicted(lost, sure_new), sure_new + _contradicted(new, sure_lost)
        if not sure_lost and any(map(_is_vague, lost)):
            sure_new = []
        return Difference(sure_lost, sure_new)

    def figures(self, source: str) -> list[tuple[int, int]]:
        """The stretches that hold its digits and signs, each with its scale words."""
        stretches = dict(match.span() for match in _IN_WORD.finditer(self.source.without_letter_digits(source)))
        for number in self._scaled(source):
            inside = [(start, end) for start, end in stretches.items() if start < number.end and number.start < end]
            for start, _ in inside:
                del stretches[start]
            stretches[min(number.start, inside[0][0])] = max(number.end, inside[-1][1])
        return sorted(stretches.items())

    def written(self, figure: str) -> str:
        """One of the `figures` as the target language writes it."""
        text = self.respelt(figure, figure)
        for number in reversed(self._scaled(figure)):
            text = figure[: number.start] + self._spelt(min(number.values)) + figure[number.end :]
        return text

    def respelt(self, source: str, translation: str) -> str:
        """With the target language's mark in each copied figure that would otherwise have another value there."""
        theirs, ours = self.source.decimal_mark, self.target.decimal_mark
        if not (theirs and ours and theirs != ours and (copied := set(_AMBIGUOUS.findall(source)))):
            return translation

        def marked(found: regex.Match[str]) -> str:
            whole, mark, rest = found[0][:-4], found[0][-4], found[0][-3:]
            if found[0] not in copied or f"{whole}{ours if mark == theirs else theirs}{rest}" in copied:
                return found[0]
            return whole + (ours if mark == theirs else self._group_mark) + rest

        return _AMBIGUOUS.sub(marked, translation)

    @property
    def _group_mark(self) -> str:
        locale, point = cldr_locale(self.target.language), self.target.decimal_mark
        if locale and get_decimal_symbol(locale) == point:
            return get_group_symbol(locale)
        return {".": ",", ",": "."}.get(point, "")

    def _spelt(self, value: str) -> str:
        """With a scale word of the target language, if that says it exactly, or else in digits alone."""
        if locale := cldr_locale(self.target.language):
            compact = format_compact_decimal(Decimal(value), format_type="long", locale=locale, fraction_digits=2)
            if [number.values for number in self.target.read(compact) if number.figure] == [{value}]:
                return compact
        return f"{Decimal(value):,f}".translate({ord(","): self._group_mark, ord("."): self.target.decimal_mark or "."})

    def _scaled(self, source: str) -> list[Number]:
        return [number for number in self.source.read(source) if number.figure and len(number.values) == 1]

    def _has_same_figure(self, lost: Number, new: Number) -> bool:
        """Where a language's scale words are not known, the figure before one is all that can be compared."""
        is_lost_figure = not self.target.has_scales and lost.figure in new.values
        return is_lost_figure or (not self.source.has_scales and new.figure in lost.values)

    def _is_same_year(self, lost: Number, new: Number) -> bool:
        """Thai and Lao count the years of the Buddhist era."""
        years = [int(value) for side in (lost, new) for value in side.values if len(value) == 4 and value.isdecimal()]
        is_buddhist = any(reader.language[:2] in ("th", "lo") for reader in (self.source, self.target))
        return is_buddhist and len(years) == 2 and abs(years[0] - years[1]) == _BUDDHIST_ERA


def lost_signs(source: str, translation: str) -> bool:
    return not source.isascii() and bool(Counter(_SIGN.findall(source)) - Counter(_SIGN.findall(translation)))


def _cancel(lost: list[Number], new: list[Number], is_same: Callable[[Number, Number], bool]) -> None:
    """Take those that match out of both lists. Digits choose first, and a word that is surely a number next."""

    def rank(number: Number) -> tuple[bool, bool]:
        return not number.has_digits, not number.is_sure

    for number in sorted(lost, key=rank) if new else ():
        if equals := [other for other in new if is_same(number, other)]:
            lost.remove(number)
            new.remove(min(equals, key=rank))


def _cancel_parts(wholes: list[Number], others: list[Number]) -> None:
    """19:30 may become "7시 30분", and the score 5:2 may have been 5-2."""
    for whole in [number for number in wholes if number.parts]:
        first, second = whole.parts
        for a, b in pairwise(others):
            found = [{int(value) for value in side.values if value.isdecimal()} for side in (a, b)]
            if (found[0] & {first, first % 12} and second in found[1]) or (first in found[1] and second in found[0]):
                wholes.remove(whole)
                others[:] = (number for number in others if number not in (a, b))
                break


def _ones_facing(own: list[Number], others: list[Number], size: int, other_size: int) -> list[Number]:
    """The word for 1 is often an article, so it counts only in the very place of another number."""
    ones = [number for number in own if number.values == {"1"} and not number.is_sure and number.end > number.start + 1]
    return [
        number for number in ones if any(abs(number.start / size - x.start / other_size) < _SAME_PLACE for x in others)
    ]


def _is_vague(number: Number) -> bool:
    """A scale word by itself, as in "half a million" or "tens of thousands"."""
    return number.scale > 100 and not number.is_sure


def _contradicted(own: list[Number], others: list[Number]) -> list[Number]:
    """The vague numbers that face only another scale, as "a billion" does "eine Billion"."""
    values = [float(value) for number in others if number.scale > 100 for value in number.values]
    vague = [number for number in own if values and _is_vague(number)]
    return (
        [] if any(number.scale / 10 <= value < 1000 * number.scale for number in vague for value in values) else vague
    )


def _has_same_value(lost: Number, new: Number) -> bool:
    """10 miles are not 10 km. The sign of a number in words is a word of its own, which is not read."""
    ours, theirs = (
        {value.lstrip("-" * (lost.has_digits != new.has_digits)) for value in side.values} for side in (lost, new)
    )
    return not ours.isdisjoint(theirs) and not _have_other_units(lost, new)


def _have_other_units(lost: Number, new: Number) -> bool:
    return bool(lost.unit and new.unit and lost.unit.dimension == new.unit.dimension and lost.unit != new.unit)


def _is_converted(lost: Number, new: Number) -> bool:
    if not (lost.unit and new.unit and _have_other_units(lost, new)):
        return False
    before, after = (
        [float(value) * unit.factor + unit.offset for value in number.values]
        for number, unit in ((lost, lost.unit), (new, new.unit))
    )
    degrees = 1 if lost.unit.dimension == "temperature" else 0
    return any(math.isclose(a, b, rel_tol=_ROUNDING, abs_tol=degrees) for a in before for b in after)


def _may_go_unsaid(number: Number) -> bool:
    return not number.has_digits or any(map(_MAY_BE_A_WORD.fullmatch, number.values))


def _decimal_mark(language: str, conventions: Conventions) -> str:
    """That of a region which the code names, or else the training text's, or else CLDR's; nothing if none is known."""
    locale, tag = cldr_locale(language), parse_tag(language)
    usual = get_decimal_symbol(locale) if locale else ""
    if (locale and locale.territory and tag and tag.subtags) or not conventions.decimal_mark:
        return usual
    return "" if conventions.decimal_mark == EITHER else conventions.decimal_mark
