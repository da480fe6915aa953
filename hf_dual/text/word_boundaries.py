"""Where words begin and end in a script without spaces, by ICU's dictionaries."""

from itertools import accumulate

from icu4py.breakers import WordBreaker


def word_boundaries(text: str) -> set[int]:
    return {0, *accumulate(map(len, WordBreaker(text, "und")))}
