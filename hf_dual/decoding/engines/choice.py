"""Choosing what scores and searches for a direction: the direction itself, on transformers, or CTranslate2."""

from dataclasses import dataclass
from typing import Any

from hf_dual.errors import InputError, require
from hf_dual.flags.commands import COMPUTE_TYPES, ENGINES


@dataclass(frozen=True)
class EngineChoice:
    engine: str = "auto"
    compute_type: str = "float32"
    batch_size: int | None = None  # most sentences in one batch; token budgets apply besides

    def __post_init__(self) -> None:
        require(self, "engine", ENGINES)
        require(self, "compute_type", COMPUTE_TYPES)
        require(self, "batch_size", "at least 1")
        if self.engine == "transformers" and self.compute_type != "float32":
            raise InputError(f"compute_type {self.compute_type} needs the ctranslate2 engine.")

    def open(self, direction: Any) -> Any:
        """Something with the `score_examples`, `score_tokens` and `search` of a `Direction`."""
        if direction.engine or self.engine == "transformers":
            return direction.engine or direction
        from hf_dual.decoding.engines.opening import open_engine  # which an export does without

        is_demanded = self.engine == "ctranslate2" or self.compute_type != "float32"
        return open_engine(direction, self.compute_type, is_demanded) or direction


AUTO = EngineChoice()
