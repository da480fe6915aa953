"""Runs that an earlier release began. Each goes on as it began.

A state of version 1 had no number and no plan. Its record gets a `former` entry, with all that its release inferred.
"""

import math
from dataclasses import replace
from typing import Any

from hf_dual.evaluation.measures import with_prefix
from hf_dual.plan import presets
from hf_dual.plan.document import binding
from hf_dual.plan.facts import Facts
from hf_dual.plan.presets import Recipe
from hf_dual.plan.stages import telling_keywords

_RENAMED = {
    "teacher_decay": "ema_decay",
    "middle": "back_translation",
    "middle_beams": "back_translation_beams",
    "num_middles": "num_samples",
    "sentences_per_round": "generation_batch_size",
    "gradient_accumulation_steps × the number of processes": "batches_per_update",
}
_LAMBDAS = ("lambda_xy", "lambda_yx")
_SMALL = Recipe(
    length=2.0,
    dual_share=0.9,
    dual_rate_share=1.0,
    dual_warmup=0.05,
    muon=True,
    max_vocab_size=1600,
    max_dropout=0.2,
    dual_dropout=0.1,
    lambda_xy=0.0,
    lambda_yx=0.0,
    phrase_share=0.9,
    attention_agreement=0.1,
)


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    flags, name = binding(_renamed(old["settings"])), old.get("phrase_recipe")
    stages = {stage: telling_keywords(stage, _renamed(settings)) for stage, settings in old["stages"].items()}
    # Version 1 stored these with their defaults, as if they had been given.
    implied = {flag: flags.pop(flag) for flag in (*_LAMBDAS, "preset", "method", "seed") if flag in flags}
    former = {
        "recipe": name,
        "shares_updates": old.get("shares_updates", False),
        "keeps_dropout": flags.get("phrase_share") == 0,
        "flags": {flag: value for flag, value in implied.items() if not (name and flag in _LAMBDAS)},
        "stages": {stage: _implied(settings, flags) for stage, settings in stages.items() if name},
    }
    tuned = [stage for stage in stages if stage.startswith("tuning") and f"{stage} of" in old]
    return {
        "flags": flags,
        "former": former,
        "stages": stages,
        "saved": [stage for stage in stages if stage.startswith("saving ") and stage in old],
        "tunings": {stage: {"weights": old[stage], "of": old[f"{stage} of"]} for stage in tuned},
        "alpha_curves": old.get("alpha curves", {}),
        **{key: old[key] for key in ("overwrites", "texts", "text_names")},
        **{key: old[key] for key in ("bf16", "notes", "finished", "report", "documents") if key in old},
    }


def former_recipe(former: dict[str, Any]) -> Recipe:
    recipes = {
        None: replace(presets.PAPER, **{flag: former["flags"].get(flag, 0.01) for flag in _LAMBDAS}),
        True: replace(_SMALL, length=1.0, attention_agreement=0.0),  # from before the recipes had names
        "small": _SMALL,
        "medium": replace(_SMALL, length=1.5, max_vocab_size=math.inf, phrase_share=0.5, attention_agreement=0.0),
    }
    recipe = replace(recipes[former["recipe"]], shares_updates=former["shares_updates"])
    return replace(recipe, dual_dropout=None) if former["keeps_dropout"] else recipe


def recipe_of_version_2(facts: Facts) -> Recipe | None:
    """Outside this range it was the paper's. None if it is today's."""
    is_outside = facts.pairs > 100_000 or (facts.pairs < 1000 and not facts.has_lexicon)
    return replace(presets.PAPER, has_round_trip=True) if is_outside and facts.origin != "pretrained" else None


def with_metric_prefixes(record: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, any name in --metrics that was not sacreBLEU's was a module of `evaluate`."""
    for settings in (record.get("flags"), record.get("plan")) if record.get("version", 1) < 3 else ():
        if settings and settings.get("metrics"):
            settings["metrics"] = [",".join(map(with_prefix, names.split(","))) for names in settings["metrics"]]
    return record


def _renamed(settings: dict[str, Any]) -> dict[str, Any]:
    return {_RENAMED.get(name, name): value for name, value in settings.items()}


def _implied(keywords: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """A stage with a λ or a trainer class of its own had the paper's form."""
    has_lambda = not keywords.keys().isdisjoint(_LAMBDAS)
    if not (has_lambda or "trainer_class" in keywords):
        return {}
    implied = {name: 0.0 if has_lambda else flags.get(name, 0.0) for name in ("phrase_share", "attention_agreement")}
    has_phrases = (implied | keywords)["phrase_share"]
    return implied | dict.fromkeys(_LAMBDAS, 0.01) | ({} if has_phrases else {"dropout": None})
