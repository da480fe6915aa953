"""Reading a recipe's flags from the command line, from `--config FILE.yaml` and from Python."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hf_dual.errors import InputError
from hf_dual.plan import migration
from hf_dual.plan.flags import DataSettings, ModelSettings, RecipeSettings
from hf_dual.plan.help import answer_help
from hf_dual.settings import Parser, Setting, settings_of, take
from hf_dual.training.arguments import WITHOUT_EFFECT, DualSemiArguments, DualTrainingArguments, LanguageModelArguments

Settings = dict[str, Any]
_FOR_ONE_STAGE = re.compile(r"--([\w-]+)\.(?:no[_-])?([\w-]+)(=.*)?", re.DOTALL)
_ONE_OR_SEVERAL = ("train", "source_mono", "target_mono", "related", "related_lang", "dictionary")
_NULL = ("", "null", "~")
_NOT_IN_A_RECIPE = {name: reason for reason, names in WITHOUT_EFFECT.items() for name in names} | {
    "resume_from_checkpoint": "the same command goes on by itself, and --init_from starts a run from a checkpoint",
    "hub_strategy": "a run pushes its finished model alone",
    "fsdp_config": "the trainer shards layer by layer, with settings of its own",
    **dict.fromkeys(("do_train", "do_eval", "do_predict"), "a run always trains, validates and tests"),
}


@dataclass(frozen=True)
class Flags:
    """All that a user has asked for. Of the three kinds of trainers' arguments, each comes before the one above it."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    recipe: RecipeSettings = field(default_factory=RecipeSettings)
    listed: dict[str, Settings] = field(default_factory=dict)  # by stage, in the list of a config
    training: Settings = field(default_factory=dict)  # for all the stages that they apply to
    specific: dict[str, Settings] = field(default_factory=dict)  # by stage, as in --dual.learning_rate
    own: Any = None  # a copied recipe's
    removed: Settings = field(default_factory=dict)  # which only an unfinished run of an earlier release may have
    main_stage: str = "dual"  # or "monolingual"

    def by_name(self) -> Settings:
        """All that have a value, except those for single stages."""
        groups = [self.data, self.model, self.recipe] + ([self.own] if self.own else [])
        values = [*(entry for group in groups for entry in vars(group).items()), *self.training.items()]
        return {name: value for name, value in values if value is not None and name != "config"}


def read_flags(argv: Sequence[str] | None, command: str = "dsl", own: Any = None, **settings: Any) -> Flags:
    """`settings` are flags as Python values. They come before those of `argv`, and those before a config's."""
    words = list(([] if settings else sys.argv[1:]) if argv is None else argv)
    answer_help(command, words)
    arguments = DualSemiArguments if command == "semi" else DualTrainingArguments
    groups = ModelSettings, DataSettings, RecipeSettings, migration.RemovedSettings, arguments
    known = {name: setting for group in groups for name, setting in settings_of(group).items()}
    if own and (clashes := settings_of(own).keys() & known):
        raise InputError(f"--{min(clashes)} is a flag of every recipe. Give your own flag another name.")
    known |= settings_of(own) if own else {}
    if unknown := {name for name in settings if "." not in name} - known.keys():
        raise InputError(f"A run has no setting {min(unknown)}. They are the flags that --help_all lists.")

    given = _parse(words, known) | {name: str(v) if isinstance(v, Path) else v for name, v in settings.items()}
    if given.get("seeds") and "seed" in given:
        raise InputError("Give --seed or --seeds, not both.")
    listed: dict[str, Settings] = {}
    if path := given.get("config"):
        try:
            configured, listed = _read_config(path, known)
            given = _implied_by(listed, configured, given, command) | configured | given
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    if given.get("time") and given.keys() & {"max_steps", "num_train_epochs", "dual.max_steps"}:
        raise InputError("--time chooses the steps. Leave out --max_steps and --num_train_epochs.")
    specific: dict[str, Settings] = {}
    for flag, value in list(given.items()):
        stage, _, name = flag.rpartition(".")
        if name in _NOT_IN_A_RECIPE and not (name.startswith("do_") and value):
            raise InputError(f"Leave out --{flag}. It would have no effect, since {_NOT_IN_A_RECIPE[name]}.")
        if stage:
            specific.setdefault(stage, {})[name] = given.pop(flag)
        elif name in _ONE_OR_SEVERAL and name not in settings and len(value) == 1:
            given[name] = value[0]
    # Without a relative's corpus, its language is that of a pretrained model's tag.
    tag = {} if "related" in given or "related_lang" not in given else {"related_lang": given.pop("related_lang")}
    if tag and (isinstance(tag["related_lang"], list) or given.keys().isdisjoint(("model", "forward_model"))):
        raise InputError("--related_lang goes with --related, or names one language for --model.")
    data, model, recipe = (
        take(DataSettings, given),
        take(ModelSettings, given := given | tag),
        take(RecipeSettings, given),
    )
    if any("filter" in own.get("without", ()) for own in specific.values()):
        raise InputError("The filter works before any stage. Give --without filter.")
    removed, own_values = vars(take(migration.RemovedSettings, given)), own and take(own, given)
    _check_text(data, model, recipe, command)
    return Flags(data, model, recipe, listed, given, specific, own_values, removed, _MAIN_STAGES[command])


