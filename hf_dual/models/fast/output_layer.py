"""From a teacher-forced batch to whole-sentence log-probabilities.

The output layer is the largest matrix product of a small model, and its logits are the largest tensor of any. For the
architectures named here it works through the tokens in chunks; any other model goes through its own `forward`.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from transformers import GPT2LMHeadModel, MarianMTModel, PreTrainedModel

from hf_dual.models.backbones import is_dispatched
from hf_dual.models.batches import IGNORED, LogProbs
from hf_dual.models.gru import is_gru

# On a CPU, and elsewhere. A CPU's chunk stays in its cache. Probabilities that are not kept are computed twice.
_CHUNK_LOGITS = {True: 2**21, False: 2**26}
_KEPT_LOGITS = {True: 2**24, False: 2**27}
_LEAST_CHUNK_ROWS = 256  # with fewer, reading the weights takes longer than multiplying by them


def is_known(model: PreTrainedModel) -> bool:
    """Types must match exactly, since a subclass or an adapter around the output layer may compute something else."""
    is_transformer = type(model) in (MarianMTModel, GPT2LMHeadModel) and type(model.lm_head) is torch.nn.Linear
    return (is_transformer or is_gru(model)) and not is_dispatched(model)


def operands(model: PreTrainedModel, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
    """Features, weight and bias such that logits = features · weightᵀ + bias."""
    if is_gru(model):
        decoder, mask = model.decoder, inputs["attention_mask"]
        annotations = model.encoder(inputs["input_ids"], mask).last_hidden_state
        features = decoder.features(inputs["decoder_input_ids"], annotations, mask)
        return features, decoder.embed_tokens.weight, decoder.output_bias
    bias = model.final_logits_bias[0] if type(model) is MarianMTModel else None
    return model.base_model(**inputs, use_cache=False).last_hidden_state, model.lm_head.weight, bias


def log_probs(
    labels: Tensor,
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    columns: int | None,
    token_weights: Tensor | None = None,
) -> LogProbs:
    real = labels != IGNORED
    features = features[:, -labels.shape[1] :]  # without a prompt's
    # A GPU scores the padding too, since the host would have to wait for the number of real tokens.
    scored = real.flatten() if real.is_cpu else slice(None)
    targets = labels.flatten()[scored].clamp(min=0)
    rows = features.flatten(0, 1)[scored]
    if token_weights is None:
        tokens = token_log_probs(rows, weight, bias, targets, columns)
    else:
        tokens = _sampled_log_probs(rows, weight, bias, targets, token_weights)
    log_p, means = (
        torch.zeros(real.shape).masked_scatter(real, own) if real.is_cpu else own.view_as(real).where(real, 0)
        for own in tokens
    )
    return LogProbs(log_p.sum(dim=1), means.sum(dim=1))


def token_log_probs(
    features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, columns: int | None = None
) -> tuple[Tensor, Tensor]:
    """Of log_softmax(features · weightᵀ + bias): each row's entry at its target, and its mean over `columns`."""
    logits, log_sums = _logits(features, weight, bias, targets)
    # The mean of the logits is the logit of the mean weight.
    means = (features.float() * weight[:columns].float().mean(dim=0)).sum(dim=1)
    if bias is not None:
        means = means + bias[:columns].float().mean()
    return logits - log_sums, means - log_sums


def _sampled_log_probs(
    features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, token_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """As `token_log_probs`, with only the tokens that have a weight."""
    tokens = token_weights.nonzero()[:, 0]
    counts, weight = token_weights[tokens], weight.index_select(0, tokens)
    bias = torch.zeros_like(counts) if bias is None else bias[tokens]
    logits, log_sums = _logits(features, weight, bias + counts.log(), torch.searchsorted(tokens, targets))
    shares = counts / counts.sum()
    means = (features.float() * (shares[:, None] * weight).sum(dim=0)).sum(dim=1) + (shares * bias).sum()
    return logits - log_sums, means - log_sums


def _logits(features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's logit at its target, and its log Σ exp."""
    device = features.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    with torch.autocast(device, enabled=False):
        operands = features.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
        return _Logits.apply(*operands, targets, torch.is_grad_enabled())


def softmax(features: Tensor, weight: Tensor, bias: Tensor | None, picked: Any) -> tuple[Tensor, ...]:
    """Without gradients: the logits at the index `picked`, each row's log Σ exp, and the probabilities."""
    logits = functional.linear(features, weight, bias)
    chosen, highest = logits[picked].float(), logits.amax(dim=1, keepdim=True).float()
    if not logits.is_cpu:
        terms = logits.softmax(dim=1, dtype=torch.float32)
        return chosen, highest[:, 0] - terms.amax(dim=1).log(), terms
    terms = logits.float().sub_(highest).mul_(math.log2(math.e)).exp2_()  # in half the time of torch's softmax
    sums = terms.sum(dim=1, keepdim=True)
    return chosen, (highest + sums.log())[:, 0], terms.div_(sums)


def _rounded(terms: Tensor, targets: Tensor, dtype: torch.dtype) -> Tensor:
    """In half precision the targets' probabilities are left out, and `_Logits.backward` adds them exactly."""
    return (terms.scatter_(1, targets[:, None], 0) if dtype.itemsize < 4 else terms).to(dtype)


class _Logits(torch.autograd.Function):
    """`_logits` in chunks. The gradient of a row's log Σ exp is its softmax.

    The backward pass scales the features and not the softmax, so only its matrix products have the vocabulary's size.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        ctx.rows = max(_LEAST_CHUNK_ROWS, _CHUNK_LOGITS[features.is_cpu] // len(weight))
        chunks, kept, room = [], list[Tensor](), _KEPT_LOGITS[features.is_cpu] if training else 0
        for some_features, some_targets in zip(features.split(ctx.rows), targets.split(ctx.rows), strict=True):
            index = torch.arange(len(some_targets), device=targets.device), some_targets
            *chunk, terms = softmax(some_features, weight, bias, index)
            chunks.append(chunk)
            if (room := room - terms.numel()) >= 0:
                kept.append(_rounded(terms, some_targets, weight.dtype))
        picked, log_sums = map(torch.cat, zip(*chunks, strict=True))
        ctx.save_for_backward(features, weight, bias, targets, picked - log_sums, *kept)
        return picked, log_sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_picked: Tensor, of_log_sums: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, targets, log_probs, *kept = ctx.saved_tensors
        # A target's two gradients nearly cancel where it is probable. So they are added here, before any rounding.
        if weight.element_size() < 4:
            of_picked = of_picked + of_log_sums * log_probs.exp()
        of_features = of_picked[:, None] * weight[targets]
        of_weight = of_picked.new_zeros(weight.shape).index_add_(0, targets, of_picked[:, None] * features.float())
        of_bias = of_picked.new_zeros(len(weight)).index_add_(0, targets, of_picked)
        for number, start in enumerate(range(0, len(features), ctx.rows)):
            rows = slice(start, start + ctx.rows)
            some, scale = features[rows], of_log_sums[rows, None]
            if number < len(kept):
                terms = kept[number]
            else:
                terms = functional.linear(some, weight, bias).softmax(1, torch.float32)
                terms = _rounded(terms, targets[rows], weight.dtype)
            of_features[rows] += scale * (terms @ weight)
            if of_weight.dtype == weight.dtype:
                of_weight.addmm_(terms.T, scale * some)
            else:
                of_weight += terms.T @ (scale * some).to(weight.dtype)
            if ctx.needs_input_grad[2]:
                of_bias += scale[:, 0].to(weight.dtype) @ terms
        return of_features, of_weight, of_bias if ctx.needs_input_grad[2] else None, None, None
