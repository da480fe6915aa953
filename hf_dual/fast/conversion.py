"""Marian models in CTranslate2's format: converted once, and cached under a hash of their weights."""

import copy
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import ctranslate2
import torch
import xxhash
from ctranslate2.converters.transformers import BartLoader
from huggingface_hub import cached_assets_path

from hf_dual.models.direction import Direction

_CACHED_MODELS = 16
_LOADED: WeakKeyDictionary[Direction, tuple[Any, ctranslate2.Translator]] = WeakKeyDictionary()
_SHAPE = ("encoder_attention_heads", "decoder_attention_heads", "activation_function", "scale_embedding")


def converted(direction: Direction, compute_type: str, caches: bool) -> ctranslate2.Translator:
    """The direction as it is now, on its device. It stays loaded as long as the direction lives."""
    device, key = direction.model.device, _fingerprint(direction)
    options = {"device": device.type, "device_index": device.index or 0, "compute_type": compute_type}
    # A batch for each core is faster than all cores on each small matrix.
    options |= {"inter_threads": torch.get_num_threads() if device.type == "cpu" else 1, "intra_threads": 1}
    if direction not in _LOADED or _LOADED[direction][0] != (key, options):
        loaded = _load(direction, key, options) if caches else _convert_once(direction, options)
        _LOADED[direction] = (key, options), loaded
    return _LOADED[direction][1]


def load_folder(folder: Path, **options: Any) -> ctranslate2.Translator:
    """Loading sets OpenMP's number of threads for the caller too, which would leave torch just one."""
    threads = torch.get_num_threads()
    try:
        return ctranslate2.Translator(str(folder), **options)
    finally:
        torch.set_num_threads(threads)


def _fingerprint(direction: Direction) -> str:
    """Of all that a conversion depends on. Hashing runs at gigabytes a second, so every call can check it."""
    model = direction.model
    settings = [getattr(model.config, name) for name in _SHAPE]
    hashed = xxhash.xxh3_128(
        repr([ctranslate2.__version__, direction.prompt, direction.tokenizer.eos_token_id, settings]).encode()
    )
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        hashed.update(f"{name}{tuple(tensor.shape)}".encode())
        hashed.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def _load(direction: Direction, key: str, options: dict[str, Any]) -> ctranslate2.Translator:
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
                for stale in sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime)[_CACHED_MODELS:]:
                    shutil.rmtree(stale, ignore_errors=True)
            return loaded
    except OSError:
        return _convert_once(direction, options)


def _convert_once(direction: Direction, options: dict[str, Any]) -> ctranslate2.Translator:
    with tempfile.TemporaryDirectory() as scratch:
        return _convert(direction, Path(scratch, "model"), options)


def _convert(direction: Direction, folder: Path, options: dict[str, Any]) -> ctranslate2.Translator:
    """Its tokens are the ids, as text.

    The stock Marian converter drops `<pad>` and starts from a zero vector, which is wrong once fine-tuning has moved
    that embedding. Marian's layers are BART's, whose converter keeps it.
    """
    model = direction.model
    if model.dtype != torch.float32 or model.device.type != "cpu":
        model = copy.deepcopy(model).to("cpu", torch.float32)
    config = copy.copy(model.config)
    config.normalize_before = config.normalize_embedding = False
    parts = SimpleNamespace(
        config=config, model=model.model, lm_head=model.lm_head, final_logits_bias=model.final_logits_bias
    )
    with torch.no_grad():
        spec = BartLoader().get_model_spec(parts)
        spec.register_source_vocabulary([*map(str, range(model.get_encoder().embed_tokens.num_embeddings))])
        spec.register_target_vocabulary([*map(str, range(model.lm_head.out_features))])
        spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = str(direction.tokenizer.eos_token_id)
        spec.config.decoder_start_token = str(direction.prompt[0])
        spec.validate()
        spec.optimize()
        folder.mkdir()
        spec.save(str(folder))
    return load_folder(folder, **options)
