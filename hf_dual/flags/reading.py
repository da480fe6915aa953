"""Reading a recipe's flags from the command line, from `--config FILE.yaml` and from Python."""

import json
import sys
from argparse import SUPPRESS
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from hf_dual.errors import InputError
from hf_dual.flags.help import help_text
from hf_dual.flags.parser import Parser
from hf_dual.flags.recipes import GROUPS, DataSettings, ModelSettings, StageSettings

_SEVERAL = ("train", "source_mono", "target_mono")


@dataclass(frozen=True)
class Flags:
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    stages: StageSettings = field(default_factory=StageSettings)
    training: dict[str, Any] = field(default_factory=dict)  # those of the training arguments that were given
    pinned: dict[str, dict[str, str]] = field(default_factory=dict)  # the stages that a config lists, by name
    own: Any = None  # a copied recipe's
    is_semi: bool = False

    def by_name(self) -> dict[str, Any]:
        """All that have a value."""
        groups = [self.data, self.model, self.stages] + ([self.own] if self.own else [])
        values = {name: value for group in groups for name, value in vars(group).items()} | self.training
        return {name: value for name, value in values.items() if value is not None}


def read_flags(argv: Sequence[str] | None, command: str = "dsl", own: Any = None, **settings: Any) -> Flags:
    """`settings` are flags as Python values. They come before those of `argv`, and those before a config's."""
    words = list(([] if settings else sys.argv[1:]) if argv is None else argv)
    answer_help(command, words)
    parser, taken = parser_of(command), _names(*GROUPS[command].values()) | _names(_training_arguments())
    if own:
        if clashes := _names(own) & taken:
            raise InputError(f"--{min(clashes)} is a flag of every recipe. Give your own flag another name.")
        parser.add_fields(own)
        taken |= _names(own)
    if unknown := settings.keys() - taken:
        raise InputError(f"A run has no setting {min(unknown)}. They are the flags that --help_all lists.")

    given = _parse(parser, words)
    given |= {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    if given.get("seeds") and "seed" in given:
        raise InputError("Give --seed or --seeds, not both.")
    pinned: dict[str, dict[str, str]] = {}
    if path := given.pop("config", None):
        try:
            words, pinned = _read_config(path)
            given = _over_config(given, _parse(parser, words), pinned, command)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    given |= {name: given[name][0] for name in _SEVERAL if name not in settings and len(given.get(name, ())) == 1}

    groups = [filled(group, given) for group in (DataSettings, ModelSettings, StageSettings)]
    own_values = own and filled(own, given)
    return Flags(groups[0], groups[1], groups[2], given, pinned, own_values, is_semi=command == "semi")


def answer_help(command: str, words: Sequence[str]) -> None:
    if asked := {"-h", "--help", "--help_all"} & set(words):
        print(help_text(command, is_complete="--help_all" in asked))
        raise SystemExit(0)


def parser_of(command: str) -> Parser:
    return Parser(*GROUPS[command].values())


def filled(group: Any, given: dict[str, Any]) -> Any:
    """The dataclass, from those of the `given` flags that it takes out of them."""
    for setting in fields(group):
        if setting.name not in given and setting.default is setting.default_factory is MISSING:
            raise InputError(f"Give --{setting.name}.")
    return group(**{name: given.pop(name) for name in _names(group) if name in given})


def _parse(parser: Parser, words: list[str]) -> dict[str, Any]:
    ours, rest = parser.parse_known_args(words)
    given = vars(ours) | (vars(_transformers_parser().parse_args(rest)) if rest else {})
    given.pop("given_once", None)
    return given


def _names(*groups: Any) -> set[str]:
    return {setting.name for group in groups for setting in fields(group)}


def _training_arguments() -> type:
    from transformers import Seq2SeqTrainingArguments  # which takes seconds

    return Seq2SeqTrainingArguments


@cache
def _transformers_parser() -> Parser:
    from transformers import HfArgumentParser

    theirs = HfArgumentParser(_training_arguments(), allow_abbrev=False, add_help=False)
    for action in theirs._actions:
        action.default = SUPPRESS
        if getattr(action.type, "__name__", "") == "string_to_bool":  # one whose default is None would need a value
            action.nargs, action.const = "?", True
    theirs.error = Parser().error
    return theirs


def _over_config(
    given: dict[str, Any], configured: dict[str, Any], pinned: dict[str, Any], command: str
) -> dict[str, Any]:
    if not pinned:
        return configured | given
    overruled = [name for name in ("budget", "paper_form") if (configured | given).get(name)]
    overruled += [name for name in ("preset", "arch") if given.get(name, configured.get(name)) != configured.get(name)]
    if overruled:
        raise InputError(f"it lists the stages, so --{overruled[0]} would not change them. Edit them, or remove them.")
    implied = {"control": "control" in pinned or "monolingual_control" in pinned}
    if command == "dsl" and "monolingual" in pinned:
        implied["round_trip"] = True
    return implied | configured | given


def _read_config(path: str) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Its entries as flags, and its stages. Values stay text until they are typed, or YAML would read `no` as False."""
    try:
        loader = yaml.BaseLoader(Path(path).expanduser().read_bytes())
        root = loader.get_single_node()
        # As pairs, since a dict would keep only the last of a repeated key.
        entries = loader.construct_pairs(root, deep=True) if isinstance(root, yaml.MappingNode) else []
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read this config: {error}") from error
    if (root is not None and not isinstance(root, yaml.MappingNode)) or any(name == "config" for name, _ in entries):
        raise InputError("a config holds lines such as `max_steps: 1000`, and cannot name another config.")

    words, pinned = list[str](), dict[str, dict[str, str]]()
    for name, value in entries:
        if name == "stages":
            for stage in value if isinstance(value, list) else [None]:
                if not isinstance(stage, dict) or not isinstance(stage.get("name"), str) or stage["name"] in pinned:
                    raise InputError("`stages` is a list in which each has its own `name`, as --dry_run prints it.")
                pinned[stage.pop("name")] = stage
        elif isinstance(value, list):
            words += [f"--{name}", *map(str, value)] if value else []
        elif value not in ("", "null", "~"):
            words.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return words, pinned
