"""What the two lexicons say about single words, which the directions' probabilities often miss."""

from typing import NamedTuple

from hf_dual.check.evidence import Side
from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.phrases.lexicon import Lexicon

Marked = list[tuple[str, bool]]  # words, each with the space before it, and whether the other sentence lacks them

_FEWEST_LETTERS = 3  # of a word that counts as left untranslated; a shorter one may be a unit or a word of both


class WordNotes(NamedTuple):
    source: Marked
    translation: Marked
    unknown: list[str]  # words of the source that the dual model has never seen
    untranslated: list[str]


def word_notes(source: Side, translation: Side, there: Lexicon | None, back: Lexicon | None, is_own: bool) -> WordNotes:
    """A word that the model has never seen says nothing against somebody else's translation, only against its own."""
    if not (there and back):
        return WordNotes(source.marked, translation.marked, [], [])
    xs, ys = ([word.lstrip() for word in side.words if word.lstrip().isalpha()] for side in (source, translation))
    unknown = [word for word in dict.fromkeys(xs) if is_own and not _is_known(word, there)]
    untranslated = [word for word in dict.fromkeys(xs) if word in ys and _needs_translating(word, there, back)]
    doubted = {*unknown, *untranslated}

    def marked(side: Side, own: Lexicon, others: list[str]) -> Marked:
        present = {word.lower() for word in others}
        return [
            (word, word.lstrip() in doubted or (is_marked and present.isdisjoint(_translations(word.lstrip(), own))))
            for word, is_marked in side.marked
        ]

    return WordNotes(marked(source, there, ys), marked(translation, back, xs), unknown, untranslated)


def _is_known(word: str, lexicon: Lexicon) -> bool:
    return any(form in lexicon.units for form in (word, word.lower(), word.capitalize()))


def _translations(word: str, lexicon: Lexicon) -> list[str]:
    return [text.lower() for text in lexicon.translations.get(word, ())]


def _needs_translating(word: str, there: Lexicon, back: Lexicon) -> bool:
    """It is no word of the target language, and no name: it has no capital, or the corpus always translates it."""
    if _is_known(word, back) or (len(word) < _FEWEST_LETTERS and not UNSPACED_LETTER.match(word)):
        return False
    translations = there.translations.get(word, {})
    is_translated = sum(translations.values()) > 1 and not any(
        word[:3].lower() in text.lower() for text in translations
    )
    return word == word.lower() or is_translated
