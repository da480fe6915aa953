"""Finding a sentence's numbers and their values: in digits or in words, with their scale and their unit."""

import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import regex

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.word_boundaries import word_boundaries
from hf_dual.text.numerals import Kind, Numeral, Unit, folded, units

_GROUPED = r"\d{1,3}(?:['’٬ \u00a0\u202f]\d{3}(?!\d))+"
NUMBER = regex.compile(rf"(?P<minus>(?<![^\s(\[=:])[-−–])?(?P<digits>(?:{_GROUPED}|\d+)(?:[.,:٫]\d+)*)")
_THOUSANDS = regex.compile(r"[1-9]\d{0,2}(?P<mark>[.,])(?:\d{2,3}(?P=mark))*\d{3}(?:(?!(?P=mark))[.,]\d+)?")
_CLOCK = regex.compile(r"(\d\d?)(?::|\.(?=\d\d))(\d\d?)")
_AFTERNOON = regex.compile(r"\s?p\.?m\b")
# In these scripts a numeral needs no space around it.
_DENSE = regex.compile(rf"{UNSPACED_LETTER.pattern}|\p{{Hangul}}")
_RUN = regex.compile(r"\d|(?:(?!\d)\w)+")
_GAP = regex.compile(r"[ \u00a0\u202f-]?| and ")  # between the parts of one number
_YEAR_IN_HAN = regex.compile(r"[〇零一二三四五六七八九]{4}(?=年)")  # digit by digit
_DECADE = regex.compile(r"(?:1[89]|20)(\d0)(?:s|er)")
_SCALES = Kind.SCALE, Kind.POSSIBLE_SCALE, Kind.ABBREVIATION
_LONGEST_ENDING, _LEAST_STEM = 6, 5  # of an inflected scale or unit
_RANGE_GAP = 9  # characters between the two ends of "2 to 3 million"


class Number(NamedTuple):
    start: int
    end: int
    values: frozenset[str]  # all that it may stand for
    has_digits: bool = True
    is_sure: bool = True  # or else it may be no number at all, so it can vouch for one but never be missed
    scale: int = 1  # of its last scale word
    figure: str = ""  # the value of the digits before a scale word
    unit: Unit | None = None
    parts: tuple[int, ...] = ()  # of a time or a score, which another language may write as two numbers


class _Token(NamedTuple):
    start: int
    end: int
    values: list[str]
    kind: Kind | None  # None for digits


