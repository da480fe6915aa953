"""Two jobs at the same time on a CPU, each on half of the cores: the directions in training, or else two batches.

The matrices of a small model split badly among threads, whereas the directions are independent up to the loss.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from transformers import GPT2LMHeadModel, MarianMTModel, PreTrainedModel

from hf_dual.models.backbones import is_dispatched
from hf_dual.models.dropout import own_generator
from hf_dual.models.gru import is_gru

Result = TypeVar("Result")
Job = Callable[[], Sequence[Tensor]]


def can_share(model: PreTrainedModel) -> bool:
    """Whether two threads may run it at once."""
    is_known = type(model) in (MarianMTModel, GPT2LMHeadModel) or is_gru(model)
    is_on_cpu = model.device.type == "cpu" and not is_dispatched(model)
    return is_known and is_on_cpu and not torch.is_autocast_enabled("cpu")


def map_batches(work: Callable[[list[Any]], Any], items: Sequence[Any], batches: list[list[int]]) -> list[Any]:
    # Batches are taken from the end, where the longest are, and None stops a thread.
    waiting, results = [None, None, *batches], dict[int, Any]()

    def drain() -> None:
        with torch.no_grad():
            for batch in iter(waiting.pop, None):
                results.update(zip(batch, work([items[index] for index in batch]), strict=True))

    try:
        _at_once([drain, drain])
    finally:
        waiting[:] = None, None  # so that after an error or Ctrl-C the other thread stops too
    return [results[index] for index in range(len(items))]


def side_by_side(
    halves: Sequence[Callable[[], dict[str, Any]]], modules: Sequence[torch.nn.Module], seeds: list[int]
) -> dict[str, Any]:
    """What two forward passes give, which is named tuples of tensors. Each has a module and a seed for dropout."""
    outputs: list[dict[str, Any]] = [{}, {}]
    precision = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")  # which is of this thread alone

    def job(side: int) -> list[Tensor]:
        with torch.enable_grad(), own_generator(seeds[side]), torch.autocast("cpu", *precision, cache_enabled=False):
            outputs[side] = halves[side]()
        return [value for output in outputs[side].values() for value in output if value is not None]

    parameters = [[weight for weight in module.parameters() if weight.requires_grad] for module in modules]
    joined = iter(_SideBySide.apply([partial(job, 0), partial(job, 1)], parameters, *parameters[0], *parameters[1]))
    return {
        name: output._make(None if value is None else next(joined) for value in output)
        for name, output in (outputs[0] | outputs[1]).items()
    }


class _SideBySide(torch.autograd.Function):
    """What two jobs return, with gradients to their parameters. Both passes run the two at the same time."""

    @staticmethod
    def forward(ctx: Any, jobs: Sequence[Job], parameters: list[list[Tensor]], *flat: Tensor) -> tuple[Tensor, ...]:
        ctx.parameters, ctx.outputs = parameters, _at_once(jobs)
        ctx.set_materialize_grads(False)
        return tuple(output.detach() for outputs in ctx.outputs for output in outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        def run(side: int) -> Sequence[Tensor | None]:
            outputs, parameters = ctx.outputs[side], ctx.parameters[side]
            own = zip(outputs, gradients[side * len(ctx.outputs[0]) :], strict=False)
            used = [(output, gradient) for output, gradient in own if gradient is not None and output.requires_grad]
            if not used:
                return [None] * len(parameters)
            return torch.autograd.grad([o for o, _ in used], parameters, [g for _, g in used], allow_unused=True)

        first, second = _at_once([partial(run, 0), partial(run, 1)])
        return None, None, *first, *second


def _at_once(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    threads = torch.get_num_threads()
    if threads < 2:
        return [job() for job in jobs]
    running = [worker.submit(job) for worker, job in zip(_workers(threads, os.getpid()), jobs, strict=True)]
    return [future.result() for future in running]


@cache
def _workers(threads: int, process: int) -> list[ThreadPoolExecutor]:
    """Kept for each `process`, since a forked child inherits the cache but not the threads."""
    workers = [ThreadPoolExecutor(1), ThreadPoolExecutor(1)]
    for worker in workers:
        worker.submit(torch.get_num_threads).result()  # a thread's first call would otherwise undo the next one
        worker.submit(torch.set_num_threads, threads // 2).result()
    torch.set_num_threads(threads)  # the count is per thread, but the last one set is the default for new threads
    return workers
