"""Which folder holds which weights.

Two whole models and their language models have a plain folder each, which is format 1. Any other model is in format 2,
and its config's `bases` name the folder that holds a part's weights in the part's place. A frozen model's folder is
named after its content. So it is written once for a whole run, and the stages and checkpoints below only name it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import xxhash
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedModel

from hf_dual.models import adapters
from hf_dual.models.config import DualConfig
from hf_dual.models.loading import holds_model, locate, read_config
from hf_dual.models.opening import Opened, Opener
from hf_dual.models.scorers import LanguageModel, Scorer
from hf_dual.models.settings import FROZEN
from hf_dual.runtime.files import discard, is_hub_id
from hf_dual.storage import hard_links, manifest
from hf_dual.storage.names import CONVERSIONS_FOLDER, MODELS_BELOW, OPTIONAL_PARTS, STATE_FILE


@contextmanager
def saving(folder: Path) -> Iterator[Path]:
    """A scratch folder for a dual model, which then replaces the one in `folder`, with all parts that it lacks.

    A frozen model stays for as long as a stage or a checkpoint names it.
    """
    with manifest.recording(folder) as scratch:
        yield scratch
        written = {entry.name for entry in scratch.iterdir()}
    discard(folder / CONVERSIONS_FOLDER)
    config, below = read_config(folder), (path for pattern in MODELS_BELOW for path in folder.glob(pattern))
    needed = {*config.bases.values()}.union(*(read_config(path).bases.values() for path in below if holds_model(path)))
    parts = {
        *config.directions,
        *config.lm_folders,
        *OPTIONAL_PARTS,
        *(path.name for path in folder.glob(f"{FROZEN}*")),
    }
    manifest.remove(folder, parts - written - needed)


def write_models(config: DualConfig, scorers: tuple[Scorer, ...], folder: Path, destination: Path | None) -> None:
    """Into a scratch `folder` that will become `destination`. The config is told where each part went."""
    is_plain = not (config.shares_model or config.prompts or any(part.adapter is not None for part in scorers))
    homes: dict[PreTrainedModel, str] = {}
    config.format_version, config.bases, config.adapters = 1 if is_plain else 2, {}, []
    for name, scorer in zip(config.folders, scorers, strict=True):
        is_lm = isinstance(scorer, LanguageModel)
        if is_plain:
            hard_links.save_linked(
                scorer, folder / name, hard_links.folders_near(destination, name) if destination and is_lm else []
            )
            continue
        if scorer.base not in homes:
            is_frozen = is_lm or scorer.adapter is not None
            homes[scorer.base] = _store(scorer, folder, destination) if is_frozen else _save(scorer, folder / name)
        config.bases |= {name: homes[scorer.base]} if homes[scorer.base] != name else {}
        if scorer.adapter is not None:
            is_published = is_hub_id(scorer.base.name_or_path) and not hasattr(scorer.base, "has_grown")
            named = scorer.base.name_or_path if is_published else homes[scorer.base]
            adapters.save_adapter(scorer.adapter, folder / name, named)
            config.adapters.append(name)


def open_models(config: DualConfig, model_folder: Path, opener: Opener) -> list[Opened]:
    """Those of `config.folders`. Parts that were saved as one model are one again."""
    opened = []
    for name in config.folders:
        auto_class = AutoModelForCausalLM if name in (*config.lm_folders, *config.prompts) else AutoModelForSeq2SeqLM
        stored = config.directions[0] if config.shares_model and name == config.directions[1] else name
        model, tokenizer = opener.whole(locate(model_folder, config.bases.get(name, stored)), auto_class)
        opened.append(
            (adapters.open_adapter(model, locate(model_folder, name)) if name in config.adapters else model, tokenizer)
        )
    return opened


def fingerprint(model: PreTrainedModel, *settings: Any) -> str:
    """Of the weights and the `settings`. Hashing runs at gigabytes a second."""
    hashed = xxhash.xxh3_128(repr(settings).encode())
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        hashed.update(f"{name}{tuple(tensor.shape)}".encode())
        hashed.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def _store(scorer: Scorer, folder: Path, destination: Path | None) -> str:
    settings = scorer.base.config.to_dict()
    for changing in ("_name_or_path", "transformers_version", "architectures", "dtype", "use_cache"):
        settings.pop(changing, None)
    described = json.dumps([settings, scorer.tokenizer.get_vocab()], sort_keys=True, default=str)
    name = FROZEN + fingerprint(scorer.base, described)[:12]
    root = _root(destination) if destination else folder
    if (root / name).exists() or (folder / name).exists():
        return name
    if root in (folder, destination):
        return _save(scorer, folder / name)
    with manifest.recording(root) as scratch:
        return _save(scorer, scratch / name)


def _root(model_folder: Path) -> Path:
    """The output folder of the run or the training that the model is a stage or a checkpoint of, or else its own."""
    for above in (path := model_folder.absolute()).parents[:3]:
        if (above / STATE_FILE).exists() and path.relative_to(above).parts[0].startswith("_"):
            return above
    return model_folder.parent if re.fullmatch(r"(_partial-)?checkpoint-\d+", model_folder.name) else model_folder


def _save(scorer: Scorer, folder: Path) -> str:
    """A model that was published in half precision, and has not changed, takes no more room than it did."""
    weights = scorer.base.state_dict()
    for dtype in (torch.bfloat16, torch.float16):
        if all(
            weight.is_floating_point() and weight.to(dtype).to(weight.dtype).equal(weight)
            for weight in weights.values()
        ):
            narrow = {weight.data_ptr(): weight.to("cpu", dtype) for weight in weights.values()}  # tied ones stay so
            weights = {name: narrow[weight.data_ptr()] for name, weight in weights.items()}
            break
    scorer.save_pretrained(folder, scorer.base, state_dict=weights)
    return folder.name
