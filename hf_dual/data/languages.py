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
_FILLER |= {"term", "terms", "word", "words"}
# gettext's modifiers, as in de_DE_formal or sr@latin. Some name a script, and the others leave the language as it is.
_MODIFIER = re.compile(r"@(\w+)$|(?<=[a-zA-Z]{2})[_-](?:in)?formal$")
_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl", "devanagari": "Deva", "ijekavianlatin": "Latn"}
_SAME = {"no": "nb", "tl": "fil"}  # codes that people use for one written language


class Tag(NamedTuple):
    language: str
    subtags: frozenset[str]  # script and region

    @property
    def regions(self) -> set[str]:
        return {code.upper() for code in self.subtags if len(code) < 4}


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
    label = _MODIFIER.sub(lambda found: f"_{_SCRIPTS.get(found[1], '')}", label)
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


@cache
def cldr_locale(language: str) -> Locale | None:
    """The closest that CLDR has, if it has the language."""
    if not (tag := parse_tag(language)):
        return None
    starts = [f"{tag.language}_{script_of(language)}", tag.language]
    names = [*(f"{start}_{region}" for region in sorted(tag.regions) for start in starts), *starts]
    return next((Locale.parse(name) for name in names if localedata.exists(name)), None)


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


def with_usual_region(language: str) -> str:
    """Such as de_Latn_DE for de."""
    return get_global("likely_subtags").get(standard_code(language).replace("-", "_"), language)


def is_right_to_left(language: str) -> bool:
    return script_of(language) in ("Adlm", "Arab", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa")


@lru_cache(maxsize=4096)
def closeness(language: str, label: str, spoken: tuple[str, ...] = ()) -> int:
    """3 for the same words, 2 for the same tag, 1 where one adds a region or script to the other, else 0."""
    if _words(label) == _words(language):
        return 3
    wanted, found = parse_tag(language), parse_tag(label, spoken)
    if (
        not wanted
        or not found
        or _SAME.get(wanted.language, wanted.language) != _SAME.get(found.language, found.language)
    ):
        return 0
    if wanted == found:
        return 2
    if wanted.subtags <= found.subtags or found.subtags <= wanted.subtags:
        return 1
    # A region may imply the script that the other names, as that of zh_CN does for zh-Hans.
    ours, theirs = wanted.regions, found.regions
    return int((ours <= theirs or theirs <= ours) and script_of(language) == script_of(label))


def standard_code(language: str) -> str:
    """As BCP 47 writes it, such as pt-BR for pt_BR and de for deu_Latn. A code that is not known stays as it is."""
    if not (tag := parse_tag(language)) or (_words(language) == [language] and len(language) == 2):
        return language
    script = stated_script(language)
    is_telling = script and (script != script_of(tag.language) or tag.language == "zh")
    regions = sorted(tag.regions - {"XX"})
    return "-".join([tag.language, *([str(script)] if is_telling else []), *regions])


def match_languages(
    languages: tuple[str, ...], labels: Sequence[str], where: object, prefers_usual: bool = False
) -> list[int | None]:
    """For each language, the index of its label or None.

    Two labels that fit equally well are an error, unless it `prefers_usual` and one has the language's usual region.
    """
    fits = [[closeness(language, label, languages) for label in labels] for language in languages]
    matches: list[int | None] = []
    for language, own in zip(languages, fits, strict=True):
        rivals = [other for other in fits if other is not own]
        free = [i for i, value in enumerate(own) if value and all(value > other[i] for other in rivals)]
        best = [i for i in free if own[i] == max(own[j] for j in free)]
        if len(best) > 1 and prefers_usual:
            best = [i for i in best if closeness(with_usual_region(language), labels[i])] or best
        if len(best) > 1:
            raise InputError(
                f"{where}: {language!r} could be {' or '.join(repr(labels[i]) for i in best)}. "
                "Give the full code as the language, or name the column with --source_column or --target_column."
            )
        matches.append(best[0] if best else None)
    return matches
