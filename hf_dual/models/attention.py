"""Where a Marian looks in its source. transformers gives that only from its slowest attention, for every layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import MarianMTModel


@contextmanager
def recording(model: MarianMTModel) -> Iterator[list[Tensor]]:
    """After one pass inside, the list has the queries and the keys of the last cross-attention, split into heads."""
    attention, seen = model.model.decoder.layers[-1].encoder_attn, list[Tensor]()

    def note(module: Any, inputs: Any, output: Tensor) -> None:
        seen.insert(module is attention.k_proj, output.unflatten(2, (attention.num_heads, -1)).transpose(1, 2))

    with attention.q_proj.register_forward_hook(note), attention.k_proj.register_forward_hook(note):
        yield seen


def head_attention(queries: Tensor, keys: Tensor, source_mask: Tensor) -> Tensor:
    """(sentences, heads, target, source). A row is that of the step which predicts the target token."""
    scores = (queries @ keys.mT).float() * queries.shape[-1] ** -0.5
    return (scores + torch.where(source_mask.bool(), 0.0, -torch.inf)[:, None, None]).softmax(dim=-1)
