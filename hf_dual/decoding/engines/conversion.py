"""Models in CTranslate2's format: converted once, and kept in their pair's folder under a hash of their weights."""

import copy
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import ctranslate2
import numpy as np
import torch
from ctranslate2.converters import transformers as converters
from transformers import PreTrainedModel

from hf_dual.errors import InputError, first_line
from hf_dual.models import adapters
from hf_dual.models.backbones import EXCLUDED_LOGIT
from hf_dual.models.direction import Direction
from hf_dual.models.examples import Example
from hf_dual.saving.layout import fingerprint

_EXAMPLE_TOKENS, _TOLERANCE = 48, 0.01  # on each side; and the nats by which a conversion may differ on one of them
# By model, and then by the decoder's first token, which is part of a conversion.
_LOADED: WeakKeyDictionary[PreTrainedModel, dict[tuple[int, ...], tuple[Any, Any]]] = WeakKeyDictionary()


def loader_of(model: PreTrainedModel) -> Any:
    """CTranslate2's own reader of that class, or None."""
    loader = converters._MODEL_LOADERS.get(type(model.config).__name__)
    return loader if loader and loader.architecture_name == type(model).__name__ else None


def converted(direction: Direction, compute_type: str) -> Any:
    """A `Translator` or a `Generator` of the direction as it is now, on its device, or else the `InputError` why not.

    Either lives as long as the model.
    """
    device, key = direction.device, _fingerprint(direction, compute_type)
    options = {"device": device.type, "device_index": device.index or 0, "compute_type": compute_type}
    # A batch for each core is faster than all cores on each small matrix.
    options |= {"inter_threads": torch.get_num_threads() if device.type == "cpu" else 1, "intra_threads": 1}
    options["kind"] = ctranslate2.Translator if direction.is_encoder_decoder else ctranslate2.Generator
    known, start = _LOADED.setdefault(direction.model, {}), tuple(direction.prompt[:1])
    if start not in known or known[start][0] != (key, options):
        try:
            loaded = _load(direction, key, options)
        except InputError as error:
            loaded = InputError(str(error))  # without the traceback, which would keep the model alive
        known[start] = (key, options), loaded
    return known[start][1]


def load_folder(folder: Path, kind: Any = ctranslate2.Translator, **options: Any) -> Any:
    """Loading sets OpenMP's number of threads for the caller too, which would leave torch just one."""
    threads = torch.get_num_threads()
    try:
        return kind(str(folder), **options)
    finally:
        torch.set_num_threads(threads)


def _fingerprint(direction: Direction, compute_type: str) -> str:
    """Of all that a conversion depends on. Every call checks it."""
    model, adapter = direction.model, direction.adapter and direction.adapter.peft_config["default"]
    settings = model.config.to_dict() | {"_name_or_path": ""}, adapter and (adapter.lora_alpha, adapter.use_rslora)
    converter = ctranslate2.__version__, _TOLERANCE, compute_type
    return fingerprint(model, *converter, direction.prompt[:1], direction.eos, settings)


def _load(direction: Direction, key: str, options: dict[str, Any]) -> Any:
    """From its `conversions`, where it is put first if it is missing or damaged. Without those, converted anew.

    A conversion holds the weights, so it must go when the pair does, and is kept nowhere else.
    """
    if direction.conversions is not None:
        with suppress(OSError):  # somebody else's folder
            return _cached(
                direction, direction.conversions / f"{direction.label}-{options['compute_type']}", key, options
            )
    with tempfile.TemporaryDirectory() as scratch:
        return _convert(direction, Path(scratch, "model"), options)


def _cached(direction: Direction, cache: Path, key: str, options: dict[str, Any]) -> Any:
    if (cache / key).exists():
        with suppress(RuntimeError):
            return load_folder(cache / key, **options)
    shutil.rmtree(cache, ignore_errors=True)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent, ignore_cleanup_errors=True) as scratch:
        loaded = _convert(direction, Path(scratch, key), options)
        with suppress(OSError):  # another process was quicker
            Path(scratch, key).rename(cache / key)
        return loaded


def _convert(direction: Direction, folder: Path, options: dict[str, Any]) -> Any:
    write(direction, folder, quantization="int8" if options["compute_type"] == "int8" else None)
    return load_folder(folder, **options)


