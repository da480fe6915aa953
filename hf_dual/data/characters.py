"""Counting characters, and naming some in a message."""

from collections import Counter
from collections.abc import Iterable

from hf_dual.data.words import plain

_SHOWN = 12


def count_characters(texts: Iterable[str]) -> Counter[str]:
    return Counter(plain("".join(texts)))


def listed(characters: Counter[str]) -> str:
    """Such as "7 characters (ě ł)"."""
    shown = " ".join(
        character if character.isprintable() else f"U+{ord(character):04X}"
        for character, _ in characters.most_common(_SHOWN)
    )
    total = characters.total()
    return f"{total:,} character{'s' * (total != 1)} ({shown}{' …' * (len(characters) > _SHOWN)})"
