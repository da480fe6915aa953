"""Training on a sample of the vocabulary (Jean et al. 2015), since the output layer is half of a small model's step.

A batch's own tokens are always scored. Each of the others is drawn by chance, and then counts for all that it stands
for, so the sum under the softmax is right on average.
"""

from typing import Any

import torch
from torch import Tensor

from hf_dual.dual_model.model import DualModel
from hf_dual.models.batches import Batch
from hf_dual.models.scorers import LanguageModel, Scorer
from hf_dual.training.arguments import DualTrainingArguments


def with_sampled_vocabulary(
    batches: dict[str, Any], model: DualModel | LanguageModel, args: DualTrainingArguments
) -> dict[str, Any]:
    """The inputs of one training step. A GPU or a compiled step scores every token, to keep its fixed shapes."""
    if args.vocabulary_share == 1 or not model.training or args.device.type != "cpu" or args.torch_compile:
        return batches
    scorers: Any = {"xy": model.xy, "yx": model.yx} if isinstance(model, DualModel) else {"text": model}
    return batches | {
        name: batch | {"token_weights": token_weights(scorer, batch, args.vocabulary_share)}
        for name, scorer in scorers.items()
        if (batch := batches.get(name))
    }


def token_weights(scorer: Scorer, batch: Batch, share: float) -> Tensor:
    """For each token of the output layer, how many it stands for: 1 in the batch, or else 0 or 1 / `share`."""
    weights = (torch.rand(scorer.model.config.get_text_config(decoder=True).vocab_size) < share) / share
    for ids in (batch["input_ids"], batch["labels"]):
        weights[ids[(ids >= 0) & (ids < len(weights))]] = 1
    return weights[: scorer.columns]
