"""Models in CTranslate2's format: converted once, and cached under a hash of their weights."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import ctranslate2
import torch
from ctranslate2.converters import transformers as converters
from huggingface_hub import cached_assets_path
from transformers import PreTrainedModel

from hf_dual.models import adapters
from hf_dual.models.direction import Direction
from hf_dual.models.saving.layout import fingerprint

_CACHED_MODELS, _CACHED_BYTES = 16, 8 * 2**30
# By model, and then by the decoder's first token, which is part of a conversion.
_LOADED: WeakKeyDictionary[PreTrainedModel, dict[tuple[int, ...], tuple[Any, Any]]] = WeakKeyDictionary()


def loader_of(model: PreTrainedModel) -> Any:
    """CTranslate2's own reader of that class, or None."""
    loader = converters._MODEL_LOADERS.get(type(model.config).__name__)
    return loader if loader and loader.architecture_name == type(model).__name__ else None


def converted(direction: Direction, compute_type: str, caches: bool) -> Any:
    """A `Translator` or a `Generator` of the direction as it is now, on its device. It lives as long as the model."""
    device, key = direction.model.device, _fingerprint(direction)
    options = {"device": device.type, "device_index": device.index or 0, "compute_type": compute_type}
    # A batch for each core is faster than all cores on each small matrix.
    options |= {"inter_threads": torch.get_num_threads() if device.type == "cpu" else 1, "intra_threads": 1}
    options["kind"] = ctranslate2.Translator if direction.is_encoder_decoder else ctranslate2.Generator
    known, start = _LOADED.setdefault(direction.model, {}), tuple(direction.prompt[:1])
    if start not in known or known[start][0] != (key, options):
        known[start] = (key, options), _load(direction, key, options) if caches else _convert_once(direction, options)
    return known[start][1]


def load_folder(folder: Path, kind: Any = ctranslate2.Translator, **options: Any) -> Any:
    """Loading sets OpenMP's number of threads for the caller too, which would leave torch just one."""
    threads = torch.get_num_threads()
    try:
        return kind(str(folder), **options)
    finally:
        torch.set_num_threads(threads)


def _fingerprint(direction: Direction) -> str:
    """Of all that a conversion depends on. Every call checks it."""
    model, adapter = direction.model, direction.adapter and direction.adapter.peft_config["default"]
    settings = model.config.to_dict() | {"_name_or_path": ""}, adapter and (adapter.lora_alpha, adapter.use_rslora)
    return fingerprint(model, ctranslate2.__version__, direction.prompt[:1], direction.eos, settings)


def _load(direction: Direction, key: str, options: dict[str, Any]) -> Any:
    """From the cache, where it is put first if it is missing or damaged. With no usable cache, converted anew."""
    try:
        cache = cached_assets_path("hf_dual", "ctranslate2")
        if (cache / key).exists():
            with suppress(RuntimeError):
                os.utime(cache / key)
                return load_folder(cache / key, **options)
            shutil.rmtree(cache / key)
        with tempfile.TemporaryDirectory(dir=cache.parent, ignore_cleanup_errors=True) as scratch:
            loaded = _convert(direction, Path(scratch, key), options)
            with suppress(OSError):  # another process was quicker
                Path(scratch, key).rename(cache / key)
                _trim(cache)
            return loaded
    except OSError:
        return _convert_once(direction, options)


def _convert_once(direction: Direction, options: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        return _convert(direction, Path(scratch, "model"), options)


def _trim(cache: Path) -> None:
    """The two newest always stay, since they may be one pair."""
    total = 0
    for number, folder in enumerate(sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime)):
        total += sum(path.stat().st_size for path in folder.iterdir())
        if number >= _CACHED_MODELS or (number >= 2 and total > _CACHED_BYTES):
            shutil.rmtree(folder, ignore_errors=True)


def _convert(direction: Direction, folder: Path, options: dict[str, Any]) -> Any:
    write(direction, folder, str)
    return load_folder(folder, **options)


def write(direction: Direction, folder: Path, token_of: Callable[[int], str]) -> None:
    """With the adapter merged. `token_of` names each id.

    The stock Marian converter drops `<pad>` and starts from a zero vector, which is wrong once fine-tuning has moved
    that embedding. Marian's layers are BART's, whose converter keeps it.
    """
    model = direction.model if direction.adapter is None else adapters.merged(direction.adapter)
    is_ready = model.dtype == torch.float32 and model.device.type == "cpu"
    model = adapters.sharing([model] * is_ready, model).to("cpu", torch.float32)  # a loader takes its model apart
    if (loader := loader_of(model)) is converters._MODEL_LOADERS["MarianConfig"]:
        loader, model.config.normalize_before, model.config.normalize_embedding = converters.BartLoader(), False, False
    if not hasattr(model.config, "normalize_before"):  # which mBART and Pegasus do, whether or not they say so
        model.config.normalize_before = model.config.model_type in ("mbart", "pegasus")
    sizes = model.get_input_embeddings().num_embeddings, model.get_output_embeddings().out_features
    with torch.no_grad():
        spec = loader.get_model_spec(model)
        if direction.is_encoder_decoder:
            spec.register_source_vocabulary([*map(token_of, range(sizes[0]))])
            spec.register_target_vocabulary([*map(token_of, range(sizes[1]))])
            spec.config.decoder_start_token = token_of(direction.prompt[0])
        else:
            loader.set_config(spec.config, model, direction.tokenizer)
            spec.register_vocabulary([*map(token_of, range(sizes[1]))])
        spec.config.bos_token = spec.config.eos_token = token_of(direction.eos)
        unknown = direction.tokenizer.unk_token_id
        spec.config.unk_token = token_of(direction.eos if unknown is None else unknown)
        spec.validate()
        spec.optimize()
        folder.mkdir()
        spec.save(str(folder))
