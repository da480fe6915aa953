"""The precision of a run. It follows from the hardware and the model's size, so one command always gets the same."""

import logging

from hf_dual.dual_model.model import DualModel
from hf_dual.runtime.hardware import computes_in_bf16
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.run import Run

logger = logging.getLogger(__name__)

_LEAST_PARAMETERS = 1_500_000  # of a direction; a small one loses in converting its operands what bf16 gains


def choose_precision(run: Run, model: DualModel) -> None:
    """Settle on bf16 if the user chose no precision and it suits the model. A run that goes on keeps its choice."""
    is_chosen = run.plan.entries.keys() & {"bf16", "fp16"} or run.arguments.mixed_precision != "no"
    if is_chosen or run.state.continues:
        return
    is_large = model.forward_model.num_parameters() >= _LEAST_PARAMETERS
    if is_large and on_main_process(lambda: computes_in_bf16(model.device)):
        logger.info("Training in bf16, which this hardware computes in. For fp32, give --bf16 false.")
        run.state.update(bf16=True)
        run.state.note("The run chose bf16 mixed precision, as --bf16 does.")