def write(direction: Any, folder: Path, tokens: Sequence[dict[int, str]] = (), quantization: str | None = None) -> None:
    """A direction or a language model, with the adapter merged.

    An export has the source's and the target's `tokens`; otherwise an id is its own token.

    CTranslate2 converts some variants of a family without a word, and then computes something else. So both score one
    example, and a difference is an `InputError`.
    """
    model = direction.model if direction.adapter is None else adapters.merged(direction.adapter)
    is_ready = model.dtype == torch.float32 and model.device.type == "cpu"
    model = adapters.sharing([model] * is_ready, model).to("cpu", torch.float32)  # a loader takes its model apart
    sizes = model.get_input_embeddings().num_embeddings, model.get_output_embeddings().out_features
    sides = [[*map(str, range(size))] for size in sizes]
    for side, known in zip(sides, tokens, strict=False):
        side[:] = (known.get(id_, f"<unused-{id_}>") for id_ in range(len(side)))
    loader = loader_of(model)
    if model.config.model_type == "marian":
        loader = _marian_loader(model, direction.prompt[0], sides, is_export=bool(tokens))
    try:
        example, expected = _example(model.eval(), direction, min(map(len, sides)))
        spec = _specification(loader, model, direction, sides)
        quantized = copy.deepcopy(spec) if quantization else None
        _save(spec, folder, None)
        difference = np.abs(np.array(_scores(folder, direction, sides, example)) - expected).max()
        if quantized:  # only now, since its rounding would hide a fault
            shutil.rmtree(folder)
            _save(quantized, folder, quantization)
    except (NotImplementedError, LookupError, AttributeError, ValueError, RuntimeError) as error:
        raise InputError(f"CTranslate2 cannot convert {direction.model_name}: {first_line(error)}") from error
    if not difference < _TOLERANCE:
        raise InputError(
            f"CTranslate2 cannot convert {direction.model_name}: a token's log-probability differs by "
            f"{difference:.2f} from that of transformers. Use the transformers engine, or a later CTranslate2."
        )


def _marian_loader(model: PreTrainedModel, start: int, sides: list[list[str]], is_export: bool) -> Any:
    """Marian starts from `<pad>`, which an export must never write, since its user will not know to ban it.

    The stock converter drops that token and starts from a zero vector, which is wrong once fine-tuning has moved its
    embedding. Marian's layers are BART's, whose converter keeps it.
    """
    if is_export and sides[1][start] == "<pad>":
        model.final_logits_bias[0, start] = EXCLUDED_LOGIT
        is_last = sides[0] == sides[1] and start == len(sides[1]) - 1
        if is_last and not model.get_decoder().embed_tokens.weight[start].any():
            del sides[0][-1], sides[1][-1]
            return loader_of(model)
        sides[:] = ([token.replace("<pad>", "<start>") for token in side] for side in sides)
    model.config.normalize_before = model.config.normalize_embedding = False
    return converters.BartLoader()


@torch.no_grad()
def _specification(loader: Any, model: PreTrainedModel, direction: Any, sides: list[list[str]]) -> Any:
    if not hasattr(model.config, "normalize_before"):  # which mBART and Pegasus do, whether or not they say so
        model.config.normalize_before = model.config.model_type in ("mbart", "pegasus")
    spec, (read, written) = loader.get_model_spec(model), sides
    if model.config.is_encoder_decoder:
        spec.register_source_vocabulary(read)
        spec.register_target_vocabulary(written)
        start = direction.prompt[0]  # any token stands for the zero vector of one that was dropped
        spec.config.decoder_start_token = written[start if start < len(written) else direction.eos]
    else:
        loader.set_config(spec.config, model, direction.tokenizer)
        spec.register_vocabulary(written)
    spec.config.bos_token = spec.config.eos_token = written[direction.eos]
    unknown = direction.tokenizer.unk_token_id
    spec.config.unk_token = written[direction.eos if unknown is None else unknown]
    return spec


@torch.no_grad()
def _save(spec: Any, folder: Path, quantization: str | None) -> None:
    spec.validate()
    spec.optimize(quantization)
    # A CPU without VNNI adds two products of 8 bits in 16, which overflows unless the weights have only 7.
    for name, scale in (variables := spec.variables()).items():
        if name.endswith("/weight_scale") and not isinstance(scale, str):
            weight = variables[name.removesuffix("_scale")].numpy()
            weight[:], scale.numpy()[:] = np.rint(weight / 2), scale.numpy() / 2
    folder.mkdir()
    spec.save(str(folder))


@torch.no_grad()
def _example(model: PreTrainedModel, direction: Any, tokens: int) -> tuple[Example, list[float]]:
    """Of arbitrary tokens, with the log-probability of each token of its target."""
    is_direction = isinstance(direction, Direction)
    ordinary = np.setdiff1d(
        np.arange(tokens), [direction.eos, *([direction.pad, *direction.prompt] if is_direction else [])]
    )
    length = min(_EXAMPLE_TOKENS, direction.max_length // 2 - 2)
    source, target = np.random.default_rng(0).choice(ordinary, (2, length)).tolist()
    inputs = direction.collate([example := Example(source if is_direction else [direction.start], target)])
    del inputs["labels"]
    log_probs = model(**inputs, use_cache=False).logits[0, -length:].log_softmax(dim=1)
    return example, log_probs[range(length), target].tolist()


def _scores(folder: Path, direction: Any, sides: list[list[str]], example: Example) -> list[float]:
    source = [sides[0][id_] for id_ in example.source]
    target = [sides[1][id_] for id_ in getattr(direction, "prompt", [])[1:] + example.target]
    options = {"compute_type": "float32", "intra_threads": 1}
    if direction.model.config.is_encoder_decoder:
        log_probs = load_folder(folder, **options).score_batch([source], [target])[0].log_probs[:-1]  # it adds EOS
    else:
        log_probs = load_folder(folder, ctranslate2.Generator, **options).score_batch([source + target])[0].log_probs
    return log_probs[-len(example.target) :]