_MAIN_STAGES = {"dsl": "dual", "semi": "monolingual"}


def stage_settings() -> dict[str, Setting]:
    """All that some stage has."""
    without = {"without": settings_of(RecipeSettings)["without"]}
    return settings_of(DualSemiArguments) | settings_of(LanguageModelArguments) | without


def _parse(words: list[str], known: dict[str, Setting]) -> Settings:
    of_stages = {}
    for match in filter(None, map(_FOR_ONE_STAGE.fullmatch, words)):
        if (name := match[2].replace("-", "_")) not in stage_settings():
            raise InputError(f"The stage {match[1]} has no {name}. Its settings are the flags of training.")
        of_stages[f"{match[1]}.{name}"] = stage_settings()[name]
    return Parser(known | of_stages).given(words)


def _read_config(path: str, known: dict[str, Setting]) -> tuple[Settings, dict[str, Settings]]:
    """Its flags, and the stages that it lists. The parser types each value, or YAML would read `no` as False."""
    try:
        loader = yaml.BaseLoader(Path(path).expanduser().read_bytes())
        root = loader.get_single_node()
        # As a list, since a dict would keep only the last of a repeated key.
        entries = loader.construct_pairs(root, deep=True) if isinstance(root, yaml.MappingNode) else []
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read this config: {error}") from error
    if (root is not None and not isinstance(root, yaml.MappingNode)) or any(name == "config" for name, _ in entries):
        raise InputError("a config holds lines such as `max_steps: 1000`, and cannot name another config.")

    words, listed = list[str](), dict[str, Settings]()
    for name, value in entries:
        if name == "stages":
            for stage in value if isinstance(value, list) else [None]:
                if not isinstance(stage, dict) or not isinstance(stage.get("name"), str) or stage["name"] in listed:
                    raise InputError("`stages` is a list in which each has its own `name`, as --dry_run prints it.")
                title, stage = stage.pop("name"), migration.stage_entries(stage)
                typed = _parse([word for key in stage for word in _words(f"{title}.{key}", stage[key])], {})
                listed[title] = {key: typed.get(f"{title}.{key}") for key in stage}
        elif isinstance(value, dict) and (name not in known or known[name].kind is bool):  # a stage's settings
            words += [word for key in value for word in _words(f"{name}.{key}", value[key])]
        else:
            words += _words(name, value)
    return _parse(words, known), listed


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, list):
        return [f"--{name}", *map(str, value)] if value else []
    return [] if value in _NULL else [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]


def _implied_by(listed: dict[str, Settings], configured: Settings, given: Settings, command: str) -> Settings:
    """The flags that give a run the stages which its config lists."""
    overruled = [name for name in ("time", "budget", "paper_form") if (configured | given).get(name)]
    overruled += [name for name in ("preset", "arch") if given.get(name, configured.get(name)) != configured.get(name)]
    if listed and overruled:
        raise InputError(f"it lists the stages, so --{overruled[0]} would not change them. Edit them, or remove them.")
    implied = {"control": any(name.endswith("control") for name in listed)}
    return implied | ({"round_trip": True} if command == "dsl" and "monolingual" in listed else {})


def _check_text(data: DataSettings, model: ModelSettings, recipe: RecipeSettings, command: str) -> None:
    if command == "semi" and recipe.round_trip:
        raise InputError("--round_trip is a flag of dsl. Here the round trip is the default --method.")
    if command == "semi" and model.from_scratch:
        raise InputError("Give a model that translates already: --init_from, --model, or the two directions' models.")
    needs_monolingual = command == "semi" or recipe.round_trip or recipe.round_trip_steps is not None
    if needs_monolingual and not (data.source_mono or data.target_mono):
        raise InputError("Give monolingual text: --source_mono, --target_mono or both.")
    # The generated corpus is for a first look at a run, and nobody's own models or text belong with it.
    own = [flag for flag in ("init_from", "model", "forward_model") if getattr(model, flag)]
    own += [flag for flag in ("validation", "test", "source_mono", "target_mono", "dictionary") if data.corpora(flag)]
    if own and not (data.corpora("train") or data.corpora("related")):
        raise InputError(f"--{own[0]} needs --train, the parallel corpus to learn from.")
