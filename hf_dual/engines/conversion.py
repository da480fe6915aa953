"""Converting a model to CTranslate2's format, for an export or so that this process runs it faster."""

import copy
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_dual.engines.choice import EngineOptions
from hf_dual.engines.ctranslate2 import Converted, CTranslate2Engine, DecoderOnlyEngine, SearchSettings
from hf_dual.errors import InputError, first_line
from hf_dual.models import adapters
from hf_dual.models.backbones import EXCLUDED_LOGIT, is_dispatched
from hf_dual.models.base import Engine, Example
from hf_dual.models.direction import Direction
from hf_dual.models.engine import TorchEngine
from hf_dual.models.fast.search import altering_settings
from hf_dual.models.scorers import Scorer
from hf_dual.models.vocabulary import all_tokens
from hf_dual.storage.layout import fingerprint

_EXAMPLE_TOKENS, _TOLERANCE = 48, 0.01  # on each side; and the nats by which a conversion may differ on one of them
_STOCK_MODULES = ("torch.nn.", "transformers.")
_MOST_PARAMETERS = 2 * 10**9  # unless CTranslate2 is demanded, since a conversion holds a second copy of the weights

# By model, and then by the decoder's first token, which is part of a conversion.
_LOADED: WeakKeyDictionary[PreTrainedModel, dict[tuple[int, ...], tuple[Any, Any]]] = WeakKeyDictionary()


def best_engine(scorer: Scorer, options: EngineOptions) -> Engine:
    """CTranslate2 runs on a GPU only on demand, since its build may need other CUDA libraries than torch's."""
    own, is_demanded = (
        TorchEngine(scorer, options.batch_size),
        options.engine == "ctranslate2" or options.compute_type == "int8",
    )
    is_worth_it = scorer.fast_paths and scorer.device.type == "cpu" and scorer.model.num_parameters() < _MOST_PARAMETERS
    if options.engine == "transformers" or not (isinstance(scorer, Direction) and (is_demanded or is_worth_it)):
        return own

    @cache
    def converted() -> Engine:
        try:
            _check_convertible(scorer, is_searched=True)
            kind = CTranslate2Engine if scorer.is_encoder_decoder else DecoderOnlyEngine
            return kind(scorer, _loaded(scorer, options.compute_type), search_settings(scorer), options.batch_size)
        except InputError:
            if is_demanded:
                raise
            return TorchEngine(scorer, options.batch_size)

    if scorer.is_encoder_decoder:
        return converted()
    # transformers scores a decoder-only model faster, since it skips the logits of the prompt.
    own.search = lambda *arguments: converted().search(*arguments)  # type: ignore[method-assign]
    return own


def search_settings(direction: Direction) -> SearchSettings:
    generation = direction.model.generation_config
    return SearchSettings(
        banned=[ids for ids in generation.bad_words_ids or () if ids != [direction.eos]],
        length_penalty=1.0 if generation.length_penalty is None else generation.length_penalty,
        stops_early=generation.early_stopping is True,
    )


def _check_convertible(scorer: Any, is_searched: bool) -> None:
    if find_spec("ctranslate2") is None:
        raise InputError("CTranslate2 cannot be used: it is not installed. Install hf-dual[ctranslate2].")
    model, config, unusual = scorer.model, scorer.model.config, list[str]()
    if not _loader_of(model):
        raise InputError(f"CTranslate2 does not convert a {type(model).__name__}. Use the transformers engine.")
    if hasattr(config, "decoder_attention_heads"):
        unusual += ["activation_function"] * (config.activation_function not in ("relu", "gelu", "swish", "silu"))
        unusual += ["decoder_attention_heads"] * (config.decoder_attention_heads != config.encoder_attention_heads)
    unusual += ["device_map"] * is_dispatched(model)
    unusual += ["own modules"] * any(
        not type(part).__module__.startswith(_STOCK_MODULES) for part in scorer.base.modules()
    )
    unusual += [f"device {model.device}"] * (model.device.type not in ("cpu", "cuda"))
    if is_searched:
        unusual += altering_settings(scorer) + ["early_stopping"] * (model.generation_config.early_stopping == "never")
    if unusual:
        raise InputError(f"CTranslate2 cannot follow this model's {unusual[0]}. Use the transformers engine.")


def _loader_of(model: PreTrainedModel) -> Any:
    """CTranslate2's own reader of that class, or None."""
    from ctranslate2.converters.transformers import _MODEL_LOADERS

    loader = _MODEL_LOADERS.get(type(model.config).__name__)
    return loader if loader and loader.architecture_name == type(model).__name__ else None


