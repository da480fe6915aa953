"""From lines to their translations: what the command, the pipeline and the documents all call."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from hf_dual.data.request import NO_CONTEXT, Context, SentencePair
from hf_dual.data.spans import SpanFinder
from hf_dual.decoding.candidates import Candidate
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import Ranker
from hf_dual.models.base import BaseDualModel
from hf_dual.text.doubts import Doubt
from hf_dual.text.inflection import Inflection
from hf_dual.text.language import LanguageJudge
from hf_dual.text.layout import Layout, lay_out
from hf_dual.text.memory import Memory
from hf_dual.text.messages import MessageLayout, lay_out_message
from hf_dual.text.placement import Placer
from hf_dual.text.resources import open_glossary, open_memory
from hf_dual.text.rules import Rule
from hf_dual.text.sentence import Sentence
from hf_dual.text.sentence_translator import SentenceTranslation, SentenceTranslator
from hf_dual.text.terms import TermPlacer


class Line(NamedTuple):
    text: str
    has_markup: bool = True  # or else what looks like a tag or an entity is a word to be kept
    context: Context = NO_CONTEXT
    is_label: bool = False  # whether it may be a menu's entry, with an access key

    @classmethod
    def of(cls, line: "str | Line") -> "Line":
        return cls(line) if isinstance(line, str) else line


class LineTranslation(NamedTuple):
    """Of a line."""

    ranked: list[Candidate]  # its best translation, or up to `n_best` of them with their scores
    doubts: set[str]
    sentences: list[SentencePair]  # each with its best translation
    recalled: int  # how many of them the memory has translated

    @property
    def text(self) -> str:
        return self.ranked[0].text

    @property
    def is_from_memory(self) -> bool:
        return self.recalled == len(self.sentences) > 0


Plan = Layout | MessageLayout | LineTranslation  # of a line: its sentences, or what the memory has for all of it


def waiting_in(plan: Plan) -> list[Sentence]:
    return [] if isinstance(plan, LineTranslation) else plan.sentences


class LineTranslator:
    """By default, the `rules_off` are those that the model has turned off."""

    def __init__(
        self,
        decoder: Decoder,
        split: bool = True,
        protect: str | Iterable[str] = (),
        glossary: Any = None,
        memory: Any = None,
        rules_off: Collection[str] | None = None,
    ) -> None:
        model, tgt_lang, direction = decoder.model, decoder.tgt_lang, decoder.forward
        self.rules_off = model.config.rules_off.get(direction.label, ()) if rules_off is None else rules_off
        self.sentences = SentenceTranslator(decoder, self.rules_off)
        self.decoder, self.split, self.finder = self.sentences.decoder, split, SpanFinder(protect or ())
        self.languages, self.judge = (direction.source_lang, direction.target_lang), LanguageJudge(model, tgt_lang)
        self.placer, self._target = Placer(model, tgt_lang), model.conventions(direction.target_lang)
        self._source_words = Inflection(direction.source_lang, direction.lexicon.counts if direction.lexicon else ())
        opening = self.judge, model.config.is_forward(tgt_lang)
        self.glossary = None if glossary is None else open_glossary(glossary, *opening)
        self.memory = None if memory is None else open_memory(memory, *opening, self.sentences.checker.numbers)

    @classmethod
    def open(cls, model: BaseDualModel, tgt_lang: str, no_split: bool = False, **options: Any) -> "LineTranslator":
        """The `options` are `protect`, `glossary`, `memory`, and those of `Decoder.open`."""
        own = {name: options.pop(name) for name in ("protect", "glossary", "memory") if name in options}
        return cls(Decoder.open(model, tgt_lang, **options), not no_split, **own)

    def translate(self, lines: Sequence[str | Line]) -> list[LineTranslation]:
        plans = self.plans(lines)
        by_line = [*map(waiting_in, plans)]
        translations = iter(self.translate_sentences([sentence for some in by_line for sentence in some]))
        return [
            self.joined(plan, list(islice(translations, len(some)))) for plan, some in zip(plans, by_line, strict=True)
        ]

    def plans(self, lines: Sequence[str | Line]) -> list[Plan]:
        rows = list(map(Line.of, lines))
        recalled = {row: self._recalled_line(self.memory, *row[:3]) for row in rows} if self.memory else {}
        return [recalled.get(row) or self._planned(row) for row in rows]

    def _planned(self, line: Line) -> Plan:
        laid_out = partial(self.layout, has_markup=line.has_markup, split=self.split)
        is_word = self._source_words.exists if line.is_label else None
        layout = lay_out_message(line.text, laid_out, is_word) if line.has_markup else laid_out(line.text)
        if not layout:
            return LineTranslation([Candidate(line.text)], {Doubt.UNFIT}, [], recalled=0)
        for sentence in layout.sentences:
            sentence.context = line.context
        return layout

    def layout(self, line: str, has_markup: bool = True, split: bool = True) -> Layout:
        return lay_out(line, self.languages[0], self.finder, split, self.sentences.reader, has_markup, self._target)

    def _recalled_line(self, memory: Memory, line: str, has_markup: bool, context: Context) -> LineTranslation | None:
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
        return LineTranslation([Candidate(text)], set(), [(line, text)], recalled=1)

    def _recalled(self, memory: Memory, sentences: list[Sentence]) -> dict[Sentence, SentenceTranslation]:
        texts = {unit: unit.as_markup(text) for unit in sentences if (text := memory.recall(unit.raw, unit.context))}
        bare = [
            (unit, text)
            for unit in sentences
            if unit not in texts and (text := memory.recall_words(unit, unit.context))
        ]
        texts |= zip((sentence for sentence, _ in bare), self.placer.placed(bare), strict=True)
        return {
            sentence: SentenceTranslation(sentence, [Candidate(text)], is_from_memory=True)
            for sentence, text in texts.items()
        }

    def translate_sentences(self, sentences: list[Sentence]) -> list[SentenceTranslation]:
        translations = self._recalled(self.memory, sentences) if self.memory else {}
        waiting = [sentence for sentence in sentences if sentence not in translations]
        words = [sentence.without_names(sentence.text) for sentence in waiting]
        are_done = [False] * len(words) if Rule.LANGUAGE in self.rules_off else self.judge.are_translated(words)
        for sentence, text, is_done in zip(waiting, words, are_done, strict=True):
            if is_done or (sentence.has_unreadable_words and not any(map(str.isalpha, text))):
                doubt = Doubt.TRANSLATED if is_done else Doubt.UNREADABLE
                translations[sentence] = SentenceTranslation(sentence, [Candidate(sentence.raw)], {doubt})

        waiting = [sentence for sentence in waiting if sentence not in translations]
        translated = self.sentences.translate(waiting)
        if self.glossary:
            TermPlacer(self.glossary, self.sentences, self.placer).apply(translated)
        kept = [(own, own.candidates[: self.decoder.n_best or 1]) for own in translated]
        texts = iter(
            self.placer.finished(
                [(own.sentence, candidate.text) for own, candidates in kept for candidate in candidates]
            )
        )
        for sentence, (translation, candidates) in zip(waiting, kept, strict=True):
            translation.candidates = [replace(candidate, text=next(texts)) for candidate in candidates]
            translations[sentence] = translation
        return [translations[sentence] for sentence in sentences]

    def joined(self, layout: Plan, sentences: list[SentenceTranslation]) -> LineTranslation:
        """The best combinations of the sentences' candidates."""
        if isinstance(layout, LineTranslation):
            return layout
        best: list[tuple[int, float, tuple[Candidate, ...]]] = [(0, 0.0, ())]
        ranker = self.decoder.ranker
        for translations in sentences:
            costs = [
                (any(ranker.violations(candidate)), _cost(candidate), candidate)
                for candidate in translations.candidates
            ]
            longer = [
                (n + is_bad, total + cost, (*some, candidate))
                for n, total, some in best
                for is_bad, cost, candidate in costs
            ]
            best = sorted(longer, key=lambda entry: entry[:2])[: self.decoder.n_best or 1]
        return LineTranslation(
            [_whole(layout.filled([candidate.text for candidate in some]), some, ranker) for *_, some in best],
            {doubt for translations in sentences for doubt in translations.doubts},
            [(sentence.raw, candidate.text) for sentence, candidate in zip(layout.sentences, best[0][2], strict=True)],
            sum(translations.is_from_memory for translations in sentences),
        )


def _cost(candidate: Candidate) -> float:
    return (candidate.beam_rank or 0) if candidate.score is None else -candidate.score


def _whole(text: str, parts: Sequence[Candidate], ranker: Ranker) -> Candidate:
    """Its features are the sums of the sentences', and its rank in the beam is their worst."""
    shared = [name for part in parts[:1] for name in part.features if all(name in own.features for own in parts)]
    features = {name: sum(part.features[name] for part in parts) for name in shared}
    rank = max((part.beam_rank or 0 for part in parts), default=0) or None
    whole = Candidate(text, features, rank, frozenset().union(*(part.violations for part in parts)))
    return ranker.scored(whole) if parts and all(part.score is not None for part in parts) else whole
