"""Where in a translation a stretch of its source has gone, by asking both directions.

Without that stretch in the source, the words that translate it lose their probability. And without those words in the
translation, the reverse model can no longer give the stretch back. This takes only log-probabilities, so it works with
any model, also one that has never seen markup.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_dual.data.languages import parse_tag
from hf_dual.data.word_boundaries import are_word_edges
from hf_dual.data.words import Words, is_mark, split_words
from hf_dual.decoding.word_scores import WordScorer
from hf_dual.models.base import BaseDualModel
from hf_dual.text.reading import Range
from hf_dual.text.sentence import Mark, Sentence

_RESCORED, _LISTED = 5, 200  # of the best ranges by the forward model, so many get the reverse model's opinion
_NATS, _BAR = 3.0, 0.4  # a loss of so many nats counts 63% of the most, and a word must lose more than the bar
_LENGTH_WEIGHT, _DISTANCE_WEIGHT, _EDGE_WEIGHT, _REVERSE_WEIGHT = 0.5, 0.5, 0.5, 1.0
_CUT_WORD_COST = 1000.0


class Question(NamedTuple):
    source: Words
    target: Words
    stretch: Range


def relative_position(question: Question) -> Range:
    """As far into the target's words as the stretch is into the source's."""
    scale = len(question.target) / max(1, len(question.source))
    start, end = (round(scale * index) for index in question.stretch)
    return (start := min(start, max(0, len(question.target) - 1))), min(max(end, start + 1), len(question.target))


class Placer:
    def __init__(self, model: BaseDualModel, tgt_lang: str) -> None:
        self.forward, self.reverse = map(WordScorer, model.translators(tgt_lang))
        language = parse_tag(self.forward.direction.target_lang)
        self._capitals = {ord("i"): "İ"} if language and language.language in ("tr", "az") else {}
        self._has_capitals = model.conventions(self.forward.direction.target_lang).has_capitals

    def finished(self, rows: Sequence[tuple[Sentence, str]]) -> list[str]:
        """Each translation with its sentence's markup and capitals."""
        placed = iter(self.placed(self._shouted([row for row in rows if row[1] != row[0].text])))
        return [sentence.raw if text == sentence.text else next(placed) for sentence, text in rows]

    def _shouted(self, rows: Sequence[tuple[Sentence, str]]) -> list[tuple[Sentence, str]]:
        if not self._has_capitals:
            return list(rows)
        targets = [split_words(text) if sentence.shouted else [text] for sentence, text in rows]
        asked = [
            Question(sentence.words, target, stretch)
            for (sentence, _), target in zip(rows, targets, strict=True)
            for stretch in sentence.shouted
        ]
        for question, ((start, end), *_) in zip(asked, self.locate(asked), strict=True):
            question.target[start:end] = map(self._in_capitals, question.target[start:end])
        return [(sentence, "".join(target)) for (sentence, _), target in zip(rows, targets, strict=True)]

    def _in_capitals(self, word: str) -> str:
        """Georgian has capitals that running text never uses, and its letters are their own title case."""
        return "".join(
            character if character.title() == character else character.upper()
            for character in word.translate(self._capitals)
        )

    def placed(self, rows: Sequence[tuple[Sentence, str]]) -> list[str]:
        targets = [split_words(translation) if sentence.root.children else [] for sentence, translation in rows]
        asked = [
            {mark: Question(sentence.words, target, _anchor(mark, sentence.words)) for mark in sentence.root.walk()}
            for (sentence, _), target in zip(rows, targets, strict=True)
        ]
        answers = iter(self.locate([question for questions in asked for question in questions.values()]))
        texts = []
        for (sentence, translation), target, questions in zip(rows, targets, asked, strict=True):
            options = {mark: _places(mark, question, next(answers)) for mark, question in questions.items()}
            texts.append(sentence.finished(translation, _arranged(sentence.root, (0, len(target)), options)))
        return texts

    def locate(self, questions: Sequence[Question]) -> list[list[Range]]:
        """For each, ranges of the target's words, the most likely first."""
        answers = {index: [found] for index, question in enumerate(questions) if (found := _evident(question))}
        asked = {index: question for index, question in enumerate(questions) if index not in answers}
        losses = _losses(
            self.forward, [(question.source, question.stretch, question.target) for question in asked.values()]
        )
        ranked = {index: _by_forward(asked[index], loss) for index, loss in zip(asked, losses, strict=True)}
        tried = [(index, place) for index in asked for place in list(ranked[index])[:_RESCORED]]
        losses = _losses(self.reverse, [(asked[index].target, place, asked[index].source) for index, place in tried])
        rescored: dict[int, dict[Range, float]] = {index: {} for index in asked}
        for (index, place), loss in zip(tried, losses, strict=True):
            inside = np.nan_to_num(loss[slice(*asked[index].stretch)])
            outside = np.nan_to_num(np.delete(loss, range(*asked[index].stretch)))
            rescored[index][place] = ranked[index][place] + _REVERSE_WEIGHT * (inside.sum() - outside.sum())
        for index, scores in rescored.items():
            answers[index] = [*sorted(scores, key=lambda place: -scores[place]), *list(ranked[index])[_RESCORED:]]
        return [answers[index] for index in range(len(questions))]


