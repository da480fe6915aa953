"""The one config of a run: what is printed, saved and compared is what the trainers are given."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import load_metrics
from hf_dual.plan.defaults import Defaults
from hf_dual.plan.flags import TEXT_FLAGS, DataSettings, ModelSettings, RecipeSettings
from hf_dual.plan.merging import CONTROLS, arguments_class, given_to, merged, turned_off
from hf_dual.plan.reading import Flags, Settings
from hf_dual.plan.statistics import Statistics
from hf_dual.settings import settings_of
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.settings import MethodSettings, SemiSettings
from hf_dual.training.validation import metric_names

# The arguments that a plan lists under each stage that has them.
_OF_ANY_STAGE = ("max_steps", "tokens_per_update", "batches_per_update", "muon", "learning_rate", "warmup_share")
_OF_ANY_STAGE += ("decay_share", "adam_beta2", "weight_decay", "dropout")  # type: ignore[assignment]
_OF_AN_LM = (*_OF_ANY_STAGE, "vocabulary_share", "width", "heads", "layers")
LISTED = (*_OF_ANY_STAGE, *settings_of(MethodSettings), *settings_of(SemiSettings))
# Flags that those arguments replace, and flags that say where the results go. A plan lists neither.
_CONSUMED = (
    *("max_tokens_per_batch", "gradient_accumulation_steps", "num_train_epochs", "budget", "paper_form", "control"),
    *(
        "time",
        "without",
        "lm_steps",
        "lm_learning_rate",
        "warm_start_steps",
        "warm_start_learning_rate",
        "round_trip_steps",
    ),
)
_UNLISTED = ("output_dir", "overwrite_", "dry_run", "push_to_hub", "hub_", "public", "with_phrases", "local_rank")
# Flags, by the start of their names, that change no weight, and so may differ when a run goes on.
_FREE = (
    *("activation_checkpointing", "gradient_checkpointing", "dataloader_", "ddp_", "disable_tqdm", "log_", "logging_"),
    *("project", "report_to", "run_name", "save_steps", "save_total_limit", "torch_empty_cache_steps", "trackio_"),
    *("use_cpu", "per_device_eval_batch_size", "report_sentences", "fast_paths", "license", "device_map", "do_"),
    *_UNLISTED,
)


@dataclass(frozen=True)
class Plan:
    data: DataSettings
    model: ModelSettings
    recipe: RecipeSettings
    stages: dict[str, DualTrainingArguments]  # in their order
    own: Any  # the flags of a copied recipe
    may_keep_start: bool  # whether the starting model may be saved in place of a trained one that validates worse
    entries: Settings  # all this as JSON
    defaults: Defaults  # which has made it, and so can make a stage that a recipe changes or adds

    @property
    def dual(self) -> Any:
        return self.stages.get("dual")

    @property
    def monolingual(self) -> Any:
        return self.stages.get("monolingual")

    @property
    def scores_warm_start(self) -> bool:
        """New models that have had only a few steps would take long to translate, and their scores say nothing."""
        main = self.dual or self.stages["monolingual"]
        return not self.model.from_scratch or 10 * self.stages["warm_start"].max_steps >= main.max_steps

    def as_yaml(self) -> str:
        method = ", then ".join(stage.label for stage in (self.dual, self.monolingual) if stage)
        return "".join(f"# {line}\n" for line in (f"Method: {method}", *summary(self))) + yaml.safe_dump(
            self.entries, sort_keys=False, allow_unicode=True
        )

    def stage(self, name: str, keywords: Settings) -> Any:
        """The arguments of a stage, even one that is not planned, with a recipe's `keywords` as further flags."""
        if name in self.stages and not keywords:
            return self.stages[name]
        flags, statistics = self.defaults.flags, self.defaults.statistics
        given = dict(self.defaults.given) | {planned: self.defaults.stage(planned) for planned in self.stages}
        length = {key: keywords[key] for key in keywords.keys() & {"max_steps", "num_train_epochs"}}
        for stage in dict.fromkeys([CONTROLS.get(name, name), name]):
            if length and stage in ("dual", "control"):  # how much a stage is regularised follows from its length
                stale = {"dropout", "r_drop", "r_drop_share"} - given_to(stage, flags).keys()
                given[stage] = {key: value for key, value in given[stage].items() if key not in stale}
            given[stage] = merged(stage, given[stage], keywords if stage == name else length)
        return _arguments(name, Defaults(flags, statistics, given).stage(name), self.model)


