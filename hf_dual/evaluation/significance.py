"""Systems side by side, with confidence intervals and p-values, and what those say in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from hf_dual.evaluation.metrics import BLEU, CHRF, Figure, Metric, load_metrics
from hf_dual.evaluation.systems import DUAL_INFERENCE, LEXICON, PHRASE_TABLE, System

RESAMPLES, LEVEL = 1000, 0.05
_MOST_DRAWS = 10**7  # sacrebleu holds all resamples at once, so a very large test set gets fewer
FEWEST_SENTENCES = 30  # below this, resampling understates the noise, so there are no p-values


@dataclass(frozen=True)
class Comparison:
    """Systems on one test set, each with its uncertainty against the `baseline`."""

    systems: list[System]
    baseline: str
    resamples: int
    measures: list[Metric]  # that were asked for
    figures: list[dict[str, dict[str, Figure]]]  # for each system, by direction and metric; BLEU and chrF always

    def without_phrase_tables(self) -> "Comparison":
        kept = [number for number, system in enumerate(self.systems) if not system.has_phrase_table]
        return replace(self, systems=[self.systems[n] for n in kept], figures=[self.figures[n] for n in kept])

    def as_json(self) -> dict[str, object]:
        systems: list[Any] = [system.as_json() | {"scores": {}, "uncertainty": {}} for system in self.systems]
        for system, figures in zip(systems, self.figures, strict=True):
            for way, name, figure in ((own, *entry) for own in figures for entry in figures[own].items()):
                system["scores"].setdefault(way, {}).update({name: figure.score, f"{name}_signature": figure.signature})
                system["uncertainty"].setdefault(way, {}).update({f"{name}_ci": figure.ci, f"{name}_p": figure.p})
        return {"baseline": self.baseline, "bootstrap_resamples": self.resamples, "systems": systems}


def compare(systems: Sequence[System], baseline: System, metrics: Sequence[str] | None = None) -> Comparison:
    order, chosen = [baseline, *(system for system in systems if system is not baseline)], load_metrics(metrics)
    rows: dict[int, dict[str, dict[str, Figure]]] = {
        id(entry): {way: {} for way in baseline.outputs} for entry in order
    }
    for direction in baseline.outputs:
        for metric in dict.fromkeys([BLEU, CHRF, *chosen]):
            column = metric.compare([system.outputs[direction] for system in order], _resamples(baseline))
            for system, figure in zip(order, column, strict=True):
                is_enough = len(system.outputs[direction].references) >= FEWEST_SENTENCES
                rows[id(system)][direction][metric.name] = figure if is_enough else figure._replace(p=None)
    return Comparison(list(systems), baseline.name, _resamples(baseline), chosen, [rows[id(own)] for own in systems])


def verdicts(control: System, rows: Sequence[System]) -> list[str]:
    """For each direction one sentence: what a model's training added to its control, and each of its `rows` to that."""
    sentences = []
    for direction in control.outputs:
        effects = [f"{rows[0].name} {_effect(control, rows[0], direction, 'against the control')}"]
        parts = {
            after.adds: _effect(before, after, direction, "on top of that")
            for before, after in pairwise(rows)
            if after.rankers[direction] != before.rankers[direction]
        }
        effects += [f"the {LEXICON} {parts[LEXICON]}"] if LEXICON in parts else []
        effects.append(f"{DUAL_INFERENCE} {parts.get(DUAL_INFERENCE, 'was left off')}")
        effects += [f"the {PHRASE_TABLE} {parts[PHRASE_TABLE]}"] if PHRASE_TABLE in parts else []
        sentences.append(f"{direction}: {', '.join(effects[:-1])}, and {effects[-1]}.")
    return sentences


def part_verdicts(part: str, control: Sequence[System], rows: Sequence[System]) -> list[str]:
    """For each direction one sentence: what a part added to the `control` that lacks it alone."""
    sentences = []
    for direction in rows[0].outputs:
        effects = [_effect(control[0], rows[0], direction, "by plain beam search")]
        if control[1:] or rows[1:]:
            effects.append(_effect(control[-1], rows[-1], direction, "with all of decoding"))
        sentences.append(f"{direction}: the part {part} {', and '.join(effects)}.")
    return sentences


def _effect(before: System, after: System, direction: str, where: str) -> str:
    old, new = BLEU.compare([before.outputs[direction], after.outputs[direction]], _resamples(before))
    change, p = round(new.score - old.score, 2), new.p or 0.0
    if len(before.outputs[direction].references) < FEWEST_SENTENCES:
        judgement = "too few sentences to call it significant"
    else:
        judgement = f"{'significant' if p < LEVEL else 'not significant'}, p = {p:.3f}"
    return f"{'lost' if change < 0 else 'added'} {abs(change):.2f} BLEU {where} ({judgement})"


def _resamples(system: System) -> int:
    sentences = len(next(iter(system.outputs.values())).references)
    return min(RESAMPLES, max(200, _MOST_DRAWS // sentences))
