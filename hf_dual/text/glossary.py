"""A glossary, in one direction: which of its terms a sentence has, and whether a translation uses them."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hf_dual.data.words import Words, is_mark, split_words, tidy
from hf_dual.errors import InputError
from hf_dual.text.reading import Range
from hf_dual.text.stems import Stemmer

logger = logging.getLogger(__name__)

_LEAST_IN_COMPOUND = 4  # letters of a stem that counts as used inside a longer word
_NAMED = 10


class Entry(NamedTuple):
    source: str
    target: str
    number: int  # from 1, in the order of its file


class Term(NamedTuple):
    words: tuple[str, ...]
    source: str
    targets: list[str]  # more than one only where the glossary has synonyms in the other language


class Match(NamedTuple):
    term: Term
    stretch: Range


class Glossary:
    """`describe` names entries for a message. If `is_reversed`, the glossary was written for the other direction."""

    def __init__(
        self,
        entries: Iterable[Entry],
        languages: tuple[str, str],
        describe: Callable[[Sequence[Entry]], str],
        is_reversed: bool = False,
    ) -> None:
        self.source_stems, self.target_stems = map(Stemmer, languages)
        self.has_capital_nouns = languages[0].lower().startswith(("de", "lb"))
        found: dict[str, dict[str, Entry]] = {}
        for entry in entries:
            found.setdefault(tidy(entry.source), {}).setdefault(entry.target.lower(), entry)
        if contradictions := [list(own.values()) for own in found.values() if len(own) > 1]:
            named = "; ".join(map(describe, contradictions[:_NAMED]))
            more = f"; and {len(contradictions) - _NAMED:,} more" if len(contradictions) > _NAMED else ""
            if not is_reversed:
                raise InputError(
                    f"These entries of the glossary contradict each other: {named}{more}. Keep one of each."
                )
            logger.warning(f"In this direction, either of these entries of the glossary may be used: {named}{more}.")
        self.terms: dict[str, list[Term]] = {}  # by the stem of their first word
        for source, own in found.items():
            term = Term(_bare(split_words(source)), source, [tidy(one.target) for one in own.values()])
            self.terms.setdefault(self.source_stems.stem(term.words[0]), []).append(term)

    def matches(self, sentence: Words) -> list[Match]:
        """In order. Of those that overlap the longest wins, and of equally long ones the closest in spelling."""
        words, found = _bare(sentence), list[tuple[tuple[int, ...], Match]]()
        for start, word in enumerate(words):
            for term in (term for stem in set(self.source_stems.stems(word)) for term in self.terms.get(stem, ())):
                own = words[start : start + len(term.words)]
                if len(own) == len(term.words) and self._fits(own, term.words, start):
                    is_same = " ".join(own).lower() == " ".join(term.words).lower()
                    rank = len(own), own == term.words, is_same, len(term.source), -start
                    found.append((rank, Match(term, (start, start + len(own)))))
        chosen, taken = [], set[int]()
        for _, match in sorted(found, key=lambda one: (one[0], one[1].term.source), reverse=True):
            if taken.isdisjoint(range(*match.stretch)):
                taken.update(range(*match.stretch))
                chosen.append(match)
        return sorted(chosen, key=lambda match: match.stretch)

    def unused(self, matches: Sequence[Match], translation: str) -> list[Match]:
        words = split_words(translation) if matches else []
        return [match for match in matches if not self.place(match.term, words)]

    def place(self, term: Term, translation: Words) -> Range | None:
        """Where the translation has a form of the term. A single word may be a part of a compound."""
        words = _bare(translation)
        for wanted in (_bare(split_words(target)) for target in term.targets):
            for start in range(len(words) - len(wanted) + 1):
                if all(map(self.target_stems.is_true_form, words[start:], wanted)):
                    return start, start + len(wanted)
            whole = "".join(word for word in wanted if not is_mark(word)).lower()
            for start, word in enumerate(words if len(whole) >= _LEAST_IN_COMPOUND else ()):
                if whole in word.lower():
                    return start, start + 1
        return None

    def _fits(self, words: Sequence[str], wanted: Sequence[str], start: int) -> bool:
        for place, (word, own) in enumerate(zip(words, wanted, strict=True), start=start):
            if not self.source_stems.is_form(word, own):
                return False
            if len(own) > 1 and own.isupper() and not word.startswith(own):  # IT is not "it"
                return False
            is_inflected = word.lower() != own.lower()
            if self.has_capital_nouns and is_inflected and place and word[0].isupper() != own[0].isupper():
                return False  # "speichern" is no form of "Speicher"
        return True


def _bare(words: Words) -> tuple[str, ...]:
    return tuple(word.lstrip().replace("’", "'") for word in words)
