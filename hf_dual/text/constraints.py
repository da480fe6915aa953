"""Which constraints a candidate breaks, as the translation of a sentence."""

from dataclasses import replace

import regex

from hf_dual.data.filters import count_words
from hf_dual.data.spans import SpanFinder
from hf_dual.data.words import text_length
from hf_dual.decoding.candidates import Candidate
from hf_dual.models.base import BaseDualModel
from hf_dual.text.loops import loops
from hf_dual.text.numbers import Numbers, lost_signs
from hf_dual.text.sentence import Sentence

UNKNOWN = "\ufffd"  # in place of `<unk>`, or of bytes that make no character

_FINDER = SpanFinder()
_NEVER_TEXT = regex.compile(r"[\p{Cc}\p{Noncharacter_Code_Point}]")
# Marks that mean something to a template, a parser or a spreadsheet, and hardly anything to a reader.
# A sign before a digit belongs to the number.
_SYNTAX = regex.compile(r"\]\]>|-->|\$\(|[<>{}`\\|]|^(?![-+]\d[\d.,]*(?:[\s°%]|$))[=+@#*\s-]+")
_SIGN_AND_WORD = regex.compile(r"([$@#:])(\p{L}+)")
_STAND_IN = regex.compile(r"\bX\d+\b")
_FEWEST_WORDS, _LEAST_SHARE = 8, 0.5  # of a source whose translation is judged by its length; and of the usual length


class ConstraintChecker:
    def __init__(self, model: BaseDualModel, tgt_lang: str) -> None:
        direction, self.numbers = model.translators(tgt_lang)[0], Numbers.of(model, tgt_lang)
        source, target = map(model.conventions, (direction.source_lang, direction.target_lang))
        self._length_ratio = target.mean_length / source.mean_length if source.mean_length else 1
        self._own_marks = target.marks

    def checked(self, sentence: Sentence, candidate: Candidate) -> Candidate:
        """Without any markup that the source lacks, and with the target language's marks in a copied figure."""
        text, source = candidate.text, sentence.text_with_figures
        while text != (tidier := self._without_inventions(sentence, text)):  # taking one out may bring another together
            text = tidier
        invents_syntax = text.replace(" ", "") != candidate.text.replace(" ", "")
        text = self.numbers.respelt(source, text)
        with_figures = sentence.with_figures(text)
        difference = self.numbers.compare(source, with_figures)
        least = _LEAST_SHARE * self._length_ratio * text_length(sentence.text)
        broken = {
            "empty": not any(map(str.isalnum, text)),
            "lost_placeholder": not sentence.is_kept_by(text),
            "too_short": text_length(text) < least and count_words(sentence.text) >= _FEWEST_WORDS,
            "repetition": loops(sentence.text, text),
            "lost_figure": difference.loses_figure or lost_signs(source, with_figures),
            "changed_number": difference.changes_number,
            "unknown_character": text.count(UNKNOWN) > source.count(UNKNOWN),
            "invented_markup": invents_syntax,
        }
        return replace(
            candidate, text=text, violations=candidate.violations | {name for name in broken if broken[name]}
        )

    def _without_inventions(self, sentence: Sentence, text: str) -> str:
        source, kept = sentence.text, _NEVER_TEXT.sub(" ", text)
        for start, end, *_ in reversed(_FINDER.find(kept)):
            if kept[start:end] not in source and not any(name in kept[start:end] for name in sentence.placeholders):
                harmless = _SIGN_AND_WORD.fullmatch(kept, start, end)  # it is only a space that is missing
                kept = f"{kept[:start]} {' '.join(harmless.groups()) if harmless else ''}{kept[end:]}"
        kept = _STAND_IN.sub(lambda name: name[0] if name[0] in source else "", kept)
        kept = _SYNTAX.sub(lambda mark: mark[0] if mark[0].strip() in source + self._own_marks else " ", kept)
        return text if kept == text else regex.sub(r" (?=[.,])", "", " ".join(kept.split()))
