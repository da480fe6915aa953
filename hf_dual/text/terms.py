"""Getting a glossary's terms into a translation, with any model.

A sentence whose translation lacks a term is translated again with that term in its source, which most models copy and
ours are trained to inflect (Dinu et al. 2019). If the reverse direction doubts the result, the term also replaces the
words that stand for it in the first translation, with the ending that the models prefer, and the better one wins.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from hf_dual.data.filters import UNSPACED_LETTER
from hf_dual.data.words import Words, is_mark, split_words
from hf_dual.decoding.candidates import FORWARD, LM, REVERSE, Candidate
from hf_dual.text.doubts import missing_term
from hf_dual.text.glossary import Glossary, Match
from hf_dual.text.placement import Placer, Question
from hf_dual.text.reading import Range
from hf_dual.text.sentence_translator import SentenceTranslation, SentenceTranslator

_WEIGHT = 0.5  # of each model's score
_OTHER_FORM = 1.0  # the nats by which another form must beat the glossary's
_FORMS = 6  # that are tried for a term
# The nats of the reverse direction that a new translation may lose: outright, and to a splice.
_TRUSTED, _SMOOTHER = 4.0, 2.0


@dataclass(eq=False)
class _Case:
    translation: SentenceTranslation
    matches: list[Match]
    switched: str = ""  # the source, with the terms that the translation lacked

    @property
    def text(self) -> str:
        return self.translation.candidates[0].text

    def prefer(self, text: str) -> None:
        self.translation.candidates.insert(0, replace(self.translation.candidates[0], text=text))


class TermPlacer:
    def __init__(self, glossary: Glossary, translator: SentenceTranslator, placer: Placer) -> None:
        self.glossary, self.translator, self.placer = glossary, translator, placer
        self.decoder, self.violations = translator.decoder, translator.ranker.violations

    def apply(self, translations: Sequence[SentenceTranslation]) -> None:
        cases = [
            _Case(translation, matches)
            for translation in translations
            if (matches := self.glossary.matches(translation.sentence.words))
        ]
        for case in cases:
            case.translation.candidates.sort(
                key=lambda candidate: (self.violations(candidate), self._lacking(case, candidate.text))
            )
            if (mended := self._mended(case, case.text)) != case.text:
                case.prefer(mended)
        if waiting := [case for case in cases if self._lacking(case, case.text)]:
            again = self._translated_again(waiting)
            waiting = self._unconvinced(waiting, again, _TRUSTED)
            for number in range(max((len(case.matches) for case in waiting), default=0)):
                asked = [(case, case.matches[number]) for case in waiting if number < len(case.matches)]
                self._splice([(case, match) for case, match in asked if self._unused([match], case.text)])
            for case in self._unconvinced(waiting, again, _SMOOTHER):
                if case in again and self._lacking(case, case.text):
                    case.prefer(again[case])
        for case in cases:
            unused = self._unused(case.matches, case.text)
            case.translation.doubts.update(missing_term(match.term.targets[0]) for match in unused)
            others = case.translation.candidates[1:]
            case.translation.candidates[1:] = [
                candidate for candidate in others if self._lacking(case, candidate.text) <= len(unused)
            ]

    def _lacking(self, case: _Case, text: str) -> int:
        return len(self._unused(case.matches, text))

    def _unused(self, matches: Sequence[Match], text: str) -> list[Match]:
        return self.glossary.unused(matches, text, is_strict=True)

    def _mended(self, case: _Case, text: str) -> str:
        """With each term as it is given where the model has garbled it, or has dropped its capital."""
        for match in self._unused(case.matches, text):
            if place := self.glossary.place(match.term, words := split_words(text)):
                written, term = "".join(words[slice(*place)]).strip(), match.term.targets[0]
                recased = term + written[len(term) :] if written.lower().startswith(term.lower()) else term
                options = ("".join(_replaced(words, place, form)) for form in (recased, term))
                text = next((option for option in options if not self._unused([match], option)), text)
        return text

    def _translated_again(self, cases: list[_Case]) -> dict[_Case, str]:
        """The best translation of each switched source, if one is sound and has all terms."""
        for case in cases:
            words = case.translation.sentence.words
            for match in reversed(self._unused(case.matches, case.text)):
                words = _replaced(words, match.stretch, match.term.targets[0])
            case.switched = "".join(self.translator.reader.recased(words)[0])
        found, sources = {}, [case.switched for case in cases]
        lists = self.decoder.candidates(sources)
        for case, candidates in zip(
            cases, self.decoder.scored(sources, lists) if self.decoder.ranker.weights else lists, strict=True
        ):
            sentence = copy.copy(case.translation.sentence)
            sentence.text = case.switched
            for written in (
                candidate.text for candidate in self.decoder.ranker.ranked(candidates) if not candidate.is_copy
            ):
                checked = self.translator.checker.checked(sentence, Candidate(self._mended(case, written)))
                is_sound = self.violations(checked) <= self.violations(case.translation.candidates[0])
                if is_sound and not self._lacking(case, checked.text):
                    found[case] = checked.text
                    break
        return found

    def _unconvinced(self, cases: list[_Case], again: dict[_Case, str], tolerance: float) -> list[_Case]:
        """The others take their new translation, since it gives the source back nearly as well as their best."""
        offered = [case for case in cases if case in again]
        rows = [(case.translation.sentence.text, text) for case in offered for text in (case.text, again[case])]
        scores, taken = self.decoder.log_probs(REVERSE, rows), set()
        for case, old, new in zip(offered, scores[::2], scores[1::2], strict=True):
            if new >= old - tolerance:
                case.prefer(again[case])
                taken.add(case)
        return [case for case in cases if case not in taken]

    def _splice(self, asked: list[tuple[_Case, Match]]) -> None:
        questions = [
            Question(case.translation.sentence.words, split_words(case.text), match.stretch) for case, match in asked
        ]
        lists = [
            self._options(case, match, question.target, places)
            for (case, match), question, places in zip(asked, questions, self.placer.locate(questions), strict=True)
        ]
        cases = [case for case, _ in asked]
        for case, options, scores in zip(cases, lists, self._scores(cases, lists), strict=True):
            totals = {text: prior + score for (text, prior), score in zip(options.items(), scores, strict=True)}
            if totals:
                case.prefer(max(totals, key=totals.__getitem__))

    def _options(self, case: _Case, match: Match, words: Words, places: list[Range]) -> dict[str, float]:
        """Each form in the first place that holds no number, placeholder or other term, or beside the likeliest."""
        lacking, options = self._lacking(case, case.text), dict[str, float]()
        for place in [*places[:3], (places[0][0], places[0][0])]:
            gone = "".join(words[slice(*place)]).strip()
            for target in match.term.targets if not any(map(str.isdigit, gone)) else ():
                for number, form in enumerate(self._forms(target, gone)):
                    text = "".join(_replaced(words, place, form))
                    if case.translation.sentence.is_kept_by(text) and self._lacking(case, text) < lacking:
                        options.setdefault(text, -_OTHER_FORM if number else 0.0)
            if options:
                break
        return options

    def _scores(self, cases: list[_Case], lists: list[dict[str, float]]) -> list[list[float]]:
        """The source as it was knows the number and the case, and the one with the terms knows their spelling."""
        rows = [(case, text) for case, texts in zip(cases, lists, strict=True) for text in texts]
        there = [(case.translation.sentence.text, text) for case, text in rows]
        columns = [self.decoder.log_probs(feature, there) for feature in (FORWARD, REVERSE, LM)]
        columns.append(self.decoder.log_probs(FORWARD, [(case.switched, text) for case, text in rows]))
        scores = (_WEIGHT * sum(values) for values in zip(*columns, strict=True))
        return [list(islice(scores, len(texts))) for texts in lists]

    def _forms(self, term: str, gone: str) -> list[str]:
        """The term, and then with the ending of the words that it replaces, or with one that the model has seen."""
        *start, last = split_words(term)
        word = last.lstrip()
        if not word.isalpha() or word.isupper():
            return [term]
        ending = next((word for word in reversed(split_words(gone)) if not is_mark(word)), "").lower()
        guesses = [base + ending[-size:] for base in (word, word[:-1], word[:-2]) for size in (1, 2, 3) if ending]
        lexicon = self.decoder.reverse.lexicon
        seen = [form for form in lexicon.forms.of(word) if form[0] == word[0]] if lexicon else []
        forms = [
            form
            for form in dict.fromkeys([word, *seen, *guesses])
            if self.glossary.is_written_form(form, word, is_strict=True)
        ]
        return ["".join([*start, last.removesuffix(word), form]) for form in forms[:_FORMS]] or [term]


def _replaced(words: Words, stretch: Range, text: str) -> Words:
    """With the capital of the sentence's first word."""
    start, end = stretch
    is_first = all(map(is_mark, words[:start]))
    if is_first and "".join(words[start:]).lstrip()[:1].isupper() and text.partition(" ")[0].islower():
        text = text[0].upper() + text[1:]
    is_glued = (
        start == 0
        or UNSPACED_LETTER.match(text)
        or (start < end and is_mark(words[start - 1]) and words[start][0] != " ")
    )
    rest = words[end:]
    if rest and not rest[0][0].isspace() and not is_mark(rest[0]) and not UNSPACED_LETTER.match(rest[0]):
        rest = [f" {rest[0]}", *rest[1:]]
    first, *others = split_words(text)
    return [*words[:start], first if is_glued else f" {first}", *others, *rest]
