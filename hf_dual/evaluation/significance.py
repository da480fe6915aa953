"""Systems side by side, with confidence intervals and p-values, and what those say in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from hf_dual.evaluation.measures import DEFAULT_METRICS, Figure, Measure, load_measures
from hf_dual.evaluation.systems import DUAL_INFERENCE, LEXICON, PHRASE_TABLE, System, Uncertainty

RESAMPLES, LEVEL = 1000, 0.05
_MOST_DRAWS = 10**7  # sacrebleu holds all resamples at once, so a very large test set gets fewer
FEWEST_SENTENCES = 30  # below this, resampling understates the noise, so there are no p-values


@dataclass(frozen=True)
class Comparison:
    """Systems on one test set, each with its uncertainty against the `baseline`."""

    systems: list[System]
    baseline: str
    resamples: int
    measures: list[Measure]  # that were asked for
    figures: list[dict[str, dict[str, Figure]]]  # for each system, by direction and metric; BLEU and chrF always

    def without_phrase_tables(self) -> "Comparison":
        kept = [number for number, system in enumerate(self.systems) if not system.has_phrase_table]
        return replace(self, systems=[self.systems[n] for n in kept], figures=[self.figures[n] for n in kept])

    def as_json(self) -> dict[str, object]:
        systems: list[Any] = [system.as_json() for system in self.systems]
        for system, figures in zip(systems, self.figures, strict=True):
            for direction, name, figure in ((way, *entry) for way in figures for entry in figures[way].items()):
                system["scores"][direction] |= {name: figure.score, f"{name}_signature": figure.signature}
                system["uncertainty"][direction] |= {f"{name}_ci": figure.ci, f"{name}_p": figure.p}
        return {"baseline": self.baseline, "bootstrap_resamples": self.resamples, "systems": systems}


def compare(systems: Sequence[System], baseline: System, metrics: Sequence[str] | None = None) -> Comparison:
    order, measures = [baseline, *(system for system in systems if system is not baseline)], load_measures(metrics)
    rows: dict[int, dict[str, dict[str, Figure]]] = {id(one): {way: {} for way in baseline.scores} for one in order}
    for direction in baseline.scores:
        for measure in dict.fromkeys([*load_measures(DEFAULT_METRICS), *measures]):
            column = measure.compare([system.outputs[direction] for system in order], _resamples(baseline))
            for system, figure in zip(order, column, strict=True):
                is_enough = len(system.outputs[direction].references) >= FEWEST_SENTENCES
                rows[id(system)][direction][measure.name] = figure if is_enough else figure._replace(p=None)
    figures = [rows[id(system)] for system in systems]
    tested = [
        replace(system, uncertainty={way: _uncertainty(own[way]["bleu"], own[way]["chrf"]) for way in own})
        for system, own in zip(systems, figures, strict=True)
    ]
    return Comparison(tested, baseline.name, _resamples(baseline), measures, figures)


def _uncertainty(bleu: Figure, chrf: Figure) -> Uncertainty:
    return Uncertainty(bleu.ci, bleu.p, chrf.ci, chrf.p)


def verdicts(control: System, rows: Sequence[System]) -> list[str]:
    """For each direction one sentence: what a pair's training added to its control, and each of its `rows` to that."""
    sentences = []
    for direction in control.scores:
        effects = [f"{rows[0].name} {_effect(control, rows[0], direction, 'against the control')}"]
        parts = {
            after.adds: _effect(before, after, direction, "on top of that")
            for before, after in pairwise(rows)
            if after.weights[direction] != before.weights[direction]
        }
        effects += [f"the {LEXICON} {parts[LEXICON]}"] if LEXICON in parts else []
        effects.append(f"{DUAL_INFERENCE} {parts.get(DUAL_INFERENCE, 'was left off')}")
        effects += [f"the {PHRASE_TABLE} {parts[PHRASE_TABLE]}"] if PHRASE_TABLE in parts else []
        sentences.append(f"{direction}: {', '.join(effects[:-1])}, and {effects[-1]}.")
    return sentences


def _effect(before: System, after: System, direction: str, where: str) -> str:
    change = round(after.scores[direction].bleu - before.scores[direction].bleu, 2)
    (bleu,) = load_measures(["bleu"])
    p = bleu.compare([before.outputs[direction], after.outputs[direction]], _resamples(before))[1].p
    assert p is not None
    if len(before.outputs[direction].references) < FEWEST_SENTENCES:
        judgement = "too few sentences to call it significant"
    else:
        judgement = f"{'significant' if p < LEVEL else 'not significant'}, p = {p:.3f}"
    return f"{'lost' if change < 0 else 'added'} {abs(change):.2f} BLEU {where} ({judgement})"


def _resamples(system: System) -> int:
    sentences = len(next(iter(system.outputs.values())).references)
    return min(RESAMPLES, max(200, _MOST_DRAWS // sentences))
