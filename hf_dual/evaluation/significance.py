"""Confidence intervals and p-values from sacrebleu's paired bootstrap (Koehn 2004), and what they say in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from hf_dual.evaluation.metrics import bleu_metric
from hf_dual.evaluation.systems import System, Uncertainty

RESAMPLES, LEVEL = 1000, 0.05
_MOST_DRAWS = 10**7  # sacrebleu holds all resamples at once, so a very large test set gets fewer
_FEWEST_SENTENCES = 30  # below this, resampling understates the noise


@dataclass(frozen=True)
class Comparison:
    """Systems on one test set, each with its uncertainty against the `baseline`."""

    systems: list[System]
    baseline: str
    resamples: int

    def as_json(self) -> dict[str, object]:
        systems = [system.as_json() for system in self.systems]
        return {"baseline": self.baseline, "bootstrap_resamples": self.resamples, "systems": systems}


def compare(systems: Sequence[System], baseline: System) -> Comparison:
    order = [baseline, *(system for system in systems if system is not baseline)]
    columns = {direction: _paired_test(order, direction) for direction in baseline.scores}
    rows = {id(system): {way: columns[way][row] for way in columns} for row, system in enumerate(order)}
    tested = [replace(system, uncertainty=rows[id(system)]) for system in systems]
    return Comparison(tested, baseline.name, _resamples(baseline))


def verdicts(control: System, trained: System, reranked: System | None) -> list[str]:
    """For each direction one sentence: what `trained` added to its control, and what dual inference added to that."""
    sentences = []
    for direction in control.scores:
        inference = "was left off"
        if reranked and reranked.weights[direction]:
            inference = _effect(trained, reranked, direction, "on top of that")
        training = _effect(control, trained, direction, "against the control")
        sentences.append(f"{direction}: {trained.name} {training}, and dual inference {inference}.")
    return sentences


def _effect(before: System, after: System, direction: str, where: str) -> str:
    change = round(after.scores[direction].bleu - before.scores[direction].bleu, 2)
    p = _paired_test([before, after], direction)[1].bleu_p
    assert p is not None
    if len(before.outputs[direction].references) < _FEWEST_SENTENCES:
        judgement = "too few sentences to call it significant"
    else:
        judgement = f"{'significant' if p < LEVEL else 'not significant'}, p = {p:.3f}"
    return f"{'lost' if change < 0 else 'added'} {abs(change):.2f} BLEU {where} ({judgement})"


def _resamples(system: System) -> int:
    sentences = len(next(iter(system.outputs.values())).references)
    return min(RESAMPLES, max(200, _MOST_DRAWS // sentences))


def _paired_test(systems: Sequence[System], direction: str) -> list[Uncertainty]:
    """Each system against the first."""
    outputs = [system.outputs[direction] for system in systems]
    references = outputs[0].references
    metrics = {"bleu": bleu_metric(outputs[0].lang, references), "chrf": CHRF(references=[references])}
    named: list[Any] = [(str(number), output.translations) for number, output in enumerate(outputs)]
    _, results = PairedTest(named, metrics, None, test_type="bs", n_samples=_resamples(systems[0]))()
    _, *columns = results.values()

    def figures(result: Any, first: Any) -> tuple[float, float | None]:
        if result is first:
            return float(result.ci), None
        # Between equal outputs no resample exceeds the difference of 0, which sacrebleu reports as p = 0.001.
        return float(result.ci), 1.0 if result.score == first.score else float(result.p_value)

    bleu, chrf = ([figures(result, column[0]) for result in column] for column in columns)
    return [Uncertainty(*of_bleu, *of_chrf) for of_bleu, of_chrf in zip(bleu, chrf, strict=True)]
