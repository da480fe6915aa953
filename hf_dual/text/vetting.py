"""Judging what a model has written for a sentence, and mending it as far as that needs no search."""

from typing import NamedTuple

import regex

from hf_dual.text.loops import loops
from hf_dual.text.numbers import Languages, compare_numbers, corrections, figures_of, lost_signs
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import SpanFinder

UNKNOWN = "\ufffd"  # in place of `<unk>`, or of bytes that make no character

_FINDER = SpanFinder()
_NEVER_TEXT = regex.compile(r"[\p{Cc}\p{Noncharacter_Code_Point}]")
# Marks that mean something to a template, a parser or a spreadsheet, and hardly anything to a reader.
_SYNTAX = regex.compile(r"\]\]>|-->|\$\(|[<>{}`\\|]|^[=+@#*\s-]+")
_STAND_IN = regex.compile(r"\bX\d+\b")


class Faults(NamedTuple):
    """The worst comes first, so that they sort."""

    is_empty: bool
    loses_stand_in: bool
    loops: bool
    loses_figure: bool
    invents_number: bool
    has_unknown: bool
    invents_syntax: bool


def vetted(sentence: Sentence, text: str, languages: Languages) -> tuple[str, Faults]:
    """Without any markup that the source lacks, and with wrong numbers put right where their places are plain."""
    written, source = text, sentence.without_names(sentence.text)
    while text != (tidier := _without_inventions(sentence, text)):  # taking one out may bring another together
        text = tidier
    invents_syntax = text != written
    bare = sentence.without_names(text)
    lost, new = difference = compare_numbers(source, bare, languages)
    if new and (lost or sentence.guards_figures):
        edits = corrections(source, bare, difference) if lost else [(*one.span(), "") for one in figures_of(bare, new)]
        for start, end, figure in reversed(edits):
            text = text[:start] + figure + text[end:]
        text = " ".join(text.split())
        difference = compare_numbers(source, sentence.without_names(text), languages)
    return text, Faults(
        is_empty=not any(map(str.isalnum, text)),
        loses_stand_in=not sentence.is_kept_by(text),
        loops=loops(sentence.text, text),
        loses_figure=bool(difference.lost) or lost_signs(source, text),
        invents_number=difference.has_invention,
        has_unknown=text.count(UNKNOWN) > source.count(UNKNOWN),
        invents_syntax=invents_syntax,
    )


def _without_inventions(sentence: Sentence, text: str) -> str:
    source, kept = sentence.text, _NEVER_TEXT.sub(" ", text)
    for start, end, *_ in reversed(_FINDER.find(kept)):
        if kept[start:end] not in source and not any(name in kept[start:end] for name in sentence.stand_ins):
            kept = f"{kept[:start]} {kept[end:]}"
    kept = _STAND_IN.sub(lambda name: name[0] if name[0] in source else "", kept)
    kept = _SYNTAX.sub(lambda mark: mark[0] if mark[0].strip() in source else " ", kept)
    return text if kept == text else regex.sub(r" (?=[.,])", "", " ".join(kept.split()))
