"""Telling a source that was left untranslated from one that rightly stays the same, such as a name."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import regex

from hf_dual.data.filters import count_words
from hf_dual.data.request import SentencePair
from hf_dual.data.spans import SpanFinder, masked
from hf_dual.data.words import composed, split_words
from hf_dual.models.base import BaseDirection

_SHARED = 0.8  # of the words of a copy, at least, are the source's
_FINDER, _CASED = SpanFinder(), regex.compile(r"\p{LC}")


def untranslated(there: BaseDirection, back: BaseDirection, rows: Sequence[SentencePair]) -> list[bool]:
    """For each source and its translation, whether that is a copy which should have been translated.

    Running text always should. Anything shorter should if the model has another wording that gives the source back:
    "Munich" returns from "München", whereas a name stays as it is, or is garbled and does not return.
    """
    rows = list(zip(composed(x for x, _ in rows), composed(y for _, y in rows), strict=True))
    copies = {source for source, text in rows if _is_same(source, text)}
    short = sorted(source for source in copies if not _is_running_text(source))
    worded = dict(zip(short, _greedy(there, short), strict=True))
    worded = {source: text for source, text in worded.items() if set(_words(source)[1]) - set(_words(text)[1])}
    returned = zip(worded, _greedy(back, list(worded.values())), strict=True)
    wrong = copies.difference(short) | {source for source, text in returned if _is_same(source, text)}
    return [source in wrong and _is_same(source, text) for source, text in rows]


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[list[str], Counter[str]]:
    """Those of letters, outside URLs and the like: as they are written, and counted without their case."""
    words = [word.lstrip() for word in split_words(masked(text, _FINDER.find(text)))]
    words = [word for word in words if word[:1].isalpha()]
    return words, Counter(word.casefold() for word in words)


def _is_same(source: str, text: str) -> bool:
    """In a list of names only the small words between them change, so those are counted by themselves too."""
    start = source[:1000]
    if len(source) > 40 and sum(map(text.__contains__, start.split())) < 0.3 * start.count(" "):
        return source.casefold() == text.casefold()  # the quick answer for nearly every real translation
    (words, ours), (_, theirs) = _words(source), _words(text)
    small = [word.casefold() in theirs for word in words if word.islower()]
    is_shared = (ours & theirs).total() >= _SHARED * max(ours.total(), theirs.total())
    return bool(words) and is_shared and sum(small) >= _SHARED * len(small)


def _is_running_text(text: str) -> bool:
    """A name has capitals, but for particles as in "Ursula von der Leyen". Without case, only its length tells."""
    words, _ = _words(text)
    small, is_closed = [word for word in words if word.islower()], regex.search(r"\p{Sentence_Terminal}\W*$", text)
    if not _CASED.search(text) or text.isupper():
        return count_words(text) >= (3 if is_closed else 6)
    if " " not in text.strip():  # such as an identifier
        return False
    return (len(small) >= 2 and max(map(len, small)) > 3) or bool(small and is_closed and len(words) >= 3)


def _greedy(direction: BaseDirection, texts: list[str]) -> list[str]:
    if not texts:
        return []
    sources = [ids[: direction.max_source_length] for ids in direction.encode_sources(texts)]
    return direction.decode([beam[0].ids for beam in direction.engine.search(sources, 1)])
