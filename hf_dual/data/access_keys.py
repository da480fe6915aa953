"""The mark before the letter that opens a menu's entry, as in "E&xit" or "_Open"."""

from collections.abc import Callable

import regex

_MARKED = regex.compile(r"([\w ]{0,40}?)([&_])(?=\p{L})([^&_<=\n]{1,40})")
_APPENDED = regex.compile(r" ?\(([&_])\w\)")  # as in Chinese and Japanese
_LEAST_WORD = 3  # letters


def split_access_key(text: str, is_word: Callable[[str], bool]) -> tuple[str, str] | None:
    """The mark and the text without it. Not of R&D, an entity or an identifier such as file_name."""
    if len(appended := _APPENDED.findall(text)) == 1:
        return appended[0], _APPENDED.sub("", text)
    if not (found := _MARKED.fullmatch(text)):
        return None
    before, mark, after = found.groups()
    start, end = before.rpartition(" ")[2], regex.match(r"\w*", after)[0]  # type: ignore[index]
    if mark == "&":
        is_key = after[len(end) : len(end) + 1] != ";" and not (start and end[0].isupper())
    else:
        are_words = all(len(part) >= _LEAST_WORD and is_word(part) for part in (start, end))
        is_key = (
            not start
            or (start.isupper() and len(start) == 1 and end.islower())
            or (is_word(start + end) and not are_words)
        )
    return (mark, before + after) if is_key else None


def without_access_keys(source: str, target: str) -> tuple[str, str]:
    """Only if both sides have the mark can it hardly be anything else."""
    first, second = (split_access_key(text, lambda word: False) for text in (source, target))
    return (first[1], second[1]) if first and second else (source, target)
