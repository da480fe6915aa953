"""Where sentences begin, and which quotation marks and brackets stand around them."""

from bisect import bisect_right
from collections.abc import Iterator

import regex
import sentencex

from hf_dual.data.languages import parse_tag

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…;។៕།].*\p{L}", regex.DOTALL)
_FULL_STOPS = regex.compile(r"(?:[។៕။።]|།(?: ?[།༎])*)+\s*")  # which sentencex knows in some languages at most
_GLUED = regex.compile(r"(?<=[!-~])[!-~]")
_SPACE = regex.compile(r"\s")

_CLOSERS = {'"': '"”', "“": '”"', "„": '“”"', "”": "”", "«": "»", "»": "«»", "‹": "›", "›": "‹", "「": "」", "『": "』"}
_CLOSERS |= {"(": ")", "[": "]", "（": "）", "'": "'", "‘": "’'", "‚": "‘’"}
_MARK = regex.compile("|".join(map(regex.escape, {*_CLOSERS, *"".join(_CLOSERS.values())})))
_APOSTROPHES, _BRACKETS, _MOST_OPEN = "'‘’‚", "([（", 8
_AFTER_A_SENTENCE = regex.compile(r"(?<=(?:^|[\p{Sentence_Terminal}…:])\W{0,20})")

_LAST_WORDS = regex.compile(r"(?r)(?:(?P<before>\S{1,40}) +)?(?P<last>(?<!\S)\S{1,40}) *")
_FIRST_WORD = regex.compile(r" *(?P<word>\w+|\S)")
_QUOTATIVE = regex.compile("이?라고|이?라며|고|며|하고")
_ABBREVIATION = regex.compile(r"\W*(?:\d+|\p{L}{1,2}|[\w-]+(?:\.\w+)+)\.")
# These languages write an ordinal number with a full stop. German also gives the noun after it a capital.
_CAPITALISING = {"de", "gsw", "lb", "nds", "bar"}
_GERMAN_STARTS = regex.compile(
    r"D(?:e[mnrs]|ie|as|ies(?:e[mnrs]?)?|a(?:nn|nach|bei|her|mals|mit|von|zu|rum|für|ran|rauf)?|ort|och|u|urch|eshalb)"
    r"|[KMDS]?[Ee]in(?:e[mnrs]?)?|Ich|E[rs]|Sie|Wir|Ih[mn]|Ihr(?:e[mnrs]?)?|Unser(?:e[mnrs]?)?|Man|Alle[ns]?|Viele"
    r"|Und|Aber|Oder|Denn|Wenn|Weil|Als|Also|Ob|Obwohl|Auch|So|Nun|Nur|Noch|Jetzt|Hier|Heute|Bitte|Nicht|Zwei|Drei"
    r"|I[nm]|A[nmb]|Auf|Aus|Beim?|Bis|Für|Mit|Nach|Seit|Um|Unter|Über|Vo[mnr]|Zu[mr]?|Während|W(?:as|er|ie|o|ann|arum)"
)
_GERMAN_COUNTED = regex.compile(r"Nummer|Nr\.|Seite|Kapitel|Platz|Raum|Zimmer|Linie|Gleis|Schritt|Version")


def sentence_starts(text: str, language: str) -> list[int]:
    """Always with 0. Quotation marks do not hold their sentences together."""
    if not _SENTENCE_END.search(text):
        return [0]
    code = tag.language if (tag := parse_tag(language)) else language
    text = _SPACE.sub(" ", text)  # sentencex panics at some other spaces
    enclosures, letters = list(enclosing_marks(text)), list(text)
    for opening, closing in enclosures:
        letters[opening] = letters[closing] = " "
    bare, openings = "".join(letters), {opening for opening, _ in enclosures}
    closings = {closing for _, closing in enclosures}
    found = {sentence["start_index"] for sentence in sentencex.get_sentence_boundaries(code, bare)}
    found |= {stop.end() for stop in _FULL_STOPS.finditer(bare)}

    starts = {0}
    for at in found:
        if not (following := _FIRST_WORD.match(bare, at)) or _GLUED.match(bare, at):  # as in "Yahoo!Mail"
            continue
        start = end = following.start("word")
        while end and bare[end - 1] == " ":
            end -= 1
        is_quoted = not closings.isdisjoint(range(end, start))
        is_attached = start - 1 in closings and start - 1 == end  # as the verb of speech is in Korean and Japanese
        if end and not (is_attached or _goes_on(bare, end, following["word"], code, is_quoted)):
            starts.add(min(openings.intersection(range(end, start)), default=start))
    return sorted(starts)


def outer_marks(text: str, starts: list[int]) -> list[tuple[int, int]]:
    """The places of the pairs of marks that enclose a whole sentence or several. The model does not read them."""
    places = []
    for opening, closing in enclosing_marks(text):
        first, last = bisect_right(starts, opening), bisect_right(starts, closing)
        end = starts[last] if last < len(starts) else len(text)
        around = text[starts[first - 1] : opening], text[closing + 1 : end]
        if first != last or not any(regex.search(r"\w", part) for part in around):
            places.append((opening, closing))
    return places


def enclosing_marks(text: str) -> Iterator[tuple[int, int]]:
    """Pairs of quotation marks, and of brackets that do not lie within a sentence."""
    waiting: list[int] = []
    for found in _MARK.finditer(text):
        mark, at = found[0], found.start()
        before, after = text[at - 1 : at], text[at + 1 : at + 2]
        if waiting and mark in _CLOSERS[text[waiting[-1]]] and not (mark in _APOSTROPHES and after.isalnum()):
            opening = waiting.pop()
            if text[opening] not in _BRACKETS or _AFTER_A_SENTENCE.match(text, opening):
                yield opening, at
        elif mark in _CLOSERS and not (mark in _APOSTROPHES + '"”' and before.isalnum()):
            waiting = [*waiting[-_MOST_OPEN:], at]


def _goes_on(text: str, end: int, following: str, language: str, is_quoted: bool) -> bool:
    """Whether the mark before `end` is that of an abbreviation, an ordinal number or a quotation within a sentence."""
    if following in ",;:" or (is_quoted and (following[0].islower() or _QUOTATIVE.fullmatch(following))):
        return True
    if text.endswith(("..", "…"), 0, end) and not following[0].isupper():
        return True
    if not (words := _LAST_WORDS.match(text, max(0, end - 100), end)):
        return False
    last, before = words["last"], words["before"] or ""
    if not following[0].isupper():
        return bool(_ABBREVIATION.fullmatch(last) and following[0].islower()) or bool(
            regex.fullmatch(r"\d\d?\.", last) and following.isdigit() and language != "en"
        )
    if regex.fullmatch(r"\p{Lu}\.", last):  # an initial
        return not _GERMAN_STARTS.fullmatch(following) and len(following) > 3
    if language in _CAPITALISING and regex.fullmatch(r"\W*(?:\d{1,3}\.?[-–/])?(?:\d{1,3}|[IVX]+)\.", last):
        return not (_GERMAN_STARTS.fullmatch(following) or _GERMAN_COUNTED.fullmatch(before))
    return False
