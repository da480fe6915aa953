"""Whether CTranslate2 can run a transformers model, and its engine if so."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hf_dual.decoding.engines.ctranslate2 import CTranslate2Engine, SearchSettings
from hf_dual.decoding.engines.prompted import PromptedEngine
from hf_dual.errors import InputError
from hf_dual.models.backbones import is_dispatched
from hf_dual.models.direction import Direction
from hf_dual.models.scorers import Scorer
from hf_dual.models.tags import savable
from hf_dual.models.tuned.search import altering_settings
from hf_dual.models.vocabulary import all_tokens
from hf_dual.runtime.speed import uses_fast_paths

_STOCK_MODULES = ("torch.nn.", "transformers.")
_MOST_PARAMETERS = 2 * 10**9  # unless it is demanded, since a conversion holds a second copy of the weights


def open_engine(direction: Direction, compute_type: str, is_demanded: bool) -> Any:
    """None if CTranslate2 cannot run the direction, unless it `is_demanded`.

    Otherwise it is for a CPU alone, since its GPU build may need other CUDA libraries than torch's.
    """
    is_worth_it = direction.device.type == "cpu" and direction.model.num_parameters() < _MOST_PARAMETERS
    if not (is_demanded or (is_worth_it and uses_fast_paths())):
        return None
    if obstacle := _obstacle(direction) or _unusual_search(direction):
        if is_demanded:
            raise InputError(f"The ctranslate2 engine cannot be used: {obstacle}")
        return None
    from hf_dual.decoding.engines.conversion import converted  # which imports the optional package

    @cache
    def model() -> Any:
        result = converted(direction, compute_type)
        if isinstance(result, InputError) and is_demanded:
            raise result
        return None if isinstance(result, InputError) else result

    if not direction.is_encoder_decoder:
        return PromptedEngine(direction, model, search_settings(direction))
    return None if model() is None else CTranslate2Engine(direction, model(), search_settings(direction))


def write_converted(direction: Scorer, folder: Path, quantization: str | None = None) -> None:
    """With the tokenizer's own tokens, and with its files."""
    if obstacle := _obstacle(direction):
        raise InputError(f"CTranslate2 cannot be used: {obstacle}")
    from hf_dual.decoding.engines.conversion import write

    read = all_tokens(direction.tokenizer)
    written = direction.tokenizer.target_encoder if getattr(direction.tokenizer, "separate_vocabs", False) else read
    write(direction, folder, [{id_: token for token, id_ in side.items()} for side in (read, written)], quantization)
    savable(direction.tokenizer).save_pretrained(folder)


def _obstacle(direction: Scorer) -> str | None:
    if find_spec("ctranslate2") is None:
        return "it is not installed. Install hf-dual[ctranslate2]."
    from hf_dual.decoding.engines.conversion import loader_of  # which imports the optional package

    if not loader_of(model := direction.model):
        return f"it does not convert a {type(model).__name__}. Use the transformers engine."
    config, unusual = model.config, list[str]()
    if hasattr(config, "decoder_attention_heads"):
        unusual += ["activation_function"] * (config.activation_function not in ("relu", "gelu", "swish", "silu"))
        unusual += ["decoder_attention_heads"] * (config.decoder_attention_heads != config.encoder_attention_heads)
    unusual += ["device_map"] * is_dispatched(model)
    is_changed = any(not type(part).__module__.startswith(_STOCK_MODULES) for part in direction.base.modules())
    unusual += ["own modules"] * is_changed + [f"device {model.device}"] * (model.device.type not in ("cpu", "cuda"))
    return f"it cannot follow this model's {unusual[0]}. Use the transformers engine." if unusual else None


def _unusual_search(direction: Direction) -> str | None:
    generation = direction.model.generation_config
    unusual = altering_settings(direction) + ["early_stopping"] * (generation.early_stopping == "never")
    return f"it cannot follow this model's {unusual[0]}. Use the transformers engine." if unusual else None


def search_settings(direction: Direction) -> SearchSettings:
    generation = direction.model.generation_config
    return SearchSettings(
        banned=[ids for ids in generation.bad_words_ids or () if ids != [direction.eos]],
        length_penalty=1.0 if generation.length_penalty is None else generation.length_penalty,
        stops_early=generation.early_stopping is True,
    )
