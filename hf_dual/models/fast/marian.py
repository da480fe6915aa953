"""The forward pass of Marian for training and searching: the stock weights and result, from fewer operations.

Outside `keep_seen` it never reads a tensor on the host, so it does not wait for a GPU.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import MarianMTModel

from hf_dual.models.dropout import dropout

_SHORT = 64  # tokens, up to which two batched products beat the CPU's attention kernel


class Decoder:
    """Of these sources. It is given a whole target at once, or one token after another, or a tree of tokens."""

    def __init__(
        self, model: MarianMTModel, input_ids: Tensor, attention_mask: Tensor, positions: Tensor | None = None
    ) -> None:
        """Rows of several sentences have their `positions`, and a mask of (rows, queries, keys)."""
        encoder, self.decoder = model.model.encoder, model.model.decoder
        self.real = attention_mask.bool()[:, None, None] if positions is None else attention_mask[:, None]
        source = _embed(encoder, input_ids, slice(input_ids.shape[1]) if positions is None else positions)
        for layer in encoder.layers:
            attended = _attend(layer.self_attn, _project(layer.self_attn, "qkv", source), self.real)
            source = _feed_forward(layer, layer.self_attn_layer_norm(_added(layer, source, attended)))
        # Each decoder layer's keys and values: of the source, and of the target so far.
        self.sources = [_project(layer.encoder_attn, "kv", source) for layer in self.decoder.layers]
        self.targets: list[list[Tensor]] = []
        self.last_cross: list[Tensor] = []  # the queries, keys and values of the latest cross-attention

    def features(self, ids: Tensor) -> Tensor:
        first = self.targets[0][0].shape[2] if self.targets else 0
        return self._layers(_embed(self.decoder, ids, slice(first, first + ids.shape[1])), None)

    def packed(self, ids: Tensor, positions: Tensor, sees: Tensor) -> Tensor:
        """The features of rows of several whole targets."""
        return self._layers(_embed(self.decoder, ids, positions), sees)

    def branch(self, ids: Tensor, position: int, sees: Tensor) -> Tensor:
        """The features of alternatives for one position. Each `sees` some of all the tokens so far, these included."""
        return self._layers(_embed(self.decoder, ids, slice(position, position + 1)), sees[:, None])

    def _layers(self, target: Tensor, sees: Tensor | None) -> Tensor:
        earlier, self.targets = self.targets, []
        for number, (layer, source) in enumerate(zip(self.decoder.layers, self.sources, strict=True)):
            query, *own = _project(layer.self_attn, "qkv", target)
            if earlier:
                own = [torch.cat(parts, dim=2) for parts in zip(earlier[number], own, strict=True)]
            self.targets.append(own)
            attended = _attend(layer.self_attn, [query, *own], sees)
            target = layer.self_attn_layer_norm(_added(layer, target, attended))
            self.last_cross = _project(layer.encoder_attn, "q", target) + source
            attended = _attend(layer.encoder_attn, self.last_cross, self.real)
            target = _feed_forward(layer, layer.encoder_attn_layer_norm(_added(layer, target, attended)))
        return target

    def keep(self, rows: Tensor) -> None:
        self.real = self.real[rows]
        self.sources, self.targets = ([[t[rows] for t in kv] for kv in side] for side in (self.sources, self.targets))

    def keep_seen(self, rows: Tensor, sees: Tensor) -> Tensor:
        """Keep these rows, and of their tokens those that the next `branch` `sees`. Gives `sees` without the others."""
        _, heads, length, width = self.targets[0][0].shape
        is_seen = sees[..., :length].any(dim=1)
        tokens = (~is_seen).argsort(dim=1, stable=True)[:, : int(is_seen.sum(dim=1).max())]
        starts = (rows[:, None, None] * heads + torch.arange(heads, device=rows.device)[:, None]) * length
        index = starts + tokens[:, None]
        self.targets = [[functional.embedding(index, part.reshape(-1, width)) for part in kv] for kv in self.targets]
        if len(rows) < len(self.real):
            self.real, self.sources = self.real[rows], [[part[rows] for part in kv] for kv in self.sources]
        return torch.cat([sees.take_along_dim(tokens[:, None], dim=2), sees[..., length:]], dim=2)


def head_attention(projections: Sequence[Tensor], source_mask: Tensor) -> Tensor:
    """(sentences, heads, target, source). A row is that of the step which predicts the target token."""
    queries, keys, *_ = projections
    scores = (queries @ keys.mT).float() * queries.shape[-1] ** -0.5
    return (scores + torch.where(source_mask.bool(), 0.0, -torch.inf)[:, None, None]).softmax(dim=-1)


def _drop(part: Any, states: Tensor, rate: str = "dropout") -> Tensor:
    return dropout(states, getattr(part, rate)) if part.training and getattr(part, rate) else states


def _added(layer: Any, residual: Tensor, branch: Tensor) -> Tensor:
    return dropout(branch, layer.dropout, residual) if layer.training and layer.dropout else residual + branch


def _embed(half: Any, ids: Tensor, positions: slice | Tensor) -> Tensor:
    embedded = torch.add(half.embed_positions.weight[positions], half.embed_tokens(ids), alpha=half.embed_scale)
    return _drop(half, embedded)


def _feed_forward(layer: Any, states: Tensor) -> Tensor:
    activation = torch.relu_ if type(layer.activation_fn) is torch.nn.ReLU else layer.activation_fn
    hidden = _drop(layer, activation(layer.fc1(states.flatten(0, 1))), "activation_dropout")
    return layer.final_layer_norm(_added(layer, states, layer.fc2(hidden).view(states.shape)))


def _project(attention: Any, names: str, states: Tensor) -> list[Tensor]:
    """For each of `names` (q, k or v), (batch, heads, length, head width); all from one product."""
    parts = [getattr(attention, f"{name}_proj") for name in names]
    joined = functional.linear(states, torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts]))
    heads = [part.transpose(1, 2) for part in joined.unflatten(2, (len(names), attention.num_heads, -1)).unbind(2)]
    return [part.contiguous() for part in heads] if states.is_cpu else heads


def _attend(attention: Any, projections: list[Tensor], real: Tensor | None) -> Tensor:
    """Over the `real` keys, or with None over those up to the query's own position."""
    query, key, value = projections
    causal = real is None and query.shape[2] > 1
    if query.is_cpu and key.shape[2] <= _SHORT:
        scores = (query @ key.mT).mul_(attention.scaling)
        if (seen := torch.ones(scores.shape[2:], dtype=torch.bool).tril() if causal else real) is not None:
            scores += torch.where(seen, 0.0, -torch.inf)
        mixed = _drop(attention, scores.softmax(dim=-1)).to(value.dtype) @ value
    else:
        rate = attention.dropout if attention.training else 0.0
        mixed = _fused_attention(projections, real, rate, causal)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def _fused_attention(projections: list[Tensor], real: Tensor | None, rate: float, causal: bool) -> Tensor:
    """On a CPU it is computed in fp32, since torch's kernel for bf16 takes several times as long."""
    query, key, value = projections
    if not query.is_cpu or query.element_size() >= 4:
        return functional.scaled_dot_product_attention(query, key, value, real, rate, causal)
    with torch.autocast("cpu", enabled=False):
        return _fused_attention([part.float() for part in projections], real, rate, causal).to(value.dtype)
