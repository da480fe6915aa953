"""A bilingual dictionary as short sentence pairs, one for each sense of each entry."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import regex

from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request, SentencePair
from hf_dual.data.words import split_words, tidy
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

_NOTE = regex.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>|（[^（）]*）")
_BETWEEN_SENSES = regex.compile(r"[;|\n،؛、，；]|,(?!\d)|(?<!\d),| / |(?<=\p{L}{3})/(?=\p{L}{3})|(?<!\S)\d\d?[.)] ")
_GRAMMAR = regex.compile(r"(?: \p{Ll}{1,4}\.)+$")  # as in "Hund m."
_NO_SENSE = regex.compile(r"[-~].*|\p{Ll}{1,4}\.|\P{L}*")  # an ending, as in "Hund, -e", or a part of speech
_SENTENCE = regex.compile(r"[!?。！？]$|^\P{Ll}.*[^\s.]{5}\.$")
_MOST_SENSES = 5


def read_dictionary(data: Any, request: Request, sample: Sequence[SentencePair]) -> list[SentencePair]:
    """If its columns name no language, a `sample` of the corpus tells which is which."""
    corpus = open_corpus(data, request := replace(request, is_for_terms=True, named=set()))
    entries = [(xs, ys) for x, y in corpus if (xs := senses(x)) and (ys := senses(y))]
    if not entries:
        raise InputError(f"The dictionary {corpus.name} has no entry with a word in both languages.")
    if not request.named:
        known = [{word.lstrip() for row in sample for word in split_words(row[side])} for side in (0, 1)]
        as_given = sum((x[0] in known[0]) + (y[0] in known[1]) for x, y in entries)
        if sum((x[0] in known[1]) + (y[0] in known[0]) for x, y in entries) > 2 * as_given + 2:
            logger.info(f"{corpus.name}: its first column has the {request.languages[1]} words, so it is turned round.")
            entries = [entry[::-1] for entry in entries]
    rows = [row for xs, ys in entries for row in _rows(xs, ys)]
    logger.info(f"{corpus.name}: {len(entries):,} entries, with {len(set(rows)):,} translations.")
    return rows


def senses(cell: str) -> list[str]:
    """The translations that a cell lists, without the notes on them. An example sentence stays whole."""
    count = 1
    while count:
        cell, count = _NOTE.subn("", cell)
    if _SENTENCE.search(tidy(cell)) and not regex.search(r"[;|\n]|^\s*\d", cell):
        return [tidy(cell)]
    parts = (_GRAMMAR.sub("", tidy(part)) for part in _BETWEEN_SENSES.split(cell))
    return [*dict.fromkeys(part for part in parts if not _NO_SENSE.fullmatch(part))][:_MOST_SENSES]


def _rows(xs: list[str], ys: list[str]) -> Iterator[SentencePair]:
    """Of several senses the first comes twice, since a dictionary begins with the commonest."""
    yield from [(xs[0], ys[0])] * (len(xs) * len(ys) > 1)
    yield from product(xs, ys)
