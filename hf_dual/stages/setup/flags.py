"""Reading a recipe's flags from the command line and from `--config FILE.yaml`."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import yaml
from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from hf_dual.aliases import renamed
from hf_dual.data.request import ReaderSettings
from hf_dual.errors import InputError
from hf_dual.once import Once
from hf_dual.settings.help import help_text
from hf_dual.settings.recipes import DataSettings, ModelSettings, StageSettings
from hf_dual.settings.training import SemiFlags
from hf_dual.training.arguments import DualTrainingArguments

_SEVERAL = ("train", "source_mono", "target_mono")
_ONCE = {"validation", "test", "train_split", "validation_split", "test_split", "config"}
_ONCE |= {setting.name for setting in fields(ReaderSettings)}


class Parser(HfArgumentParser):
    def __init__(self, command: str, groups: Sequence[type]) -> None:
        super().__init__(groups, allow_abbrev=False)
        self.command = command
        for action in self._actions:
            if action.type is string_to_bool:  # a switch whose default is None would otherwise need a value
                action.nargs, action.const = "?", True

    def format_help(self) -> str:
        return help_text(self.command)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def parse_flags(
    argv: Sequence[str] | None, training: type[DualTrainingArguments] = DualTrainingArguments, **settings: Any
) -> tuple[DataSettings, ModelSettings, StageSettings, dict[str, Any]]:
    """The settings, and those training arguments that were given; each stage has its own defaults for the rest.

    `settings` are flags as Python values, which come before those of `argv`.
    """
    groups = (DataSettings, ModelSettings, StageSettings, training)
    parser = Parser("semi" if issubclass(training, SemiFlags) else "dsl", groups)
    parser.add_argument("--config")
    for action in parser._actions:
        if action.dest in _SEVERAL:
            action.__class__, action.nargs = argparse._ExtendAction, "+"
        elif action.dest in _ONCE:
            action.__class__ = Once
        action.default = argparse.SUPPRESS
    if unknown := renamed(settings).keys() - {action.dest for action in parser._actions}:
        raise InputError(f"A run has no setting {min(unknown)}. They are the flags that --help lists.")
    given = vars(parser.parse_args(([] if settings else sys.argv[1:]) if argv is None else list(argv)))
    given |= {name: str(value) if isinstance(value, Path) else value for name, value in renamed(settings).items()}
    if path := given.pop("config", None):
        try:
            given = vars(parser.parse_args(_config_flags(path))) | given
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    given |= {name: given[name][0] for name in _SEVERAL if name not in settings and len(given.get(name, ())) == 1}
    data, model, stages, arguments = (
        {field.name: given[field.name] for field in fields(group) if field.name in given} for group in groups
    )
    return DataSettings(**data), ModelSettings(**model), StageSettings(**stages), arguments


def _config_flags(path: str) -> list[str]:
    """The file's entries as flags. Values stay text until the parser types them, or YAML would read `no` as False."""
    try:
        loader = yaml.BaseLoader(Path(path).read_bytes())
        root = loader.get_single_node()
        # As pairs, since a dict would keep only the last of a repeated key.
        entries = loader.construct_pairs(root, deep=True) if isinstance(root, yaml.MappingNode) else []
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read this config: {error}") from error
    if (root is not None and not isinstance(root, yaml.MappingNode)) or any(name == "config" for name, _ in entries):
        raise InputError("a config holds lines such as `max_steps: 1000`, and cannot name another config.")
    flags = []
    for name, value in entries:
        if isinstance(value, list):
            flags += [f"--{name}", *value]
        elif value not in ("", "null", "~"):
            flags.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags
