"""`--control PART ...`: for each named part of the method, a model that has had all the same but that part."""

import copy
from dataclasses import replace

from hf_dual.dual_model.model import DualModel
from hf_dual.stages.results import WITHOUT, save_stage, tune_model
from hf_dual.stages.run import Made, Run, stage
from hf_dual.stages.training import train_dual, train_semi


@stage
def train_controls(run: Run, pair: DualModel) -> dict[str, DualModel]:
    """Train and tune a control for each part that `--control` names. Each has the steps of the plan's own stages.

    Args:
        run: From `start`.
        pair: The warm start, which is not changed.

    Returns:
        The controls by the names of their rows, such as "without tying", for `finish`.

    Example:
        >>> controls = stages.train_controls(run, model)
    """
    controls = {}
    for part in run.stages.control_parts:
        own, model, name = run, pair, f"without-{part}"
        if part == "filter":
            if run.corpora.unfiltered is None:
                run.state.note("The filter dropped no sentence pair, so it has no control.")
                continue
            own = copy.copy(run)
            own.corpora, own.made = replace(run.corpora, train=run.corpora.unfiltered), Made()
        if run.plan.dual:
            model = train_dual(own, model, name, without=[part])
        if run.plan.monolingual:
            model = train_semi(own, model, f"{run.plan.monolingual.label}-{name}", without=[part])
        if part == "monolingual":  # its tables have no back-translated text either
            own = copy.copy(run)
            own.corpora, own.made = replace(run.corpora, monolingual=[None, None]), Made()
        tune_model(own, model, f"tuning {name}")
        save_stage(run, model, name)
        controls[WITHOUT + part] = model
    return controls
