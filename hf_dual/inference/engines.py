"""Choosing what scores and searches for a direction: the direction itself, on transformers, or CTranslate2."""

from dataclasses import dataclass
from typing import Any

from hf_dual.choices import COMPUTE_TYPES, ENGINES
from hf_dual.errors import InputError, require
from hf_dual.models.direction import Direction
from hf_dual.speed import fast_path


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

    @property
    def demands_ctranslate2(self) -> bool:
        return self.engine == "ctranslate2" or self.compute_type != "float32"

    @fast_path("ctranslate2_engine")
    def open(self, direction: Direction) -> Any:
        """Something with the `score_examples`, `score_tokens` and `search` of `direction`."""
        if self.demands_ctranslate2:
            raise InputError("The ctranslate2 engine is a fast path, and those are switched off.")
        return direction


AUTO = EngineChoice()
