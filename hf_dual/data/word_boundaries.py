"""Where words begin and end in a script without spaces, by ICU's dictionaries."""

from collections.abc import Sequence
from itertools import accumulate

from icu4py.breakers import WordBreaker

from hf_dual.data.filters import UNSPACED_LETTER


def are_word_edges(pieces: Sequence[str]) -> list[bool]:
    """For the place before each piece of a text and after the last, whether no word of such a script goes across it."""
    text = "".join(pieces)
    boundaries = word_boundaries(text) if UNSPACED_LETTER.search(text) else None
    return [boundaries is None or end in boundaries for end in accumulate(map(len, pieces), initial=0)]


def word_boundaries(text: str) -> set[int]:
    return {0, *accumulate(map(len, WordBreaker(text, "und")))}
