"""From lines to their translations: what `hf-dual translate` and the pipeline both call."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.reranker import Beams
from hf_dual.decoding.rules import Evidence, Hypothesis, Weights, choose_weights, dual_score
from hf_dual.decoding.translation import all_for, decide, helpers_of, search, translate
from hf_dual.models.pair import DualModel
from hf_dual.text.layout import Layout, lay_out
from hf_dual.text.loops import loops
from hf_dual.text.placement import Placer
from hf_dual.text.sentence import Sentence
from hf_dual.text.spans import SpanFinder

logger = logging.getLogger(__name__)

_BLOCKED = (3, 2, 1)  # the lengths of the token n-grams that may not repeat, in the order in which they are tried
_SUMMED = ("log_p_y_given_x", "log_p_x_given_y", "log_p_y", "score")


class LineTranslator:
    """The `options` are those of `translate`."""

    def __init__(
        self, pair: DualModel, tgt_lang: str, split: bool = True, protect: str | Iterable[str] = (), **options: Any
    ) -> None:
        translate(pair, [], tgt_lang, **options)  # a wrong option is reported now, not after the first input
        self.pair, self.tgt_lang, self.split, self.options = pair, tgt_lang, split, options
        self.finder, self.n_best = SpanFinder(protect or ()), options.get("n_best") or 1
        rule, engine = ("alpha", "lm_weight", "length_bonus", "dual"), ("engine", "compute_type", "batch_size")
        self.weights = choose_weights(pair, tgt_lang, **{name: options[name] for name in rule if name in options})
        self.engine = EngineChoice(**{name: options[name] for name in engine if name in options})
        self._placer = Placer(pair, tgt_lang, self.engine)
        self.looping_lines = 0  # so far, with a sentence of which every candidate looped

    def translate(self, lines: Sequence[str]) -> Beams:
        """For each line, its best translation, or up to `n_best` of them with their scores."""
        language = self.pair.translators(self.tgt_lang)[0].source_lang
        layouts = [lay_out(line, language, self.finder, self.split) for line in lines]
        sentences = [sentence for layout in layouts for sentence in layout.sentences]
        beams, blocked = self._candidates(sentences)  # which may take a sentence's stand-ins away
        rows = [(sentence, one) for sentence, beam in zip(sentences, beams, strict=True) for one in beam]
        finished: dict[Sentence, list[tuple[bool, Hypothesis]]] = {sentence: [] for sentence in sentences}
        for (sentence, one), text in zip(rows, self._placer.finished([(s, one.text) for s, one in rows]), strict=True):
            finished[sentence].append(
                (self.n_best > 1 and (one.is_copy or loops(sentence.text, one.text)), replace(one, text=text))
            )
        results, choices = [], enumerate(finished.values())
        for layout in layouts:
            own = dict(islice(choices, len(layout.sentences)))
            self.looping_lines += not blocked.isdisjoint(own)
            results.append(self._joined(layout, list(own.values())))
        return results

    def best(self, sentences: list[str]) -> Beams:
        """The `n_best` of each sentence as the model reads it, whether or not they are sound."""
        return translate(self.pair, sentences, self.tgt_lang, **self.options)

    def warn_of_loops(self) -> None:
        if self.looping_lines:
            logger.warning(
                f"In {self.looping_lines:,} lines every candidate repeated itself, so they were translated again with "
                "repetition blocked. Such text is unlike what the model has learnt from, so check those lines."
            )

    def _candidates(self, sentences: list[Sentence]) -> tuple[Beams, set[int]]:
        """Each sentence's `n_best`, and which of them needed repetition blocked.

        A sentence whose winner is sound, as nearly all are, is searched once. One of which no candidate keeps the
        stand-ins is replaced in the list by itself without them.
        """
        beams = self.best([one.text for one in sentences])

        def faults(index: int, hypothesis: Hypothesis) -> tuple[bool, bool]:
            return not sentences[index].is_kept_by(hypothesis.text), loops(sentences[index].text, hypothesis.text)

        def search_again(indices: list[int], no_repeat: int = 0) -> None:
            for index, beam in zip(indices, self._all([sentences[i].text for i in indices], no_repeat), strict=True):
                beams[index] = sorted(beam, key=lambda hypothesis: faults(index, hypothesis))

        doubtful = [index for index, beam in enumerate(beams) if any(any(faults(index, one)) for one in beam)]
        search_again(doubtful)
        lost = [index for index in doubtful if sentences[index].stand_ins and any(faults(index, beams[index][0]))]
        for index in lost:
            sentences[index] = sentences[index].without_stand_ins()
        search_again(lost)
        blocked = looping = [index for index in doubtful if any(faults(index, beams[index][0]))]
        for size in _BLOCKED:
            search_again(looping, size)
            looping = [index for index in looping if any(faults(index, beams[index][0]))]
        for index in doubtful:
            beams[index] = [one for one in beams[index] if sentences[index].is_kept_by(one.text)][: self.n_best]
        return beams, set(blocked)

    def _all(self, texts: list[str], no_repeat: int) -> Beams:
        if not texts:
            return []
        options: dict[str, Any] = {"keep": all_for(self.weights), "engine": self.engine, "no_repeat": no_repeat}
        options |= helpers_of(self.weights)
        return decide(search(self.pair, texts, self.tgt_lang, self.options.get("num_beams"), **options), self.weights)

    def _joined(self, layout: Layout, beams: list[list[tuple[bool, Hypothesis]]]) -> list[Hypothesis]:
        """The best combinations of the sentences' candidates, each of which comes with whether it is faulty."""
        best: list[tuple[int, float, tuple[Hypothesis, ...]]] = [(0, 0.0, ())]
        for beam in beams:
            longer = [(n + loop, cost + _cost(one), (*some, one)) for n, cost, some in best for loop, one in beam]
            best = sorted(longer, key=lambda entry: entry[:2])[: self.n_best]
        return [_whole(layout.filled([one.text for one in some]), some, self.weights) for *_, some in best]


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
