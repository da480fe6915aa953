"""The `--help` of the commands that `HfArgumentParser` parses. Importing that parser would take seconds."""

from argparse import ArgumentParser
from dataclasses import dataclass, fields
from typing import Any

from hf_dual.settings import flag
from hf_dual.settings.recipes import AssembleSettings, DataSettings, ModelSettings, PretrainedSettings, StageSettings
from hf_dual.settings.training import DualFlags, SemiFlags


@dataclass
class _MainFlags:
    """`--config`, and those of transformers' training arguments that the help shows. The others work too."""

    config: str | None = flag(None, "A YAML file with flags as its keys; the command line overrides them.")
    output_dir: str | None = flag(None, "Where the pair goes. By default runs/SOURCE-TARGET.")
    max_steps: int | None = flag(None, "Steps of the dual stage.")
    learning_rate: float | None = flag(None, "The dual stage's peak learning rate.")
    seed: int | None = flag(None, "Seed of the weights, the batches and dropout.")
    push_to_hub: bool = flag(False, "Upload the finished pair.")
    hub_model_id: str | None = flag(None, "The repository, such as user/pair. By default named after --output_dir.")
    hub_private_repo: bool = flag(False, "Make the repository private.")
    hub_revision: str | None = flag(None, "The branch to push to.")


_RECIPE = {"the run": _MainFlags, "text": DataSettings, "models": ModelSettings, "stages": StageSettings}
_GROUPS: dict[str, dict[str, Any]] = {
    "dsl": _RECIPE | {"training": DualFlags},
    "semi": _RECIPE | {"training": DualFlags, "monolingual training": SemiFlags},
    "assemble": {"the pair": AssembleSettings, "models": PretrainedSettings},
}
_EPILOG = "Defaults follow the size of the corpus. The other flags of transformers' TrainingArguments work too."


def help_text(command: str) -> str:
    """Of dsl, semi or assemble."""
    parser = ArgumentParser(usage=f"hf-dual {command} [flags]", epilog=None if command == "assemble" else _EPILOG)
    for title, settings in _GROUPS[command].items():
        group = parser.add_argument_group(title)
        for setting in fields(settings):
            switch: dict[str, Any] = {"action": "store_true"} if setting.type in (bool, bool | None) else {}
            shown = {name: value for name, value in setting.metadata.items() if name != "aliases"}
            group.add_argument(f"--{setting.name}", **switch, **shown)
    return parser.format_help()
