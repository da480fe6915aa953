"""Which files of a folder a saved pair put there, and which are somebody's own and must outlive the next save."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from hf_dual.files import CONFIG_FILE
from hf_dual.models.config import DualConfig
from hf_dual.models.saving.card import CARD_FILE, FIGURES_FOLDER, REPORT_FILE, RESULTS_FILE, SIGNATURE

logger = logging.getLogger(__name__)

MODEL_FILE = re.compile(
    r"(generation_|tokenizer_|adapter_)?config\.json|(adapter_)?model.*\.safetensors(\.index\.json)?|tokenizer\.\w+"
    r"|(special_tokens_map|added_tokens|emoji)\.json|\w*vocab\.(json|txt)|merges\.txt|.*\.(spm|model|tiktoken|codes|jinja)"
)
_FIGURE = re.compile(r"(learning-curves|gap|alpha)\.png")
_SIGNATURES = {CARD_FILE: SIGNATURE, REPORT_FILE: "## Scores\n\n|", RESULTS_FILE: '"systems": ['}


def pair_entries(config: DualConfig) -> tuple[str, ...]:
    """All that a run may write for such a pair, at the top of its folder."""
    return CONFIG_FILE, *_SIGNATURES, FIGURES_FOLDER, *config.directions, *config.lm_folders


def saved_entries(folder: Path) -> tuple[str, ...]:
    """The `pair_entries` of the pair that `folder` holds; none if it holds no pair."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        settings = json.loads((folder / CONFIG_FILE).read_bytes())
        if settings["model_type"] == DualConfig.model_type:
            return pair_entries(DualConfig(source_lang=settings["source_lang"], target_lang=settings["target_lang"]))
    return ()


def foreign_files(folder: Path, entries: Iterable[str], saved: Sequence[str]) -> list[Path]:
    """The files at and under these `entries` of `folder` that a save of the `saved` entries did not write."""
    return [
        path
        for name in entries
        for path in (folder / name, *sorted((folder / name).rglob("*")))
        if path.is_file() and not (name in saved and _is_saved(path, path.relative_to(folder).parts))
    ]


def keep_foreign_files(folder: Path, scratch: Path) -> None:
    """Put them into `scratch`, which is about to replace them. One whose name is taken gets another, with a warning."""
    for path in foreign_files(folder, [entry.name for entry in scratch.iterdir()], saved_entries(folder)):
        name = path.relative_to(folder)
        if (kept := scratch / name).exists():
            if kept.is_file() and kept.stat().st_size == path.stat().st_size and kept.read_bytes() == path.read_bytes():
                continue
            others = (f"{name}.orig{number or ''}" for number in count())
            kept = scratch / next(other for other in others if not (folder / other).exists())
            logger.warning(f"The pair needs the name of {path}, so that file is now {kept.name}.")
        kept.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(path, kept, follow_symlinks=False)
        except (OSError, NotImplementedError):  # a file system without hard links
            shutil.copy2(path, kept, follow_symlinks=False)


def _is_saved(path: Path, parts: tuple[str, ...]) -> bool:
    if len(parts) == 1:
        signature = _SIGNATURES.get(path.name)
        return signature in path.read_text("utf-8", "replace") if signature else path.name == CONFIG_FILE
    return len(parts) == 2 and bool((_FIGURE if parts[0] == FIGURES_FOLDER else MODEL_FILE).fullmatch(parts[1]))
