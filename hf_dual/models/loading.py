"""Finding and reading the folders of a dual model, and the models that one is made from."""

import json
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from hf_dual.errors import InputError, first_line, mistyped
from hf_dual.models.config import DualConfig
from hf_dual.models.settings import FORMAT_VERSION, FROZEN, MODEL_TYPE, read_settings
from hf_dual.runtime.files import CONFIG_FILE, finish_cut_saves, is_hub_id

# A folder or Hub id, a model that was loaded from one, or a model with its tokenizer. Each may be an adapter.
ModelSource: TypeAlias = str | os.PathLike[str] | PreTrainedModel | tuple[PreTrainedModel, PreTrainedTokenizerBase]

_NEVER_DOWNLOADED = ["_[cls]*", "_run.*", "checkpoint-*", "*.bin", "*.pt", "*.pth", "*.pkl", "*.py"]


def find_model(name: str | os.PathLike[str], **hub_options: Any) -> Path:
    """The folder `name`, or else a download of the Hub repository `name`."""
    path = Path(name).expanduser()
    if path.is_dir():
        with suppress(OSError):  # somebody else's folder, which may be whole all the same
            finish_cut_saves(path)
        return path
    if not is_hub_id(str(name)):
        raise InputError(f"{name}: no such folder. Give the --output_dir of a finished run, or a Hub id.")
    try:
        return Path(snapshot_download(str(name), ignore_patterns=_NEVER_DOWNLOADED, **hub_options))
    except Exception as error:  # the HTTP client's errors have no common base
        if path.parent.is_dir():
            raise mistyped(path, "no such folder") from error
        raise InputError(
            f"{name}: no such folder, and the Hub did not give it: {first_line(error)} "
            "Check the name and the revision; a private model needs a token (`hf auth login`, or HF_TOKEN)."
        ) from error


def holds_model(folder: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / CONFIG_FILE).read_bytes())["model_type"] == MODEL_TYPE
    return False


def read_config(folder: Path) -> DualConfig:
    return DualConfig.from_dict(read_settings(folder, MODEL_TYPE, FORMAT_VERSION))


def locate(model_folder: Path, name: str) -> Path:
    """A folder of a saved model. A stage or a checkpoint has its frozen models in the output folder above it."""
    places = [model_folder, *model_folder.absolute().parents[:3]] if name.startswith(FROZEN) else [model_folder]
    if found := next((place / name for place in places if (place / name).is_dir()), None):
        return found
    remedy = " Copy it there from the output folder that this dual model was in." * name.startswith(FROZEN)
    raise InputError(f"The dual model {model_folder} is incomplete: its folder {name}/ is missing.{remedy}")


def load_model(
    auto_class: Any, name: str | os.PathLike[str], saved_here: bool = False, **options: Any
) -> PreTrainedModel:
    """`from_pretrained`, except that a missing weight is an error where transformers would draw a random one.

    A folder that hf_dual wrote is `saved_here`: it holds safetensors alone, and no weight that the model lacks.
    """
    try:
        if saved_here:
            _check_only_safetensors(Path(name))
            options["use_safetensors"] = True
        # Or the process would die of SIGBUS when somebody copies another model over the mapped file.
        options["disable_mmap"] = Path(name).is_dir() and not options.get("device_map")
        options["use_kernels"] = False  # transformers would fetch them from the Hub, or fail where it cannot
        model, report = auto_class.from_pretrained(name, output_loading_info=True, trust_remote_code=False, **options)
    except Exception as error:  # a damaged file fails in whichever library parses it
        raise InputError(f"Cannot load the model {name}: {first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The model {name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    if saved_here and (surplus := sorted(report["unexpected_keys"])):
        raise InputError(f"The model {name} is damaged: its config has no place for the weight {surplus[0]}.")
    return model


def load_tokenizer(name: str | os.PathLike[str], token: str | bool | None = None) -> PreTrainedTokenizerBase:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian's encoding never uses it
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, token=token)
    except Exception as error:
        raise InputError(f"Cannot load the tokenizer of {name}: {first_line(error)}") from error
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # what some classes make of a folder without their files
        raise InputError(f"Cannot load the tokenizer of {name}: its files are missing.")
    return tokenizer


def _check_only_safetensors(folder: Path) -> None:
    """In spite of `use_safetensors`, a config, an index or an adapter can point to a pickle or to another model."""
    named = [json.loads((folder / CONFIG_FILE).read_bytes()).get("transformers_weights") or "model.safetensors"]
    for index in folder.glob("*.safetensors.index.json"):
        named += json.loads(index.read_bytes())["weight_map"].values()
    named += [path.name for path in folder.glob("adapter_config.json")]
    if other := [name for name in named if not name.endswith(".safetensors")]:
        raise InputError(f"it refers to {other[0]}, but a dual model holds its weights as safetensors alone.")
