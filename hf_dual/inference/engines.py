"""Choosing what runs a translator: transformers itself, or CTranslate2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from torch import nn
from transformers import MarianMTModel

from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.inference.search import Found, TransformersEngine, altering_settings
from hf_dual.models.scorers import Translator

ENGINES, COMPUTE_TYPES = ("auto", "transformers", "ctranslate2"), ("float32", "int8")


class Engine(Protocol):
    def score(self, examples: Sequence[Example]) -> list[float]:
        """Each example's log-probability; NaN where it is too long for the model."""

    def search(
        self, sources: Sequence[list[int]], num_beams: int, on_batch: Callable[[int], object]
    ) -> list[list[Found]]: ...


@dataclass(frozen=True)
class EngineChoice:
    engine: str = "auto"
    compute_type: str = "float32"
    caches: bool = True  # a conversion, on disk
    batch_size: int | None = None  # most sentences in one batch; token budgets apply besides

    def __post_init__(self) -> None:
        for name, choices in (("engine", ENGINES), ("compute_type", COMPUTE_TYPES)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; it is {getattr(self, name)!r}.")
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"batch_size must be at least 1; it is {self.batch_size}.")
        if self.engine == "transformers" and self.compute_type != "float32":
            raise InputError(f"compute_type {self.compute_type} needs the ctranslate2 engine.")

    def open(self, translator: Translator) -> Engine:
        """`auto` takes CTranslate2 on a CPU alone, since its GPU build may need other CUDA libraries than torch's."""
        demanded = self.engine == "ctranslate2" or self.compute_type != "float32"
        if not demanded and (self.engine == "transformers" or translator.model.device.type != "cpu"):
            return TransformersEngine(translator, self.batch_size)
        if obstacle := _obstacle(translator):
            if demanded:
                raise InputError(f"The ctranslate2 engine cannot be used: {obstacle}")
            return TransformersEngine(translator, self.batch_size)

        from hf_dual.inference.ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(translator, self.compute_type, self.caches, self.batch_size)


AUTO = EngineChoice()


def _obstacle(translator: Translator) -> str | None:
    model = translator.model
    if type(model) is not MarianMTModel:
        return f"it serves Marian models, and this is a {type(model).__name__}. Use the transformers engine."
    if find_spec("ctranslate2") is None:
        return "it is not installed. Install hf-dual[ctranslate2]."
    config, generation = model.config, model.generation_config
    unusual = altering_settings(translator)
    unusual += ["early_stopping"] * (generation.early_stopping == "never")
    unusual += ["activation_function"] * (config.activation_function not in ("relu", "gelu", "swish", "silu"))
    unusual += ["decoder_attention_heads"] * (config.decoder_attention_heads != config.encoder_attention_heads)
    projections = (part for name, part in model.named_modules() if name.endswith(("_proj", "fc1", "fc2", "lm_head")))
    unusual += ["adapters"] * any(type(part) is not nn.Linear for part in projections)
    unusual += [f"device {model.device}"] * (model.device.type not in ("cpu", "cuda"))
    return f"it cannot follow this model's {unusual[0]}. Use the transformers engine." if unusual else None
