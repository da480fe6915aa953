"""The GRU decoder's loop over a known target, with all the work that needs no previous state taken out of it.

`GruDecoder._step` is the same computation, plainly written.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional


def is_known(decoder: Any) -> bool:
    """`unroll` reads the modules' weights, so it would miss an adapter or a hook."""
    parts = decoder.query, decoder.energy, decoder.cell
    is_hooked = any(part._forward_hooks or part._forward_pre_hooks for part in parts)
    is_stock = list(map(type, parts)) == [nn.Linear, nn.Linear, nn.GRUCell]
    return is_stock and not (is_hooked or decoder.gradient_checkpointing)


def unroll(
    decoder: Any, state: Tensor, embedded: Tensor, keys: Tensor, annotations: Tensor, padding: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    query, energy, cell = decoder.query, decoder.energy, decoder.cell
    hidden, width, tokens = state.shape[1], embedded.shape[2], embedded.transpose(0, 1)
    token_queries = functional.linear(tokens, query.weight[:, hidden:])
    token_gates = functional.linear(tokens, cell.weight_ih[:, :width], cell.bias_ih)
    dtype = token_gates.dtype  # autocast's, if it is on
    state_weight = torch.cat([query.weight[:, :hidden], cell.weight_hh]).to(dtype)
    context_weight = cell.weight_ih[:, width:].to(dtype).contiguous()
    state_offsets = torch.cat([token_queries, cell.bias_hh.to(dtype).expand_as(token_gates)], dim=2)

    states: list[Tensor] = []
    contexts: list[Tensor] = []
    read_states: list[Tensor] = []
    read_contexts: list[Tensor] = []
    state_offsets = _WeightGradient.apply(state_offsets, state_weight, read_states)
    token_gates = _WeightGradient.apply(token_gates, context_weight, read_contexts)
    state_weight, context_weight = state_weight.detach().T, context_weight.detach().T
    annotations, direction = annotations.to(dtype), energy.weight[0].to(dtype)
    hidden_keys = torch.where(padding, -torch.inf, 0.0)
    for state_offset, token_gate in zip(state_offsets.unbind(), token_gates.unbind(), strict=True):
        read = state.to(dtype)
        own_query, state_gates, state_new = torch.addmm(state_offset, read, state_weight).split(
            [keys.shape[2], 2 * hidden, hidden], dim=1
        )
        weights = ((keys + own_query[:, None]).tanh_() @ direction + hidden_keys).softmax(dim=1).to(dtype)
        context = (weights[:, None] @ annotations).squeeze(1)
        gates, new = torch.addmm(token_gate, context, context_weight).split([2 * hidden, hidden], dim=1)
        reset, update = (gates + state_gates).sigmoid_().chunk(2, dim=1)
        state = torch.lerp(torch.addcmul(new, reset, state_new).tanh_().to(dtype), read, update)
        read_states.append(read.detach())
        read_contexts.append(context.detach())
        states.append(state)
        contexts.append(context)
    return states, contexts


class _WeightGradient(torch.autograd.Function):
    """For a loop that computes offsets[t] + inputs[t] · weightᵀ with the weight detached, and fills in `inputs`.

    The gradient of the offsets is that of the products, so the weight gets its own from one product for all steps.
    """

    @staticmethod
    def forward(ctx: Any, offsets: Tensor, weight: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return offsets.view_as(offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_offsets: Tensor) -> tuple[Tensor, Tensor, None]:
        return of_offsets, of_offsets.flatten(0, 1).T @ torch.cat(ctx.inputs), None
