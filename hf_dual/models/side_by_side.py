"""Two jobs at the same time on a CPU, each on half of the cores: the directions in training, or else two batches.

The matrices of a small model split badly among threads, whereas the directions are independent up to the loss.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from transformers import GPT2LMHeadModel, MarianMTModel, PreTrainedModel

from hf_dual.models import marian
from hf_dual.models.dropout import own_generator
from hf_dual.models.gru import is_gru

Result = TypeVar("Result")
Job = Callable[[], Sequence[Tensor]]


def can_run_beside(model: PreTrainedModel) -> bool:
    """Whether this is a plain CPU training step whose only random numbers are those of our own `dropout`."""
    if not (model.training and torch.is_grad_enabled() and model.device.type == "cpu"):
        return False
    if torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return False
    if is_gru(model):
        adapted = any(type(part) is nn.Dropout for part in model.modules())
        return not adapted and not model.is_activation_checkpointing
    return marian.is_plain(model) and not model.config.attention_dropout


def map_batches(
    work: Callable[[list[int]], Sequence[Result]], batches: list[list[int]], model: PreTrainedModel
) -> list[Result]:
    """`work(batch)` gives a result for each index of the batch; here are all results, by index. No gradients."""
    waiting = list(batches)  # taken from the end, where the longest are
    results: dict[int, Result] = {}

    def drain() -> None:
        with torch.no_grad():
            while True:
                try:
                    batch = waiting.pop()
                except IndexError:
                    return
                results.update(zip(batch, work(batch), strict=True))

    known_safe = type(model) in (MarianMTModel, GPT2LMHeadModel) or is_gru(model)
    try:
        if len(batches) > 1 and known_safe and model.device.type == "cpu" and not torch.is_autocast_enabled("cpu"):
            _at_once([drain, drain])
        else:
            drain()
    finally:
        waiting.clear()  # so that after an error or Ctrl-C the other thread stops too
    return [results[index] for index in range(len(results))]


def side_by_side(jobs: Sequence[Job], modules: Sequence[nn.Module]) -> list[Sequence[Tensor]]:
    """What the two `jobs` return, with gradients to their `modules`; both passes run the two at the same time."""
    parameters = [[parameter for parameter in module.parameters() if parameter.requires_grad] for module in modules]
    flat = _SideBySide.apply(jobs, parameters, *parameters[0], *parameters[1])
    return [flat[: len(flat) // 2], flat[len(flat) // 2 :]]


class _SideBySide(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, jobs: Sequence[Job], parameters: list[list[Tensor]], *flat: Tensor) -> tuple[Tensor, ...]:
        def run(job: Job, seed: int) -> Sequence[Tensor]:
            with torch.enable_grad(), own_generator(seed):
                return job()

        seeds = torch.randint(2**31, (2,)).tolist()
        ctx.parameters, ctx.outputs = (
            parameters,
            _at_once([partial(run, *job) for job in zip(jobs, seeds, strict=True)]),
        )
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
