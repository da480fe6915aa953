"""A stage of a plan, and how flags change it. A field is named after its flag, where it has one."""

import math
from argparse import ArgumentTypeError
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from hf_dual.errors import InputError, require
from hf_dual.flags.parser import truth, without_none
from hf_dual.flags.training import final_real_share, method_defaults
from hf_dual.plan.facts import Amount

ADAMW, MUON = "adamw_torch_fused", "muon"
MOST_WARMUP_STEPS = 4000  # of a share


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    max_steps: int = 0
    tokens_per_update: int
    batches_per_update: int = 1  # over all processes
    optimizer: str = ADAMW  # "muon", or a value of --optim
    learning_rate: float
    warmup_steps: float = 0.2  # below 1, a share of the steps
    adam_beta2: float = 0.98
    weight_decay: float = 0.1
    dropout: float | None  # with None, the models keep their own

    def __post_init__(self) -> None:
        start = f"In the stage {self.name}, "
        require(self, "max_steps learning_rate warmup_steps", "a finite number, 0 or more", start)
        require(self, "tokens_per_update batches_per_update", "at least 1", start)
        require(self, "dropout", "in [0, 1)", start)

    @property
    def tokens_per_batch(self) -> int:
        return math.ceil(self.tokens_per_update / self.batches_per_update)

    @property
    def warmup(self) -> int:
        if self.warmup_steps >= 1:
            return int(self.warmup_steps)
        return min(math.floor(self.warmup_steps * self.max_steps + 1e-9), MOST_WARMUP_STEPS)

    def steps_for(self, epochs: float, text: Amount, sentences_per_batch: int) -> int:
        batches = max(text.tokens / self.tokens_per_batch, text.rows / sentences_per_batch)
        return math.ceil(epochs * max(1, batches / self.batches_per_update))

    def describe(self) -> str:
        """The method's own settings, to follow a list of the others."""
        return ""

    def with_flags(self, flags: Mapping[str, Any], text: Amount, sentences_per_batch: int, processes: int) -> Self:
        """Each flag changes its own field. By default the processes share an update, so more of them add no tokens."""
        batches = self.batches_per_update if self.batches_per_update % processes == 0 else processes
        if "gradient_accumulation_steps" in flags:
            batches = flags["gradient_accumulation_steps"] * processes
        tokens = flags.get("max_tokens_per_batch", math.ceil(self.tokens_per_update / batches))
        changes = {setting.name: flags[setting.name] for setting in fields(self) if setting.name in flags}
        changes |= {"batches_per_update": batches, "tokens_per_update": tokens * batches}
        if flags.get("muon"):
            changes["optimizer"] = MUON
        elif "optim" in flags or ("muon" in flags and self.optimizer == MUON):
            changes["optimizer"] = flags.get("optim", ADAMW)
        if changes.get("max_steps", 0) < 0:  # transformers' way to leave it out
            del changes["max_steps"]

        stage = replace(self, **self._following(changes) | changes)
        if "num_train_epochs" in flags and "max_steps" not in changes:
            stage = replace(stage, max_steps=stage.steps_for(flags["num_train_epochs"], text, sentences_per_batch))
        if flags.get("warmup_steps", 1) < 1:  # transformers rounds such a share up
            stage = replace(stage, warmup_steps=math.ceil(stage.warmup_steps * stage.max_steps))
        return stage

    def with_entries(self, entries: Mapping[str, str]) -> Self:
        """From a config, as text."""
        kinds, changes = {setting.name: setting.type for setting in fields(self)}, dict[str, Any]()
        for name, text in entries.items():
            if name not in kinds:
                raise InputError(f"The stage {self.name} has no {name}. It has {', '.join(kinds)}.")
            kind = without_none(kinds[name])
            is_null = text in ("", "null", "~") and kind is not kinds[name]
            try:
                changes[name] = None if is_null else truth(str(text)) if kind is bool else kind(text)
            except (TypeError, ValueError, ArgumentTypeError):
                raise InputError(f"In the stage {self.name}, {name} cannot be {text!r}.") from None
        return replace(self, **self._following(changes) | changes)

    def _following(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The fields whose defaults depend on these."""
        return {}


@dataclass(frozen=True, kw_only=True)
class LanguageModelStage(Stage):
    width: int
    heads: int
    layers: int


@dataclass(frozen=True, kw_only=True)
class PairStage(Stage):
    label_smoothing_factor: float = 0.1
    data_seed_offset: int = 0
    lambda_xy: float = 0.0
    lambda_yx: float = 0.0
    tie_directions: bool = False
    vocabulary_share: float = 1.0
    r_drop: float = 0.0
    rehearsal_share: float = 0.0
    phrase_share: float = 0.0
    chain_share: float = 0.0
    hint_share: float = 0.0
    copy_attention: float = 0.0
    validation_sentences: int | None = None  # that choose its checkpoint, if not all
    plateau_patience: int = 0
    attention_agreement: float = 0.0
    agreement_least_steps: int = 0  # a shorter stage has no agreement, since its models would agree on wrong links

    @property
    def agreement(self) -> float:
        return self.attention_agreement if self.max_steps >= self.agreement_least_steps else 0.0

    @property
    def has_duality_term(self) -> bool:
        return bool(self.lambda_xy or self.lambda_yx)

    @property
    def label(self) -> str:
        """The name of its method, for tables and logs."""
        parts = {"DSL": self.has_duality_term, "phrases": self.phrase_share, "hints": self.hint_share}
        parts["agreement"] = self.agreement
        return " + ".join(name for name, is_on in parts.items() if is_on) or "plain training"

    def describe(self) -> str:
        text = f", λ {self.lambda_xy:g} and {self.lambda_yx:g}"
        if self.phrase_share:
            text += f", {self.phrase_share:.0%} new pairs from phrases"
        if self.hint_share:
            text += f", {self.hint_share:.0%} with hints"
        if self.tie_directions:
            text += ", tied directions"
        if self.r_drop:
            text += f", R-Drop {self.r_drop:g}"
        if self.rehearsal_share:
            text += f", {self.rehearsal_share:.0%} rehearsal"
        if self.agreement:
            text += f", attention agreement {self.agreement:g}"
        return text

    def _following(self, changes: dict[str, Any]) -> dict[str, Any]:
        following: dict[str, Any] = {}
        if changes.get("attention_agreement"):
            following |= {"agreement_least_steps": 0, "hint_share": 0.0}
        if changes.get("lambda_xy") or changes.get("lambda_yx") or changes.get("method") == "game":
            following["vocabulary_share"] = 1.0
        return following


@dataclass(frozen=True, kw_only=True)
class MonolingualStage(PairStage):
    method: str = "round-trip"
    paper_update: bool = False
    back_translation: str
    back_translation_beams: int = 4
    temperature: float = 0.5
    num_samples: int
    generation_steps: int = 40  # for which a generation batch lasts, unless --generation_batch_size is given
    real_share: float
    final_real_share: float
    ema_decay: float
    lm_reward_weight: float
    policy_weight: float = 1.0
    table_teaches: bool = False  # in the round trip, as long as it validates better than the direction

    @property
    def label(self) -> str:
        return self.method

    def describe(self) -> str:
        shares = f"{self.real_share:.0%} to {self.final_real_share:.0%} real pairs"
        return f"{super().describe()}, {shares}, {self.num_samples} {self.back_translation} of each sentence"

    def _following(self, changes: dict[str, Any]) -> dict[str, Any]:
        following = super()._following(changes)
        method, paper_update = changes.get("method", self.method), changes.get("paper_update", self.paper_update)
        if (method, paper_update) != (self.method, self.paper_update):
            following |= method_defaults(method, paper_update)
            # The game's gradient is that of the policy which drew the samples, so they must be fresher.
            following["generation_steps"] = 20 if method == "game" else 40
        if "real_share" in following | changes:
            following["final_real_share"] = final_real_share(method, (following | changes)["real_share"])
        return following


def telling_keywords(name: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's keywords for a stage, less those that only repeat that it is a control."""
    usual = {"lambda_xy": 0, "lambda_yx": 0, "real_share": 1, "final_real_share": 1} if name.endswith("control") else {}
    return {key: value for key, value in keywords.items() if key not in usual or value != usual[key]}


def stage_from_json(entries: dict[str, Any]) -> Stage:
    kind = MonolingualStage if "method" in entries else LanguageModelStage if "layers" in entries else PairStage
    return kind(**entries)


# The flags that end up in the stages, and so have no line of their own in a plan.
STAGE_FLAGS = {setting.name for setting in fields(MonolingualStage)} | {
    *("max_tokens_per_batch", "gradient_accumulation_steps", "num_train_epochs", "optim", "muon"),
    *("lm_steps", "lm_learning_rate", "warm_start_steps", "warm_start_learning_rate", "round_trip_steps"),
    *("budget", "paper_form", "control", "round_trip"),
}
