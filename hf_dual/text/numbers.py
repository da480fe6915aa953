"""The values of a sentence's numbers, whichever way its language writes them, and putting wrong ones right."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import regex
from babel import localedata
from babel.numbers import get_decimal_symbol

from hf_dual.data.languages import parse_tag

Languages = tuple[str, str]

_GROUPED = r"\d{1,3}(?:['’٬ \u00a0\u202f]\d{3}(?!\d))+"
NUMBER = regex.compile(rf"(?P<minus>(?<![^\s(\[=:])[-−–])?(?P<digits>(?:{_GROUPED}|\d+)(?:[.,:٫]\d+)*)")
_THOUSANDS = regex.compile(r"[1-9]\d{0,2}(?P<mark>[.,])(?:\d{2,3}(?P=mark))*\d{3}(?:(?!(?P=mark))[.,]\d+)?")
_AFTERNOON = regex.compile(r"\s?p\.?m\b", regex.IGNORECASE)
_MAY_BE_A_WORD = regex.compile(r"1?\d|\d0")
_SIGNS = r"[[\p{Sm}\p{No}§¶†‡‰℃℉№\u3371-\u33df]--\p{ASCII}--[−]]"  # with units of one character, such as ㎡
SIGN = regex.compile(_SIGNS, regex.VERSION1)
# Numbers and signs with only marks between them, such as a telephone number or "≤ 5".
_FIGURE = rf"(?:(?<![^\s(\[=:])[-−–](?=\d))?(?:\d|{_SIGNS})(?:[-–/.,:'’ ]?(?:\d|{_SIGNS}))*"
FIGURE = regex.compile(_FIGURE, regex.VERSION1)


class Number(NamedTuple):
    at: int
    values: frozenset[str]  # all that it may stand for


class Difference(NamedTuple):
    lost: list[Number]  # of the source
    new: list[Number]  # of the translation

    @property
    def has_invention(self) -> bool:
        """A small number may well have been a word in the source."""
        return any(not _may_be_a_word(number) for number in self.new)


def changed_numbers(source: str, translation: str, languages: Languages = ("", "")) -> bool:
    """Whether each side has a number that the other lacks, or one side has one that is not likely to be spelt out."""
    lost, new = compare_numbers(source, translation, languages)
    return bool(lost and new) or not all(map(_may_be_a_word, lost + new))


def compare_numbers(source: str, translation: str, languages: Languages) -> Difference:
    """The translation may spell a number in the way of either language."""
    points = [_decimal_mark(language) for language in languages]
    lost, waiting = [], dict[str, list[Number]]()
    new = dict.fromkeys(_numbers(translation, points))
    for number in reversed(new):
        for value in number.values:
            waiting.setdefault(value, []).append(number)
    for number in _numbers(source, points[:1]):
        for equals in (waiting.get(value, []) for value in sorted(number.values)):
            while equals and equals[-1] not in new:
                equals.pop()
            if equals:
                del new[equals.pop()]
                break
        else:
            lost.append(number)
    return Difference(lost, list(new))


def lost_signs(source: str, translation: str) -> bool:
    return not source.isascii() and bool(Counter(SIGN.findall(source)) - Counter(SIGN.findall(translation)))


def corrections(source: str, translation: str, difference: Difference) -> list[tuple[int, int, str]]:
    """Where the translation has as many wrong figures as it has lost right ones, their places and the right ones."""
    right, wrong = figures_of(source, difference.lost), figures_of(translation, difference.new)
    if len(right) != len(wrong):
        return []
    return [(*old.span(), figure[0]) for old, figure in zip(wrong, right, strict=True)]


def figures_of(text: str, numbers: list[Number]) -> list[regex.Match[str]]:
    places = {number.at for number in numbers}
    return [figure for figure in FIGURE.finditer(text) if not places.isdisjoint(range(*figure.span()))]


def _numbers(text: str, points: list[str]) -> Iterator[Number]:
    """A date or a version gives its parts, since their order may change."""
    for found in NUMBER.finditer(text):
        digits = "".join(str(unicodedata.digit(one, one)) for one in found["digits"].replace("٫", "."))
        digits, at = regex.sub(r"[^\d.,:]", "", digits), found.start("digits")
        readings = [parts for point in points for parts in _readings(digits, point)]
        if len(readings[0]) > 2:
            for offset, part in enumerate(readings[0]):
                yield Number(at + offset, frozenset([_value([part])]))
            continue
        if _AFTERNOON.match(text, found.end()) and len(readings[0][0]) <= 2:
            readings.append([str(int(readings[0][0]) % 12 + 12), *readings[0][1:]])
        yield Number(at, frozenset(("-" if found["minus"] else "") + _value(parts) for parts in readings))


def _readings(digits: str, point: str) -> list[list[str]]:
    """The groups of digits that remain without the marks of thousands. Only "1,250" and its like can have two."""
    as_written = regex.split("[.,:]", digits)
    if not (grouped := _THOUSANDS.fullmatch(digits)):
        return [as_written]
    joined = regex.split("[.,]", digits.replace(grouped["mark"], ""))
    if len(as_written) > 2:
        return [joined]
    return [joined, as_written] if not point else [as_written if grouped["mark"] == point else joined]


def _value(parts: list[str]) -> str:
    """The zero that begins a telephone number or a postcode counts."""
    whole = parts[0] if len(parts[0]) > 2 else parts[0].removeprefix("0") or "0"
    return f"{whole}.{''.join(parts[1:]).rstrip('0')}".rstrip(".")


def _may_be_a_word(number: Number) -> bool:
    return any(map(_MAY_BE_A_WORD.fullmatch, number.values))


@cache
def _decimal_mark(language: str) -> str:
    """Or nothing, for a language that CLDR lacks."""
    tag = parse_tag(language)
    return get_decimal_symbol(tag.language) if tag and localedata.exists(tag.language) else ""
