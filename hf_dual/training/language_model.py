"""Training one causal language model on sentences."""

from typing import Any

from torch import Tensor, nn

from hf_dual.data.batching import Example
from hf_dual.training.base import SentenceTrainer


class LanguageModelTrainer(SentenceTrainer):
    """Plain maximum likelihood for a `LanguageModel`. Smoothing would distort the very scores it exists to give."""

    def encode(self, rows: list[str]) -> list[Example | None]:
        return [example if self.model.fits(example) else None for example in self.model.encode(rows)]

    def collate(self, examples: list[Example]) -> dict[str, Any]:
        return {"text": self.model.collate(examples)}

    def sentence_terms(self, model: nn.Module, inputs: dict[str, Any]) -> dict[str, Tensor]:
        return {"loss": -model(**inputs["text"]).log_p}
