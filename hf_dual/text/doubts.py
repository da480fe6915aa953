"""What a translator cannot vouch for, and naming the places."""

import logging
from collections.abc import Iterable
from enum import StrEnum

logger = logging.getLogger(__name__)


class Doubt(StrEnum):
    LOOP = "every candidate repeated itself, so the text was translated again with repetition blocked"
    REPEATS = "the translation repeats itself"
    NUMBER = "the translation does not have the numbers of its source"
    PLACED = "the model did not keep a number or a protected span, which was put in afterwards"
    SHORT = "the translation is far shorter than its source, so something may be missing"
    SYNTAX = "the model wrote markup or signs that its source lacks, which were taken out"
    UNREADABLE = "words with characters that the model cannot read were carried over as they are"
    UNWRITABLE = "the model could not write a character, which was guessed or is shown as �"
    UNTRANSLATED = "the model gave no translation, so the text is still in the source language"
    TRANSLATED = "a sentence seems to be in the target language already, and was kept"
    UNFIT = "the translation did not fit into the markup, so the source was kept"


def missing_term(term: str) -> str:
    return f"the glossary's term {term!r} could not be placed"


def warn_of_doubts(places: Iterable[tuple[int | str, Iterable[str]]], unit: str = "line") -> None:
    """One warning for each kind, with all of its places."""
    found: dict[str, dict[str, None]] = {}
    for place, doubts in places:
        for doubt in sorted(doubts):
            found.setdefault(doubt, {})[str(place)] = None
    for doubt, own in found.items():
        logger.warning(f"Check {unit}{'s' if len(own) > 1 else ''} {', '.join(own)}: {doubt}.")
