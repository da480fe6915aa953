"""Finding, reading and writing the folders of a pair."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.errors import InputError
from hf_dual.models.config import FORMAT_VERSION, DualConfig, check_languages

CONFIG_FILE = "config.json"


def find_pair(name: str | os.PathLike[str], **hub_options: Any) -> Path:
    """The folder `name`, or else a download of the Hub repository `name`."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if path.is_absolute() or len(path.parts) != 2 or path.parent.exists():
        raise InputError(f"{name}: no such folder. Give the --output_dir of a finished run, or a Hub id.")
    try:
        return Path(snapshot_download(str(name), ignore_patterns=["_*", "checkpoint-*"], **hub_options))
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is no folder here, and the Hub did not give it: {_first_line(error)}") from error


def read_config(folder: Path) -> DualConfig:
    path = folder / CONFIG_FILE
    try:
        settings = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} holds no finished pair: it has no {CONFIG_FILE}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if not isinstance(settings, dict) or settings.get("model_type") != DualConfig.model_type:
        raise InputError(f"{path} does not describe a pair. Give the folder that holds both directions.")
    if (version := settings.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade hf_dual.")
    check_languages(settings.get("source_lang", ""), settings.get("target_lang", ""))
    return DualConfig.from_dict(settings)


def load_model(auto_class: Any, name: str | os.PathLike[str], **options: Any) -> PreTrainedModel:
    """`from_pretrained`, except that a missing weight is an error where transformers would draw a random one."""
    try:
        model, report = auto_class.from_pretrained(name, output_loading_info=True, trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"Cannot load the model {name}: {_first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The model {name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return model


def load_tokenizer(name: str | os.PathLike[str]) -> PreTrainedTokenizerBase:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, TypeError, ImportError) as error:
        raise InputError(f"Cannot load the tokenizer of {name}: {_first_line(error)}") from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what some classes make of a folder without their files
        raise InputError(f"Cannot load the tokenizer of {name}: its files are missing.")
    return tokenizer


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose entries move into `folder` once all are written, `config.json` last.

    A failed write leaves `folder` as it was, and a folder that has `config.json` is never a mix of two saves.
    """
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="_saving-", dir=folder))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        old.mkdir()
        yield new
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    names = sorted((entry.name for entry in new.iterdir()), key=lambda name: name == CONFIG_FILE)
    for name in reversed(names):
        if (folder / name).exists():
            (folder / name).rename(old / name)
    for name in names:
        (new / name).rename(folder / name)
    shutil.rmtree(scratch)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
