"""Scoring `translate` against the bare decoder, and turning off each rule of the text layer that does harm."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import Pair
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.reranker import Beams
from hf_dual.evaluation.measures import Measure, Output
from hf_dual.evaluation.systems import by_direction
from hf_dual.models.pair import DualModel
from hf_dual.runtime.processes import map_shared
from hf_dual.text.candidates import Drafter
from hf_dual.text.rules import Rule
from hf_dual.text.translator import LineTranslator

_MOST_SENTENCES = 400
_FEWEST_HARMED = 3  # lines more than a rule has helped, or else its loss is chance
_CHRF = Measure("chrf")


class _RememberingDrafter(Drafter):
    """A rule changes few sentences, so the translators with and without it search each of the others once."""

    found: dict[tuple[str, int | None], Any]

    def best(self, sentences: list[str]) -> Beams:
        return self._remembered(super().best, sentences, None)

    def every(self, sentences: list[str], no_repeat: int = 0) -> Beams:
        return self._remembered(partial(super().every, no_repeat=no_repeat), sentences, no_repeat)

    def _remembered(self, searching: Callable[[list[str]], Beams], sentences: list[str], kind: int | None) -> Beams:
        if new := [text for text in sentences if (text, kind) not in self.found]:
            self.found.update(zip(((text, kind) for text in new), searching(new), strict=True))
        return [self.found[text, kind] for text in sentences]


class Trial:
    """Translates some lines into `tgt_lang`: bare, or through the text layer with some of its rules off."""

    def __init__(self, pair: DualModel, tgt_lang: str, lines: Sequence[str], engine: EngineChoice) -> None:
        self.pair, self.tgt_lang, self.lines, self._found = pair, tgt_lang, lines, dict[Any, Any]()
        self._options = asdict(engine)

    def bare(self) -> list[str]:
        return [beam[0].text for beam in map_shared(lambda some: self._drafter(()).best(list(some)), self.lines)]

    def translated(self, rules_off: Sequence[str]) -> list[str]:
        translator = LineTranslator(self.pair, self.tgt_lang, **self._options)
        translator.drafter = self._drafter(rules_off)
        return list(map_shared(lambda some: [one.text for one in translator.translate(some)], self.lines))

    def _drafter(self, rules_off: Sequence[str]) -> Drafter:
        drafter = _RememberingDrafter(self.pair, self.tgt_lang, rules_off, **self._options)
        drafter.found = self._found
        return drafter


def check_rules(pair: DualModel, validation: Sequence[Pair], engine: EngineChoice, measure: Measure) -> list[str]:
    """Put the rules that lose into the pair's config. One that is off stays so unless it wins.

    Gives a sentence about each direction.
    """
    findings, stored = [], {}
    for direction, sources, references in by_direction(pair, evenly_spaced(validation, _MOST_SENTENCES)):
        trial, off = Trial(pair, direction.target_lang, sources, engine), list[str]()
        was_off = pair.config.rules_off.get(direction.label, ())
        bare = Output(direction.target_lang, sources, references, trial.bare())
        best = with_all = replace(bare, translations=trial.translated(off))
        for rule in Rule:
            without = replace(bare, translations=trial.translated([*off, rule]))
            if _is_better(without, best, measure) or (rule in was_off and not _is_better(best, without, measure)):
                best, off = without, [*off, rule.value]

        finding = (
            f"Into {direction.target_lang}, translate has {measure.score(with_all):.2f} {measure.label} on "
            f"{len(sources):,} validation lines, and the bare decoder {measure.score(bare):.2f}."
        )
        if off:
            stored[direction.label] = off
            finding += (
                f" Its rules for {' and '.join(off)} did harm and are off, which gives {measure.score(best):.2f}."
            )
        findings.append(finding)
    pair.config.rules_off = stored
    return findings


def _is_better(first: Output, second: Output, measure: Measure) -> bool:
    if first == second or measure.sign * (measure.score(first) - measure.score(second)) <= 0:
        return False
    ours, theirs = (_CHRF.from_statistics(_CHRF.statistics(output)) for output in (first, second))
    return bool(np.sign(ours - theirs).sum() >= _FEWEST_HARMED)
