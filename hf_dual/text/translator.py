"""From lines to their translations: what the command, the pipeline and the documents all call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_dual.decoding.rules import Evidence, Hypothesis, Weights, dual_score
from hf_dual.text.candidates import Drafter
from hf_dual.text.doubts import Doubt
from hf_dual.text.language import LanguageJudge
from hf_dual.text.layout import Layout, lay_out
from hf_dual.text.placement import Placer
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import SpanFinder

if TYPE_CHECKING:
    from hf_dual.models.pair import DualModel

_SUMMED = ("log_p_y_given_x", "log_p_x_given_y", "log_p_y", "score")


class Result(NamedTuple):
    """Of a line."""

    ranked: list[Hypothesis]  # its best translation, or up to `n_best` of them with their scores
    doubts: set[Doubt]

    @property
    def text(self) -> str:
        return self.ranked[0].text


class _Choices(NamedTuple):
    """Of a sentence."""

    ranked: list[tuple[bool, Hypothesis]]  # each with whether it is faulty
    doubts: set[Doubt]


class LineTranslator:
    """The `options` are those of `translate`."""

    def __init__(
        self, pair: "DualModel", tgt_lang: str, split: bool = True, protect: str | Iterable[str] = (), **options: Any
    ) -> None:
        self.drafter, self.split, self.finder = Drafter(pair, tgt_lang, **options), split, SpanFinder(protect or ())
        self.languages, self.judge = self.drafter.languages, LanguageJudge(pair, tgt_lang)
        self.placer = Placer(pair, tgt_lang, self.drafter.engine)

    @property
    def weights(self) -> Weights | None:
        return self.drafter.weights

    def translate(self, lines: Sequence[str], has_markup: Sequence[bool] = ()) -> list[Result]:
        """In a line that does not have markup, what looks like a tag or an entity is a word to be kept."""
        layouts = [
            lay_out(line, self.languages[0], self.finder, self.split, self.drafter.reader, markup)
            for line, markup in zip(lines, has_markup or [True] * len(lines), strict=True)
        ]
        choices = iter(self._choices([sentence for layout in layouts for sentence in layout.sentences]))
        return [self._joined(layout, list(islice(choices, len(layout.sentences)))) for layout in layouts]

    def _choices(self, sentences: list[Sentence]) -> list[_Choices]:
        are_done = self.judge.are_translated([sentence.without_names(sentence.text) for sentence in sentences])
        choices = {
            sentence: _Choices([(False, Hypothesis(sentence.raw))], {Doubt.TRANSLATED})
            for sentence, is_done in zip(sentences, are_done, strict=True)
            if is_done
        }
        waiting = [sentence for sentence in sentences if sentence not in choices]
        drafts = self.drafter.drafts(waiting)
        texts = iter(self.placer.finished([(d.sentence, one.text) for d in drafts for one, _ in d.candidates]))
        for sentence, draft in zip(waiting, drafts, strict=True):
            ranked = [(one.is_copy or any(faults), replace(one, text=next(texts))) for one, faults in draft.candidates]
            choices[sentence] = _Choices(ranked, draft.doubts)
        return [choices[sentence] for sentence in sentences]

    def _joined(self, layout: Layout, sentences: list[_Choices]) -> Result:
        """The best combinations of the sentences' candidates."""
        best: list[tuple[int, float, tuple[Hypothesis, ...]]] = [(0, 0.0, ())]
        for beam, _ in sentences:
            longer = [(n + bad, cost + _cost(one), (*some, one)) for n, cost, some in best for bad, one in beam]
            best = sorted(longer, key=lambda entry: entry[:2])[: self.drafter.n_best]
        ranked = [_whole(layout.filled([one.text for one in some]), some, self.weights) for *_, some in best]
        return Result(ranked, {doubt for _, doubts in sentences for doubt in doubts})


def _cost(hypothesis: Hypothesis) -> float:
    return (hypothesis.beam_rank or 0) if hypothesis.score is None else -hypothesis.score


def _whole(text: str, parts: Sequence[Hypothesis], weights: Weights | None) -> Hypothesis:
    """Its log-probabilities are the sums of the sentences', and its rank in the beam is their worst."""
    columns = {name: [getattr(part, name) for part in parts] for name in _SUMMED}
    sums: dict[str, Any] = {name: sum(values) for name, values in columns.items() if values and None not in values}
    whole = Hypothesis(text, **sums, beam_rank=max((part.beam_rank or 0 for part in parts), default=0) or None)
    evidence = Evidence(*map(sum, zip(*(part.evidence or Evidence() for part in parts), strict=True)))
    whole = replace(whole, is_copy=any(part.is_copy for part in parts), evidence=evidence)
    return replace(whole, score=dual_score(whole, weights)) if weights and "score" in sums else whole
