"""Which files of a folder a saved pair put there, and which are somebody's own and must outlive the next save."""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from hf_dual.errors import InputError
from hf_dual.models.config import DualConfig
from hf_dual.models.settings import FROZEN
from hf_dual.saving.card import (
    CARD_FILE,
    FIGURES_FOLDER,
    REPORT_FILE,
    RESULTS_FILE,
    SIGNATURE,
    model_card,
    read_card,
)
from hf_dual.saving.files import discard
from hf_dual.saving.loading import read_config
from hf_dual.saving.names import (
    CONFIG_FILE,
    CONVERSIONS_FOLDER,
    FINGERPRINTS_FILE,
    LEXICON_FILE,
    PAIRS_BELOW,
    PHRASES_FOLDER,
    PLAN_FILE,
    STATE_FILE,
    TABLE_FILES,
)

logger = logging.getLogger(__name__)

MODEL_FILE = re.compile(
    r"(generation_|tokenizer_|adapter_)?config\.json|(adapter_)?model.*\.safetensors(\.index\.json)?|tokenizer\.\w+"
    r"|(special_tokens_map|added_tokens|emoji)\.json|\w*vocab\.(json|txt)|merges\.txt|.*\.(spm|model|tiktoken|codes|jinja)"
)
_FROZEN = re.compile(FROZEN + "[0-9a-f]+")
_FIGURE = re.compile(r"(learning-curves|gap|alpha)\.png")
_SIGNATURES = {
    CARD_FILE: SIGNATURE,
    REPORT_FILE: "## Scores\n\n|",
    RESULTS_FILE: '"systems": [',
    LEXICON_FILE: '{"hf_dual lexicons":',
    FINGERPRINTS_FILE: '{"hf_dual fingerprints":',
}


def pair_entries(config: DualConfig) -> tuple[str, ...]:
    """All that a run may write for such a pair, at the top of its folder."""
    folders = FIGURES_FOLDER, PHRASES_FOLDER, *config.directions, *config.lm_folders, *config.bases.values()
    return CONFIG_FILE, *_SIGNATURES, *folders


def saved_entries(folder: Path) -> tuple[str, ...]:
    """The `pair_entries` of the pair that `folder` holds; none if it holds no pair."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        settings = json.loads((folder / CONFIG_FILE).read_bytes())
        if settings["model_type"] == DualConfig.model_type:
            frozen = {part: name for part, name in (settings.get("bases") or {}).items() if _FROZEN.fullmatch(name)}
            languages = {name: settings[name] for name in ("source_lang", "target_lang")}
            return pair_entries(DualConfig(**languages, bases=frozen))
    return ()


def foreign_files(folder: Path, entries: Iterable[str], saved: Sequence[str]) -> list[Path]:
    """The files at and under these `entries` of `folder` that a save of the `saved` entries did not write."""
    return [
        path
        for name in entries
        for path in (folder / name, *sorted((folder / name).rglob("*")))
        if path.is_file() and not (name in saved and _is_saved(path, path.relative_to(folder).parts))
    ]


def document_digests(folder: Path) -> dict[str, str]:
    """Of the files that people go on to edit."""
    paths = [folder / name for name in (CARD_FILE, REPORT_FILE)]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}


def edited_documents(folder: Path) -> list[Path]:
    """The card and the report, unless they are known to be just as a run or a save wrote them."""
    written = run_entries(folder).get("documents", {})
    edited = [folder / name for name, digest in document_digests(folder).items() if written.get(name) != digest]
    with suppress(InputError):
        plain = model_card(read_config(folder)).encode()
        edited = [path for path in edited if path.read_bytes() != plain]
    return edited


def forget_run(folder: Path) -> None:
    """Once other weights are in `folder`: remove the old ones' scores, and the word that their run is finished."""
    stale = [folder / RESULTS_FILE]
    if folder / REPORT_FILE not in edited_documents(folder):
        shown = {folder / name for name in read_card(folder)[1]}
        stale += [folder / REPORT_FILE, *(path for path in folder.glob(f"{FIGURES_FOLDER}/*") if path not in shown)]
    for path in stale:
        if path.is_file() and _is_saved(path, path.relative_to(folder).parts):
            path.unlink()
    with suppress(OSError):
        (folder / FIGURES_FOLDER).rmdir()
    state, plan = run_entries(folder), folder / PLAN_FILE
    if state.get("finished"):
        if plan.is_file() and hashlib.sha256(plan.read_bytes()).hexdigest() == state.get("plan_digest"):
            plan.unlink()
        (folder / STATE_FILE).unlink()


def set_aside(path: Path) -> None:
    """Give somebody's file a free name."""
    others = (path.with_name(f"{path.name}.orig{number or ''}") for number in count())
    kept = path.rename(next(other for other in others if not other.exists()))
    logger.warning(f"The run needs the name of {path}, so that file is now {kept.name}.")


def run_entries(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / STATE_FILE).read_bytes()))
    return {}


def keep_foreign_files(folder: Path, scratch: Path) -> None:
    """Put them into `scratch`, which is about to replace them. One whose name is taken gets another, with a warning."""
    names = [entry.name for entry in scratch.iterdir()]
    edited = [path for path in edited_documents(folder) if path.name in names]
    for path in dict.fromkeys([*foreign_files(folder, names, saved_entries(folder)), *edited]):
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


@contextmanager
def tidying(folder: Path) -> Iterator[None]:
    """Around a save: afterwards the old pair's weights go where the new one has them in another folder.

    A frozen model stays while a stage or a checkpoint names it, and so does a folder with somebody's own files.
    """
    before = saved_entries(folder)
    yield
    needed = set((config := read_config(folder)).stored_folders)
    if before:
        _forget_words(folder, config)
        discard(folder / CONVERSIONS_FOLDER)
    for pattern in PAIRS_BELOW:
        needed |= {name for below in folder.glob(pattern) for name in saved_entries(below) if _FROZEN.fullmatch(name)}
    for name in {*config.bases, *filter(_FROZEN.fullmatch, before)} - needed:
        if name in before and not foreign_files(folder, [name], before):
            discard(folder / name)


def _forget_words(folder: Path, config: DualConfig) -> None:
    """Those of a pair that has been replaced by one without them."""
    stale = [] if config.has_lexicon else [folder / LEXICON_FILE]
    stale += [] if config.has_fingerprints else [folder / FINGERPRINTS_FILE]
    stale += [] if config.has_phrase_table else [folder / PHRASES_FOLDER / name for name in TABLE_FILES]
    for path in stale:
        if path.is_file() and _is_saved(path, path.relative_to(folder).parts):
            path.unlink()
    with suppress(OSError):
        (folder / PHRASES_FOLDER).rmdir()


def _is_saved(path: Path, parts: tuple[str, ...]) -> bool:
    if parts[0] == PHRASES_FOLDER:
        return len(parts) == 2 and parts[1] in TABLE_FILES
    if len(parts) == 1:
        signature = _SIGNATURES.get(path.name)
        return signature in path.read_text("utf-8", "replace") if signature else path.name == CONFIG_FILE
    return len(parts) == 2 and bool((_FIGURE if parts[0] == FIGURES_FOLDER else MODEL_FILE).fullmatch(parts[1]))