def _losses(scorer: WordScorer, rows: Sequence[tuple[Words, Range, Words]]) -> list[np.ndarray]:
    """From 0 to 1, how much each written word suffers when a range of the given words is left out."""
    whole = scorer.score([("".join(given), written) for given, _, written in rows])
    fitting = [row for row, scores in zip(rows, whole, strict=True) if not np.isnan(scores[0])]
    cut = iter(scorer.score([(_without(given, *gap), written) for given, gap, written in fitting]))
    drops = (scores if np.isnan(scores[0]) else scores - next(cut) for scores in whole)
    return [1 - np.exp(-np.maximum(drop, 0)[:-1] / _NATS) for drop in drops]


def _without(words: Words, start: int, end: int) -> str:
    return "".join(words[:start] + words[end:]).strip()


def _evident(question: Question) -> Range | None:
    """A stretch that is everything, or whose very words stand once in the target, needs no model."""
    source, target, (start, end) = question
    if not target or end - start == len(source):
        return 0, len(target)
    wanted, words = ([word.strip().casefold() for word in side] for side in (source[start:end], target))
    found = [at for at in range(len(words)) if words[at : at + len(wanted)] == wanted]
    return (found[0], found[0] + len(wanted)) if len(found) == 1 else None


def _by_forward(question: Question, loss: np.ndarray) -> dict[Range, float]:
    """The best ranges first. They hold the words that suffer, and are like the stretch in length, place and ends."""
    source, target, (start, end) = question
    if np.isnan(loss).any():  # too long for the model
        return {relative_position(question): 0.0}
    first, last = np.triu_indices(len(target))
    gains = np.cumsum([0, *(loss - _BAR)])
    x, y = (np.cumsum([0, *map(len, side)]) / sum(map(len, side)) for side in (source, target))
    marks = np.array([is_mark(word) for word in target])
    odd_ends = (marks[first] != is_mark(source[start])).astype(int) + (marks[last] != is_mark(source[end - 1]))
    scores = gains[last + 1] - gains[first] - _EDGE_WEIGHT * odd_ends
    scores -= _LENGTH_WEIGHT * (end - start) ** 0.5 * np.abs(np.log((y[last + 1] - y[first]) / (x[end] - x[start])))
    is_inside = ~np.array(are_word_edges(target))
    scores -= _CUT_WORD_COST * (is_inside[first] | is_inside[last + 1])
    scores -= _DISTANCE_WEIGHT * (np.abs(y[first] - x[start]) + np.abs(y[last + 1] - x[end]))
    return {(int(first[at]), int(last[at]) + 1): scores[at] for at in np.argsort(-scores, kind="stable")[:_LISTED]}


def _anchor(mark: Mark, source: Words) -> Range:
    """An element's words. A point goes with the word beside it, or at either end of the sentence with all words."""
    start, end = mark.source
    if mark.closing:
        return start, end
    if start == 0 or all(map(is_mark, source[start:])):
        return 0, len(source)
    return (start, start + 1) if mark.space_before and not is_mark(source[start]) else (start - 1, start)


def _places(mark: Mark, question: Question, found: list[Range]) -> list[Range]:
    if mark.closing:
        return found
    source, target, stretch = question
    if (at := mark.source[0]) and stretch == (0, len(source)):  # at the end, or before the closing punctuation
        last_word = max((index + 1 for index, word in enumerate(target) if not is_mark(word)), default=0)
        return [(last_word, last_word) if at < len(source) else (len(target), len(target))]
    return [(start, start) if stretch[0] == at else (end, end) for start, end in found]


def _arranged(parent: Mark, room: Range, options: dict[Mark, list[Range]]) -> dict[Mark, Range]:
    """Each mark's best place within its parent's that is free of its siblings, so the tags stay well-formed."""
    places, gaps = {}, [room]
    for mark in sorted(parent.children, key=lambda mark: not mark.closing):
        wanted = [room] if mark.source == parent.source else options[mark]
        fitting = ((gap, place) for place in wanted for gap in gaps if gap[0] <= place[0] and place[1] <= gap[1])
        if not (choice := next(fitting, None)):  # what is left of its first choice, in the nearest gap
            gap = max(gaps, key=lambda gap: min(gap[1], wanted[0][1]) - max(gap[0], wanted[0][0]))
            choice = gap, (min(max(wanted[0][0], gap[0]), gap[1]), min(max(wanted[0][1], gap[0]), gap[1]))
        gap, places[mark] = choice
        gaps[gaps.index(gap) : gaps.index(gap) + 1] = (gap[0], places[mark][0]), (places[mark][1], gap[1])
        gaps = list(dict.fromkeys(gaps))  # each point at a word's edge leaves the same empty gap
        places |= _arranged(mark, places[mark], options)
    return places
