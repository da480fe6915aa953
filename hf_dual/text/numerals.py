"""A language's words for numbers, for scales such as "million" and for units, from Unicode's CLDR and a lexicon."""

import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum, auto
from functools import cache
from itertools import product
from typing import NamedTuple

import regex
from babel import Locale, default_locale
from babel.units import format_unit
from icu4py.messageformat import MessageFormat

from hf_dual.data.languages import cldr_locale
from hf_dual.phrases.lexicon import Lexicon


class Kind(Enum):
    WORD = auto()  # nearly always a number
    POSSIBLE_WORD = auto()  # an ordinal number, a month, or a "one" that may be an article
    SCALE = auto()  # it multiplies the number before it
    POSSIBLE_SCALE = auto()  # such as "millionaire", or a word that a lexicon translates as a scale
    ABBREVIATION = auto()  # of a scale, after digits; "m" may also be metres


class Numeral(NamedTuple):
    kind: Kind
    value: int


class Unit(NamedTuple):
    dimension: str
    factor: float  # to the metric unit of its dimension
    offset: float = 0


_UNITS = {
    **{f"length-{name}": Unit("length", size) for name, size in {"kilometer": 1000, "meter": 1}.items()},
    **{f"length-{name}": Unit("length", size) for name, size in {"centimeter": 0.01, "millimeter": 0.001}.items()},
    **{f"length-{name}": Unit("length", size) for name, size in {"mile": 1609.344, "yard": 0.9144}.items()},
    **{f"length-{name}": Unit("length", size) for name, size in {"foot": 0.3048, "inch": 0.0254}.items()},
    **{f"mass-{name}": Unit("mass", size) for name, size in {"kilogram": 1, "gram": 0.001, "pound": 0.4536}.items()},
    **{f"area-{name}": Unit("area", size) for name, size in {"hectare": 1, "acre": 0.4047}.items()},
    **{f"volume-{name}": Unit("volume", size) for name, size in {"liter": 1, "gallon": 3.785}.items()},
    "speed-kilometer-per-hour": Unit("length", 1000),  # "per hour" is worded in too many ways to tell it apart
    "speed-mile-per-hour": Unit("length", 1609.344),
    "temperature-celsius": Unit("temperature", 1),
    "temperature-fahrenheit": Unit("temperature", 5 / 9, -160 / 9),
}
_SYMBOLS = {"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "ft": "foot", "kg": "kilogram"}
_SYMBOLS |= {"lb": "pound", "lbs": "pound", "mph": "mile-per-hour", "°c": "celsius", "°f": "fahrenheit"}
# Common ones that CLDR lacks.
_FURTHER_SCALES = {
    "en": {"lakh": 10**5, "crore": 10**7},
    "hi": {"हजार": 10**3, "मिलियन": 10**6, "बिलियन": 10**9},
    "ar": {"بليون": 10**9},
    "zh": {"千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8},
    "ja": {"千": 10**3},
}
_ABBREVIATIONS = {"k": 10**3, "m": 10**6, "mn": 10**6, "bn": 10**9, "tn": 10**12}
_FURTHER_WORDS = {"zh": {"两": 2, "兩": 2}, "en": {"dozen": 12, "both": 2}, "de": {"dutzend": 12, "beiden": 2}}
_SPELT = [*range(101), *range(200, 1000, 100), *range(1000, 10_001, 1000)]
_GENDERS, _CASES = ("masculine", "feminine", "neuter"), ("genitive", "dative", "accusative", "locative", "ablative")
# ICU gives the usual spelling for a set of rules that a language lacks.
_FORMS = ["", *(f"-{name}" for name in (*_GENDERS, "common", "n", "r", "s", "m", "native", "native-attributive"))]
_FORMS += [f"-{gender}-{case}" for gender, case in product(_GENDERS, _CASES)]
_FEWEST_LINKS = 2  # of a word to a numeral in a lexicon


def folded(text: str) -> str:
    """In small letters, and of the same length."""
    lower = text.lower()
    return lower if len(lower) == len(text) else "".join(letter.lower()[0] for letter in text)


@cache
def numerals(language: str) -> dict[str, Numeral]:
    """By their `folded` spelling."""
    if not (locale := cldr_locale(language)):
        return {}
    months = (locale.months[context]["wide"].items() for context in ("format", "stand-alone"))
    found = {folded(name): Numeral(Kind.POSSIBLE_WORD, n) for own in months for n, name in own if name.isalpha()}
    found |= {word: Numeral(Kind.POSSIBLE_WORD, n) for word, n in _spellings(locale, "ordinal", range(32))}
    found |= {word: Numeral(Kind.POSSIBLE_WORD, n) for word, n in _FURTHER_WORDS.get(locale.language, {}).items()}
    words = dict(_spellings(locale, "cardinal", _SPELT))
    for word, value in words.items():
        is_sure = value > 1 and not regex.fullmatch(r"\p{Hangul}", word)  # each such syllable is a common word too
        found[word] = Numeral(Kind.WORD if is_sure else Kind.POSSIBLE_WORD, value)
    long, short = (dict(_scales(locale, length)) for length in ("long", "short"))
    long |= _FURTHER_SCALES.get(locale.language, {})
    if (
        hundred := _spell(locale.language, "")
        .format({"n": 300})
        .removeprefix(_spell(locale.language, "").format({"n": 3}))
    ):
        long |= {_cleaned(hundred).strip(): 100} if words else {}
    found |= {word: Numeral(Kind.ABBREVIATION, value) for word, value in (_ABBREVIATIONS | short).items()}
    return found | {word: Numeral(Kind.SCALE, value) for word, value in long.items() if word}


def learnt_numerals(lexicon: Lexicon, own: dict[str, Numeral], other: dict[str, Numeral]) -> dict[str, Numeral]:
    """The words that a lexicon mostly translates by a numeral of the `other` language."""
    found, has_words = {}, any(numeral.kind is Kind.WORD for numeral in own.values())
    for word, translations in lexicon.translations.items():
        translation, links = next(iter(translations.items()))
        numeral = other.get(folded(translation))
        if numeral and links >= _FEWEST_LINKS and 2 * links > lexicon.counts[word] and len(word) > 1:
            if numeral.kind is Kind.SCALE:
                found[folded(word)] = Numeral(Kind.POSSIBLE_SCALE, numeral.value)
            elif numeral.kind is not Kind.ABBREVIATION:
                found[folded(word)] = numeral._replace(kind=Kind.POSSIBLE_WORD) if has_words else numeral
    return found


@cache
def units(language: str) -> dict[str, Unit]:
    """By their `folded` names and symbols."""
    found = {
        symbol: unit
        for symbol, end in _SYMBOLS.items()
        for name, unit in _UNITS.items()
        if name.partition("-")[2] == end
    }
    locales = [locale] if (locale := cldr_locale(language)) else []
    locales += [Locale("en", "GB")] if locale and locale.language == "en" else []
    for own, name, count in product(locales, _UNITS, (1, 3, 25)):
        before, digits, after = format_unit(Decimal(count), name, "long", locale=own).partition(str(count))
        if digits and not before and name not in after:
            found[folded(after.strip())] = _UNITS[name]
    return found


def _spellings(locale: Locale, kind: str, numbers: range | list[int]) -> Iterator[tuple[str, int]]:
    """ICU spells in the machine's own language where it lacks the one that is asked for."""
    is_default = locale.language == (default_locale() or "en").partition("_")[0]
    if not is_default and _spell(locale.language, "").format({"n": 47}) == _spell("zxx", "").format({"n": 47}):
        return
    for rules in ("", *(f",%spellout-{kind}{form}" for form in _FORMS)):
        spelling = _spell(locale.language, rules)
        yield from ((_cleaned(spelling.format({"n": number})), number) for number in numbers)


@cache
def _spell(language: str, rules: str) -> MessageFormat:
    return MessageFormat(f"{{n,spellout{rules}}}", language)


def _scales(locale: Locale, length: str) -> Iterator[tuple[str, int]]:
    """From patterns such as "00 million" for 10,000,000."""
    for patterns in locale.compact_decimal_formats.get(length, {}).values():
        for magnitude, pattern in patterns.items():
            text = pattern.pattern.partition(";")[0]
            word = _cleaned(regex.sub(r"[0'.]", "", text)).strip()
            if word and "0" in text and (length == "short" or len(word) > 1 or not word.isascii()):
                yield word, int(magnitude) // 10 ** (text.count("0") - 1)


def _cleaned(word: str) -> str:
    return folded(unicodedata.normalize("NFC", regex.sub("[\xad\u200b]", "", word).replace("\xa0", " ")))