class NumberReader:
    """Of one language. Without a `decimal_mark`, "1,250" has both of its values."""

    def __init__(self, language: str, numerals: dict[str, Numeral], decimal_mark: str, letter_digits: str = "") -> None:
        self.language, self.numerals, self.decimal_mark = language, numerals, decimal_mark
        self.has_scales = any(numeral.kind is Kind.SCALE for numeral in numerals.values())
        self._stems = {
            regex.sub("[aeiouаеиоыი]$", "", word): Numeral(Kind.POSSIBLE_SCALE, numeral.value)
            for word, numeral in numerals.items()
            if numeral.kind is Kind.SCALE and len(word) >= _LEAST_STEM
        }
        self._sizes: dict[str, list[int]] = {}  # by their first word, or in a dense script their first letter
        for word in sorted(numerals, key=len, reverse=True):
            if first := word[0] if _DENSE.match(word) else (found := _RUN.match(word)) and found[0]:
                sizes = self._sizes.setdefault(first, [])
                sizes += [len(word)] * (len(word) not in sizes)
        self._letters = letter_digits and regex.compile(
            rf"(?<=\p{{Ll}})[{letter_digits}](?!\d)|(?<!\d)[{letter_digits}](?=\p{{Ll}})"
        )

    def without_letter_digits(self, text: str) -> str:
        """With a letter in place of each digit that spells a sound."""
        return self._letters.sub("q", text) if self._letters else text

    def read(self, text: str) -> list[Number]:
        text = _YEAR_IN_HAN.sub(_in_digits, folded(self.without_letter_digits(text)))
        tokens, numbers = list(self._tokens(text)), list[Number]()
        boundaries = word_boundaries(text) if tokens and UNSPACED_LETTER.search(text) else None
        for place, token in enumerate(tokens if boundaries else ()):  # a Thai word may merely start like a scale
            if boundaries and token.kind is Kind.SCALE and token.end not in boundaries and token.end > token.start + 1:
                tokens[place] = token._replace(kind=Kind.POSSIBLE_SCALE)
        while tokens:
            number = self._number(text, tokens)
            if boundaries and not number.has_digits and not {number.start, number.end} <= boundaries:
                number = number._replace(is_sure=False)
            if number.has_digits or number.scale == 1 or self._is_scale_word(text[number.start : number.end]):
                numbers.append(number)
        return _with_distant_scales(numbers)

    def _is_scale_word(self, word: str) -> bool:
        """An abbreviation is none without digits before it."""
        return word not in self.numerals or self.numerals[word].kind is not Kind.ABBREVIATION

    def _tokens(self, text: str) -> Iterator[_Token]:
        done = 0
        for found in NUMBER.finditer(text):
            yield from self._words(text, done, found.start())
            yield from self._digits(text, found)
            done = found.end()
        yield from self._words(text, done, len(text))

    def _digits(self, text: str, found: regex.Match[str]) -> Iterator[_Token]:
        """A date or a version gives its parts, since their order may change."""
        digits = "".join(
            str(unicodedata.digit(character, character)) for character in found["digits"].replace("٫", ".")
        )
        readings = _readings(regex.sub(r"[^\d.,:]", "", digits), self.decimal_mark)
        if len(readings[0]) > 2:
            yield from (_Token(*found.span(), [_value([part])], None) for part in readings[0])
            return
        if _AFTERNOON.match(text, found.end()) and len(readings[0][0]) <= 2:
            readings.append([str(int(readings[0][0]) % 12 + 12), *readings[0][1:]])
        readings += [[decade[1]]] if (decade := _DECADE.match(text, found.start())) else []
        yield _Token(*found.span(), [("-" if found["minus"] else "") + _value(parts) for parts in readings], None)

    def _words(self, text: str, start: int, end: int) -> Iterator[_Token]:
        done, is_plain = start, text.isascii() or not _DENSE.search(text, start, end)
        for run in _RUN.finditer(text, start, end):
            for at in [run.start()] if is_plain else range(*run.span()):
                is_dense = not is_plain and bool(_DENSE.match(text, at))
                if at < done or not (is_dense or at == run.start()):
                    continue
                if found := self._numeral(text, at, text[at] if is_dense else run[0], is_dense):
                    done = at + found[0]
                    yield _Token(at, done, [str(found[1].value)], found[1].kind)

    def _numeral(self, text: str, at: int, first: str, is_dense: bool) -> tuple[int, Numeral] | None:
        """The longest one that starts there, after its length."""
        for size in self._sizes.get(first, ()):
            ends = is_dense or not text[at + size : at + size + 1].isalpha()
            if ends and at + size <= len(text) and (numeral := self.numerals.get(text[at : at + size])):
                return size, numeral
        for cut in range(_LONGEST_ENDING + 1) if len(first) >= _LEAST_STEM else ():
            if numeral := self._stems.get(first[: len(first) - cut]):
                return len(first), numeral
        return None

    def _number(self, text: str, tokens: list[_Token]) -> Number:
        """It takes the first token, and those that go on with it, as in "2.4 million" or "三百五十"."""
        first = tokens.pop(0)
        is_scale = first.kind in _SCALES
        end, scale, unscaled = first.end, int(first.values[0]) if is_scale else 1, list[str]()
        sums = [[Decimal(value)] for value in first.values]  # the parts of each reading
        while tokens and tokens[0].start >= end and _GAP.fullmatch(text, end, tokens[0].start):
            token, size = tokens[0], Decimal(tokens[0].values[0])
            if token.kind in _SCALES:
                if "and" in text[end : token.start] or (size <= scale and not size == scale >= 10_000):  # but 万万
                    break
                if token.kind is not Kind.SCALE and first.kind is None:
                    unscaled = first.values
                elif token.kind is Kind.ABBREVIATION:
                    break
                sums = [_multiplied(parts, size) for parts in sums]
                scale = int(size)
            elif self._goes_on(text, tokens, sums[0][-1], first):
                sums, scale = [[*own, size] for own in sums], 1
            else:
                break
            end = tokens.pop(0).end
        values = first.values if end == first.end else [_spelt(sum(own, Decimal(0))) for own in sums]
        is_sure = first.kind in (None, Kind.WORD) or (end > first.end and not is_scale)
        figure = first.values[0] if first.kind is None and end > first.end else ""
        unit = self._unit(text, first.end if unscaled else end) if is_sure else None
        clock = _CLOCK.fullmatch(text, first.start, end)
        parts = tuple(map(int, clock.groups())) if clock else ()
        every = frozenset([*values, *unscaled])
        return Number(first.start, end, every, first.kind is None, is_sure, scale, figure, unit, parts)

    def _goes_on(self, text: str, tokens: list[_Token], before: Decimal, first: _Token) -> bool:
        """Whether the first token fills the zeros of the part before it, unlike the 20 of "5 million 20 years ago"."""
        token, *later = tokens[:2]
        digits = str(int(before))
        room = 10 ** (len(digits) - len(digits.rstrip("0")))
        has_scale = any(number.kind is Kind.SCALE and _GAP.fullmatch(text, token.end, number.start) for number in later)
        last = text[: token.start].rstrip(" -")[-1]
        if last.isdigit() or room < 100 or not 0 < Decimal(token.values[0]) < room:
            return False
        return has_scale or (first.kind is not None if token.kind else bool(_DENSE.match(last)))

    def _unit(self, text: str, at: int) -> Unit | None:
        rest, known = text[at : at + 30].lstrip(" \xa0\u202f-"), units(self.language)
        for name in sorted((name for name in known if rest.startswith(name)), key=len, reverse=True):
            ending = regex.match(r"\p{L}*", rest[len(name) :])[0]  # type: ignore[index]
            if _DENSE.match(name) or len(ending) <= (2 if len(name) >= _LEAST_STEM else 0):
                return known[name]
        return None


def _in_digits(found: regex.Match[str]) -> str:
    return "".join(f"{unicodedata.numeric(character):.0f}" for character in found[0])


def _multiplied(parts: list[Decimal], scale: Decimal) -> list[Decimal]:
    """A scale takes the parts since the last larger one, so the "thousand" of "2 million 300 thousand" takes 300."""
    kept = [part for part in parts[:-1] if abs(part) >= scale]
    return [*kept, scale * sum(parts[len(kept) :])]


def _with_distant_scales(numbers: list[Number]) -> list[Number]:
    """A scale word may stand before its figure or apart from it, and in a range it may serve both ends."""
    stray = {number.scale for number in numbers if number.scale > 100 and not number.has_digits}
    scales = {a: {b.scale} for a, b in pairwise(numbers) if b.figure and b.start - a.end <= _RANGE_GAP}
    return [
        number._replace(
            values=number.values | {_spelt(Decimal(value) * scale) for value in number.values for scale in own}
        )
        if number.has_digits and not number.figure and (own := stray | scales.get(number, set()))
        else number
        for number in numbers
    ]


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


def _spelt(value: Decimal) -> str:
    return f"{value.normalize():f}"
