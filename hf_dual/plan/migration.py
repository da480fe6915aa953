"""From the state of a run that an earlier release began to today's, with a whole plan under which it goes on.

The numbers here are those of the releases, and never change. A state of version 1 had no plan, so its plan is made
from them once the corpus has been read. Versions 2 and 3 stored a plan, with other names for a few settings.
"""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import with_prefix
from hf_dual.plan.flags import SIZE_FLAGS
from hf_dual.plan.statistics import Statistics

logger = logging.getLogger(__name__)
Settings = dict[str, Any]
_RENAMED = {
    "teacher_decay": "ema_decay",
    "middle": "back_translation",
    "middle_beams": "back_translation_beams",
    "num_middles": "num_samples",
    "sentences_per_round": "generation_batch_size",
    "gradient_accumulation_steps × the number of processes": "batches_per_update",
}
_LAMBDAS = ("lambda_xy", "lambda_yx")
_AGREEMENT = "attention_agreement"

# By preset: the sizes of a Marian, a GRU and a language model.
SIZES = {
    "tiny": ((128, 384, 4, 3, 2), (128, 160, 128), (128, 4, 2)),
    "small": ((256, 1024, 4, 4, 3), (256, 320, 256), (256, 4, 3)),
    "base": ((512, 2048, 8, 6, 6), (512, 512, 512), (512, 8, 6)),
    "paper": ((512, 2048, 8, 6, 6), (620, 1000, 1000), (512, 8, 6)),
}
# Of version 1, by preset: a batch's tokens; the learning rates of a Marian, a GRU and an LM; usual and fewest epochs.
_SCHEDULES = {
    "tiny": (1500, (2e-3, 4e-3, 3e-3), 14, 2),
    "base": (8192, (5e-4, 1e-3, 6e-4), 40, 12),
    "paper": (4096, (5e-4, 5e-4, 6e-4), 20, 6),
}
# Of version 1, by the name of a recipe with phrases: the factor of its epochs, and its share of new sentence pairs.
_PHRASE_RECIPES = {True: (1.0, 0.9), "small": (2.0, 0.9), "medium": (1.5, 0.5)}
_LATER_PARTS = dict.fromkeys(("chain_share", "hint_share", "copy_attention", "r_drop", "rehearsal_share"), 0.0)
_LATER_PARTS |= {"tie_directions": False, "vocabulary_share": 1.0, "plateau_patience": 0}
_LATER_PARTS |= {"decay_share": 1.0, "r_drop_share": 1.0}


@dataclass
class RemovedSettings:
    """The command of an unfinished run may have these flags, and it must be possible to give it again."""

    attention_agreement: float = 0.0


def without_removed(settings: Settings, goes_on: bool = True) -> Settings:
    if float(settings.get(_AGREEMENT) or 0):
        if not goes_on:
            raise InputError(f"{_AGREEMENT} has been removed, since lexicon substitution does better. Leave it out.")
        logger.warning(f"The loss term {_AGREEMENT} has been removed, so training goes on without it.")
    return {name: value for name, value in settings.items() if name not in (_AGREEMENT, "agreement_least_steps")}


def stage_entries(stage: Settings) -> Settings:
    """A stage of a plan under today's names. Its values may be text, as they are in a config."""
    stage = without_removed(stage)
    stage.pop("generation_steps", None)
    if optimizer := stage.pop("optimizer", None):
        stage["muon"] = optimizer == "muon"
        stage |= {} if optimizer in ("muon", "adamw_torch_fused") else {"optim": optimizer}
        is_share = 0 < float(stage.get("warmup_steps", 0)) < 1
        stage["warmup_share"] = stage.pop("warmup_steps") if is_share else ""
    return stage


def migrated(old: Settings) -> Settings:
    """The fields of today's record."""
    state = dict(old) if "version" in old else _as_version_2(old)
    version, former = state.pop("version"), state.pop("former", None)
    for name in ("plan_digest", "documents"):  # which the folder's manifest takes over
        state.pop(name, None)
    for settings in filter(None, (state["flags"], state.get("plan"))):
        if version < 3 and settings.get("metrics"):  # any name that was not sacreBLEU's was a module of `evaluate`
            settings["metrics"] = [",".join(map(with_prefix, names.split(","))) for names in settings["metrics"]]
    if facts := state.pop("facts", None):
        state["statistics"] = {name.replace("can_agree", "can_copy"): value for name, value in facts.items()}
        state["plan"] = _plan(state["plan"], facts, is_version_1=bool(former), flags=state["flags"])
    rules = {"drops_shifted_rows": version > 2, "uses_history": version > 2, "excludes_test_sets": not former}
    rules["drops_mismatches"] = False
    return state | {
        "flags": without_removed(state["flags"]),
        "stages": {name: without_removed(keywords) for name, keywords in state["stages"].items()},
        "implied": {name: (former or {}).get("stages", {}).get(name, {}) for name in state["stages"]},
        "code": dict.fromkeys(state.get("code", ())),  # digests of another kind
        "reading": rules,
        "former": former,
    }


