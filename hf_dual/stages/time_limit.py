"""`--time`: the largest plan that fits a limit on this machine."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hf_dual.errors import InputError
from hf_dual.plan.plan import Plan, make_plan
from hf_dual.plan.reading import Flags
from hf_dual.plan.scaling import cost
from hf_dual.plan.statistics import Statistics
from hf_dual.runtime.processes import on_main_process
from hf_dual.runtime.progress import in_words
from hf_dual.stages.inputs import Inputs
from hf_dual.stages.precision import suits_bf16
from hf_dual.stages.timing import Speed, measure_speed, other_seconds, training_seconds

_BUDGETS, _HALVINGS = (1e-3, 1e4), 12
_OTHER_BATCH = 1.3  # times the tokens, from which a token's time may differ


def plan_within(seconds: float, flags: Flags, inputs: Inputs) -> Plan:
    """The default plan is timed first. If the time leads to another model or batch, those are timed too, and kept."""
    usual = make_plan(flags, statistics := inputs.statistics(flags))
    speed, width = measured(usual, inputs), usual.defaults.preset.marian.d_model

    def estimate(plan: Plan) -> Speed:
        is_free = flags.model.from_scratch and not (flags.model.d_model or flags.model.gru_sizes)
        factor = cost(plan.defaults.preset.marian.d_model) / cost(width) if is_free else 1
        return Speed(factor * speed.training, factor * speed.decoding)

    plan = _largest(seconds, flags, statistics, inputs, estimate)
    tokens, usual_tokens = (own.stages[flags.main_stage].tokens_per_update or 1 for own in (plan, usual))
    if plan.model != usual.model or max(tokens / usual_tokens, usual_tokens / tokens) > _OTHER_BATCH:
        flags = replace(flags, model=plan.model)
        statistics = inputs.statistics(flags)
        speed = measured(make_plan(_with_budget(flags, plan.defaults.budget), statistics), inputs)
        plan = _largest(seconds, flags, statistics, inputs, lambda _: speed)
    return plan


def measured(plan: Plan, inputs: Inputs) -> Speed:
    model, main = inputs.trial_model(plan.model), plan.stages[plan.defaults.flags.main_stage]
    in_bf16 = inputs.state.record.bf16 if inputs.state.continues else suits_bf16(model, plan.entries, inputs.arguments)
    inputs.speed = on_main_process(partial(measure_speed, model, inputs.corpora, main, in_bf16))
    return inputs.speed


def seconds_left(seconds: float, inputs: Inputs) -> float:
    return on_main_process(lambda: seconds - (time.monotonic() - inputs.started))


def _largest(
    seconds: float, flags: Flags, statistics: Statistics, inputs: Inputs, speed: Callable[[Plan], Speed]
) -> Plan:
    left = seconds_left(seconds, inputs)

    def plan_of(budget: float) -> Plan:
        return make_plan(_with_budget(flags, budget), statistics)

    def needed(plan: Plan) -> float:
        return training_seconds(plan, speed(plan)) + other_seconds(plan, inputs.corpora, speed(plan))

    if (least := needed(plan_of(_BUDGETS[0]))) > left:
        raise InputError(
            f"--time {flags.recipe.time} is too short, since even without training the run takes about "
            f"{in_words(least + seconds - left)}. Give more time, a smaller --test or fewer --num_beams."
        )
    return _bisected(plan_of, lambda plan: needed(plan) <= left)


def _with_budget(flags: Flags, budget: float) -> Flags:
    return replace(flags, recipe=replace(flags.recipe, time=None, budget=budget))


def _bisected(plan_of: Callable[[float], Plan], fits: Callable[[Plan], bool]) -> Plan:
    low, high = _BUDGETS
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if fits(plan_of(middle)) else (low, middle)
    return plan_of(low)
