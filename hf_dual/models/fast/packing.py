"""The forward pass of a Marian model in fixed shapes, which a GPU can replay as a CUDA graph.

Each sentence of a batch gets a slot as long as the batch's longest sequence. The slots lie side by side in rows of a
fixed width, and masks keep them apart. The number of rows follows from the budget of tokens alone.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from hf_dual.models.backbones import is_hooked, is_stock_marian
from hf_dual.models.batches import IGNORED, Batch, LogProbs
from hf_dual.models.direction import Direction
from hf_dual.models.fast.graphs import Replay
from hf_dual.models.fast.marian import Decoder, head_attention
from hf_dual.models.fast.output_layer import token_log_probs
from hf_dual.models.forward import with_distribution

_WIDTHS = 256, 1024
_SLOTS = 4  # at least, in a row, so that at most a fifth of it is left over


class PackedRows(nn.Module):
    """All that is computed on the rows. Its `tokens` are (directions, source or input or label, rows, width)."""

    def __init__(self, directions: list[Direction], gives_attention: bool, gives_features: bool) -> None:
        super().__init__()
        self.models: Any = nn.ModuleList(direction.model for direction in directions)
        self.columns, self.gives_attention = [direction.columns for direction in directions], gives_attention
        self.gives_features = gives_features

    def forward(self, tokens: Tensor, slot: Tensor) -> Tensor:
        """(directions, rows × width, values): a token's log-probabilities or features, then its query and key."""
        columns = torch.arange(tokens.shape[-1], device=tokens.device)
        positions, is_same = columns % slot, (columns // slot)[:, None] == columns // slot
        is_earlier, results = is_same.tril()[None, None], []
        for model, vocabulary, own in zip(self.models, self.columns, tokens, strict=True):
            sources, inputs, labels = own.clamp(min=0)
            is_source = (own[0] != IGNORED) | (positions == 0)  # an empty slot needs something to attend to as well
            decoder = Decoder(model, sources, is_same & is_source[:, None], positions)
            features = decoder.packed(inputs, positions, is_earlier).flatten(0, 1)
            values, head = [features], (model.lm_head.weight, model.final_logits_bias[0])
            if not self.gives_features:
                log_probs = torch.stack(token_log_probs(features, *head, labels.flatten(), vocabulary), dim=1)
                values = [log_probs.where(own[2].view(-1, 1) != IGNORED, 0)]
            if self.gives_attention:
                values += [heads.transpose(1, 2).flatten(2).flatten(0, 1) for heads in decoder.last_cross[:2]]
            results.append(torch.cat(values, dim=1))
        return torch.stack(results)


class PackedStep:
    """Stands in for the forward passes of two `directions` during one training, in batches of at most `budget`."""

    def __init__(self, directions: tuple[Direction, Direction], budget: int) -> None:
        self.directions, self.budget = directions, budget
        self._rows: dict[Any, Callable[[Tensor, Tensor], Tensor]] = {}

    @cached_property
    def _parts(self) -> list[nn.Module]:
        """None unless the models suit. They are first looked at in the first step, when they are as they will train."""
        models = [direction.model for direction in self.directions]
        suit = (
            all(map(is_stock_marian, models))
            and len({(marian.config.d_model, marian.device) for marian in models}) == 1
        )
        return [part for model in models for part in model.modules()] if suit else []

    def __call__(
        self, batches: Mapping[str, Batch | None], output_attention: bool = False, output_distribution: bool = False
    ) -> dict[str, Any]:
        """What the directions would give, by their names; nothing for batches that fit no shape."""
        given = {direction: batch for direction in self.directions if (batch := batches[direction.name])}
        shapes: list[Any] = [batch[name].shape for batch in given.values() for name in ("input_ids", "labels")]
        sentences, slot = (max(sizes) for sizes in zip(*shapes or [(0, 0)], strict=True))
        width = next((width for width in _WIDTHS if _SLOTS * slot <= width), 0)
        if not (self._parts and width and 0 < sentences * slot <= self.budget) or any(map(is_hooked, self._parts)):
            return {}

        device, rows = next(iter(given.values()))["labels"].device, _row_count(self.budget, width)
        places = _places(rows, width, slot, device)
        tokens = torch.full((len(given), 3, rows * width), IGNORED, device=device)
        for own, batch in zip(tokens, given.values(), strict=True):
            sources = batch["input_ids"].where(batch["attention_mask"].bool(), IGNORED)
            for part, ids in zip(own, (sources, batch["decoder_input_ids"], batch["labels"]), strict=True):
                part.index_copy_(0, places[: len(ids), : ids.shape[1]].flatten(), ids.flatten())
        run = self._function(list(given), width, (output_attention, output_distribution), device)
        values = run(tokens.unflatten(2, (rows, width)), torch.full((), slot, device=device))
        return {
            direction.name: _unpacked(own, places, batch, direction, output_distribution)
            for (direction, batch), own in zip(given.items(), values, strict=True)
        }

    def _function(self, directions: list[Direction], width: int, gives: tuple[bool, bool], device: torch.device) -> Any:
        """A replay has the precision and the dropout with which it was recorded."""
        precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
        key = width, gives, precision, *((direction.name, direction.model.config.dropout) for direction in directions)
        if key not in self._rows:
            rows = PackedRows(directions, *gives)
            self._rows[key] = Replay(rows) if device.type == "cuda" else rows
        return self._rows[key]


@cache
def _row_count(budget: int, width: int) -> int:
    """Enough for a full batch of any length that this width is for."""
    shortest = max((other // _SLOTS for other in _WIDTHS if other < width), default=0) + 1
    return max(math.ceil((budget // slot) / (width // slot)) for slot in range(shortest, width // _SLOTS + 1))


@lru_cache(maxsize=512)
def _places(rows: int, width: int, slot: int, device: torch.device) -> Tensor:
    """(slots, slot): where each token of each slot is, in the rows laid end to end."""
    return torch.arange(rows * width, device=device).view(rows, width)[:, : width - width % slot].reshape(-1, slot)


def _unpacked(values: Tensor, places: Tensor, batch: Batch, direction: Direction, has_features: bool) -> LogProbs:
    (sentences, length), mask = batch["labels"].shape, batch["attention_mask"]
    values = values.index_select(0, places[:sentences].flatten()).unflatten(0, (sentences, -1))
    first = direction.model.config.d_model if has_features else 2
    scores, attention = values.split([first, values.shape[2] - first], dim=2)
    if has_features:
        totals = with_distribution(direction, scores[:, :length], batch["labels"], None)
    else:
        totals = LogProbs(*scores.sum(dim=1).unbind(dim=1))
    if not attention.numel():
        return totals
    heads = direction.model.config.decoder_attention_heads
    queries, keys = attention.unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    return totals._replace(attention=head_attention([queries[:, :, :length], keys[:, :, : mask.shape[1]]], mask))
