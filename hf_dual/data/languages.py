"""Finding a language among labels: column names, file suffixes, config names or TMX attributes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale, localedata
from babel.core import get_global

from hf_dual.errors import InputError

# Words that a column's name may have beside its language, as in "text_en" or "English sentence".
_FILLER = {"text", "sentence", "sentences", "string", "segment", "translation", "source", "target", "src", "tgt"}


class Tag(NamedTuple):
    language: str
    subtags: frozenset[str]  # script and region


def _words(label: str) -> list[str]:
    return [word for word in re.split(r"[\s_\-().,:/\[\]]+", unicodedata.normalize("NFC", label).casefold()) if word]


@cache
def _names(locale: str) -> dict[str, str]:
    """Codes by the names that the language `locale` has for them."""
    names = Locale.parse(locale).languages if localedata.exists(locale) else {}
    return {" ".join(_words(name)): code for code, name in names.items()}


@cache
def _subtags() -> dict[str, str]:
    """Scripts and regions, by code and by English name."""
    english = Locale("en")
    known = {**english.scripts, **english.territories}
    subtags = {" ".join(_words(label)): code.casefold() for code, name in known.items() for label in (name, code)}
    return subtags | {"uk": "gb", "xx": "xx"}


@lru_cache(maxsize=4096)
def parse_tag(label: str, spoken: tuple[str, ...] = ()) -> Tag | None:
    """The language that `label` names: by a two- or three-letter code, in English, or in a language of `spoken`."""
    words = [word for word in _words(label) if word not in _FILLER]
    locales = ["en", *(tag.language for code in spoken if (tag := parse_tag(code)))]
    for length in range(min(len(words), 4), 0, -1):
        start, rest = " ".join(words[:length]), words[length:]
        code = get_global("language_aliases").get(start, start)
        # Most words of three letters are some language's code, so a rare one counts only before a script.
        is_rare = start in get_global("likely_subtags") and any(word.title() in Locale("en").scripts for word in rest)
        if code.partition("_")[0] not in Locale("en").languages and not is_rare:
            code = next((_names(locale)[start] for locale in locales if start in _names(locale)), None)
        qualifiers = [" ".join(rest)] if " ".join(rest) in _subtags() else rest
        if code and all(qualifier in _subtags() for qualifier in qualifiers):
            language, *subtags = code.casefold().split("_")
            return Tag(language, frozenset([*subtags, *(_subtags()[qualifier] for qualifier in qualifiers)]))
    return None


def english_name(language: str, in_full: bool = True) -> str:
    """Such as "Upper Sorbian" for hsb, or `in_full` "Portuguese (Brazil)" for pt-BR; else the code itself."""
    english, tag = Locale("en"), parse_tag(language)
    if not tag or tag.language not in english.languages:
        return language
    script = stated_script(language)
    details = [english.scripts[script]] if script and not script == "Latn" == script_of(tag.language) else []
    details += [
        english.territories[code.upper()] for code in sorted(tag.subtags) if code.upper() in english.territories
    ]
    return english.languages[tag.language] + (f" ({', '.join(details)})" if details and in_full else "")


def sample_words(language: str) -> str:
    """The same few words in any language, or failing that in the commonest one with its script."""
    likely = get_global("likely_subtags").get(f"und_{script_of(language)}", "en")
    codes = [tag.language if (tag := parse_tag(language)) else "", likely.partition("_")[0], "en"]
    codes = [f"{codes[0]}_{script_of(language)}", *codes[bool(stated_script(language)) :]]
    locale = Locale.parse(next(code for code in codes if code and localedata.exists(code)))
    return " ".join([*locale.months["format"]["wide"].values(), *locale.days["format"]["wide"].values()])


def usual_letters(language: str) -> set[str]:
    """The small letters that come several times in that language's names of languages and countries."""
    if not ((tag := parse_tag(language)) and localedata.exists(tag.language)):
        return set()
    locale = Locale.parse(tag.language)
    counts = Counter("".join([*locale.languages.values(), *locale.territories.values()]).lower())
    return {letter for letter, count in counts.items() if letter.islower() and len(letter.upper()) == 1 and count > 4}


def is_language_code(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,4}){0,2}", text) and parse_tag(text))


def stated_script(language: str) -> str | None:
    """The script that the code itself names, such as "Latn" for sr-Latn."""
    subtags = tag.subtags if (tag := parse_tag(language)) else ()
    return next((subtag.title() for subtag in sorted(subtags) if subtag.title() in Locale("en").scripts), None)


def script_of(language: str) -> str | None:
    """The script that the code names, or else the usual one of that language and region, by Unicode's CLDR."""
    code, regions = parse_tag(language) or Tag("".join(_words(language)[:1]), frozenset())
    keys, likely = [*(f"{code}_{region.upper()}" for region in sorted(regions)), code], get_global("likely_subtags")
    return stated_script(language) or next((likely[key].split("_")[1] for key in keys if key in likely), None)


def is_right_to_left(language: str) -> bool:
    return script_of(language) in ("Adlm", "Arab", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa")


@lru_cache(maxsize=4096)
def closeness(language: str, label: str, spoken: tuple[str, ...] = ()) -> int:
    """3 for the same words, 2 for the same tag, 1 where one adds a region or script to the other, else 0."""
    if _words(label) == _words(language):
        return 3
    wanted, found = parse_tag(language), parse_tag(label, spoken)
    if not wanted or not found or wanted.language != found.language:
        return 0
    return 2 if wanted == found else int(wanted.subtags <= found.subtags or found.subtags <= wanted.subtags)


def match_languages(languages: tuple[str, ...], labels: Sequence[str], where: object) -> list[int | None]:
    """For each language, the index of its label or None. Two labels that fit equally well are an error."""
    fits = [[closeness(language, label, languages) for label in labels] for language in languages]
    matches: list[int | None] = []
    for language, own in zip(languages, fits, strict=True):
        rivals = [other for other in fits if other is not own]
        free = [i for i, value in enumerate(own) if value and all(value > other[i] for other in rivals)]
        best = [i for i in free if own[i] == max(own[j] for j in free)]
        if len(best) > 1:
            raise InputError(
                f"{where}: {language!r} could be {' or '.join(repr(labels[i]) for i in best)}. "
                "Give the full code as the language, or name the column with --source_column or --target_column."
            )
        matches.append(best[0] if best else None)
    return matches
