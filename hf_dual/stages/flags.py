"""Reading a recipe's flags from the command line and from `--config FILE.yaml`."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import yaml
from transformers import HfArgumentParser, Seq2SeqTrainingArguments
from transformers.hf_argparser import string_to_bool

from hf_dual.errors import InputError
from hf_dual.stages.settings import DataSettings, ModelSettings, StageSettings
from hf_dual.training.arguments import DualTrainingArguments

# The stock training arguments that `--help` shows; the others work too.
_SHOWN = {
    "output_dir": "Where the pair goes. By default runs/SOURCE-TARGET.",
    "max_steps": "Steps of the dual stage.",
    "learning_rate": "The dual stage's peak learning rate.",
    "seed": "Seed of the weights, the batches and dropout.",
    "push_to_hub": "Upload the finished pair.",
    "hub_model_id": "The repository, such as user/pair. By default it is named after --output_dir.",
    "hub_private_repo": "Make the repository private.",
    "hub_revision": "The branch to push to.",
}


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def parse_flags(
    argv: Sequence[str] | None, training: type[DualTrainingArguments] = DualTrainingArguments
) -> tuple[DataSettings, ModelSettings, StageSettings, dict[str, Any]]:
    """The settings, and those training arguments that were given; each stage has its own defaults for the rest."""
    groups = (DataSettings, ModelSettings, StageSettings, training)
    parser = _Parser(
        groups,
        allow_abbrev=False,
        usage="%(prog)s [--train DATA --source_lang en --target_lang de --output_dir DIR] [flags]",
        epilog="Defaults follow the size of the corpus. The other flags of transformers' TrainingArguments work too.",
        formatter_class=argparse.HelpFormatter,
    )
    parser.add_argument("--config", metavar="FILE.yaml", help="Flags as YAML keys; the command line overrides them.")
    stock = {field.name for field in fields(Seq2SeqTrainingArguments)}
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.type is string_to_bool:  # a switch whose default is None would otherwise need a value
            action.nargs, action.const = "?", True
        if action.dest in stock:
            action.help = _SHOWN.get(action.dest, argparse.SUPPRESS)
    given = vars(parser.parse_args(sys.argv[1:] if argv is None else list(argv)))
    if path := given.pop("config", None):
        try:
            given = vars(parser.parse_args(_config_flags(path))) | given
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    data, model, stages, arguments = (
        {field.name: given[field.name] for field in fields(group) if field.name in given} for group in groups
    )
    return DataSettings(**data), ModelSettings(**model), StageSettings(**stages), arguments


def _config_flags(path: str) -> list[str]:
    """The file's entries as flags. Values stay text until the parser types them, or YAML would read `no` as False."""
    try:
        entries = yaml.load(Path(path).read_bytes(), Loader=yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read this config: {error}") from error
    if not isinstance(entries, dict) or "config" in entries:
        raise InputError("a config holds lines such as `max_steps: 1000`, and cannot name another config.")
    flags = []
    for name, value in entries.items():
        if isinstance(value, list):
            flags += [f"--{name}", *value]
        elif value not in ("", "null", "~"):
            flags.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags
