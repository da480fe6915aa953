"""Training one causal language model on sentences."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from transformers import AutoModelForCausalLM

from hf_dual.models.base import Example
from hf_dual.models.loading import load_model
from hf_dual.training.base import SentenceTrainer
from hf_dual.training.sampled_softmax import with_sampled_vocabulary


class LanguageModelTrainer(SentenceTrainer):
    """Plain maximum likelihood for a `LanguageModel`. Smoothing would distort the very scores it exists to give."""

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        inputs = with_sampled_vocabulary(inputs, self.model, self.args)
        loss = self.mean_loss(terms := {"loss": -model(**inputs["text"]).log_p}, num_items_in_batch)
        return (loss, terms) if return_outputs else loss

    def encode(self, rows: Sequence[str]) -> list[Example | None]:
        return [example if self.model.fits(example) else None for example in self.model.encode(rows)]

    def collate(self, examples: list[Example]) -> dict[str, Any]:
        return {"text": self.model.collate(examples)}

    def load_weights(self, checkpoint: str) -> None:
        self.model.model.load_state_dict(load_model(AutoModelForCausalLM, checkpoint, saved_here=True).state_dict())
