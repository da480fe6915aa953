"""A run that was given models never hands back worse ones.

Each stage keeps its starting weights if none beats them, but it judges by greedy search. This judges the two as
they would be shipped.
"""

from statistics import fmean
from typing import NamedTuple

from hf_dual.dual_model.model import DualModel
from hf_dual.engines.choice import open_engines
from hf_dual.evaluation.metrics import load_metrics
from hf_dual.evaluation.systems import evaluate_model
from hf_dual.stages.run import Run

START = "starting model"


class Fallback(NamedTuple):
    pair: DualModel
    note: str


def better_start(run: Run, final: DualModel, name: str) -> Fallback | None:
    """The model that the run started from, if it validates better than `final`, and the user has set no other rule."""
    if not ((start := run.starting_model) and run.plan.may_keep_start):
        return None
    if run.corpora.start_knows_validation:  # it would win by its memory
        return None
    if start.lms and start.lms != final.lms:  # it keeps the new ones that were asked for, which its weights do not suit
        start = start.with_language_models([])
    start, metric = start.with_language_models(final.lms), load_metrics(run.arguments.metrics)[0]

    def score(title: str, model: DualModel) -> float:
        shipped = evaluate_model(title, open_engines(model, run.engine), run.corpora.validation)[-1]
        return fmean(map(metric.score, shipped.outputs.values()))

    before, after = score(START, start), score(name, final)
    if metric.sign * after >= metric.sign * before:
        return None
    note = (
        f"The {START} was saved in place of {name}, since it is better on the validation set: "
        f"{before:.2f} against {after:.2f} {metric.label}, as the mean of both directions."
    )
    return Fallback(start, note)
