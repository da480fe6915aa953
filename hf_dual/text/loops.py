"""Noticing a translation that repeats itself more than its source does."""

from collections import Counter
from collections.abc import Sequence

import regex

_SPACES_AND_MARKS = regex.compile(r"[\s\p{P}]+")
_RUN = regex.compile(r"(.{1,12}?)\1{2,}", regex.DOTALL)
_PHRASE = 12  # characters of a translation; in a source, which may say the same more briefly, two thirds as many bytes


def loops(source: str, translation: str) -> bool:
    """Whether a word or a syllable comes three times in a row, or a phrase three times anywhere, without cause."""
    target = _plain(translation)
    run, phrase = _longest_run(target, translation), _most_often(target, _PHRASE)
    if max(run, phrase) < 3:
        return False
    text = _plain(source)
    run_there, phrase_there = _longest_run(text, source), _most_often(text.encode(), 2 * _PHRASE // 3)
    return run > _allowed(run_there) or phrase > _allowed(max(run_there, phrase_there))


def _allowed(repeats: int) -> int:
    return repeats + max(1, repeats // 2)


def _plain(text: str) -> str:
    return _SPACES_AND_MARKS.sub(" ", f" {text} ").casefold()


def _longest_run(plain: str, raw: str) -> int:
    """Three of one character are common ("Schifffahrt", "1000", "..."), so those count a third."""
    found = (run for text in (plain, raw) for run in _RUN.finditer(text))
    # The end of a longer word does not count as a word, as in "this is is".
    runs = (
        run
        for run in found
        if not (run[1][-1] == " " and run.string[run.start() - 1].isalpha() and len(run[0]) < 4 * len(run[1]))
    )
    return max((len(run[0]) // (3 if len(run[1]) == 1 else len(run[1])) for run in runs), default=1)


def _most_often(text: Sequence[object], length: int) -> int:
    return max(Counter(text[at : at + length] for at in range(len(text) - length + 1)).values(), default=1)
