"""From sentences to sound translations. One whose first translation is sound, as nearly all are, is searched once."""

from collections.abc import Callable, Sequence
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
from hf_dual.text.sentence import Sentence
from hf_dual.text.vetting import UNKNOWN, Faults, vetted

_BLOCKED = (3, 2, 1)  # the lengths of the token n-grams that may not repeat, in the order in which they are tried
_LOST_CAPITAL = regex.compile(rf"(?<!\w){UNKNOWN}(?=\p{{Ll}})")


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
    """The `options` are those of `translate`."""

    def __init__(self, pair: TextPair, tgt_lang: str, **options: Any) -> None:
        translate(pair, [], tgt_lang, **options)  # a wrong option is reported now, not after the first input
        self.pair, self.tgt_lang, self.options, self.n_best = pair, tgt_lang, options, options.get("n_best") or 1
        rule, engine = ("alpha", "lm_weight", "length_bonus", "dual"), ("engine", "compute_type", "batch_size")
        self.weights = choose_weights(pair, tgt_lang, **{name: options[name] for name in rule if name in options})
        self.engine = EngineChoice(**{name: options[name] for name in engine if name in options})
        direction = pair.translators(tgt_lang)[0]
        self.languages, self.reader = (direction.source_lang, direction.target_lang), Reader(direction)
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

        lost = [draft for draft in doubtful if draft.faults.loses_figure]
        for draft in lost:
            draft.sentence = draft.sentence.with_figures_guarded()
        self._fill(lost, self.every)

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

    def _fill(self, drafts: list[Draft], searching: Callable[[list[str]], Beams]) -> None:
        texts = [draft.sentence.text for draft in drafts]
        for draft, beam in zip(drafts, searching(texts) if texts else [], strict=True):
            draft.candidates = []
            for hypothesis, written in zip(beam, self._with_capitals(draft.sentence.text, beam), strict=True):
                text, faults = vetted(draft.sentence, written, self.languages)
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
        found = {
            Doubt.UNTRANSLATED: faults.is_empty or best.is_copy,
            Doubt.NUMBER: faults.invents_number,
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
