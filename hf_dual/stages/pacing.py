"""Keeping to `--time`. A trial batch gave the plan its size, and a rehearsal of real steps gives it its length."""

import logging
import math
import tempfile
import time
from typing import Any

from transformers import TrainerCallback

from hf_dual.dual_model.model import DualModel
from hf_dual.plan.flags import RecipeSettings
from hf_dual.plan.merging import CONTROLS
from hf_dual.plan.plan import make_plan, with_steps
from hf_dual.runtime.memory import parked
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.progress import in_words
from hf_dual.stages.fitting import training_data
from hf_dual.stages.phrases import phrase_tables, prepare_lexicons
from hf_dual.stages.run import Run, stage
from hf_dual.stages.time_limit import seconds_left
from hf_dual.stages.timing import scoring_seconds, stage_seconds, step_seconds, validation_seconds
from hf_dual.training.dual import DualSeq2SeqTrainer

logger = logging.getLogger(__name__)

_SHARE, _FEWEST, _MOST = 0.02, 6, 1000  # of the steps to come, that are rehearsed
_UNTIMED = 1 / 3  # of those; the first ones fill caches and compile kernels
_LEAST_FACTOR = 0.1  # a run that is late already should still end with a model
_CHECKPOINT_COST = 1.03


@stage
def pace(run: Run, pair: DualModel) -> None:
    """Under `--time`, give the stages after the warm start as many steps as the time that is left allows.

    It makes the lexicons and the phrase tables first, and then times some steps on a copy of the model, which it drops.
    The stored plan gets the new numbers. A run that has been resumed keeps those that it has.

    Args:
        run: From `start`.
        pair: The warm start, which is not changed.

    Example:
        >>> stages.pace(run, model)
    """
    limit, plan, speed = RecipeSettings(time=run.state.record.flags.get("time")).seconds, run.plan, run.inputs.speed
    steps = {name: own.max_steps for name, own in plan.stages.items() if CONTROLS.get(name, name) in CONTROLS.values()}
    if run.state.continues or not (limit and speed and any(steps.values())):
        return
    if plan.recipe.phrase_table:
        phrase_tables(run, pair)
    main = plan.dual or plan.monolingual
    count = min(max(round(_SHARE * sum(steps.values())), _FEWEST), _MOST)
    slowness = _rehearsed(run, pair, main, count) / step_seconds(plan, main, speed)
    training = _CHECKPOINT_COST * slowness * sum(map(stage_seconds(plan, speed).__getitem__, steps))
    validation = sum(own for name, own in validation_seconds(plan, run.corpora, speed).items() if name in steps)
    scoring = slowness * (validation + scoring_seconds(plan, run.corpora, speed))
    factor = max((seconds_left(limit, run.inputs) - scoring) / training, _LEAST_FACTOR)
    steps = {name: math.ceil(factor * own) for name, own in steps.items()}
    run.plan = make_plan(plan.defaults.flags, run.statistics, with_steps(plan.entries, steps))
    run.state.write_plan(run.plan)
    logger.info(
        f"To keep to --time, training goes on for {sum(steps.values()):,} steps, in about "
        f"{in_words(factor * training)}. That leaves {in_words(scoring)} for validation, tuning and the final scores."
    )


class _Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.times.append(time.perf_counter())


def _rehearsed(run: Run, model: DualModel, planned: Any, steps: int) -> float:
    """The seconds of a step on real sentence pairs, with its augmentation and its optimiser."""
    quiet: dict[str, Any] = {"eval_strategy": "no", "save_strategy": "no", "logging_strategy": "no", "report_to": []}
    quiet |= {"load_best_model_at_end": False, "eval_on_start": False, "early_stopping_patience": None}
    model, stopwatch = model.trainable_copy(), _Stopwatch()
    prepare_lexicons(run, model, substitutes=bool(planned.hint_share))
    with tempfile.TemporaryDirectory() as folder, parked([*run.models], but=model.scorers):
        arguments = run.with_precision(planned, output_dir=folder, max_steps=steps, **quiet)
        trainer = DualSeq2SeqTrainer(model, arguments, callbacks=[stopwatch], **training_data(run, arguments))
        trainer.remove_callback(trainer.progress)
        trainer.signals.defers = False
        trainer.train()
    times = stopwatch.times[int(_UNTIMED * steps) :]
    return on_main_process(lambda: (times[-1] - times[0]) / (len(times) - 1))
