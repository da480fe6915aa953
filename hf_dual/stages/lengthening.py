"""A finished run that is given more time or steps. Its last stage goes on from its last checkpoint.

The learning rate returns to its peak and decays again, which wastes none of the earlier steps (Wen et al. 2024).
"""

import logging
import math
from dataclasses import replace

from transformers.trainer import OPTIMIZER_NAME

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.plan.flags import RecipeSettings
from hf_dual.plan.merging import CONTROLS, given_to
from hf_dual.plan.plan import Plan, make_plan, with_steps
from hf_dual.plan.reading import Flags, Settings
from hf_dual.plan.statistics import Statistics
from hf_dual.runtime.files import checkpoints_in
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.progress import in_words
from hf_dual.stages.inputs import Inputs
from hf_dual.stages.state import RunState
from hf_dual.stages.time_limit import measured, seconds_left
from hf_dual.stages.timing import other_seconds, training_seconds
from hf_dual.storage.names import CHECKPOINTS_FOLDER, WARM_START
from hf_dual.storage.protection import check_replaceable

logger = logging.getLogger(__name__)
_LENGTHS = ("max_steps", "num_train_epochs")


def plan_of_record(flags: Flags, inputs: Inputs, entries: Settings) -> Plan:
    statistics = Statistics.from_json(inputs.state.record.statistics or {})
    return make_plan(flags, replace(statistics, processes=inputs.arguments.world_size), entries)


def longer_plan(flags: Flags, inputs: Inputs, before: Settings, now: Settings) -> Plan | None:
    """The run's plan with a longer last stage, if that is all in which the flags ask for something new."""
    if not (entries := inputs.state.record.plan):
        return None
    last, steps = entries["stages"][-1]["name"], entries["stages"][-1]["max_steps"]
    stages = [last, *(control for control, method in CONTROLS.items() if method == last)]
    of_length = {"time", "budget", *(f"{stage}.{name}" for stage in stages for name in _LENGTHS)}
    of_length |= {*_LENGTHS} if last == flags.main_stage else {"round_trip_steps"}
    if any(before.get(name) != now.get(name) for name in (before | now).keys() - of_length):
        return None

    def lasting(count: int) -> Plan:
        return plan_of_record(flags, inputs, with_steps(entries, dict.fromkeys(stages, count)))

    if length := {name: value for name, value in given_to(last, flags).items() if name in _LENGTHS}:
        wanted = lasting(steps).stage(last, length).max_steps
    elif flags.recipe.time:
        wanted = steps + _steps_within(flags, inputs, before.get("time"), lasting(steps), lasting(steps + 1))
    else:
        is_comparable = before.keys().isdisjoint(of_length - {"budget"})
        wanted = math.ceil(steps * now.get("budget", 1) / before.get("budget", 1)) if is_comparable else steps
    return lasting(wanted) if wanted > steps > 0 else None


def reopen(state: RunState, config: DualConfig, flags: Settings, plan: Plan) -> None:
    """The finished model stays in the folder until the new one replaces it."""

    def check() -> None:
        check_replaceable(state.folder, config)
        folders = [result.parent for result in (state.folder / CHECKPOINTS_FOLDER).glob("*/result")]
        lasts = [checkpoints_in(own)[-1:] for own in folders if not own.name.startswith(("lm-", WARM_START))]
        if not (lasts and all(last and (last[0] / OPTIMIZER_NAME).exists() for last in lasts)):
            raise InputError(
                f"The run in {state.folder} cannot go on, since it has no checkpoint with its optimiser. "
                "To train its model further, give that as --init_from to a new run."
            )

    on_main_process(check)
    name, steps = (plan.entries["stages"][-1][key] for key in ("name", "max_steps"))
    logger.info(f"This run had finished. Its {name} stage now has {steps:,} steps.")
    saved = [step for step in state.record.saved if step == f"saving {WARM_START}"]
    state.write_plan(plan, flags=flags, finished=False, saved=saved, notes=[])


def _steps_within(flags: Flags, inputs: Inputs, first_time: str | None, done: Plan, one_more: Plan) -> int:
    """`--time` counts what the run has had already."""
    if flags.recipe.seconds <= (spent := RecipeSettings(time=first_time).seconds):
        return 0
    speed = measured(done, inputs)
    training, others = training_seconds(done, speed), other_seconds(done, inputs.corpora, speed)
    spent = spent or training + others
    if (left := seconds_left(flags.recipe.seconds - spent, inputs) - others) <= 0:
        raise InputError(
            f"--time {flags.recipe.time} leaves this finished run no time to train. It has had {in_words(spent)}, "
            f"and tuning and scoring it again takes {in_words(others)}. Give more time."
        )
    return math.ceil(left / (training_seconds(one_more, speed) - training))