def summary(plan: Plan) -> list[str]:
    """What will be done, and why, in a few plain lines."""
    statistics, model, main = plan.defaults.statistics, plan.model, plan.dual or plan.monolingual
    width = model.d_model or (model.gru_sizes or [0])[0]
    made = f"new {model.arch} models of width {width}" if model.from_scratch else "the existing models"
    device = "a GPU" if statistics.is_on_gpu else "a CPU"
    is_sized = model.from_scratch and model.preset == "auto" and not statistics.is_generated
    stages = [stage for stage in (plan.stages.get("warm_start"), main) if stage]
    steps = sum(stage.max_steps for stage in stages)
    epochs = sum(stage.max_steps * (stage.tokens_per_update or 0) for stage in stages) / max(1, statistics.train.tokens)
    lines = {
        f"{statistics.pairs:,} sentence pairs train {made}, in {steps:,} steps or {epochs:,.1f} epochs.": True,
        f"That size suits so much text on {device}. --time or --budget gives the run more or less.": is_sized,
        f"Since they are few, {main.phrase_share:.0%} of the rows are made anew from their phrases.": main.phrase_share,
        "A lexicon translates the rare words, which a small model forgets.": main.hint_share,
        "R-Drop regularises the models, since the same text comes many times.": main.r_drop,
        "The models learn from the monolingual text, by translating it there and back.": plan.monolingual,
        "A phrase table adds candidates to the beam's, if that helps in validation.": plan.recipe.phrase_table,
    }
    return [line for line, applies in lines.items() if applies]


def make_plan(flags: Flags, statistics: Statistics, stored: Settings | None = None) -> Plan:
    """A run that goes on gives the `entries` that it has `stored`, so it keeps its numbers when the defaults change."""
    names = [f"lm-{language}" for language in statistics.languages] + ["warm_start", *CONTROLS, *CONTROLS.values()]
    known = {*names, "lm"} - ({"dual", "control"} if flags.main_stage != "dual" else set())
    if unknown := (flags.listed | flags.specific).keys() - known:
        raise InputError(f"This recipe has no stage {min(unknown)}. Its stages are {', '.join(sorted(known))}.")
    given = {name: given_to(name, flags) for name in names}
    if stored:
        flags = _with_stored(flags, stored, given)
    defaults = Defaults(flags, statistics, given)
    recipe, model = defaults.recipe(), defaults.model()
    order = [stage["name"] for stage in stored["stages"]] if stored else _stage_names(defaults)
    if absent := {name for name in flags.specific if not any(stage.startswith(name) for stage in order)}:
        raise InputError(f"This run has no stage {min(absent)}. Its stages are {', '.join(order)}.")
    stages = {name: _arguments(name, defaults.stage(name), model) for name in order}
    for control, method in CONTROLS.items():
        sizes = {(stages[name].max_steps, stages[name].tokens_per_update) for name in {control, method} & {*stages}}
        if len(sizes) > 1:
            raise InputError(f"Give the stages {control} and {method} the same max_steps and tokens_per_update.")

    main = {name: stages[name] for name in CONTROLS.values() if name in stages}
    for part in (part for part in recipe.control_parts if part != "filter"):
        if all(getattr(own, key) == off for name, own in main.items() for key, off in turned_off(name, [part]).items()):
            remedy = "give --lambda_xy and --lambda_yx, or --paper_form" if part == "duality" else "see --dry_run"
            raise InputError(f"This run has no {part} to turn off for --control. Leave that part out, or {remedy}.")
    data = replace(flags.data, source_lang=statistics.languages[0], target_lang=statistics.languages[1])
    has_own_rule = flags.training.get("load_best_model_at_end") is False or "metric_for_best_model" in flags.training
    entries = stored or _entries(replace(flags, data=data, model=model, recipe=recipe), stages, defaults)
    return Plan(data, model, recipe, stages, flags.own, not has_own_rule, entries, defaults)


def with_steps(entries: Settings, steps: Mapping[str, int]) -> Settings:
    """A plan's entries with other lengths for some of its stages."""
    stages = [own | {"max_steps": steps.get(own["name"], own["max_steps"])} for own in entries["stages"]]
    return entries | {"stages": stages}


def _with_stored(flags: Flags, stored: Settings, given: dict[str, Settings]) -> Flags:
    """It also puts the stored stages into `given`. A lowered `max_tokens_per_batch` then only cuts the batches."""
    for stage in stored["stages"]:
        settings = {key: value for key, value in given[stage["name"]].items() if key not in _CONSUMED[1:]}
        given[stage["name"]] = settings | {key: stage[key] for key in stage if key != "name" and not is_free(key)}
    names = settings_of(ModelSettings).keys() - settings_of(DataSettings).keys()
    sizes = {name: stored[name] for name in names if name in stored and not is_free(name)}
    has_round_trip = any(stage["name"] == "monolingual" for stage in stored["stages"])
    recipe = replace(flags.recipe, phrase_table=stored["phrase_table"], round_trip=has_round_trip or None)
    return replace(flags, model=replace(flags.model, **sizes), recipe=recipe)


def _stage_names(defaults: Defaults) -> list[str]:
    flags, statistics, recipe = defaults.flags, defaults.statistics, defaults.recipe()
    names = ["warm_start", *["control", "dual"] * (flags.main_stage == "dual")]
    names += ["monolingual_control", "monolingual"] * bool(recipe.round_trip)
    names = [name for name in names if recipe.has_plain_control or name not in CONTROLS]

    named = flags.model.source_lm, flags.model.target_lm
    is_asked = recipe.lm_steps or recipe.retrain_lms or any(named)
    is_asked = is_asked or any(name.startswith("lm") for name in flags.listed | flags.specific)
    only_they_read = statistics.monolingual and not recipe.round_trip
    if not (is_asked or only_they_read or defaults.method.has_lms or any(map(defaults.needs_language_models, names))):
        return names
    languages = zip(statistics.languages, named, statistics.lm_texts, strict=False)
    return [f"lm-{language}" for language, own, _ in languages if not own] + names