def _loaded(direction: Direction, compute_type: str) -> Converted:
    """Of the direction as it is now. It lives as long as the model, and so does the finding that there is none."""
    model, adapter = direction.model, direction.adapter and direction.adapter.peft_config["default"]
    settings = model.config.to_dict() | {"_name_or_path": ""}, adapter and (adapter.lora_alpha, adapter.use_rslora)
    key = fingerprint(
        model, version("ctranslate2"), _TOLERANCE, compute_type, direction.prompt[:1], direction.eos, settings, "tokens"
    )
    known, start = _LOADED.setdefault(model, {}), tuple(direction.prompt[:1])
    state = key, direction.device, torch.get_num_threads()
    if start not in known or known[start][0] != state:
        try:
            known[start] = state, _kept_or_converted(direction, key, compute_type)
        except InputError as error:
            known[start] = state, str(error)  # without the traceback, which would keep the model alive
    if isinstance(found := known[start][1], str):
        raise InputError(found)
    return found


def _kept_or_converted(direction: Direction, key: str, compute_type: str) -> Converted:
    """A conversion holds the weights, so it must go when the dual model does, and is kept only in that one's folder."""
    quantization, device = "int8" if compute_type == "int8" else None, str(direction.device)
    if direction.conversions is not None:
        folder = direction.conversions / f"{direction.label}-{compute_type}" / key
        with suppress(OSError, RuntimeError, LookupError, ValueError):  # it is missing or damaged
            return _open(folder, direction, device, compute_type)
        with suppress(OSError):  # somebody else's folder, or another process is at it
            shutil.rmtree(folder.parent, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=direction.conversions, ignore_cleanup_errors=True) as scratch:
                write(direction, Path(scratch, key), quantization)
                return _open(Path(scratch, key).rename(folder), direction, device, compute_type)
    with tempfile.TemporaryDirectory() as scratch:
        write(direction, Path(scratch, key), quantization)
        return _open(Path(scratch, key), direction, device, compute_type)


def _open(folder: Path, scorer: Scorer, device: str = "cpu", compute_type: str = "float32") -> Converted:
    """Loading sets OpenMP's number of threads for the caller too, which would leave torch just one."""
    threads = torch.get_num_threads()
    try:
        return Converted(folder, scorer.model.config.is_encoder_decoder, device, compute_type, threads)
    finally:
        torch.set_num_threads(threads)


def write(direction: Any, folder: Path, quantization: str | None = None, is_export: bool = False) -> None:
    """A direction or a language model, with the adapter merged.


    CTranslate2 converts some variants of a family without a word, and then computes something else. So both score one
    example, and a difference is an `InputError`.
    """
    _check_convertible(direction, is_searched=False)
    model = direction.model if direction.adapter is None else adapters.merged(direction.adapter)
    is_ready = model.dtype == torch.float32 and model.device.type == "cpu"
    model = adapters.sharing([model] * is_ready, model).to("cpu", torch.float32)  # a loader takes its model apart
    sizes = model.get_input_embeddings().num_embeddings, model.get_output_embeddings().out_features
    read, tokenizer = all_tokens(direction.tokenizer), direction.tokenizer
    vocabularies = read, tokenizer.target_encoder if getattr(tokenizer, "separate_vocabs", False) else read
    tokens = [{id_: token for token, id_ in vocabulary.items()} for vocabulary in vocabularies]
    sides = [[own.get(id_, f"<unused-{id_}>") for id_ in range(size)] for own, size in zip(tokens, sizes, strict=True)]
    is_marian = model.config.model_type == "marian"
    loader = _marian_loader(model, direction.prompt[0], sides, is_export) if is_marian else _loader_of(model)
    try:
        example, expected = _example(model.eval(), direction, min(map(len, sides)))
        spec = _specification(loader, model, direction, sides)
        quantized = copy.deepcopy(spec) if quantization else None
        _save(spec, folder, None)
        kind = CTranslate2Engine if model.config.is_encoder_decoder else DecoderOnlyEngine
        (scores,) = kind(direction, _open(folder, direction), SearchSettings([], 1.0, False)).score_tokens([example])
        difference = np.abs(np.array(scores) - expected).max()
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
    from ctranslate2.converters.transformers import BartLoader

    if is_export and sides[1][start] == "<pad>":
        model.final_logits_bias[0, start] = EXCLUDED_LOGIT
        is_last = sides[0] == sides[1] and start == len(sides[1]) - 1
        if is_last and not model.get_decoder().embed_tokens.weight[start].any():
            del sides[0][-1], sides[1][-1]
            return _loader_of(model)
        sides[:] = ([token.replace("<pad>", "<start>") for token in side] for side in sides)
    model.config.normalize_before = model.config.normalize_embedding = False
    return BartLoader()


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
    target[-1] = direction.eos
    inputs = direction.collate([example := Example(source if is_direction else [], target)])
    del inputs["labels"]
    log_probs = model(**inputs, use_cache=False).logits[0, -length:].log_softmax(dim=1)
    return example, log_probs[range(length), target].tolist()
