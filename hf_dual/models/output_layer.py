"""From a teacher-forced batch to whole-sentence log-probabilities.

The output layer is the largest matrix product of a small model, and its logits are the largest tensor of any. For the
architectures named here it works through the tokens in chunks; any other model goes through its own `forward`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from transformers import GPT2LMHeadModel, MarianMTModel, PreTrainedModel

from hf_dual.models import marian
from hf_dual.models.gru import is_gru

IGNORED = -100  # the label of padding, as everywhere in transformers
EXCLUDED_LOGIT = -1e4  # exp() of it is exactly 0, yet it is finite in fp16

# On a CPU, and elsewhere. A CPU's chunk stays in its cache. Probabilities that are not kept are computed twice.
_CHUNK_LOGITS = {True: 2**21, False: 2**26}
_KEPT_LOGITS = {True: 2**24, False: 2**27}
_LEAST_CHUNK_ROWS = 256  # with fewer, reading the weights takes longer than multiplying by them


class LogProbs(NamedTuple):
    """One value for each sentence, in nats, summed over its tokens through EOS."""

    log_p: Tensor
    mean_log_p: Tensor  # of each position's mean over the vocabulary: what label smoothing adds to the loss


def sentence_log_probs(
    model: PreTrainedModel, inputs: dict[str, Tensor], labels: Tensor, columns: int | None = None
) -> LogProbs:
    """Score `labels` (batch, length) under `model(**inputs)`, in fp32.

    Tokens beyond the first `columns` must have no probability; they are left out of `mean_log_p`.
    """
    real = labels != IGNORED

    def scored(positions: Tensor) -> Tensor:
        """A GPU scores the padding too, since the host would have to wait for the number of real tokens."""
        return positions.flatten(0, 1)[real.flatten()] if real.is_cpu else positions.flatten(0, 1)

    targets, split = scored(labels).clamp(min=0), _before_output_layer(model, inputs)
    if split is None:
        log_probs = scored(model(**inputs, use_cache=False).logits)[:, :columns].float().log_softmax(dim=-1)
        tokens = log_probs.gather(1, targets[:, None]).squeeze(1), log_probs.mean(dim=-1)
    else:
        tokens = token_log_probs(scored(split[0]), *split[1:], targets, columns)
    if real.is_cpu:
        return LogProbs(*(torch.zeros(real.shape).masked_scatter(real, values).sum(dim=1) for values in tokens))
    return LogProbs(*(values.view_as(real).where(real, 0).sum(dim=1) for values in tokens))


def output_columns(model: PreTrainedModel) -> int | None:
    """The size of the vocabulary without `<pad>`, for a Marian model that gives `<pad>` no probability."""
    if isinstance(model, MarianMTModel) and model.final_logits_bias[0, -1] <= EXCLUDED_LOGIT / 2:
        return model.final_logits_bias.shape[1] - 1
    return None


def token_log_probs(
    features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, columns: int | None = None
) -> tuple[Tensor, Tensor]:
    """Of log_softmax(features · weightᵀ + bias): each row's entry at its target, and its mean over `columns`."""
    device = features.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    with torch.autocast(device, enabled=False):
        operands = features.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
        logits, log_sums = _Logits.apply(*operands, targets, torch.is_grad_enabled())
        # The mean of the logits is the logit of the mean weight.
        means = (features.float() * weight[:columns].float().mean(dim=0)).sum(dim=1)
        if bias is not None:
            means = means + bias[:columns].float().mean()
        return logits - log_sums, means - log_sums


class _Logits(torch.autograd.Function):
    """Each row's logit at its target, and its log Σ exp, whose gradient is the softmax.

    The backward pass scales the features and not the softmax, so only its matrix products have the vocabulary's size.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        ctx.rows = max(_LEAST_CHUNK_ROWS, _CHUNK_LOGITS[features.is_cpu] // len(weight))
        picked, log_sums, kept = [], [], []
        room = _KEPT_LOGITS[features.is_cpu] if training else 0
        for some_features, some_targets in zip(features.split(ctx.rows), targets.split(ctx.rows), strict=True):
            logits = functional.linear(some_features, weight, bias)
            probabilities = logits.softmax(dim=1, dtype=torch.float32)
            picked.append(logits.gather(1, some_targets[:, None]).squeeze(1).float())
            log_sums.append(logits.amax(dim=1).float() - probabilities.amax(dim=1).log())
            if (room := room - probabilities.numel()) >= 0:
                kept.append(probabilities.to(weight.dtype))
        ctx.save_for_backward(features, weight, bias, targets, *kept)
        return torch.cat(picked), torch.cat(log_sums)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_picked: Tensor, of_log_sums: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, targets, *kept = ctx.saved_tensors
        of_features = of_picked[:, None] * weight[targets]
        of_weight = of_picked.new_zeros(weight.shape).index_add_(0, targets, of_picked[:, None] * features.float())
        of_bias = of_picked.new_zeros(len(weight)).index_add_(0, targets, of_picked)
        for number, start in enumerate(range(0, len(features), ctx.rows)):
            rows = slice(start, start + ctx.rows)
            some, scale = features[rows], of_log_sums[rows, None]
            if number < len(kept):
                probabilities = kept[number]
            else:
                probabilities = functional.linear(some, weight, bias).softmax(1, torch.float32).to(weight.dtype)
            of_features[rows] += scale * (probabilities @ weight)
            if of_weight.dtype == weight.dtype:
                of_weight.addmm_(probabilities.T, scale * some)
            else:
                of_weight += probabilities.T @ (scale * some).to(weight.dtype)
            if ctx.needs_input_grad[2]:
                of_bias += scale[:, 0].to(weight.dtype) @ probabilities
        return of_features, of_weight, of_bias if ctx.needs_input_grad[2] else None, None, None


def _before_output_layer(
    model: PreTrainedModel, inputs: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """Features, weight and bias such that logits = features · weightᵀ + bias.

    Types must match exactly, since a subclass or an adapter around the output layer may compute something else.
    """
    if is_gru(model):
        decoder, mask = model.decoder, inputs["attention_mask"]
        annotations = model.encoder(inputs["input_ids"], mask).last_hidden_state
        features = decoder.features(inputs["decoder_input_ids"], annotations, mask)
        return features, decoder.embed_tokens.weight, decoder.output_bias
    if model.training and marian.is_plain(model):
        return marian.features(model, **inputs), model.lm_head.weight, model.final_logits_bias[0]
    if type(model) in (MarianMTModel, GPT2LMHeadModel) and type(model.lm_head) is torch.nn.Linear:
        bias = model.final_logits_bias[0] if type(model) is MarianMTModel else None
        return model.base_model(**inputs, use_cache=False).last_hidden_state, model.lm_head.weight, bias
    return None
