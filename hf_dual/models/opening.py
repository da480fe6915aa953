"""Opening the models that a dual model is made from: whole ones of any family, or adapters with their bases."""

import copy
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import ModelCard, ModelCardData, snapshot_download
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file, find_adapter_config_file

from hf_dual.errors import InputError, first_line
from hf_dual.models import adapters
from hf_dual.models.loading import ModelSource, load_model, load_tokenizer, locate, read_config
from hf_dual.models.vocabulary import copy_embeddings
from hf_dual.runtime.files import is_hub_id

Opened = tuple[Any, PreTrainedTokenizerBase]  # a model or an adapter, with its tokenizer

_WRITERS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@dataclass
class Opener:
    """A base that several adapters name is loaded once."""

    token: str | bool | None = None
    dtype: Any = torch.float32
    device_map: Any = None
    saved_here: bool = False  # see `load_model`
    _loaded: dict[str, Opened] = field(default_factory=dict)
    _resized: list[tuple[PreTrainedModel, dict[str, torch.Tensor], PreTrainedModel]] = field(default_factory=list)

    def open(self, source: ModelSource, auto_class: Any = None, once: bool = False) -> Opened:
        """With `once`, the same name gives the same model again. By default the config decides on the class."""
        if isinstance(source, str | os.PathLike):
            if folder := self.adapter_folder(source):
                return self._adapter(folder, auto_class)
            return self.whole(source, auto_class) if once else self._load(source, auto_class)
        model, tokenizer = source if isinstance(source, tuple) else (source, None)
        if getattr(model, "_hf_peft_config_loaded", False):
            raise InputError("This model has an adapter from transformers. Give the adapter's folder, or a PeftModel.")
        if tokenizer is None and not model.name_or_path:
            raise InputError(f"This {type(model).__name__} was not loaded from a folder. Give (model, tokenizer).")
        return model, load_tokenizer(model.name_or_path, self.token) if tokenizer is None else tokenizer

    def whole(self, name: str | os.PathLike[str], auto_class: Any = None) -> Opened:
        if (key := os.path.realpath(name)) not in self._loaded:
            self._loaded[key] = self._load(name, auto_class)
        return self._loaded[key]

    def _load(self, name: str | os.PathLike[str], auto_class: Any) -> Opened:
        options = {"dtype": self.dtype, "token": self.token, "device_map": self.device_map}
        model = load_model(auto_class or self._class_of(name), name, self.saved_here, **options)
        return model, load_tokenizer(name, self.token)

    def _class_of(self, name: str | os.PathLike[str]) -> Any:
        try:
            config = AutoConfig.from_pretrained(name, token=self.token, trust_remote_code=False)
        except Exception as error:  # a damaged file fails in whichever library parses it
            raise InputError(f"Cannot load the model {name}: {first_line(error)}") from error
        if config.model_type == "hf_dual":
            raise InputError(f"{name} is a whole model. Give it to --init_from, or to DualModel.from_pretrained.")
        if config.is_encoder_decoder:
            return AutoModelForSeq2SeqLM
        if config.architectures and not config.architectures[0].endswith(_WRITERS):
            raise InputError(
                f"{name} is a {config.architectures[0]}, which writes no text. A direction needs an encoder-decoder "
                "model, such as NLLB or T5, or a causal LM."
            )
        return AutoModelForCausalLM

    def adapter_folder(self, name: str | os.PathLike[str]) -> Path | None:
        if Path(name).is_dir():
            return Path(name) if (Path(name) / adapters.ADAPTER_CONFIG).exists() else None
        with suppress(OSError, ValueError):  # loading it as a whole model will say what is wrong
            if find_adapter_config_file(str(name), token=self.token):
                return Path(snapshot_download(str(name), token=self.token, ignore_patterns=["*/*", "*.bin"]))
        return None

    def _adapter(self, folder: Path, auto_class: Any) -> Opened:
        try:
            named = json.loads((folder / adapters.ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"] or ""
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"The adapter {folder} is damaged: {first_line(error)}") from error
        model_folder = folder.resolve().parent
        with suppress(InputError, KeyError):  # if it is a direction of a dual model, that model has its base
            named = locate(model_folder, read_config(model_folder).bases[folder.resolve().name])
        if not named:
            raise InputError(f"The adapter {folder} does not name its base. Set base_model_name_or_path in its config.")
        try:
            base, tokenizer = self.whole(named, auto_class)
        except InputError as error:
            raise InputError(f"The base of the adapter {folder} is not to be had. {error}") from error
        if embeddings := adapters.stored_embeddings(folder, base):
            base = self._with_embeddings(base, embeddings)
        has_tokenizer = (folder / "tokenizer_config.json").exists()
        return adapters.open_adapter(base, folder), load_tokenizer(folder) if has_tokenizer else tokenizer

    def _with_embeddings(self, base: PreTrainedModel, embeddings: dict[str, torch.Tensor]) -> PreTrainedModel:
        """A model that shares all other weights with `base`. Adapters with the same embeddings get the same one."""
        for known, weights, model in self._resized:
            if (
                known is base
                and weights.keys() == embeddings.keys()
                and all(map(torch.equal, weights.values(), embeddings.values()))
            ):
                return model
        own = [base.get_parameter(name) for name in adapters.embeddings_of(base)]
        model = copy.deepcopy(
            base, {id(weight): weight for weight in base.parameters() if not any(weight is mine for mine in own)}
        )
        size = len(next(iter(embeddings.values())))
        copy_embeddings(model, dict.fromkeys(range(len(own[0]), size), 0), size)
        for name, weight in embeddings.items():
            model.get_parameter(name).data.copy_(weight)
        self._resized.append((base, embeddings, model))
        return model


def is_spread(model: PreTrainedModel) -> bool:
    """Whether a `device_map` has put it on several devices, from which it cannot be moved."""
    places = set(getattr(model, "hf_device_map", {}).values())
    return len(places) > 1 or "disk" in places


def origins(names: Sequence[str], token: str | bool | None) -> tuple[list[str], list[str], dict[str, str]]:
    """For a card: the Hub ids that these models come from, their licences, and the name and the link of an own one.

    A folder's own card may give all of them.
    """
    ids, licences, details = list[str](), list[str](), dict[str, str]()
    for name in filter(None, dict.fromkeys(names)):
        data = ModelCardData()
        with suppress(Exception):  # a model needs no card
            data = ModelCard.load(cached_file(name, "README.md", token=token), ignore_metadata_errors=True).data
        ids += [name] if is_hub_id(name) else filter(is_hub_id, _as_list(data.base_model))
        licences += _as_list(data.license)
        own = {key: str(data[key]) for key in ("license_name", "license_link") if data.get(key)}
        if "://" not in own.get("license_link", "://"):  # a file of that repository, which the dual model does not have
            file = own.pop("license_link")
            own |= {"license_link": f"https://huggingface.co/{name}/blob/main/{file}"} if is_hub_id(name) else {}
        details = details or own
    return list(dict.fromkeys(ids)), list(dict.fromkeys(licences)), details


def _as_list(entry: Any) -> list[str]:
    return [str(item) for item in (entry if isinstance(entry, list) else [entry]) if item]