def _plan(plan: Settings, facts: Settings, is_version_1: bool, flags: Settings) -> Settings:
    plan, stages = dict(plan), []
    for old in plan["stages"]:
        if old["max_steps"] < old.get("agreement_least_steps", 0):  # then the term was off
            old = old | {_AGREEMENT: 0.0}
        stages.append(stage := stage_entries(old))
        stage["warmup_share"] = stage["warmup_share"] or None
        stage |= {"vocabulary_share": old.get("vocabulary_share", 1.0), "decay_share": 1.0}
        stage |= {"r_drop_share": 1.0} if "r_drop" in old else {}
        if "generation_steps" in old:
            sizes, tokens = zip(*facts["monolingual"], strict=True)
            examples = old["num_samples"] * (len(sizes) if old["method"] == "game" else 1)
            sentences = old["tokens_per_update"] // old["batches_per_update"] * sum(sizes) / sum(tokens) / examples
            sentences = min(sentences, plan.get("per_device_train_batch_size", 4096))
            batches = min(old["generation_steps"], max(1, old["max_steps"])) * old["batches_per_update"]
            usual = min(math.ceil(batches * sentences), max(sizes))
            stage["generation_batch_size"] = flags.get("generation_batch_size", usual)
    plan.pop("generation_batch_size", None)
    if plan.get("arch") == "gru":
        plan["gru_sizes"] = list(SIZES[plan["preset"]][1])
    if plan.get("arch") == "marian":
        is_paper = is_version_1 or flags.get("paper_form") or facts["is_generated"]
        plan.setdefault("prime_weights", not is_paper and 1000 <= facts["pairs"] <= 100_000)
    return plan | {"stages": stages}


def _as_version_2(old: Settings) -> Settings:
    def renamed(settings: Settings) -> Settings:
        return {_RENAMED.get(name, name): value for name, value in settings.items()}

    flags, recipe = renamed(old["settings"]), old.get("phrase_recipe")
    stages = {name: renamed(keywords) for name, keywords in old["stages"].items()}
    # Version 1 stored these with their defaults, as if they had been given.
    implied = {flag: flags.pop(flag) for flag in (*_LAMBDAS, "preset", "method", "seed") if flag in flags}
    former = {
        "recipe": recipe,
        "shares_updates": old.get("shares_updates", False),
        "keeps_dropout": flags.get("phrase_share") == 0,
        "flags": {flag: value for flag, value in implied.items() if not (recipe and flag in _LAMBDAS)},
        "stages": {name: _implied(keywords, flags) for name, keywords in stages.items() if recipe},
    }
    tuned = [name for name in stages if name.startswith("tuning") and f"{name} of" in old]
    kept = "overwrites", "texts", "text_names", "bf16", "notes", "finished", "report"
    return {key: old[key] for key in kept if key in old} | {
        "version": 1,
        "flags": flags,
        "former": former,
        "stages": stages,
        "saved": [name for name in stages if name.startswith("saving ") and name in old],
        "tunings": {name: {"weights": old[name], "of": old[f"{name} of"]} for name in tuned},
        "alpha_curves": old.get("alpha curves", {}),
    }


def _implied(keywords: Settings, flags: Settings) -> Settings:
    """In version 1, a stage with a λ or a trainer class of its own had the paper's form."""
    has_lambda = not keywords.keys().isdisjoint(_LAMBDAS)
    if not (has_lambda or "trainer_class" in keywords):
        return {}
    implied = {"phrase_share": 0.0 if has_lambda else flags.get("phrase_share", 0.0)} | dict.fromkeys(_LAMBDAS, 0.01)
    return implied | ({} if (implied | keywords)["phrase_share"] else {"dropout": None})


