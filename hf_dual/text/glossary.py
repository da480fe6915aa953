"""A glossary, in one direction: which of its terms a sentence has, and whether a translation uses them."""

import logging
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from hf_dual.data.word_boundaries import are_word_edges
from hf_dual.data.words import Words, is_mark, split_words, tidy
from hf_dual.errors import InputError
from hf_dual.text.inflection import Inflection
from hf_dual.text.reading import Range

logger = logging.getLogger(__name__)

_LEAST_IN_COMPOUND = 4  # letters of a stem that counts as used inside a longer word
_LEAST_REST = 3  # letters of that word beside it
_LONGEST_ACRONYM = 3
_JOINERS = ("-", "‐", "‑", "_")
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
    """`describe` names entries for a message. If `is_reversed`, the glossary was written for the other direction.

    `seen` are the target language's words in the training text.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        languages: tuple[str, str],
        describe: Callable[[Sequence[Entry]], str],
        is_reversed: bool = False,
        seen: Container[str] = (),
    ) -> None:
        self.source_forms, self.target_forms = Inflection(languages[0]), Inflection(languages[1], seen)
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
        self.terms: dict[str, list[Term]] = {}  # by each key of their first word
        for source, own in found.items():
            term = Term(_bare(split_words(source)), source, [tidy(entry.target) for entry in own.values()])
            for key in self.source_forms.keys(term.words[0]):
                self.terms.setdefault(key, []).append(term)

    def matches(self, sentence: Words) -> list[Match]:
        """In order. Of those that overlap the longest wins, and of equally long ones the closest in spelling."""
        words, found = _bare(sentence), list[tuple[tuple[int, ...], Match]]()
        is_shouted = "".join(words).isupper()
        for start, word in enumerate(words):
            starting = {term.source: term for key in self.source_forms.keys(word) for term in self.terms.get(key, ())}
            for term in starting.values():
                own = words[start : start + len(term.words)]
                if len(own) == len(term.words) and self._fits(own, term.words, start, is_shouted):
                    is_same = " ".join(own).lower() == " ".join(term.words).lower()
                    rank = len(own), own == term.words, is_same, len(term.source), -start
                    found.append((rank, Match(term, (start, start + len(own)))))
        edges = _word_edges(sentence) if found else set()
        found = [(rank, match) for rank, match in found if edges.issuperset(match.stretch)]
        chosen, taken = [], set[int]()
        for _, match in sorted(found, key=lambda entry: (entry[0], entry[1].term.source), reverse=True):
            if taken.isdisjoint(range(*match.stretch)):
                taken.update(range(*match.stretch))
                chosen.append(match)
        return sorted(chosen, key=lambda match: match.stretch)

    def unused(self, matches: Sequence[Match], translation: str, is_strict: bool = False) -> list[Match]:
        words = split_words(translation) if matches else []
        return [match for match in matches if not self.place(match.term, words, is_strict)]

    def place(self, term: Term, translation: Words, is_strict: bool = False) -> Range | None:
        """Where the translation has a form of the term. A single word may be a part of a compound.

        A model may garble a word that a person would inflect. So if it `is_strict`, the form must be known to exist.
        """
        words = _bare(translation)
        for wanted in (_bare(split_words(target)) for target in term.targets):
            for start in range(len(words) - len(wanted) + 1):
                both = zip(words[start:], wanted, strict=False)
                if all(self.is_written_form(word, own, is_strict, len(wanted) > 1) for word, own in both):
                    return start, start + len(wanted)
            whole = "".join(word for word in wanted if not is_mark(word)).lower()
            for start, word in enumerate(words if len(whole) >= _LEAST_IN_COMPOUND else ()):
                if whole in word.lower() and not (is_strict and len(word) - len(whole) < _LEAST_REST):
                    return start, start + 1
        return None

    def is_written_form(self, word: str, term: str, is_strict: bool, is_in_phrase: bool = False) -> bool:
        """A strict one has the term's capitals. A plural in s needs no dictionary entry of its own."""
        forms = self.target_forms
        if not is_strict:
            return forms.may_be_form(word, term, is_in_phrase) or (word.lower() == term[:-1].lower() and len(word) > 3)
        has_capitals = all(ours.isupper() for ours, theirs in zip(word, term, strict=False) if theirs.isupper())
        is_plain = word.lower() in (term.lower(), term.lower() + "s" * forms.has_dictionary)
        return has_capitals and (is_plain or (forms.may_be_form(word, term, is_in_phrase) and forms.exists(word)))

    def _fits(self, words: Sequence[str], wanted: Sequence[str], start: int, is_shouted: bool) -> bool:
        for place, (word, own) in enumerate(zip(words, wanted, strict=True), start=start):
            if not self.source_forms.is_form(word, own, len(wanted) > 1):
                return False
            if len(own) > 1 and own.isupper() and not word.startswith(own):  # IT is not "it"
                return False
            is_acronym = len(words) == 1 and 1 < len(word) <= _LONGEST_ACRONYM and word.isupper() and not is_shouted
            if is_acronym and own.islower():  # nor is US "us"
                return False
            is_inflected = word.lower() != own.lower()
            if self.has_capital_nouns and is_inflected and place and word[0].isupper() != own[0].isupper():
                return False  # "speichern" is no form of "Speicher"
        return True


def _word_edges(words: Words) -> set[int]:
    """The places at which a term may start or end: not within "add-on", or within a word of a script without spaces."""
    edges = {place for place, is_edge in enumerate(are_word_edges(words)) if is_edge}
    for place in range(1, len(words) - 1):
        if words[place] in _JOINERS and not is_mark(words[place - 1]) and words[place + 1][0].isalnum():
            edges -= {place, place + 1}
    return edges


def _bare(words: Words) -> tuple[str, ...]:
    return tuple(word.lstrip().replace("’", "'") for word in words)
