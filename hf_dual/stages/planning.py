"""Making a new run's plan, and deciding whether a command goes on with the run that its folder holds."""

import logging
import math
from dataclasses import replace

from hf_dual.errors import InputError
from hf_dual.plan.flags import TEXT_FLAGS
from hf_dual.plan.migration import flags_of_version_1
from hf_dual.plan.plan import Plan, deciding, differences, make_plan
from hf_dual.plan.reading import Flags, Settings
from hf_dual.stages.inputs import Inputs
from hf_dual.stages.lengthening import longer_plan, plan_of_record
from hf_dual.stages.state import ALTERNATIVES, RunState
from hf_dual.stages.time_limit import plan_within

logger = logging.getLogger(__name__)
_TOKENS, _BATCHES = "max_tokens_per_batch", "batches_per_update"


class OtherRunError(InputError):
    """The output folder holds a run with another plan or other text."""


def new_plan(flags: Flags, inputs: Inputs) -> Plan:
    seconds = flags.recipe.seconds
    plan = plan_within(seconds, flags, inputs) if seconds else make_plan(flags, inputs.statistics(flags))
    main, statistics = [*plan.stages.values()][-1], plan.defaults.statistics
    usual = plan.defaults.preset.tokens_per_batch(
        max(text.tokens for text in (statistics.train, *statistics.monolingual))
    )
    has_own_schedule = flags.listed or flags.specific or {"max_steps", "learning_rate"} & flags.training.keys()
    if main.batches_per_update > 1 and (tokens := main.tokens_per_update or 0) > 2 * usual and not has_own_schedule:
        logger.warning(
            f"An update has {main.batches_per_update} × {tokens // main.batches_per_update:,} tokens, where the "
            f"default learning rates suit {usual:,}, and the default steps are fewer in proportion. Leave out "
            f"--{_TOKENS}, or set the steps and the rates."
        )
    return plan


def stored_plan(flags: Flags, inputs: Inputs) -> Plan:
    """That of the folder's run, if the flags are the same as that run's or else lead to the same plan."""
    record, now = inputs.state.record, deciding_flags(flags, inputs)
    implied = record.former["flags"] if record.former else {}
    first, now = implied | deciding(record.flags | {"stages": ()}), implied | now
    if not record.finished and _only_lowers_memory(first, now):  # each batch is then cut into parts
        now = {name: value for name, value in now.items() if name != _TOKENS}
        now |= {name: first[name] for name in (_TOKENS, _BATCHES) if name in first}
    changes = differences(first, now)
    if changes and record.finished and (longer := longer_plan(flags, inputs, first, now)):
        return longer
    if changes and record.plan and not flags.recipe.time:  # a new measurement would give another plan anyway
        changes = min(changes, differences(deciding(record.plan), deciding(new_plan(flags, inputs).entries)), key=len)
    if changes:
        hint = f" (to use less memory, lower only --{_TOKENS})" if "batch_size" in "".join(changes) else ""
        listed = "; ".join(changes[:4]) + (f"; and {len(changes) - 4} more" if len(changes) > 4 else "")
        raise OtherRunError(
            f"{inputs.state.folder} holds {'a finished' if record.finished else 'an unfinished'} run in which "
            f"{listed}. To go on with that run, give its settings{hint}; or else {ALTERNATIVES}."
            + " To train it further, give its settings with a longer --time or a larger --budget."
            * record.finished
        )
    if record.plan and record.statistics:
        return plan_of_record(flags, inputs, record.plan)
    statistics = replace(inputs.statistics(flags), is_update=False)  # version 1 stored no plan, and knew no updates
    former = make_plan(flags_of_version_1(flags, first, record.former or {}, statistics), statistics)
    return make_plan(flags, statistics, former.entries)


def deciding_flags(flags: Flags, inputs: Inputs) -> Settings:
    """Those that decide the weights, in a form that is the same for any number of processes."""
    given = flags.by_name() | dict(zip(("source_lang", "target_lang"), inputs.languages, strict=True))
    given["seed"] = inputs.arguments.seed
    given.setdefault(_BATCHES, given.pop("gradient_accumulation_steps", 1) * inputs.arguments.world_size)
    stages = [{"name": name} | own for layer in (flags.listed, flags.specific) for name, own in layer.items()]
    return deciding(given | {"stages": stages})


def check_same_text(state: RunState, digests: dict[str, str], names: dict[str, str | None]) -> None:
    record = state.record
    for flag in (*TEXT_FLAGS, *(flag for flag in digests if flag in record.texts)):
        if record.texts.get(flag) != digests.get(flag):
            before, now = record.text_names.get(flag), names.get(flag)
            kind = "text" if flag in TEXT_FLAGS else "weights"
            change = "its content has changed" if before == now else f"is now {now or 'not given'}"
            raise OtherRunError(
                f"{state.folder} holds a run on other {kind}: --{flag} was {before or 'not given'}, and {change}. "
                f"To go on, give the same {kind}; or else {ALTERNATIVES}."
            )


def _only_lowers_memory(before: Settings, now: Settings) -> bool:
    is_lower = _TOKENS in now and now[_TOKENS] < before.get(_TOKENS, math.inf)
    return is_lower and now[_BATCHES] % before[_BATCHES] == 0
