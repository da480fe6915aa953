"""A run replaces only what a run wrote, and never what it reads."""

from pathlib import Path

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.saving.names import CHECKPOINTS_FOLDER, CONFIG_FILE, STAGES_FOLDER, WARM_START
from hf_dual.saving.ownership import MODEL_FILE, document_digests, foreign_files, pair_entries, saved_entries

_REMEDY = "Move it, or choose another --output_dir."


def check_replaceable(folder: Path, config: DualConfig, written: dict[str, str], has_finished_once: bool) -> None:
    """`written` has the digests of the documents that the folder's last run wrote."""
    lost_its_config = has_finished_once and not (folder / CONFIG_FILE).exists()
    saved = pair_entries(config) if lost_its_config else saved_entries(folder)
    foreign = [
        path
        for path in foreign_files(folder, pair_entries(config), saved)
        if path.parent == folder or path.relative_to(folder).parts[0] not in saved  # these others are kept in place
    ]
    for stage in (folder / CHECKPOINTS_FOLDER).glob("*/"):
        foreign += [path for path in stage.iterdir() if path.is_file() and not MODEL_FILE.fullmatch(path.name)]
    if foreign:
        raise InputError(f"{foreign[0]} is not from a run, and this run would replace it. {_REMEDY}")
    now = document_digests(folder)
    if edited := [name for name, digest in written.items() if now.get(name, digest) != digest]:
        raise InputError(f"{folder / edited[0]} has been edited, and this run would replace it. {_REMEDY}")


def check_inputs(folder: Path, config: DualConfig, inputs: list[tuple[str, str]], keeps_start: bool) -> None:
    """`inputs` are flags with their values. With `keeps_start`, the starting translators become the warm start.

    The old pair may be an input where the run saves it again unchanged, which it always does with language models.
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
