"""Choosing what scores and searches for a direction: the direction itself, on transformers, or CTranslate2."""

from dataclasses import dataclass
from typing import Any

from hf_dual.decoding.engines import ctranslate2
from hf_dual.errors import InputError, require
from hf_dual.flags.commands import COMPUTE_TYPES, ENGINES
from hf_dual.models.direction import Direction
from hf_dual.runtime.speed import uses_fast_paths

_MOST_PARAMETERS = 2 * 10**9  # for `auto`, since a conversion holds a second copy of the weights


@dataclass(frozen=True)
class EngineChoice:
    engine: str = "auto"
    compute_type: str = "float32"
    caches: bool = True  # a conversion, on disk
    batch_size: int | None = None  # most sentences in one batch; token budgets apply besides

    def __post_init__(self) -> None:
        require(self, "engine", ENGINES)
        require(self, "compute_type", COMPUTE_TYPES)
        require(self, "batch_size", "at least 1")
        if self.engine == "transformers" and self.compute_type != "float32":
            raise InputError(f"compute_type {self.compute_type} needs the ctranslate2 engine.")

    def open(self, direction: Direction) -> Any:
        """Something with the `score_examples`, `score_tokens` and `search` of `direction`.

        `auto` takes CTranslate2 on a CPU alone, since its GPU build may need other CUDA libraries than torch's.
        """
        is_demanded = self.engine == "ctranslate2" or self.compute_type != "float32"
        is_worth_it = direction.device.type == "cpu" and direction.model.num_parameters() < _MOST_PARAMETERS
        if is_demanded or (self.engine == "auto" and is_worth_it and uses_fast_paths()):
            return ctranslate2.open_engine(direction, self.compute_type, self.caches, is_demanded) or direction
        return direction


AUTO = EngineChoice()
