"""From lines to their translations: what the command, the pipeline and the documents all call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from hf_dual.data.request import NO_CONTEXT, Context, Pair
from hf_dual.decoding.rules import Evidence, Hypothesis, Weights, dual_score
from hf_dual.models.texts import TextPair
from hf_dual.text.aids import open_glossary, open_memory
from hf_dual.text.candidates import Drafter
from hf_dual.text.doubts import Doubt
from hf_dual.text.language import LanguageJudge
from hf_dual.text.layout import Layout, lay_out
from hf_dual.text.memory import Memory
from hf_dual.text.placement import Placer
from hf_dual.text.rules import Rule
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import SpanFinder
from hf_dual.text.terms import TermPlacer

_SUMMED = ("log_p_y_given_x", "log_p_x_given_y", "log_p_y", "score")


class Line(NamedTuple):
    text: str
    has_markup: bool = True  # or else what looks like a tag or an entity is a word to be kept
    context: Context = NO_CONTEXT

    @classmethod
    def of(cls, line: "str | Line") -> "Line":
        return cls(line) if isinstance(line, str) else line


class Result(NamedTuple):
    """Of a line."""

    ranked: list[Hypothesis]  # its best translation, or up to `n_best` of them with their scores
    doubts: set[str]
    sentences: list[Pair]  # each with its best translation
    recalled: int  # how many of them the memory has translated

    @property
    def text(self) -> str:
        return self.ranked[0].text

    @property
    def is_recalled(self) -> bool:
        return self.recalled == len(self.sentences) > 0


class Choices(NamedTuple):
    """Of a sentence."""

    ranked: list[tuple[bool, Hypothesis]]  # each with whether it is faulty
    doubts: set[str]
    is_recalled: bool = False


class LineTranslator:
    """The `options` are those of `translate`."""

    def __init__(
        self,
        pair: TextPair,
        tgt_lang: str,
        split: bool = True,
        protect: str | Iterable[str] = (),
        glossary: Any = None,
        memory: Any = None,
        **options: Any,
    ) -> None:
        self.drafter, self.split, self.finder = Drafter(pair, tgt_lang, **options), split, SpanFinder(protect or ())
        self.languages, self.judge = self.drafter.languages, LanguageJudge(pair, tgt_lang)
        self.placer = Placer(pair, tgt_lang, self.drafter.engine)
        self._target = pair.conventions(self.languages[1])
        opening = self.judge, pair.config.is_forward(tgt_lang)
        self.glossary = None if glossary is None else open_glossary(glossary, *opening)
        self.memory = None if memory is None else open_memory(memory, *opening, self.drafter.vetter.numbers)

    @property
    def weights(self) -> Weights | None:
        return self.drafter.weights

    def translate(self, lines: Sequence[str | Line]) -> list[Result]:
        plans = self.plans(lines)
        by_line = [plan.sentences if isinstance(plan, Layout) else [] for plan in plans]
        choices = iter(self.choices([sentence for some in by_line for sentence in some]))
        return [self.joined(plan, list(islice(choices, len(some)))) for plan, some in zip(plans, by_line, strict=True)]

    def plans(self, lines: Sequence[str | Line]) -> list[Layout | Result]:
        """For each line, its sentences, or what the memory has for the whole of it."""
        rows = list(map(Line.of, lines))
        recalled = {row: self._recalled_line(self.memory, *row) for row in rows} if self.memory else {}
        return [recalled.get(row) or self._planned(row) for row in rows]

    def _planned(self, line: Line) -> Layout:
        layout = self.layout(line.text, line.has_markup, self.split)
        for sentence in layout.sentences:
            sentence.context = line.context
        return layout

    def layout(self, line: str, has_markup: bool = True, split: bool = True) -> Layout:
        return lay_out(line, self.languages[0], self.finder, split, self.drafter.reader, has_markup, self._target)

    def _recalled_line(self, memory: Memory, line: str, has_markup: bool, context: Context) -> Result | None:
        """A unit of the memory may have several sentences."""
        if "\t" in line.strip():  # its cells must stay apart
            return None
        if not (memory.holds(line, context) and (layout := self.layout(line, has_markup, split=False)).sentences):
            return None
        if whole := memory.recall(line, context):
            text = line[: len(line) - len(line.lstrip())] + whole + line[len(line.rstrip()) :]
        elif "\n" not in line.strip() and (words := memory.recall_words(sentence := layout.sentences[0], context)):
            text = layout.filled(self.placer.placed([(sentence, words)]))
        else:
            return None
        return Result([Hypothesis(text)], set(), [(line, text)], recalled=1)

    def _recalled(self, memory: Memory, sentences: list[Sentence]) -> dict[Sentence, Choices]:
        texts = {one: one.as_markup(text) for one in sentences if (text := memory.recall(one.raw, one.context))}
        bare = [
            (one, text) for one in sentences if one not in texts and (text := memory.recall_words(one, one.context))
        ]
        texts |= zip((sentence for sentence, _ in bare), self.placer.placed(bare), strict=True)
        return {sentence: Choices([(False, Hypothesis(text))], set(), True) for sentence, text in texts.items()}

    def choices(self, sentences: list[Sentence]) -> list[Choices]:
        choices = self._recalled(self.memory, sentences) if self.memory else {}
        waiting = [sentence for sentence in sentences if sentence not in choices]
        words = [sentence.without_names(sentence.text) for sentence in waiting]
        are_done = [False] * len(words) if Rule.LANGUAGE in self.drafter.rules_off else self.judge.are_translated(words)
        for sentence, text, is_done in zip(waiting, words, are_done, strict=True):
            if is_done or (sentence.has_unreadable_words and not any(map(str.isalpha, text))):
                doubt = Doubt.TRANSLATED if is_done else Doubt.UNREADABLE
                choices[sentence] = Choices([(False, Hypothesis(sentence.raw))], {doubt})

        waiting = [sentence for sentence in waiting if sentence not in choices]
        drafts, n_best = self.drafter.drafts(waiting), self.drafter.n_best
        if self.glossary:
            TermPlacer(self.glossary, self.drafter, self.placer).apply(drafts)
        texts = iter(self.placer.finished([(d.sentence, one.text) for d in drafts for one, _ in d.candidates[:n_best]]))
        for sentence, draft in zip(waiting, drafts, strict=True):
            kept = draft.candidates[:n_best]
            ranked = [(one.is_copy or any(faults), replace(one, text=next(texts))) for one, faults in kept]
            choices[sentence] = Choices(ranked, draft.doubts)
        return [choices[sentence] for sentence in sentences]

    def joined(self, layout: Layout | Result, sentences: list[Choices]) -> Result:
        """The best combinations of the sentences' candidates."""
        if isinstance(layout, Result):
            return layout
        best: list[tuple[int, float, tuple[Hypothesis, ...]]] = [(0, 0.0, ())]
        for choices in sentences:
            longer = [
                (n + bad, cost + _cost(one), (*some, one)) for n, cost, some in best for bad, one in choices.ranked
            ]
            best = sorted(longer, key=lambda entry: entry[:2])[: self.drafter.n_best]
        return Result(
            [_whole(layout.filled([one.text for one in some]), some, self.weights) for *_, some in best],
            {doubt for choices in sentences for doubt in choices.doubts},
            [(sentence.raw, one.text) for sentence, one in zip(layout.sentences, best[0][2], strict=True)],
            sum(choices.is_recalled for choices in sentences),
        )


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
