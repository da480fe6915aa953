"""Storing weights once, though several folders hold them.

The frozen language models are part of every checkpoint and stage. In format 1 each folder gets a hard link to the one
file. So it stays a whole, plain transformers folder, which may be moved or deleted alone.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from hf_dual.models.scorers import Scorer
from hf_dual.storage.names import CHECKPOINTS_FOLDER, MODELS_BELOW, STATE_FILE

_WEIGHTS = "model.safetensors"


def save_linked(scorer: Scorer, folder: Path, twins: Iterable[Path]) -> None:
    """Save `scorer`; if one of the folders `twins` has its very weights, as a link to them."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (twin / _WEIGHTS for twin in twins):
        with suppress(OSError, SafetensorError):  # the file is absent or damaged, or the file system has no links
            if _holds(path, scorer):
                os.link(path, link := folder / "link")
                scorer.save_pretrained(folder, state_dict={})
                link.replace(folder / _WEIGHTS)
                return
    scorer.save_pretrained(folder)


def folders_near(model_folder: Path, name: str) -> list[Path]:
    """The folders that may hold the LM `name` already, in the run or the training that is saving the model."""
    roots = [path for path in model_folder.absolute().parents[:3] if (path / STATE_FILE).exists()]
    patterns = name, *(f"{pattern}/{name}" for pattern in MODELS_BELOW), f"{CHECKPOINTS_FOLDER}/{name}/*"
    return [
        path
        for root in (*roots, model_folder, model_folder.parent)
        for pattern in patterns
        for path in root.glob(pattern)
    ]


def _holds(path: Path, scorer: Scorer) -> bool:
    """By the tensors themselves, since either side may have been changed after the save."""
    weights = scorer.model.state_dict()
    with safe_open(path, "pt") as file:
        names = set(file.keys())
        # A tied weight is stored under one of its names, and one that is computed anew on loading under none.
        known = weights.keys() & {*names, *(scorer.model._keys_to_ignore_on_save or ())}
        if names - known or len({weights[n].data_ptr() for n in known}) < len({w.data_ptr() for w in weights.values()}):
            return False
        both = ((file.get_tensor(name), weights[name].cpu()) for name in names)
        return all(saved.dtype == own.dtype and saved.equal(own) for saved, own in both)
