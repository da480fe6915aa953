"""A seeded grammar that generates the built-in English–German corpus.

It has what makes German hard on a small scale: three genders, three cases, adjective endings, the verb second in
a main clause and last in a subordinate one, and words with more than one translation.
"""

import random
from typing import NamedTuple

from hf_dual.data import grammar_words
from hf_dual.data.grammar_words import Noun

# By case, for masculine, feminine, neuter and plural.
_FORMS = ("m", "f", "n", "plural")
_DEFINITE = {"nom": "der die das die", "acc": "den die das die", "dat": "dem der dem den"}
_EIN_ENDINGS = {"nom": "- e - e", "acc": "en e - e", "dat": "em er em en"}
_ADJECTIVE_AFTER_DEFINITE = {"nom": "e e e en", "acc": "en e e en", "dat": "en en en en"}
_ADJECTIVE_AFTER_EIN = {"nom": "er e es en", "acc": "en e es en", "dat": "en en en en"}

_OBJECTS = {
    "thing": grammar_words.THINGS,
    "food": grammar_words.FOODS,
    "being": grammar_words.BEINGS,
    "dative": grammar_words.BEINGS,
}


class _Clause(NamedTuple):
    english: str
    english_question: str
    subject: str  # this and the next two are the German parts, which each kind of sentence orders differently
    verb: str
    rest: str


def noun_phrase(
    noun: Noun, case: str, determiner: str, plural: bool, adjective: list[str] | None = None
) -> tuple[str, str]:
    """The English and the German phrase; `determiner` is "the", "a" or "my", and `case` "nom", "acc" or "dat"."""

    def inflect(table: dict[str, str]) -> str:
        return table[case].split()[_FORMS.index("plural" if plural else noun.gender)].strip("-")

    english = [noun.english_plural if plural else noun.english]
    german = [noun.german_plural if plural else noun.german]
    if plural and case == "dat" and not german[0].endswith(("n", "s")):
        german[0] += "n"
    if adjective:
        english.insert(0, adjective[0])
        german.insert(
            0, adjective[1] + inflect(_ADJECTIVE_AFTER_DEFINITE if determiner == "the" else _ADJECTIVE_AFTER_EIN)
        )
    article = (
        inflect(_DEFINITE) if determiner == "the" else {"a": "ein", "my": "mein"}[determiner] + inflect(_EIN_ENDINGS)
    )
    if determiner == "a" and english[0][0] in "aeiou":
        determiner = "an"
    return _join(determiner, *english), _join(article, *german)


def generate_pairs(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """`count` different (English, German) pairs."""
    rng = random.Random(seed)
    pairs: dict[tuple[str, str], None] = {}
    while len(pairs) < count:
        english, german = _sentence(rng)
        pairs[english[0].upper() + english[1:], german[0].upper() + german[1:]] = None
    return list(pairs)


def _join(*words: str) -> str:
    return " ".join(filter(None, words))


def _random_phrase(rng: random.Random, nouns: list[Noun], case: str) -> tuple[str, str, bool]:
    determiner = rng.choice(["the", "the", "a", "my"])
    plural = determiner != "a" and rng.random() < 0.25
    adjective = rng.choice(grammar_words.ADJECTIVES) if rng.random() < 0.25 else None
    return *noun_phrase(rng.choice(nouns), case, determiner, plural, adjective), plural


def _clause(rng: random.Random, place_chance: float) -> _Clause:
    if rng.random() < 0.25:
        subject, german_subject, person, be = rng.choice(grammar_words.PRONOUNS)
    else:
        subject, german_subject, plural = _random_phrase(rng, grammar_words.BEINGS, "nom")
        person, be = ("infinitive", "are") if plural else ("er", "is")
    verb = rng.choice(grammar_words.VERBS)
    rest = german_rest = ""
    if verb.takes != "-":
        rest, german_rest, _ = _random_phrase(rng, _OBJECTS[verb.takes], "dat" if verb.takes == "dative" else "acc")
    if rng.random() < place_chance:
        preposition, german_preposition = rng.choice(grammar_words.PREPOSITIONS)
        place, german_place, _ = _random_phrase(rng, grammar_words.PLACES, "dat")
        rest = _join(rest, preposition, place)
        german_rest = _join(german_rest, f"{german_preposition} {german_place}".replace("in dem ", "im "))
    if verb.english_progressive != "-" and rng.random() < 0.15:  # German has one present tense for both
        english = _join(subject, be, verb.english_progressive, rest)
        question = _join(be, subject, verb.english_progressive, rest)
    else:
        english = _join(subject, verb.english_third if be == "is" else verb.english, rest)
        question = _join("does" if be == "is" else "do", subject, verb.english, rest)
    return _Clause(english, question, german_subject, getattr(verb, person), german_rest)


def _sentence(rng: random.Random) -> tuple[str, str]:
    kind = rng.choices(["statement", "adverb", "question", "subordinate"], weights=[6, 1.5, 1, 1.5])[0]
    main = _clause(rng, place_chance=0.1 if kind == "subordinate" else 0.3)
    if kind == "question":
        return f"{main.english_question}?", f"{_join(main.verb, main.subject, main.rest)}?"
    if kind == "adverb":
        adverb, german_adverb = rng.choice(grammar_words.ADVERBS)
        return f"{adverb} {main.english}.", f"{_join(german_adverb, main.verb, main.subject, main.rest)}."
    english, german = main.english, _join(main.subject, main.verb, main.rest)
    if kind == "subordinate":
        conjunction, german_conjunction = rng.choice(grammar_words.CONJUNCTIONS)
        other = _clause(rng, place_chance=0.1)
        english = _join(english, conjunction, other.english)
        german = _join(f"{german},", german_conjunction, other.subject, other.rest, other.verb)
    return f"{english}.", f"{german}."
