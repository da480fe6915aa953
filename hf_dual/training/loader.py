"""One process's share of the batcher's endless stream, in the shape that `Trainer` expects of a data loader."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

from hf_dual.data.batching import Batcher, Example


class BatchLoader:
    """Process r of n takes batches r, r + n, ... So n processes see what one sees with n accumulation steps.

    An epoch is a fixed number of updates, the fewest that cover the corpus; a stream has no epochs. Any position
    can be reached again by replaying the batcher, which is how a run resumes.
    """

    def __init__(
        self,
        batcher: Batcher,
        collate: Callable[[list[Example]], dict[str, Any]],
        rank: int,
        world_size: int,
        accumulation: int,
    ) -> None:
        self.collate = collate
        self.dataset = batcher.rows
        batches = batcher.batches_per_epoch()
        self.epoch_length = batches and math.ceil(batches / (world_size * accumulation)) * accumulation
        self.epoch = 0
        self.already_trained = 0  # batches of the next epoch that came before a checkpoint
        self._share = islice(batcher, rank, None, world_size)
        self._position = 0

    def __len__(self) -> int:
        if self.epoch_length is None:
            raise TypeError("A stream has no length.")  # the way to tell `Trainer` so
        return self.epoch_length

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        first = self.epoch * (self.epoch_length or 0)
        start, self.already_trained = first + self.already_trained, 0
        for position in count(start) if self.epoch_length is None else range(start, first + self.epoch_length):
            examples = next(islice(self._share, position - self._position, None))
            self._position = position + 1
            yield self.collate(examples)
