"""Two jobs at the same time on a CPU, each on half of the cores: the directions in training, or else two batches.

The matrices of a small model split badly among threads, whereas the directions are independent up to the loss.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from transformers import GPT2LMHeadModel, MarianMTModel

from hf_dual.models.backbones import is_dispatched
from hf_dual.models.dropout import own_generator
from hf_dual.models.gru import is_gru
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Scorer

Result = TypeVar("Result")
Job = Callable[[], Sequence[Tensor]]


def map_batches(
    scorer: Scorer, work: Callable[[list[Any]], Any], items: Sequence[Any], batches: list[list[int]]
) -> Any:
    known_safe = type(scorer.model) in (MarianMTModel, GPT2LMHeadModel) or is_gru(scorer.model)
    known_safe = known_safe and not is_dispatched(scorer.model)
    if len(batches) < 2 or not known_safe or scorer.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
        return NotImplemented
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


def run_halves(pair: DualModel, batches: dict[str, Any], seeds: list[int]) -> Any:
    names = [name for one in pair.directions for name in (one.name, one.name[0]) if batches[name]]
    if len(names) % 2:  # the halves differ
        return NotImplemented

    kinds: dict[str, Any] = {}  # of each output, which is a named tuple

    def half(direction: Any, seed: int) -> list[Tensor]:
        with torch.enable_grad(), own_generator(seed):
            outputs = pair.run_half(direction, batches)
        kinds.update({name: type(output) for name, output in outputs.items()})
        return [tensor for output in outputs.values() for tensor in output]

    parameters = [[weight for weight in one.parameters() if weight.requires_grad] for one in pair.directions]
    jobs = [partial(half, direction, seed) for direction, seed in zip(pair.directions, seeds, strict=True)]
    flat = iter(_SideBySide.apply(jobs, parameters, *parameters[0], *parameters[1]))
    return {name: kinds[name](*islice(flat, len(kinds[name]._fields))) for name in names}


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
            own = zip(outputs, gradients[side * len(outputs) :], strict=False)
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
