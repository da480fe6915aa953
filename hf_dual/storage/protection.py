"""A run replaces only what a run wrote, and never what it reads."""

from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.runtime.files import CONFIG_FILE
from hf_dual.storage.manifest import foreign_files, read_manifest
from hf_dual.storage.names import (
    CARD_FILE,
    CHECKPOINTS_FOLDER,
    FIGURES_FOLDER,
    OPTIONAL_PARTS,
    REPORT_FILE,
    RESULTS_FILE,
    STAGES_FOLDER,
    WARM_START,
)

_REMEDY = "Move it, or choose another --output_dir."


def check_replaceable(folder: Path, config: DualConfig) -> None:
    """Somebody's file inside a model's own folder is no obstacle, since a save keeps it in place."""
    manifest = read_manifest(folder)
    ours = {name.partition("/")[0] for name in manifest}
    entries = CONFIG_FILE, CARD_FILE, REPORT_FILE, RESULTS_FILE, FIGURES_FOLDER, *OPTIONAL_PARTS
    for name, path in foreign_files(folder, [*entries, *config.directions, *config.lm_folders]).items():
        if manifest.get(name):
            raise InputError(f"{path} has been edited, and this run would replace it. {_REMEDY}")
        if name.partition("/")[0] not in ours:
            raise InputError(f"{path} is not from a run, and this run would replace it. {_REMEDY}")
    for path in (folder / CHECKPOINTS_FOLDER).glob("*/*"):  # a stage has folders, but the tokenizer's has files
        if path.is_file() and not path.name.startswith("tokenizer"):
            raise InputError(f"{path} is not from a run, and this run would replace it. {_REMEDY}")


def check_inputs(folder: Path, config: DualConfig, inputs: list[tuple[str, str]], keeps_start: bool) -> None:
    """`inputs` are flags with their values. With `keeps_start`, the starting translators become the warm start.

    The old model may be an input where the run saves it again unchanged, which it always does with language models.
    """
    root = folder.resolve()
    for flag, name in inputs:
        for path in (Path(part).expanduser().resolve() for part in name.split("::")):
            if not path.is_relative_to(root):
                continue
            parts = path.relative_to(root).parts
            in_warm_start = parts[:2] == (STAGES_FOLDER, WARM_START)
            is_scratch = parts[:1] in ((STAGES_FOLDER,), (CHECKPOINTS_FOLDER,)) and not in_warm_start
            is_old_pair = in_warm_start or not parts or parts[0] in config.directions
            is_translator = flag in ("init_from", "model", "forward_model", "backward_model")
            if is_scratch or (is_old_pair and is_translator and not keeps_start):
                raise InputError(f"--{flag} {name} is an input of this run, which would replace it. {_REMEDY}")
