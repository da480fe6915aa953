"""From sentences to candidates that keep the constraints. If the best one keeps them, no other is checked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import regex

from hf_dual.data.characters import count_characters
from hf_dual.decoding.candidates import FORWARD, REVERSE, Candidate, NBestLists
from hf_dual.decoding.decoder import Decoder, warn_of_unknown_characters
from hf_dual.text.constraints import UNKNOWN, ConstraintChecker
from hf_dual.text.doubts import Doubt
from hf_dual.text.reading import Reader
from hf_dual.text.rules import Rule
from hf_dual.text.sentence import Sentence

_BLOCKED = (3, 2, 1)  # the lengths of the token n-grams that may not repeat, in the order in which they are tried
_LOST_CAPITAL = regex.compile(rf"(?<!\w){UNKNOWN}(?=\p{{Ll}})")
_CONSTRAINTS = {
    Rule.NUMBERS: ("lost_figure", "changed_number"),
    Rule.REPETITION: ("repetition",),
    Rule.LENGTH: ("too_short",),
}
_DOUBTS = {
    **dict.fromkeys(("empty", "copy"), Doubt.UNTRANSLATED),
    **dict.fromkeys(("lost_figure", "changed_number"), Doubt.NUMBER),
    "repetition": Doubt.REPEATS,
    "too_short": Doubt.SHORT,
    "invented_markup": Doubt.SYNTAX,
    "unknown_character": Doubt.UNWRITABLE,
}


@dataclass(eq=False)
class SentenceTranslation:
    sentence: Sentence  # in the form in which the model has last read it
    candidates: list[Candidate] = field(default_factory=list)  # best first
    doubts: set[str] = field(default_factory=set)
    is_from_memory: bool = False


class SentenceTranslator:
    def __init__(self, decoder: Decoder, rules_off: Collection[str]) -> None:
        ignored = frozenset(name for rule, names in _CONSTRAINTS.items() if rule in rules_off for name in names)
        self.decoder = replace(decoder, ranker=replace(decoder.ranker, ignored=ignored))
        self.ranker, self.checker = self.decoder.ranker, ConstraintChecker(decoder.model, decoder.tgt_lang)
        self.reader = Reader(decoder.forward, decoder.model.conventions(decoder.forward.source_lang), rules_off)

    def translate(self, sentences: Sequence[Sentence]) -> list[SentenceTranslation]:
        """Each step takes more away from the model: first its choice, then the figures, and last the placeholders."""
        warn_of_unknown_characters(self.decoder.forward, count_characters(sentence.text for sentence in sentences))
        self._decode(translations := list(map(SentenceTranslation, sentences)))
        self._protect_figures([own for own in translations if self._breaks(own, "lost_figure")])

        lost = [
            own
            for own in translations
            if own.sentence.placeholders and self._breaks(own, "lost_placeholder", "repetition")
        ]
        for translation in lost:
            translation.sentence = translation.sentence.without_placeholders()
            translation.doubts.add(Doubt.PLACED)
        self._decode(lost)

        for size in _BLOCKED:
            looping = [translation for translation in translations if self._breaks(translation, "repetition")]
            for translation in looping:
                translation.doubts.add(Doubt.LOOP)
            self._decode(looping, no_repeat=size)
        for translation in translations:
            self._settle(translation)
        return translations

    def _decode(self, translations: list[SentenceTranslation], no_repeat: int = 0) -> None:
        decoder, sources = self.decoder, [translation.sentence.text for translation in translations]
        lists, waiting = decoder.candidates(sources, no_repeat), list(range(len(sources)))
        if decoder.n_best is None:
            self._rank(translations, [[best] for best in decoder.best(sources, lists)])
            waiting = [index for index in waiting if any(self.ranker.violations(translations[index].candidates[0]))]
        sources, lists = [sources[index] for index in waiting], [lists[index] for index in waiting]
        is_scored = self.ranker.weights or decoder.n_best
        self._rank([translations[index] for index in waiting], decoder.scored(sources, lists) if is_scored else lists)

    def _rank(self, translations: list[SentenceTranslation], lists: NBestLists) -> None:
        for translation, candidates in zip(translations, lists, strict=True):
            sentence = translation.sentence
            mended = (self._with_capitals(sentence.text, candidate) for candidate in candidates)
            translation.candidates = self.ranker.ranked(self.checker.checked(sentence, own) for own in mended)

    def _breaks(self, translation: SentenceTranslation, *constraints: str) -> bool:
        return not (translation.candidates[0].violations - self.ranker.ignored).isdisjoint(constraints)

    def _protect_figures(self, translations: list[SentenceTranslation]) -> None:
        """A number of the model's own may be right in another unit or calendar. So it is never overwritten, and its
        translation gives way only to one that breaks fewer constraints.
        """
        before = [replace(translation) for translation in translations]
        for translation in translations:
            translation.sentence = translation.sentence.with_figures_guarded(self.checker.numbers)
        self._decode(translations)
        for translation, first in zip(translations, before, strict=True):
            if not self._breaks(first, "changed_number"):
                continue
            new, old = (self.ranker.violations(own.candidates[0]) for own in (translation, first))
            if self._breaks(translation, "lost_placeholder") or new >= old:
                translation.sentence, translation.candidates = first.sentence, first.candidates
            else:
                translation.doubts.add(Doubt.PLACED)

    def _settle(self, translation: SentenceTranslation) -> None:
        """Only usable alternatives stay. A constraint whose rule is off still raises its doubt."""
        (best, *others), fatal = translation.candidates, {"lost_placeholder", "lost_figure"} - self.ranker.ignored
        distinct = {best.text: replace(best, text=translation.sentence.text) if "empty" in best.violations else best}
        for candidate in (candidate for candidate in others if fatal.isdisjoint(candidate.violations)):
            distinct.setdefault(candidate.text, candidate)
        translation.candidates = list(distinct.values())
        broken = best.violations - ({"too_short"} if "empty" in best.violations else set())
        translation.doubts.update(_DOUBTS[name] for name in broken if name in _DOUBTS)
        translation.doubts.update([Doubt.UNREADABLE] * translation.sentence.has_unreadable_words)

    def _with_capitals(self, source: str, candidate: Candidate) -> Candidate:
        """T5 has ö but no Ö. Both directions say which of such letters a word has lost."""
        text, letters = candidate.text, self.reader.unknown_capitals if UNKNOWN in candidate.text else ()
        for gap in _LOST_CAPITAL.finditer(text) if letters else ():
            before, after = text[: gap.start()], text[gap.end() :]
            rows = [(source, before + letter.lower() + after) for letter in letters]
            scores = list(
                map(sum, zip(*(self.decoder.log_probs(way, rows) for way in (FORWARD, REVERSE)), strict=True))
            )
            text = before + letters[scores.index(max(scores))] + after
        if text == candidate.text:
            return candidate
        return replace(candidate, text=text, violations=candidate.violations | {"unknown_character"})
