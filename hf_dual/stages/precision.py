"""The precision of a run. It follows from the hardware and the model's size, so one command always gets the same."""

import logging
from typing import Any

from hf_dual.dual_model.model import DualModel
from hf_dual.runtime.hardware import computes_in_bf16
from hf_dual.runtime.processes import on_main_process
from hf_dual.stages.run import Run
from hf_dual.training.arguments import DualTrainingArguments

logger = logging.getLogger(__name__)

_LEAST_PARAMETERS = 1_500_000  # of a direction; a small one loses in converting its operands what bf16 gains


def suits_bf16(model: DualModel, settings: dict[str, Any], arguments: DualTrainingArguments) -> bool:
    is_chosen = settings.keys() & {"bf16", "fp16"} or arguments.mixed_precision != "no"
    is_large = model.forward_model.num_parameters() >= _LEAST_PARAMETERS
    return not is_chosen and is_large and on_main_process(lambda: computes_in_bf16(model.device))


def choose_precision(run: Run, model: DualModel) -> None:
    """Settle on bf16 if the user chose no precision and it suits the model. A run that goes on keeps its choice."""
    if not run.state.continues and suits_bf16(model, run.plan.entries, run.arguments):
        logger.info("Training in bf16, which this hardware computes in. For fp32, give --bf16 false.")
        run.state.update(bf16=True)
    if run.state.record.bf16:
        run.state.note("The run chose bf16 mixed precision, as --bf16 does.")
