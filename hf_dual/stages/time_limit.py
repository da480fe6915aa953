"""`--time`: the largest plan that fits a limit on this machine."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hf_dual.errors import InputError
from hf_dual.plan import presets
from hf_dual.plan.plan import Plan, make_plan
from hf_dual.plan.reading import Flags
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.progress import in_words
from hf_dual.stages.inputs import Inputs
from hf_dual.stages.precision import suits_bf16
from hf_dual.stages.timing import measure_speed, other_seconds, training_seconds

_BUDGETS, _HALVINGS = (1e-3, 1e4), 12


def plan_within(seconds: float, flags: Flags, inputs: Inputs) -> Plan:
    """Where the time would allow a wider model, that one is measured too, and gets the time."""
    plan = _largest(seconds, flags, inputs)
    wider: Any = presets.suitable(plan.defaults.statistics.pairs, plan.defaults.budget)
    if flags.model.from_scratch and not flags.model.preset and wider != plan.model.preset:
        return _largest(seconds, replace(flags, model=replace(flags.model, preset=wider)), inputs)
    return plan


def _largest(seconds: float, flags: Flags, inputs: Inputs) -> Plan:
    usual = make_plan(flags, statistics := inputs.statistics(flags))
    flags = replace(flags, model=replace(flags.model, preset=usual.model.preset))
    model, main = inputs.trial_model(usual.model), usual.stages[flags.main_stage]
    in_bf16 = suits_bf16(model, usual.entries, inputs.arguments)
    speed = inputs.speed = on_main_process(partial(measure_speed, model, inputs.corpora, main, in_bf16))
    left = on_main_process(lambda: seconds - (time.monotonic() - inputs.started))

    def with_budget(own: Flags, budget: float) -> Plan:
        return make_plan(replace(own, recipe=replace(own.recipe, time=None, budget=budget)), statistics)

    def needed(plan: Plan) -> float:
        return training_seconds(plan, speed) + other_seconds(plan, inputs.corpora, speed)

    if (least := needed(with_budget(flags, _BUDGETS[0]))) > left:
        raise InputError(
            f"--time {flags.recipe.time} is too short, since even without training the run takes about "
            f"{in_words(least + seconds - left)}. Give more time, a smaller --test or fewer --num_beams."
        )
    plan = _bisected(partial(with_budget, flags), lambda own: needed(own) <= left)
    if plan.dual:  # R-Drop makes a longer stage much dearer at once, which could leave a part of the time unused
        settled = flags.specific | {"dual": {"r_drop": plan.dual.r_drop} | flags.specific.get("dual", {})}
        plan = _bisected(partial(with_budget, replace(flags, specific=settled)), lambda own: needed(own) <= left)
    return plan


def _bisected(plan_of: Callable[[float], Plan], fits: Callable[[Plan], bool]) -> Plan:
    low, high = _BUDGETS
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if fits(plan_of(middle)) else (low, middle)
    return plan_of(low)
