"""A module's two passes as CUDA graphs, so that the host launches two things in a step and not thousands.

`torch.cuda.make_graphed_callables` hands out its own buffers as the gradients, which spoils their accumulation.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_REHEARSALS = 2  # passes before the recording, in which the libraries choose their kernels


class Replay:
    """Of a module that takes tensors of fixed shapes, and gives one tensor. The first call records it."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        self.inputs: list[Tensor] = []
        self.unfinished: Callable[[], Any] = lambda: None  # the forward pass whose activations the graphs hold

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self.unfinished() is not None:  # a loss that runs the model twice
            return self.module(*inputs)
        if not self.inputs:
            self._record([tensor.clone() for tensor in inputs])
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given)
        return _Replayed.apply(self, *self.weights)

    def _record(self, inputs: list[Tensor]) -> None:
        # Aliases, since autograd may have bound the weights themselves to a stream that cannot be recorded.
        aliases = {weight: nn.Parameter(weight.detach()) for weight in self.weights}
        # Under one name for each module, since `functional_call` does not restore a module that it meets twice.
        named: dict[str, Tensor] = {
            name: aliases[weight]
            for prefix, part in self.module.named_modules()
            for name, weight in part.named_parameters(prefix, recurse=False)
            if weight in aliases
        }
        precision = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")

        def forward() -> Tensor:
            with torch.autocast("cuda", *precision, cache_enabled=False):
                return torch.func.functional_call(self.module, named, tuple(inputs), tie_weights=False)

        def backward(output: Tensor, gradient: Tensor) -> Tensor:
            with torch.autocast("cuda", enabled=False):
                gradients = torch.autograd.grad(output, [*aliases.values()], gradient, allow_unused=True)
            # An untied Marian never uses its `shared` embeddings, which must get no gradient.
            used = {weight: own for weight, own in zip(aliases, gradients, strict=True) if own is not None}
            self.weights = list(used)
            return torch.cat([own.flatten() for own in used.values()])

        stream, random_state = torch.cuda.Stream(), torch.cuda.get_rng_state()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_REHEARSALS):
                self.of_output = torch.zeros_like(output := forward())
                backward(output, self.of_output)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        options: dict[str, Any] = {"stream": stream, "capture_error_mode": "thread_local"}
        with torch.cuda.graph(self.forward, **options):
            output = forward()
        with torch.cuda.graph(self.backward, self.forward.pool(), **options):
            self.of_weights = backward(output, self.of_output)
        torch.cuda.set_rng_state(random_state)
        self.inputs, self.output = inputs, output.detach()


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, replay: Replay, *weights: Tensor) -> Tensor:
        ctx.replay, replay.unfinished = replay, weakref.ref(ctx)
        replay.forward.replay()
        return replay.output.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        replay = ctx.replay
        if replay.unfinished() is None:
            raise RuntimeError("A recorded step has only one backward pass. For more, set fast_paths=False.")
        replay.unfinished = lambda: None
        replay.of_output.copy_(gradient)
        replay.backward.replay()
        weights = replay.weights
        parts = replay.of_weights.clone().split([weight.numel() for weight in weights])
        return None, *(part.view_as(weight) for part, weight in zip(parts, weights, strict=True))
