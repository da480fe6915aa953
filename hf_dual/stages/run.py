"""One run of a recipe: its settings, its text and its output folder."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig, check_languages
from hf_dual.models.storage import CONFIG_FILE, find_pair, read_config
from hf_dual.processes import on_main_process
from hf_dual.stages.corpora import Corpora, read_corpora
from hf_dual.stages.flags import parse_flags
from hf_dual.stages.presets import PRESETS, Preset
from hf_dual.stages.settings import DataSettings, ModelSettings, StageSettings
from hf_dual.stages.threads import use_idle_cores
from hf_dual.training.arguments import DualTrainingArguments

STAGES_FOLDER, CHECKPOINTS_FOLDER, RESULTS_FILE = "_stages", "_checkpoints", "results.json"


@dataclass(frozen=True)
class Run:
    data: DataSettings
    model: ModelSettings
    stages: StageSettings
    given: dict[str, Any]  # the training arguments that the user set
    arguments: DualTrainingArguments  # those, over the class's defaults
    languages: tuple[str, str]
    preset_name: str
    output_dir: Path
    corpora: Corpora

    @property
    def preset(self) -> Preset:
        return PRESETS[self.preset_name]


def start(argv: Sequence[str] | None = None) -> Run:
    """Read the flags (by default the command line's) and the text. A mistake in either stops the run here."""
    data, model, stages, given = parse_flags(argv)
    if given.get("resume_from_checkpoint"):
        raise InputError("A recipe cannot resume. A checkpoint is a pair, so start from it with --init_from.")
    try:
        arguments = DualTrainingArguments(**given)
    except ValueError as error:
        raise InputError(str(error)) from error
    if arguments.device.type == "cpu":
        use_idle_cores()

    initial = read_config(find_pair(model.init_from)) if model.init_from else DualConfig()
    languages = (data.source_lang or initial.source_lang, data.target_lang or initial.target_lang)
    check_languages(*languages)
    if model.init_from and languages != initial.languages:
        raise InputError(
            f"{model.init_from} is a pair from {initial.source_lang} to {initial.target_lang}. "
            "Leave out --source_lang and --target_lang, or make them match."
        )
    output_dir = Path(given.pop("output_dir", f"runs/{'-'.join(languages)}")).expanduser()
    if not stages.overwrite_output_dir:
        _refuse_to_overwrite(output_dir, DualConfig(source_lang=languages[0], target_lang=languages[1]))
    corpora = read_corpora(data, languages)
    on_main_process(lambda: _check_writable(output_dir))
    preset = model.preset or initial.preset or ("base" if arguments.device.type == "cuda" and data.train else "tiny")
    return Run(data, model, stages, given, arguments, languages, preset, output_dir, corpora)


def _refuse_to_overwrite(folder: Path, config: DualConfig) -> None:
    names = [CONFIG_FILE, "README.md", RESULTS_FILE, *config.directions, *config.lm_folders]
    found = [folder / name for name in names if (folder / name).exists()]
    found += [*folder.glob(f"{STAGES_FOLDER}/*"), *folder.glob(f"{CHECKPOINTS_FOLDER}/*/checkpoint-*")]
    if found:
        what = "a finished pair" if (folder / config.directions[0]).exists() else found[0].relative_to(folder)
        raise InputError(
            f"{folder} already holds {what}. Choose another --output_dir, or give --overwrite_output_dir to replace it."
        )


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to --output_dir {folder}: {error.strerror}.") from error
