"""Noticing a number that a translation has changed, whichever way its language writes numbers."""

import unicodedata

import regex

_THOUSANDS = regex.compile(r"(?<=\d)[.,'’٬ \u00a0\u202f](?=\d{3}(?!\d))")
_SPELT = regex.compile(r"1?\d|\d0")  # these may well be words in the other language


def changed_numbers(source: str, translation: str) -> bool:
    """Whether each side has a number that the other lacks, or one side has one that is not likely to be spelt out."""
    ours, theirs = _numbers(source), _numbers(translation)
    lost, new = ours - theirs, theirs - ours
    return bool(lost and new) or any(not _SPELT.fullmatch(number) for number in lost | new)


def _numbers(text: str) -> set[str]:
    """1,000.5 and 1.000,5 both give 1000 and 5, and a date or a time gives its parts. Zeros alone do not count."""
    text = regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), _THOUSANDS.sub("", text))
    return {number.lstrip("0") for number in regex.findall(r"\d+", text)} - {""}
