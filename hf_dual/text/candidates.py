"""From sentences to sound translations. One whose first translation is sound, as nearly all are, is searched once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import regex

from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.reranker import Beams, CandidateScorer
from hf_dual.decoding.rules import Hypothesis, choose_weights
from hf_dual.decoding.translation import all_for, decide, helpers_of, search, translate
from hf_dual.models.texts import TextPair
from hf_dual.text.doubts import Doubt
from hf_dual.text.reading import Reader
from hf_dual.text.rules import Rule
from hf_dual.text.sentence import Sentence
from hf_dual.text.vetting import UNKNOWN, Faults, Vetter

_BLOCKED = (3, 2, 1)  # the lengths of the token n-grams that may not repeat, in the order in which they are tried
_LOST_CAPITAL = regex.compile(rf"(?<!\w){UNKNOWN}(?=\p{{Ll}})")
_FAULTS = {Rule.NUMBERS: ("loses_figure", "changes_number"), Rule.REPETITION: ("loops",), Rule.LENGTH: ("is_short",)}


@dataclass(eq=False)
class Draft:
    """A sentence, in the form in which it was last given to the model, and its candidates with the soundest first."""

    sentence: Sentence
    candidates: list[tuple[Hypothesis, Faults]] = field(default_factory=list)
    doubts: set[str] = field(default_factory=set)

    @property
    def faults(self) -> Faults:
        return self.candidates[0][1]


class Drafter:
    """The `options` are those of `translate`. By default, the `rules_off` are those that the pair has turned off."""

    def __init__(self, pair: TextPair, tgt_lang: str, rules_off: Collection[str] | None = None, **options: Any) -> None:
        translate(pair, [], tgt_lang, **options)  # a wrong option is reported now, not after the first input
        self.pair, self.tgt_lang, self.options, self.n_best = pair, tgt_lang, options, options.get("n_best") or 1
        rule, engine = ("alpha", "lm_weight", "length_bonus", "dual"), ("engine", "compute_type", "batch_size")
        self.weights = choose_weights(pair, tgt_lang, **{name: options[name] for name in rule if name in options})
        self.engine = EngineChoice(**{name: options[name] for name in engine if name in options})
        direction = pair.translators(tgt_lang)[0]
        self.languages, self.vetter = (direction.source_lang, direction.target_lang), Vetter(pair, tgt_lang)
        self.rules_off = pair.config.rules_off.get(direction.label, ()) if rules_off is None else rules_off
        self.reader = Reader(direction, pair.conventions(direction.source_lang), self.rules_off)
        self._ignored = {fault: False for rule, own in _FAULTS.items() if rule in self.rules_off for fault in own}
        self.scorer = CandidateScorer(pair, tgt_lang, self.engine)

    def best(self, sentences: list[str]) -> Beams:
        """The `n_best` of each sentence as the model reads it, whether or not they are sound."""
        return translate(self.pair, sentences, self.tgt_lang, **self.options)

    def every(self, sentences: list[str], no_repeat: int = 0) -> Beams:
        """Likewise all of their candidates."""
        options: dict[str, Any] = {"keep": all_for(self.weights), "engine": self.engine, "no_repeat": no_repeat}
        options |= helpers_of(self.weights)
        found = search(self.pair, sentences, self.tgt_lang, self.options.get("num_beams"), **options)
        return decide(found, self.weights)

    def drafts(self, sentences: Sequence[Sentence]) -> list[Draft]:
        """Each step takes more away from the model: first its choice, then the figures, and last the stand-ins."""
        drafts = list(map(Draft, sentences))
        self._fill(drafts, self.best)
        doubtful = [draft for draft in drafts if any(any(faults) for _, faults in draft.candidates)]
        self._fill(doubtful, self.every)

        self._guard_figures([draft for draft in doubtful if draft.faults.loses_figure])

        lost = [one for one in doubtful if one.sentence.stand_ins and (one.faults.loses_stand_in or one.faults.loops)]
        for draft in lost:
            draft.sentence = draft.sentence.without_stand_ins()
            draft.doubts.add(Doubt.PLACED)
        self._fill(lost, self.every)

        for size in _BLOCKED:
            looping = [draft for draft in doubtful if draft.faults.loops]
            for draft in looping:
                draft.doubts.add(Doubt.LOOP)
            self._fill(looping, lambda texts, size=size: self.every(texts, size))  # type: ignore[misc]
        for draft in drafts:
            self._settle(draft)
        return drafts

    def vetted(self, sentence: Sentence, text: str) -> tuple[str, Faults]:
        """With the faults that count against a candidate."""
        text, faults = self.vetter.vetted(sentence, text)
        return text, faults._replace(**self._ignored)

    def _guard_figures(self, drafts: list[Draft]) -> None:
        """A number of the model's own may be right in another unit or calendar. So it is never overwritten, and its
        translation gives way only to one that is sound.
        """
        before = [replace(draft) for draft in drafts]
        for draft in drafts:
            draft.sentence = draft.sentence.with_figures_guarded(self.vetter.numbers)
        self._fill(drafts, self.every)
        for draft, first in zip(drafts, before, strict=True):
            if not first.faults.changes_number:
                continue
            if draft.faults.loses_stand_in or draft.faults >= first.faults:
                draft.sentence, draft.candidates = first.sentence, first.candidates
            else:
                draft.doubts.add(Doubt.PLACED)

    def _fill(self, drafts: list[Draft], searching: Callable[[list[str]], Beams]) -> None:
        texts = [draft.sentence.text for draft in drafts]
        for draft, beam in zip(drafts, searching(texts) if texts else [], strict=True):
            draft.candidates = []
            for hypothesis, written in zip(beam, self._with_capitals(draft.sentence.text, beam), strict=True):
                text, faults = self.vetted(draft.sentence, written)
                faults = faults._replace(has_unknown=faults.has_unknown or written != hypothesis.text)
                draft.candidates.append((replace(hypothesis, text=text), faults))
            draft.candidates.sort(key=lambda candidate: candidate[1])

    def _settle(self, draft: Draft) -> None:
        (best, faults), *others = draft.candidates
        usable = {one.text: (one, own) for one, own in reversed(others) if not (own.loses_stand_in or own.loses_figure)}
        usable.pop(best.text, None)
        others = [candidate for candidate in others if usable.get(candidate[0].text) == candidate]
        if faults.is_empty:
            best = replace(best, text=draft.sentence.text)
        draft.candidates = [(best, faults), *others]
        unruled = self.vetter.vetted(draft.sentence, best.text)[1] if self._ignored else faults
        found = {
            Doubt.UNTRANSLATED: faults.is_empty or best.is_copy,
            Doubt.NUMBER: unruled.loses_figure or unruled.changes_number,
            Doubt.REPEATS: unruled.loops,
            Doubt.SHORT: unruled.is_short and not faults.is_empty,
            Doubt.SYNTAX: faults.invents_syntax,
            Doubt.UNWRITABLE: faults.has_unknown,
            Doubt.UNREADABLE: draft.sentence.has_unreadable_words,
        }
        draft.doubts.update(doubt for doubt, holds in found.items() if holds)

    def _with_capitals(self, source: str, beam: list[Hypothesis]) -> list[str]:
        """T5 has ö but no Ö. Both directions say which of such letters a word has lost."""
        texts = [hypothesis.text for hypothesis in beam]
        for index, text in enumerate(texts):
            for gap in _LOST_CAPITAL.finditer(text) if UNKNOWN in text and self.reader.unknown_capitals else ():
                letters, scorer = self.reader.unknown_capitals, self.scorer
                before, after = texts[index][: gap.start()], texts[index][gap.end() :]
                options = [before + letter.lower() + after for letter in letters]
                there = scorer.score(scorer.forward, [(source, option) for option in options])
                back = scorer.score(scorer.reverse, [(option, source) for option in options])
                scores = list(map(sum, zip(there, back, strict=True)))
                texts[index] = before + letters[scores.index(max(scores))] + after
        return texts
