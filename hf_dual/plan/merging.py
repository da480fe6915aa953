"""Which of a user's settings each stage gets. This is the only place where the config and the flags meet."""

from typing import Any

from hf_dual.errors import InputError
from hf_dual.plan.reading import Flags, Settings
from hf_dual.settings import settings_of
from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments, LanguageModelArguments
from hf_dual.training.settings import MethodSettings, SemiSettings

# The parts of a method, each with the settings that turn it off.
PARTS: dict[str, Settings] = {
    "duality": {"lambda_xy": 0.0, "lambda_yx": 0.0},
    "phrases": {"phrase_share": 0.0, "chain_share": 0.0},
    "lexicon": {"hint_share": 0.0, "copy_attention": 0.0},
    "tying": {"tie_directions": False},
    "r_drop": {"r_drop": 0.0},
    "replay": {"rehearsal_share": 0.0},
    "monolingual": {"real_share": 1.0, "final_real_share": 1.0, "table_teaches": False},
    "filter": {},  # which changes the corpus
}
CONTROLS = {"control": "dual", "monolingual_control": "monolingual"}  # each with the stage that it is the control of
CONTROL_LACKS = ("duality", "phrases", "lexicon", "tying", "monolingual")
_WARM_START_LACKS = ("duality", "phrases", "lexicon", "replay")

_OF_THE_MAIN_STAGE = ("max_steps", "num_train_epochs", "learning_rate")
_ALIASES = {
    "lm": {"max_steps": "lm_steps", "learning_rate": "lm_learning_rate"},
    "warm_start": {"max_steps": "warm_start_steps", "learning_rate": "warm_start_learning_rate"},
    "monolingual": {"max_steps": "round_trip_steps"},
}

# A setting that is changed takes away those that were computed from it, so that they are computed again.
_OF_A_METHOD = ("back_translation", "num_samples", "real_share", "final_real_share", "ema_decay", "lm_reward_weight")
_COMPUTED_FROM = {
    "num_train_epochs": ("max_steps",),
    "max_tokens_per_batch": ("tokens_per_update",),
    "warmup_steps": ("warmup_share",),
    "optim": ("muon",),
    "lr_scheduler_type": ("decay_share",),
    "r_drop": ("r_drop_share",),
    "real_share": ("final_real_share",),
    **dict.fromkeys(("lambda_xy", "lambda_yx"), ("vocabulary_share",)),
    **dict.fromkeys(("method", "paper_update"), (*_OF_A_METHOD, "vocabulary_share", "generation_batch_size")),
}


def arguments_class(stage: str) -> Any:
    if stage.startswith("lm-"):
        return LanguageModelArguments
    return DualSemiArguments if stage.startswith("monolingual") else DualTrainingArguments


def turned_off(stage: str, parts: Any) -> Settings:
    """The settings under which a stage lacks these parts."""
    if unknown := set(parts) - PARTS.keys():
        raise InputError(f"A stage has no part {min(unknown)}. Its parts are {', '.join(PARTS)}.")
    known = settings_of(arguments_class(stage))
    return {name: value for part in parts for name, value in PARTS[part].items() if name in known}


def merged(stage: str, *layers: Settings) -> Settings:
    """A stage's settings from several layers, of which the last counts most."""
    settings: Settings = {}
    for layer in layers:
        layer = turned_off(stage, layer.get("without") or ()) | layer
        layer.pop("without", None)
        if unknown := layer.keys() - settings_of(arguments_class(stage)).keys():
            raise InputError(f"The stage {stage} has no {min(unknown)}. Its settings are the flags of training.")
        if (layer.get("max_steps") or 0) < 0:  # transformers' way to leave it out
            del layer["max_steps"]
        changed = [name for name in layer if name not in settings or settings[name] != layer[name]]
        stale = {computed for name in changed for computed in _COMPUTED_FROM.get(name, ())}
        settings = {name: value for name, value in settings.items() if name not in stale} | layer
    return settings


def given_to(stage: str, flags: Flags) -> Settings:
    """All that the user has said of a stage: in the config's list, by the flags for all stages, and by its own."""
    kind = "lm" if stage.startswith("lm-") else CONTROLS.get(stage, stage)
    shared = flags.training | turned_off(stage, flags.recipe.without or ())
    skipped = set(shared) - settings_of(arguments_class(stage)).keys()
    if kind != flags.main_stage:
        skipped.update(_OF_THE_MAIN_STAGE)
    if kind == "lm":
        skipped.update(settings_of(MethodSettings).keys() - {"vocabulary_share"}, settings_of(SemiSettings))
    if kind == "warm_start":
        skipped.update(turned_off(stage, _WARM_START_LACKS))
    if flags.main_stage == "monolingual" and stage in ("warm_start", "monolingual_control"):
        skipped.add("dropout")
    shared = {name: value for name, value in shared.items() if name not in skipped}
    aliases = {name: getattr(flags.recipe, flag) for name, flag in _ALIASES.get(kind, {}).items()}
    shared |= {name: value for name, value in aliases.items() if value is not None and kind != flags.main_stage}

    layers = [shared, flags.specific.get(kind, {})]
    if stage in CONTROLS:  # it follows its method in all but the parts that it lacks
        lacking = turned_off(stage, CONTROL_LACKS)
        layers = [{name: value for name, value in layer.items() if name not in lacking} for layer in layers]
    return merged(stage, flags.listed.get(stage, {}), *layers, flags.specific.get(stage, {}))
