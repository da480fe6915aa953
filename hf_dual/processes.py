"""Sharing work among the processes of one launch. With a single process, each function just calls its argument."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch.distributed as distributed

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_main_process() -> bool:
    return not distributed.is_initialized() or distributed.get_rank() == 0


def on_main_process(work: Callable[[], Result]) -> Result:
    """Do `work` once; every process waits for it and gets its result."""
    if not distributed.is_initialized():
        return work()
    box: list[Any] = [work() if is_main_process() else None]
    distributed.broadcast_object_list(box)
    return box[0]


def map_shared(work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]) -> list[Result]:
    """`work(items)`, one result for each item, with every process doing its share and getting all results."""
    if not distributed.is_initialized():
        return work(items)
    size = distributed.get_world_size()
    shares: list[Any] = [None] * size
    distributed.all_gather_object(shares, work(items[distributed.get_rank() :: size]))
    return [shares[index % size][index // size] for index in range(len(items))]
