"""The arguments of the trainers. A stage of a plan is one of these."""

import math
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from transformers import Seq2SeqTrainingArguments

from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import Metric, load_metrics
from hf_dual.settings import Size, check, settings_of
from hf_dual.training.settings import (
    DEFAULT_BATCH_TOKENS,
    MethodSettings,
    SemiSettings,
    TrainingSettings,
    method_defaults,
)

_MOST_WARMUP_STEPS = 4000  # that `warmup_share` gives

# transformers' arguments that have no effect here, by the reason. Each has the values that ask for nothing else than
# what happens anyway.
WITHOUT_EFFECT: dict[str, dict[str, tuple[Any, ...]]] = {
    "the trainer makes its own batches, from text and by a budget of tokens": {
        "dataloader_drop_last": (False,),
        "dataloader_in_order": (True,),
        "dataloader_multiprocessing_context": (None,),
        "dataloader_num_workers": (0,),
        "dataloader_persistent_workers": (False,),
        "dataloader_pin_memory": (True, False),
        "dataloader_prefetch_factor": (None,),
        "include_num_input_tokens_seen": ("no", False),
        "label_names": (None,),
        "length_column_name": ("length",),
        "remove_unused_columns": (True, False),
        "sortish_sampler": (False,),
        "train_sampling_strategy": ("random", "group_by_length"),
    },
    "an evaluation always scores and translates, in the training's precision, and keeps no logits": {
        "batch_eval_metrics": (False,),
        "bf16_full_eval": (False,),
        "eval_accumulation_steps": (None,),
        "eval_do_concat_batches": (True,),
        "eval_use_gather_object": (False,),
        "fp16_full_eval": (False,),
        "include_for_metrics": ([], ["inputs"]),
        "predict_with_generate": (False, True),
        "prediction_loss_only": (False,),
    },
    "a dual model is two models, each with its own settings": {
        "generation_config": (None,),
        "liger_kernel_config": (None,),
        "neftune_noise_alpha": (None,),
        "parallelism_config": (None,),
        "use_cache": (False,),
        "use_liger_kernel": (False,),
    },
    "the loss is a mean over all processes' sentences, and a loss that is not finite ends the training": {
        "average_tokens_across_devices": (True, False),
        "logging_nan_inf_filter": (True, False),
    },
    "the main process alone saves, and waits for each push": {
        "hub_always_push": (False, True),
        "save_on_each_node": (False,),
    },
}


