"""The settings of a training."""

import os
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

from transformers import Seq2SeqTrainingArguments

from hf_dual.errors import InputError, require
from hf_dual.evaluation.measures import Measure, load_measures
from hf_dual.flags.training import METHODS, SEARCHES, DualFlags, SemiFlags, final_real_share, method_defaults

LAMBDAS = {"lambda_xy", "lambda_yx"}
# Of a training's steps. Before the directions have found alignments, they would agree on a wrong one and keep it.
AGREEMENT_START = Fraction(1, 3)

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
    "a pair is two models, each with its own settings": {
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
class DualTrainingArguments(DualFlags, Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments`, with the weights of the duality term and a token budget.

    `max_grad_norm` clips each direction by itself, and `label_smoothing_factor` smooths only the likelihoods.

    Args:
        lambda_xy: The weight of the duality term in the loss of x→y, whose unit is nats of a whole sentence.
            It is 0 by default, as in the recipes. The paper has 0.01.
        lambda_yx: The same for y→x.
        max_tokens_per_batch: The most tokens on either side of one device's batch, padding included.
        per_device_train_batch_size: The most sentences in it; the token budget usually comes first.
        per_device_eval_batch_size: The most sentences that one device translates or scores at once.
        average_checkpoints: End on the mean of the weights at so many of the last steps.
        average_steps: How far apart those steps are: a number, or below 1 a share of all steps.
        fast_paths: Whether to use tuned code. Without it the results are the same, up to rounding.
        phrase_share: The share of training pairs that are made anew, from phrases on which both directions agree.
        chain_share: The share of those that are chains of rare phrases and made-up names.
        copy_attention: The weight of the term that makes one head of a Marian look at the token that it copies.
        hint_share: The share of sources whose rare words a lexicon translates. A pair without one learns it first.
        tie_directions: Whether the directions train one set of matrices, which must be equal at the start.
        vocabulary_share: Of the tokens that a batch lacks, the share that a step on a CPU scores; 1 is all.
        r_drop: The weight of the term that makes two passes of a sentence, under other dropout, predict alike.
        attention_agreement: The weight of the term that makes two Marians attend to the same links between words.
        muon: Whether Muon trains the layers' matrices and AdamW the rest, in place of `optim`.
        early_stopping_patience: End after so many evaluations in a row that are no better than the best before them.
        plateau_patience: After so many in which the loss is no better either, lower the rate to 0 and end; 0 is never.
        public: Whether a push is public, as `hub_private_repo=False` also makes it. By default it is private.
        with_phrases: Whether a push has the pair's phrase table. By default only a private one has.
        metrics: Further metrics of each evaluation: "chrf++", "ter", or "evaluate:NAME" for a module of `evaluate`.

    Example:
        >>> DualTrainingArguments("my-pair", lambda_xy=0.01, lambda_yx=0.01, max_steps=1000)
    """

    def __post_init__(self) -> None:
        require(
            self, "lambda_xy lambda_yx attention_agreement copy_attention learning_rate", "a finite number, 0 or more"
        )
        require(self, "average_steps vocabulary_share", "a finite number above 0")
        require(self, "plateau_patience r_drop", "a finite number, 0 or more")
        require(self, "hint_share chain_share vocabulary_share", "between 0 and 1")
        if self.hint_share and self.attention_agreement:
            raise InputError("attention_agreement needs the sources as they are. Set hint_share to 0.")
        if self.vocabulary_share < 1 and (self.lambda_xy or self.lambda_yx):
            raise InputError("The duality term needs exact log-probabilities. Set vocabulary_share to 1.")
        if self.is_sharded and self.tie_directions:
            raise InputError("FSDP does not work with tie_directions. Leave one of them out.")
        require(self, "seed", "between 0 and 4294967295")
        require(self, "label_smoothing_factor phrase_share", "in [0, 1)")
        require(self, "max_tokens_per_batch per_device_train_batch_size per_device_eval_batch_size", "at least 1")
        require(self, "average_checkpoints gradient_accumulation_steps early_stopping_patience", "at least 1")
        for name in ("deepspeed", "auto_find_batch_size"):
            if getattr(self, name) or os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() == "true":
                raise InputError(
                    f"{name} is not supported for dual training; leave it out, of accelerate's config too."
                )
        for reason, harmless in WITHOUT_EFFECT.items():
            if asked := [name for name, values in harmless.items() if getattr(self, name, values[0]) not in values]:
                raise InputError(f"{asked[0]} would have no effect, since {reason}. Leave it out.")
        if self.push_to_hub and self.hub_strategy in ("checkpoint", "all_checkpoints"):
            raise InputError("Only pairs are pushed, never an optimiser. Set hub_strategy to every_save or end.")
        if self.public and self.hub_private_repo:
            raise InputError("Give public or hub_private_repo, not both.")
        judged_by = (self.metric_for_best_model or "").removeprefix("eval_")
        for measure in self.measures:
            if vars(self)["greater_is_better"] is None and judged_by in measure.logged_names:
                self.greater_is_better = measure.sign > 0
        super().__post_init__()
        if self.is_sharded and (self.muon or self.is_fp16):
            raise InputError(f"FSDP does not work with {'muon' if self.muon else 'fp16'}. Leave one of them out.")

    @property
    def is_fp16(self) -> bool:
        """Whether by `fp16` or by accelerate's launcher, which sets only `mixed_precision`."""
        return self.mixed_precision == "fp16"

    @property
    def measures(self) -> list[Measure]:
        """Those that `metrics` names, if any."""
        return load_measures(self.metrics) if self.metrics else []

    @property
    def deciding_metric(self) -> str:
        return load_measures(self.metrics)[0].name

    @property
    def is_sharded(self) -> bool:
        """Whether FSDP is asked for, here or in accelerate's config."""
        return _launched_with_fsdp() or bool(self.fsdp)


@cache
def _launched_with_fsdp() -> bool:
    """The trainer shards by itself. So the variable goes, or accelerate and `from_pretrained` would act on it too."""
    return os.environ.pop("ACCELERATE_USE_FSDP", "").lower() == "true"


@dataclass
class DualSemiArguments(SemiFlags, DualTrainingArguments):
    """`DualTrainingArguments`, with the settings of learning from monolingual text. None is the method's own default.

    Args:
        method: "round-trip", "game", or the one-shot baseline "back-translation".
        back_translation: How monolingual text is translated: "greedy", "beam" or, as in the game, "sample".
        num_samples: K, the translations of each sentence: 1, or in the game 2.
        back_translation_beams: The beam size of "beam"; at least K is used.
        temperature: That of "sample".
        generation_batch_size: How many sentences of each language are translated at once.
        real_share: The share of the steps that train on real pairs, at the start.
        final_real_share: That share at the last step.
        ema_decay: The decay of the moving average of the weights that translates; with 0 the current weights do.
        lm_reward_weight: a, the language model's part of the game's reward.
        policy_weight: A factor of the game's policy gradient.
        paper_update: Whether to play the game as published: beams, whole-sentence rewards and no baseline.

    Example:
        >>> DualSemiArguments("my-pair", method="game", num_samples=4, max_steps=1000)
    """

    def __post_init__(self) -> None:
        for name, value in method_defaults(self.method, self.paper_update).items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.method == "back-translation":
            self.ema_decay = 1
        if self.final_real_share is None:
            self.final_real_share = final_real_share(self.method, self.real_share)
        require(self, "method", METHODS)
        require(self, "back_translation", SEARCHES)
        require(self, "real_share final_real_share ema_decay lm_reward_weight", "between 0 and 1")
        require(self, "num_samples back_translation_beams generation_batch_size temperature", "a finite number above 0")
        require(self, "policy_weight", "a finite number, 0 or more")
        if self.paper_update and self.method != "game":
            raise InputError("paper_update is a form of the game. Give --method game, or leave it out.")
        if self.vocabulary_share < 1 and self.method == "game":
            raise InputError("The game needs exact log-probabilities. Set vocabulary_share to 1.")
        super().__post_init__()
