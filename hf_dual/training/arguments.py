"""The settings of a training."""

import math
from dataclasses import dataclass, field
from typing import Any

from transformers import Seq2SeqTrainingArguments

from hf_dual.errors import InputError


def _setting(default: Any, help_text: str, **options: Any) -> Any:
    return field(default=default, metadata={"help": help_text, **options})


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
    per_device_eval_batch_size: int = _setting(4096, "Most sentences that one device translates or scores at once.")
    average_checkpoints: int = _setting(1, "End on the mean of the weights at so many of the last steps.")
    average_steps: float = _setting(0.05, "How far apart those steps are: a number, or below 1 a share of all.")

    def __post_init__(self) -> None:
        for name in ("lambda_xy", "lambda_yx", "learning_rate"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more; it is {getattr(self, name)}.")
        if not 0 < self.average_steps < math.inf:
            raise InputError(f"average_steps must be a finite number above 0; it is {self.average_steps}.")
        sizes = "max_tokens_per_batch", "per_device_train_batch_size", "gradient_accumulation_steps"
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be between 0 and {2**32 - 1}; it is {self.seed}.")
        for name in (*sizes, "per_device_eval_batch_size", "average_checkpoints"):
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


_METHODS, _MIDDLES = ["round-trip", "game", "back-translation"], ["sample", "greedy", "beam"]


@dataclass
class SemiTrainingArguments(DualTrainingArguments):
    """With the settings of learning from monolingual text. None stands for the method's own default."""

    method: str = _setting("round-trip", "back-translation is the one-shot baseline.", choices=_METHODS)
    middle: str = _setting(None, "How text is translated: greedy, or in the game sample.", choices=_MIDDLES)
    num_middles: int = _setting(None, "K, the translations of each sentence: 1, or in the game 2.")
    middle_beams: int = _setting(4, "The beam size of --middle beam; at least K is used.")
    temperature: float = _setting(0.5, "Of --middle sample.")
    sentences_per_round: int = _setting(2048, "Of each language, translated at once. By default for 40 or 20 steps.")
    real_share: float = _setting(None, "The share of steps on real pairs: 0.3, or in the game at first 0.4.")
    final_real_share: float = _setting(None, "That share at the last step: the same, or in the game half of it.")
    teacher_decay: float = _setting(None, "Of the moving average of the weights that translates: 0.99.")
    lm_reward_weight: float = _setting(None, "a, the LM's part of the game's reward: 0.3, or in the paper 0.005.")
    policy_weight: float = _setting(1.0, "Multiplies the game's policy gradient.")
    paper_update: bool = _setting(False, "The game as published: beams, whole-sentence rewards and no baseline.")

    def __post_init__(self) -> None:
        game = self.method == "game"
        defaults = {
            "middle": "beam" if self.paper_update else "sample" if game else "greedy",
            "num_middles": 2 if game else 1,
            "real_share": 0.4 if game else 0.3,
            "teacher_decay": 0 if self.paper_update else 0.99,
            "lm_reward_weight": 0.005 if self.paper_update else 0.3,
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.method == "back-translation":
            self.teacher_decay = 1
        if self.final_real_share is None:
            self.final_real_share = self.real_share / 2 if game else self.real_share
        for name, choices in (("method", _METHODS), ("middle", _MIDDLES)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; it is {getattr(self, name)!r}.")
        for name in ("real_share", "final_real_share", "teacher_decay", "lm_reward_weight"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be between 0 and 1; it is {getattr(self, name)}.")
        for name in ("num_middles", "middle_beams", "sentences_per_round", "temperature"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number above 0; it is {getattr(self, name)}.")
        if not 0 <= self.policy_weight < math.inf:
            raise InputError(f"policy_weight must be a finite number, 0 or more; it is {self.policy_weight}.")
        if self.paper_update and not game:
            raise InputError("paper_update is a form of the game. Give --method game, or leave it out.")
        super().__post_init__()