@dataclass
class DualTrainingArguments(MethodSettings, TrainingSettings, Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments`, with the settings of dual learning and with batches by a budget of tokens.

    `max_grad_norm` clips each direction by itself.

    Example:
        >>> DualTrainingArguments("my-model", lambda_xy=0.01, lambda_yx=0.01, max_steps=1000)
    """

    def __post_init__(self) -> None:
        check(self, prefix="")
        if not self.tokens_per_update:
            self.max_tokens_per_batch: int | None = self.batch_tokens
        if not self.vocabulary_share:
            raise InputError("vocabulary_share must be above 0.")
        if self.decay_share < 1 and self.lr_scheduler_type != "linear":
            raise InputError("decay_share belongs to the linear schedule. Leave out lr_scheduler_type, or decay_share.")
        if self.vocabulary_share < 1 and self.has_duality_term:
            raise InputError("The duality term needs exact log-probabilities. Set vocabulary_share to 1.")
        for name in ("deepspeed", "auto_find_batch_size"):
            if getattr(self, name) or os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() == "true":
                raise InputError(
                    f"{name} is not supported for dual training; leave it out, of accelerate's config too."
                )
        for reason, harmless in WITHOUT_EFFECT.items():
            if asked := [name for name, values in harmless.items() if getattr(self, name, values[0]) not in values]:
                raise InputError(f"{asked[0]} would have no effect, since {reason}. Leave it out.")
        if self.push_to_hub and self.hub_strategy in ("checkpoint", "all_checkpoints"):
            raise InputError("Only models are pushed, never an optimiser. Set hub_strategy to every_save or end.")
        if self.public and self.hub_private_repo:
            raise InputError("Give public or hub_private_repo, not both.")
        judged_by = (self.metric_for_best_model or "").removeprefix("eval_")
        for metric in self.further_metrics:
            if vars(self)["greater_is_better"] is None and judged_by in metric.logged_names:
                self.greater_is_better = metric.sign > 0
        # The trainer saves at each evaluation, so it needs none of the matching intervals that transformers demands.
        if keeps_best := self.load_best_model_at_end and "no" not in (self.eval_strategy, self.save_strategy):
            self.load_best_model_at_end: bool = False
            self.metric_for_best_model: str | None = self.metric_for_best_model or "loss"
        super().__post_init__()
        self.load_best_model_at_end |= keeps_best
        for name, is_on in {"muon": self.muon, "fp16": self.is_fp16, "tie_directions": self.tie_directions}.items():
            if is_on and self.is_sharded:
                raise InputError(f"FSDP does not work with {name}. Leave one of them out.")

    def get_warmup_steps(self, num_training_steps: int) -> int:
        if self.warmup_steps or not self.warmup_share:
            return super().get_warmup_steps(num_training_steps)
        return min(math.floor(self.warmup_share * num_training_steps + 1e-9), _MOST_WARMUP_STEPS)

    def has_r_drop_in(self, step: int) -> bool:
        """Its steps are evenly spaced."""
        return bool(self.r_drop) and math.floor((step + 1) * self.r_drop_share) > math.floor(step * self.r_drop_share)

    @property
    def batch_tokens(self) -> int:
        """The most tokens of one batch, once the trainer has fitted them to its device."""
        return self.max_tokens_per_batch or DEFAULT_BATCH_TOKENS

    @property
    def has_duality_term(self) -> bool:
        return bool(self.lambda_xy or self.lambda_yx)

    @property
    def label(self) -> str:
        """The name of the method, for tables and logs."""
        parts = {"DSL": self.has_duality_term, "phrases": self.phrase_share, "hints": self.hint_share}
        return " + ".join(name for name, is_on in parts.items() if is_on) or "plain training"

    @property
    def is_fp16(self) -> bool:
        """Whether by `fp16` or by accelerate's launcher, which sets only `mixed_precision`."""
        return self.mixed_precision == "fp16"

    @property
    def further_metrics(self) -> list[Metric]:
        """Those that `metrics` names, if any."""
        return load_metrics(self.metrics) if self.metrics else []

    @property
    def is_sharded(self) -> bool:
        """Whether FSDP is asked for, here or in accelerate's config."""
        return _launched_with_fsdp() or bool(self.fsdp)


@cache
def _launched_with_fsdp() -> bool:
    """The trainer shards by itself. So the variable goes, or accelerate and `from_pretrained` would act on it too."""
    return os.environ.pop("ACCELERATE_USE_FSDP", "").lower() == "true"


@dataclass
class LanguageModelArguments(DualTrainingArguments):
    """The arguments of a stage that trains a new language model, with that model's size."""

    width: Size = 128
    heads: Size = 4
    layers: Size = 2


@dataclass
class DualSemiArguments(SemiSettings, DualTrainingArguments):
    """`DualTrainingArguments`, with the settings of learning from monolingual text.

    Example:
        >>> DualSemiArguments("my-model", method="game", num_samples=4, max_steps=1000)
    """

    def __post_init__(self) -> None:
        for name, value in method_defaults(self.method, self.paper_update, self.real_share).items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.method == "back-translation":
            self.ema_decay = 1.0
        if self.paper_update and self.method != "game":
            raise InputError("paper_update is a form of the game. Give --method game, or leave it out.")
        if self.vocabulary_share < 1 and self.method == "game":
            raise InputError("The game needs exact log-probabilities. Set vocabulary_share to 1.")
        super().__post_init__()

    @property
    def label(self) -> str:
        return self.method


for _class in (DualTrainingArguments, DualSemiArguments):
    _entries = "".join(
        f"        {name}: {setting.help}\n" for name, setting in settings_of(_class).items() if setting.help
    )
    _class.__doc__ = str(_class.__doc__).replace("Example:", f"Args:\n{_entries}\n    Example:")
