"""The settings of a training."""

import math
from dataclasses import dataclass, field

from transformers import Seq2SeqTrainingArguments

from hf_dual.errors import InputError


@dataclass
class DualTrainingArguments(Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments` with the duality weights and a token budget.

    `max_grad_norm` clips each direction by itself, and `label_smoothing_factor` smooths the likelihoods but not
    the gap.
    """

    lambda_xy: float = field(default=0.01, metadata={"help": "Weight of the squared gap in the x→y model's loss."})
    lambda_yx: float = field(default=0.01, metadata={"help": "Weight of the squared gap in the y→x model's loss."})
    max_tokens_per_batch: int = field(
        default=1500, metadata={"help": "Most tokens on either side of one device's batch, padding included."}
    )
    per_device_train_batch_size: int = field(
        default=4096, metadata={"help": "Most sentences in one device's batch; the token budget usually comes first."}
    )

    def __post_init__(self) -> None:
        for name in ("lambda_xy", "lambda_yx", "learning_rate"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more; it is {getattr(self, name)}.")
        for name in ("max_tokens_per_batch", "per_device_train_batch_size", "gradient_accumulation_steps"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1; it is {getattr(self, name)}.")
        if not 0 <= self.label_smoothing_factor < 1:
            raise InputError(f"label_smoothing_factor must be in [0, 1); it is {self.label_smoothing_factor}.")
        for name in ("deepspeed", "fsdp", "auto_find_batch_size"):
            if getattr(self, name):
                raise InputError(f"{name} is not supported for dual training; leave it out.")
        if self.push_to_hub and self.hub_strategy in ("checkpoint", "all_checkpoints"):
            raise InputError(
                "Only pairs are pushed, never an optimiser's state. Set hub_strategy to every_save or end."
            )
        super().__post_init__()
