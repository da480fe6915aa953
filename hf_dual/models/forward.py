"""From a teacher-forced batch to log-probabilities: by the model's own `forward`, or by the fast code where it applies.

`wanted` names the fields of `LogProbs` that are asked for besides the two sums. With `token_weights`, each token of the
vocabulary counts that many times in the softmax, and the weight of a label is 1.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from hf_dual.models.backbones import is_stock_marian
from hf_dual.models.batches import IGNORED, Batch, LogProbs
from hf_dual.models.fast import marian, output_layer

if TYPE_CHECKING:
    from hf_dual.models.scorers import Scorer


def forward(
    scorer: "Scorer", labels: Tensor, inputs: Batch, wanted: set[str], token_weights: Tensor | None
) -> LogProbs:
    """The fast code reads a model's weights and not its modules, so it steps aside for a hook or an adapter."""
    model, columns = scorer.model, scorer.columns
    if scorer.fast_paths and wanted <= {"attention", "distribution"} and is_stock_marian(model):
        decoder = marian.Decoder(model, inputs["input_ids"], inputs["attention_mask"])
        features = decoder.features(inputs["decoder_input_ids"])
        weight, bias = model.lm_head.weight, model.final_logits_bias[0]
        if "distribution" in wanted:
            scores = with_distribution(scorer, features, labels, token_weights)
        else:
            scores = output_layer.log_probs(labels, features, weight, bias, columns, token_weights)
        if "attention" in wanted:
            scores = scores._replace(attention=marian.head_attention(decoder.last_cross, inputs["attention_mask"]))
        return scores
    if scorer.fast_paths and not wanted and output_layer.is_known(model):
        return output_layer.log_probs(labels, *output_layer.operands(model, inputs), columns, token_weights)
    return _plain_forward(scorer, labels, inputs, wanted, token_weights)


def with_distribution(marian: "Scorer", features: Tensor, labels: Tensor, token_weights: Tensor | None) -> LogProbs:
    tokens, model = _scored_tokens(marian.columns, token_weights), marian.model
    logits = torch.nn.functional.linear(features, model.lm_head.weight[tokens], model.final_logits_bias[0][tokens])
    return _from_logits(logits, labels, token_weights)._replace(token_log_p=None)


def _plain_forward(
    scorer: "Scorer", labels: Tensor, inputs: Batch, wanted: set[str], token_weights: Tensor | None
) -> LogProbs:
    length, options = labels.shape[1], {"output_hidden_states": True} if "hidden_states" in wanted else {}
    with ExitStack() as stack:
        queries_and_keys = stack.enter_context(_recording_attention(scorer.model)) if "attention" in wanted else []
        output = scorer.run_model(length, **inputs, **options)
    logits = output.logits[:, -length:, : scorer.columns]
    scores = _from_logits(logits[..., _scored_tokens(scorer.columns, token_weights)], labels, token_weights)
    details: dict[str, Any] = {"token_log_p": scores.token_log_p, "distribution": scores.distribution, "logits": logits}
    details = {name: value for name, value in details.items() if name in wanted}
    if "attention" in wanted:
        details["attention"] = marian.head_attention(queries_and_keys, inputs["attention_mask"])
    if "hidden_states" in wanted:
        layers = output.get("decoder_hidden_states") or output.hidden_states
        details["hidden_states"] = tuple(states[:, -length:] for states in layers)
        details["encoder_hidden_states"] = output.get("encoder_hidden_states")
    return LogProbs(scores.log_p, scores.smoothing_term, **details)


def _scored_tokens(columns: int | None, token_weights: Tensor | None) -> slice | Tensor:
    """An index into the vocabulary."""
    return slice(columns) if token_weights is None else token_weights.nonzero()[:, 0]


def _from_logits(logits: Tensor, labels: Tensor, token_weights: Tensor | None) -> LogProbs:
    """The logits are those of the `_scored_tokens`. In the distribution, a token has the mass of all it stands for."""
    is_real, targets = labels != IGNORED, labels.clamp(min=0)
    if token_weights is None:
        distribution = logits.float().log_softmax(dim=-1)
        means = distribution.mean(dim=-1)
    else:
        tokens = token_weights.nonzero()[:, 0]
        counts, targets = token_weights[tokens], torch.searchsorted(tokens, targets)
        distribution = (logits.float() + counts.log()).log_softmax(dim=-1)
        means = ((distribution * counts).sum(dim=-1) - (counts.log() * counts).sum()) / counts.sum()
    token_log_p = distribution.gather(2, targets[..., None]).squeeze(2).where(is_real, 0)
    sums = token_log_p.sum(dim=1), means.where(is_real, 0).sum(dim=1)
    return LogProbs(*sums, token_log_p=token_log_p, distribution=distribution)


@contextmanager
def _recording_attention(model: Any) -> Iterator[list[Tensor]]:
    """After one pass of a Marian, the list has the queries and the keys of its last cross-attention, split into heads.

    transformers gives attention only from its slowest implementation, and then for every layer.
    """
    attention, seen = model.model.decoder.layers[-1].encoder_attn, list[Tensor]()

    def note(module: Any, inputs: Any, output: Tensor) -> None:
        seen.insert(module is attention.k_proj, output.unflatten(2, (attention.num_heads, -1)).transpose(1, 2))

    with attention.q_proj.register_forward_hook(note), attention.k_proj.register_forward_hook(note):
        yield seen
