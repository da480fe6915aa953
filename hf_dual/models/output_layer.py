"""From a teacher-forced batch to whole-sentence log-probabilities.

The output layer is the largest matrix product of a small model. For the architectures named here it runs on real
tokens only; any other model goes through its own `forward`.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers import EncoderDecoderModel, GPT2LMHeadModel, MarianMTModel, PreTrainedModel

from hf_dual.models.gru import GruDecoder

IGNORED = -100  # the label of padding, as everywhere in transformers
EXCLUDED_LOGIT = -1e4  # exp() of it is exactly 0, yet it is finite in fp16

# Logits computed at once on a CPU: few enough to stay in the processor's cache.
_CPU_LOGITS = 2**20


class LogProbs(NamedTuple):
    """One value for each sentence, in nats, summed over its tokens through EOS."""

    log_p: Tensor
    mean_log_p: Tensor  # of each position's mean over the vocabulary: what label smoothing adds to the loss


def sentence_log_probs(
    model: PreTrainedModel, inputs: dict[str, Tensor], labels: Tensor, columns: int | None = None
) -> LogProbs:
    """Score `labels` (batch, length) under `model(**inputs)`, in fp32, over the first `columns` tokens or all."""
    real = labels != IGNORED
    targets = labels[real]
    split = _before_output_layer(model, inputs)
    if split is None:
        parts = [_pick(model(**inputs, use_cache=False).logits[real][:, :columns], targets)]
    else:
        features, weight, bias = split
        weight, bias = weight[:columns], None if bias is None else bias[:columns]
        rows = max(256, _CPU_LOGITS // len(weight)) if features.is_cpu else len(targets)
        parts = [
            _pick(functional.linear(some_features, weight, bias), some_targets)
            for some_features, some_targets in zip(features[real].split(rows), targets.split(rows), strict=True)
        ]
    zeros = torch.zeros(labels.shape, device=labels.device)
    return LogProbs(*(zeros.masked_scatter(real, torch.cat(part)).sum(dim=1) for part in zip(*parts, strict=True)))


def output_columns(model: PreTrainedModel) -> int | None:
    """The size of the vocabulary without `<pad>`, for a Marian model that gives `<pad>` no probability."""
    if isinstance(model, MarianMTModel) and model.final_logits_bias[0, -1] <= EXCLUDED_LOGIT / 2:
        return model.final_logits_bias.shape[1] - 1
    return None


def _pick(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    log_probs = logits.float().log_softmax(dim=-1)
    return log_probs.gather(1, targets[:, None]).squeeze(1), log_probs.sum(dim=-1) / log_probs.shape[-1]


def _before_output_layer(
    model: PreTrainedModel, inputs: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """Features, weight and bias such that logits = features · weightᵀ + bias.

    Types must match exactly, since a subclass or an adapter around the output layer may compute something else.
    """
    if type(model) is EncoderDecoderModel and type(model.decoder) is GruDecoder:
        decoder, mask = model.decoder, inputs["attention_mask"]
        annotations = model.encoder(inputs["input_ids"], mask).last_hidden_state
        features = decoder.features(inputs["decoder_input_ids"], annotations, mask)
        return features, decoder.embed_tokens.weight, decoder.output_bias
    if type(model) in (MarianMTModel, GPT2LMHeadModel) and type(model.lm_head) is torch.nn.Linear:
        bias = model.final_logits_bias[0] if type(model) is MarianMTModel else None
        return model.base_model(**inputs, use_cache=False).last_hidden_state, model.lm_head.weight, bias
    return None
