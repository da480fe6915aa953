"""One process's share of the batcher's endless stream, in the shape that `Trainer` expects of a data loader."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from hf_dual.data.batching import Batcher, Example
from hf_dual.data.mixing import chunks


class BatchLoader:
    """Process r of n takes batches r, r + n, ... So n processes see what one sees with n accumulation steps.

    All draw n batches at a time, so they reach the end of a pool, where they work together, in the same step. An
    epoch is a fixed number of updates, the fewest that cover the corpus, unless that is a stream or `endless`.
    """

    def __init__(self, batcher: Batcher, collate: Callable[..., Any], args: Any, endless: bool = False) -> None:
        self.batcher, self.collate, self.args, self.dataset = batcher, collate, args, batcher.rows
        self.world_size, accumulation = args.world_size, args.gradient_accumulation_steps
        batches = None if endless else batcher.batches_per_epoch()
        self.epoch_length = batches and math.ceil(batches / (self.world_size * accumulation)) * accumulation
        self.epoch = 0
        self.already_trained = 0  # batches of the next epoch that came before a checkpoint
        self._groups: Iterator[list[list[Example]]] = iter(())
        self._position = -1  # of the next group

    def __len__(self) -> int:
        if self.epoch_length is None:
            raise TypeError("A stream has no length.")  # the way to tell `Trainer` so
        return self.epoch_length

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        first = self.epoch * (self.epoch_length or 0)
        start, self.already_trained = first + self.already_trained, 0
        if start != self._position:
            self._groups = chunks(self.batcher.after(start * self.world_size), self.world_size)
        for position in count(start) if self.epoch_length is None else range(start, first + self.epoch_length):
            self._position = position + 1
            yield self.collate(next(self._groups)[self.args.process_index])

    def close(self) -> None:
        """Let go of the stream, and so of its workers."""
        self._groups, self._position = iter(()), -1

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps of the loader, as JSON. The position itself follows from the step."""
        return {"batches_in_pools": self.batcher.batches_in_pools}

    def restore(self, state: dict[str, Any]) -> None:
        self.batcher.batches_in_pools = state["batches_in_pools"]