def _arguments(name: str, settings: Settings, model: ModelSettings) -> DualTrainingArguments:
    """With the defaults for how often a stage logs, validates and saves, which a plan does not list."""
    steps, evaluations = settings["max_steps"], 6 if name.startswith("monolingual") else 3
    interval = max(math.ceil(steps / evaluations), 1500 // evaluations) if steps < 20_000 else 5000
    if settings.get("plateau_patience"):  # in 1,000 steps, a model that still learns shows it
        interval = min(interval, max(1000, math.ceil(steps / 20)))
    if patience := settings.get("early_stopping_patience"):  # often enough for it to run out
        interval = min(interval, max(1, math.ceil(steps / (4 * patience))))
    usual = {"logging_steps": max(1, min(steps // 10, 500)), "eval_strategy": "steps", "eval_steps": interval}
    usual |= {"save_steps": min(interval, 1000), "save_total_limit": 2, "disable_tqdm": False}
    usual["ddp_find_unused_parameters"] = not model.from_scratch  # M2M100, for one, drops whole layers
    settings = usual | settings | {"push_to_hub": False}

    if name.startswith("lm-"):
        settings |= {"eval_strategy": "no", "load_best_model_at_end": False, "metric_for_best_model": None}
        settings["save_strategy"] = "no" if settings.get("save_strategy") == "no" else "steps"
    judge = (settings.get("metric_for_best_model") or "").removeprefix("eval_")
    if name == "warm_start" and judge in metric_names(is_semi=True) - metric_names(has_lms=False):
        settings |= {"metric_for_best_model": "bleu", "greater_is_better": True}
    is_validated = "no" not in (settings["eval_strategy"], settings.get("save_strategy"))
    if settings.setdefault("load_best_model_at_end", is_validated):
        settings.setdefault("metric_for_best_model", load_metrics(settings.get("metrics"))[0].name)
    try:
        return arguments_class(name)(**settings)
    except (ValueError, TypeError) as error:
        raise InputError(f"In the stage {name}: {error}") from error


def listed_settings(stage: DualTrainingArguments) -> Settings:
    """Those of a stage's arguments that a plan always lists."""
    names = _OF_AN_LM if hasattr(stage, "layers") else LISTED
    return {name: getattr(stage, name) for name in names if hasattr(stage, name)}


def _entries(flags: Flags, stages: dict[str, DualTrainingArguments], defaults: Defaults) -> Settings:
    """A setting that some stage has of its own is listed under the stages, and not for the whole run."""
    by_stage = {name for layer in (flags.listed, flags.specific) for own in layer.values() for name in own}
    hidden = {*LISTED, *_CONSUMED, *by_stage}
    hidden |= {flag for flag in TEXT_FLAGS if not all(isinstance(data, str) for data in flags.data.corpora(flag))}
    if flags.recipe.round_trip or not defaults.statistics.monolingual:  # which the list of stages shows
        hidden.add("round_trip")
    settings = {"seed": 42} | flags.by_name()
    entries = {name: value for name, value in settings.items() if name not in hidden and value != ""}
    entries = {name: value for name, value in entries.items() if not name.startswith(_UNLISTED)}
    entries |= {"control": parts} if (parts := flags.recipe.control_parts) else {}
    entries |= {"without": ["filter"]} if "filter" in (flags.recipe.without or ()) else {}
    entries["stages"] = [
        {"name": name}
        | {key: value for key, value in defaults.stage(name).items() if key in by_stage - {*_CONSUMED}}
        | listed_settings(stage)
        for name, stage in stages.items()
    ]
    return as_json(entries)


def as_json(values: Any) -> Any:
    return json.loads(json.dumps(values, default=str))


def is_free(flag: str) -> bool:
    return flag.rpartition(".")[2].startswith(_FREE)


def deciding(settings: Settings) -> Settings:
    """Those that decide a run's weights, with the stages' as `stage.name`. Text is compared by its content."""
    flat = {name: value for name, value in settings.items() if name not in ("stages", *TEXT_FLAGS)}
    for stage in settings.get("stages", ()):
        flat |= {f"{stage['name']}.{key}": value for key, value in stage.items() if key != "name"}
    return as_json({name: value for name, value in flat.items() if value is not None and not is_free(name)})


def differences(before: Settings, now: Settings, prefix: str = "--") -> list[str]:
    def show(value: Any) -> str:
        return "not set" if value is None else json.dumps(value)

    changed = [name for name in before | now if before.get(name) != now.get(name)]
    return [f"{prefix}{name} was {show(before.get(name))} and is now {show(now.get(name))}" for name in changed]
