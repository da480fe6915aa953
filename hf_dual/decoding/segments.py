"""Cutting an input that is longer than a model has learnt from, and joining the translations again.

A model translates such an input as if it ended where its training sentences did, and silently drops the rest.
"""

from collections.abc import Sequence

import regex

from hf_dual.data.conventions import Conventions
from hf_dual.data.filters import UNSPACED_LETTER, count_words
from hf_dual.data.sentences import sentence_starts
from hf_dual.models.base import BaseDirection

# The places for a cut, within a sentence, from the best to the worst: after a clause, a comma, a word and a letter.
_CUTS = [
    regex.compile(r"(?<=[;؛:]| [–—]) +|(?<=[；：])"),
    regex.compile(r"(?<=[,،།]) +|(?<=[，、])"),
    regex.compile(r"\s+"),
    regex.compile(r"(?<=\D)(?=\p{L})"),
]
_AT_MARKS = 2  # of those kinds
_LEAST_WORDS = 4  # on either side of a cut at a mark within a sentence
_TOKENS_PER_WORD = 8  # beyond this a text is long for its lack of spaces, and is measured in tokens
_LAST_STOP = regex.compile(r"[.。।]$")
_LAST_MARK = regex.compile(r"\p{P}$")
_PLAIN_MARKS, _WIDE_MARKS = ",;:", "，；："


def segments_of(direction: BaseDirection, conventions: Conventions, text: str, tokens: int) -> list[str]:
    """`text` has so many `tokens`. Only white space is lost."""
    if not text or _fits(direction, conventions, text, tokens):
        return [text] if text else []
    pending, segments = [text], []
    while pending:
        piece = pending.pop()
        fits = _fits(direction, conventions, piece, len(direction.encode_sources([piece])[0]))
        # Once an input is cut, pieces of the usual length are better than ones that only just fit.
        kinds = len(_CUTS) if not fits else _AT_MARKS if count_words(piece) > conventions.usual_words else 0
        if halves := _halves(piece, direction.source_lang, _CUTS[:kinds]):
            pending += reversed(halves)
        else:
            segments.append(piece)
    return segments


def joined(segments: Sequence[tuple[str, str]]) -> str:
    """The translation of one input, from each of its segments with its own."""
    text, before = "", ""
    for source, translation in segments:
        text, before = _continued(text, before, translation), source
    return text


def _fits(direction: BaseDirection, conventions: Conventions, text: str, tokens: int) -> bool:
    is_dense = len(text) > 400 and tokens > _TOKENS_PER_WORD * conventions.most_words
    return tokens <= direction.max_source_length and count_words(text) <= conventions.most_words and not is_dense


def _halves(text: str, language: str, cuts: list[regex.Pattern[str]]) -> tuple[str, str] | None:
    """At the best kind of place, and of those at the one nearest to the middle. Between sentences is best."""
    if starts := sentence_starts(text, language)[1:]:
        start = min(starts, key=lambda place: abs(2 * place - len(text)))
        return text[:start].rstrip(), text[start:]
    for kind, cut in enumerate(cuts):
        places = [found.span() for found in cut.finditer(text) if found.start() > 0 and found.end() < len(text)]
        if places:
            start, end = min(places, key=lambda place: abs(2 * place[0] - len(text)))
            if kind >= _AT_MARKS or min(count_words(text[:start]), count_words(text[end:])) >= _LEAST_WORDS:
                return text[:start], text[end:]
    return (text[: len(text) // 2], text[len(text) // 2 :]) if len(cuts) > _AT_MARKS and len(text) > 1 else None


def _continued(text: str, before: str, translation: str) -> str:
    """A model ends whatever it reads with a full stop, so the mark at the cut is taken from the piece `before` it."""
    if not (text and translation):
        return text or translation
    if not regex.search(r"\p{Sentence_Terminal}$", before):
        text = _LAST_STOP.sub("", text)
        mark = before[-1].translate(str.maketrans(_WIDE_MARKS + "、،؛", _PLAIN_MARKS + ",,;"))
        if mark in _PLAIN_MARKS and not _LAST_MARK.search(text) and not UNSPACED_LETTER.match(text[-1:]):
            text += mark
    return text + ("" if regex.search(r"[\p{Han}\p{Hiragana}。，、；：！？]$", text) else " ") + translation
