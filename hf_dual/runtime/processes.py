"""Sharing work among the processes of one launch. With a single process, each function just calls its argument.

accelerate's `gather_object` and `broadcast_object_list` use the default group, and let no error travel.
"""

import atexit
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple, TypeVar

import psutil
from torch import OutOfMemoryError, distributed, get_num_threads, set_num_threads

from hf_dual.errors import AbandonedError, InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_main_process() -> bool:
    return not distributed.is_initialized() or distributed.get_rank() == 0


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def spare_cores(are_allowed: bool = True) -> int:
    """For `workers`: those that torch may use, so that OMP_NUM_THREADS limits both."""
    return get_num_threads() if are_allowed and process_count() == 1 else 1


def use_idle_cores() -> None:
    """`accelerate launch` gives each process one thread unless it is told otherwise. They then share all the cores."""
    with suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        command = " ".join(parent.cmdline()).replace("-", "_")
        is_told = "OMP_NUM_THREADS" in parent.environ() or "num_cpu_threads_per_process" in command
        if os.environ.get("OMP_NUM_THREADS") == "1" and "accelerate" in command and not is_told:
            allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            cores = min(allowed, psutil.cpu_count(logical=False) or allowed)
            set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))


def check_joined(world_size: int) -> None:
    """Processes that each believe they are alone would all train on the same batches and write the same files."""
    if (launched := int(os.environ.get("WORLD_SIZE", "1"))) > world_size:
        raise InputError(
            f"{launched} processes were launched, but they did not join into one group: this one sees {world_size}. "
            "On CPUs, give --use_cpu; otherwise check that each process has a GPU."
        )


def on_main_process(work: Callable[[], Result]) -> Result:
    """Do `work` once; every process waits for it, and gets its result or its error."""
    if process_count() == 1:
        return work()
    group = _patient_group()
    box = [_attempt(work) if is_main_process() else None]
    distributed.broadcast_object_list(box, src=0, group=group)
    return _unwrap(box[0])


def on_every_process(work: Callable[[], Result]) -> list[Result]:
    """The result of `work` in each process, by rank. An error in one process is raised in all."""
    if process_count() == 1:
        return [work()]
    group, outcomes = _patient_group(), [None] * process_count()
    distributed.all_gather_object(outcomes, _attempt(work), group=group)
    return [_unwrap(outcome) for outcome in outcomes]


def map_shared(work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> Sequence[Result]:
    """`work(items)`, one result for each item, with every process doing its share and getting all results."""
    if (size := process_count()) == 1:
        return work(items)
    shares = on_every_process(lambda: work(items[distributed.get_rank() :: size]))
    return [shares[index % size][index // size] for index in range(len(items))]


@cache
def _patient_group() -> Any:
    """The default group gives up after half an hour, which reading a large corpus or an upload may well take.

    It is on gloo whatever the devices are, since under NCCL each exchange of objects would wait for the GPU.
    """
    atexit.register(_close_patient_group)
    return distributed.new_group(timeout=timedelta(days=2), backend="gloo")


def _close_patient_group() -> None:
    """A thread of the group that frees its last tensors while Python shuts down would abort the process."""
    if distributed.is_initialized():
        distributed.destroy_process_group(_patient_group())
    _patient_group.cache_clear()  # with its last reference, the group waits for its threads


class _Failure(NamedTuple):
    """Only the kind and the message travel, since the errors of other libraries often do not unpickle."""

    kind: type[Exception]
    message: str


def _attempt(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        kinds = InputError, OSError, AbandonedError, OutOfMemoryError, MemoryError
        kind = next((kind for kind in kinds if isinstance(error, kind)), None)
        return _Failure(kind, str(error)) if kind else _Failure(RuntimeError, repr(error))


def _unwrap(outcome: Any) -> Any:
    if isinstance(outcome, _Failure):
        raise outcome.kind(outcome.message)
    return outcome
