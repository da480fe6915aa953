"""Telling the user what a run will do, and how long it will take."""

import logging

from hf_dual.dual_model.model import DualModel
from hf_dual.runtime.progress import in_words
from hf_dual.stages.run import Run, stage
from hf_dual.stages.timing import measure_speed, other_seconds, training_seconds

logger = logging.getLogger(__name__)


@stage
def forecast(run: Run, pair: DualModel) -> None:
    """Say how many steps the run's plan has, and about how long they will take.

    Args:
        run: From `start`.
        pair: From `initial_pair`. It is not changed.

    Example:
        >>> stages.forecast(run, model)
    """
    planned = [arguments for arguments in run.plan.stages.values() if arguments.max_steps]
    if run.state.continues or not planned:
        return
    repeats, speed = len(run.stages.seeds or [None]), run.inputs.speed
    speed = speed or measure_speed(pair, run.corpora, planned[-1], run.state.record.bf16)
    training, others = training_seconds(run.plan, speed), other_seconds(run.plan, run.corpora, speed)
    logger.info(
        f"Expect {repeats * sum(arguments.max_steps for arguments in planned):,} steps of training in about "
        f"{in_words(repeats * training)}, and {in_words(repeats * others)} for validation, tuning and the final "
        "scores. --time or --budget changes the steps."
    )