def flags_of_version_1(flags: Any, first: Settings, former: Settings, statistics: Statistics) -> Any:
    """Today's `Flags`, with that version's defaults as the stages of a config. The run began with the flags `first`."""
    preset, budget, text = former["flags"]["preset"], flags.recipe.budget or 1, statistics.train
    arch = statistics.arch or flags.model.arch or ("gru" if preset == "paper" else "marian")
    (marian, gru, lm), (most_tokens, rates, usual_epochs, fewest_epochs) = SIZES[preset], _SCHEDULES[preset]
    length, phrase_share = _PHRASE_RECIPES.get(former["recipe"], (1.0, 0.0))

    def dropout(tokens: float, is_gru: bool = arch == "gru") -> float:
        return round(_clamp(0.1 + 0.2 * math.log10(470_000 / tokens), 0.1, 0.3) + 0.1 * is_gru, 2)

    def stage(tokens: float, epochs: float, rate: float, warmup_share: float, **others: Any) -> Settings:
        batches, usual = first["batches_per_update"], int(_clamp(round(tokens / 60, -1), 750, most_tokens))
        each = first.get("max_tokens_per_batch", math.ceil(usual / batches) if former["shares_updates"] else usual)
        sizes = {
            "tokens_per_update": each * batches,
            "batches_per_update": batches,
            "num_train_epochs": budget * epochs,
        }
        return (
            sizes
            | {"learning_rate": rate, "warmup_share": warmup_share, "adam_beta2": 0.98, "weight_decay": 0.1}
            | others
        )

    listed = {}
    for language, (_, tokens) in zip(statistics.languages, statistics.lm_texts, strict=False):
        epochs = 2 if statistics.is_generated else _clamp(3 * (470_000 / tokens) ** 0.4, 1, 12)
        rate = 0.1 if statistics.is_generated else dropout(statistics.lm_pair_tokens, is_gru=False)
        listed[f"lm-{language}"] = stage(
            tokens, epochs, rates[2], 0.2, dropout=rate, width=lm[0], heads=lm[1], layers=lm[2], vocabulary_share=1.0
        )

    epochs = _clamp(usual_epochs * (0.4 if arch == "gru" else 1) * (470_000 / text.tokens) ** 0.5, fewest_epochs, 100)
    epochs, dual_share = 9 if statistics.is_generated else length * epochs, 0.9 if phrase_share else 0.2
    has_muon = bool(phrase_share) and flags.training.get("muon", "optim" not in flags.training)
    rate = 4e-3 if has_muon else rates[arch == "gru"]
    dual_rate = rate if phrase_share else 0.3 * rate
    if statistics.origin == "pretrained":
        rate = dual_rate = 5e-4 if statistics.has_adapters else 5e-5
    first_dropout = 0.1 if statistics.is_generated else min(dropout(text.tokens), 0.2 if phrase_share else 1)
    usual_dropout = first_dropout if statistics.origin == "new" else statistics.dropout
    dual_dropout = flags.training.get("dropout", 0.1 if phrase_share and not former["keeps_dropout"] else usual_dropout)
    shared = _LATER_PARTS | {"muon": has_muon, "label_smoothing_factor": 0.1, "validation_sentences": None}
    method = {name: former["flags"].get(name, 0.0 if phrase_share else 0.01) for name in _LAMBDAS}
    method |= shared | {"phrase_share": phrase_share}

    warm_epochs = (1 - dual_share) * epochs if statistics.origin == "new" else 0
    listed["warm_start"] = stage(text.tokens, warm_epochs, rate, 0.2, dropout=usual_dropout, **shared)
    if flags.main_stage == "dual":
        warmup_share = 0.05 if phrase_share else 0.2
        listed["dual"] = stage(
            text.tokens, dual_share * epochs, dual_rate, warmup_share, dropout=dual_dropout, **method
        )
        listed["control"] = {"dropout": usual_dropout}
    if tokens := max((text.tokens for text in statistics.monolingual), default=0):
        before = dual_dropout if flags.main_stage == "dual" else usual_dropout
        epochs, own_dropout = _clamp(5 * (1_500_000 / tokens) ** 0.5, 1, 20), before and min(before, dropout(tokens))
        listed["monolingual"] = stage(tokens, epochs, rate, 0.05, dropout=own_dropout, **method)
        listed["monolingual"]["method"] = former["flags"].get("method") or "round-trip"
        listed["monolingual_control"] = {"dropout": usual_dropout}

    sizes = (
        dict(zip(SIZE_FLAGS, marian, strict=True), prime_weights=False) if arch == "marian" else {"gru_sizes": [*gru]}
    )
    model = replace(flags.model, preset=preset, **sizes | {"arch": arch} if flags.model.from_scratch else {})
    has_round_trip = bool(flags.recipe.round_trip or flags.recipe.round_trip_steps is not None)
    recipe = replace(flags.recipe, phrase_table=False, round_trip=has_round_trip)
    training = {name: value for name, value in flags.training.items() if name not in _BATCH_FLAGS}
    return replace(flags, model=model, recipe=recipe, listed=listed, training=training)


_BATCH_FLAGS = ("max_tokens_per_batch", "gradient_accumulation_steps")


def _clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
