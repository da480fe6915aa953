"""Both directions' forward and backward passes as CUDA graphs.

Launching a step's kernels one by one takes the host longer than the GPU needs to run them. A graph has fixed shapes,
so batches are padded to a few sizes, and each size is recorded when it first comes.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.func import functional_call

from hf_dual.garbage import no_garbage_collection
from hf_dual.models import marian
from hf_dual.models.gru import is_gru
from hf_dual.models.output_layer import IGNORED
from hf_dual.models.scorers import Batch, Translator

_INPUTS = ("input_ids", "attention_mask", "decoder_input_ids", "labels")
_MAX_GRAPHS = 128


def can_record(translator: Translator) -> bool:
    model = translator.model
    known = marian.is_plain(model) or (is_gru(model) and not model.is_activation_checkpointing)
    trains = {parameter.dtype for parameter in model.parameters() if parameter.requires_grad}
    return known and model.device.type == "cuda" and len(trains) == 1


def padded_size(size: int) -> int:
    """A multiple of 4, and one of eight sizes between two powers of 2."""
    step = max(4, 2 ** (size.bit_length() - 4))
    return -(-size // step) * step


class CudaGraphs:
    """The graphs of one training. They share their memory, so only one may be between its two passes."""

    def __init__(self, translators: Sequence[Translator]) -> None:
        self.translators = translators
        self.streams = torch.cuda.Stream(), torch.cuda.Stream()  # the directions run at the same time
        self._named = [dict(translator.named_parameters()) for translator in translators]
        self._recorded_for: list[Any] = []
        self._unfinished: Callable[[], Any] = lambda: None

    def __call__(self, batches: Sequence[Batch]) -> list[Sequence[Tensor]] | None:
        """Each translator's log-probabilities of its batch, or None if no graph can give them."""
        if (ticket := self._unfinished()) and not ticket.spent:
            return None
        self._follow_the_weights()
        rows, length = (max(tensor.shape[axis] for batch in batches for tensor in batch.values()) for axis in (0, 1))
        shape = padded_size(rows), min(padded_size(length), *(translator.max_length for translator in self.translators))
        if shape not in self.graphs:
            if len(self.graphs) == _MAX_GRAPHS or shape[1] < length or not all(self.trained):
                return None
            self.graphs[shape] = _Graph(self, *shape)
        graph = self.graphs[shape]
        graph.load(batches)
        self._unfinished = weakref.ref(ticket := _Ticket())
        outputs = _Replay.apply(graph, ticket, *self.trained[0].values(), *self.trained[1].values())
        return [outputs[side, :, : len(batch["labels"])].unbind() for side, batch in enumerate(batches)]

    def both(self, work: Callable[[int], Any]) -> list[Any]:
        """`work(side)` on each stream. It is called on the first, and ends there."""
        first, second = self.streams
        second.wait_stream(first)
        results = [work(0)]
        with torch.cuda.stream(second):
            results.append(work(1))
        first.wait_stream(second)
        return results

    def _follow_the_weights(self) -> None:
        """Start afresh if a weight has moved or been frozen, or the precision has changed."""
        state: list[Any] = [(p.data_ptr(), p.requires_grad) for named in self._named for p in named.values()]
        state.append((torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")))
        if state != self._recorded_for:
            self._recorded_for, self.pool = state, torch.cuda.graph_pool_handle()
            self.graphs: dict[tuple[int, int], _Graph] = {}
            self.trained = [{name: p for name, p in named.items() if p.requires_grad} for named in self._named]
            self.gradients = [torch.cat([p.detach().flatten() for p in ps.values()]) for ps in self.trained if ps]


class _Ticket:
    spent = False


class _Graph:
    def __init__(self, owner: CudaGraphs, rows: int, length: int) -> None:
        self.gradients, self.shapes = owner.gradients, [[p.shape for p in ps.values()] for ps in owner.trained]
        device = self.gradients[0].device
        self.blank = torch.zeros(2, len(_INPUTS), rows, length, dtype=torch.long, device=device)
        self.blank[:, _INPUTS.index("attention_mask"), :, 0] = 1  # a row with nothing to attend to would be NaN
        self.blank[:, _INPUTS.index("labels")] = IGNORED
        self.inputs = self.blank.clone()
        self.outputs, self.of_outputs = torch.zeros(2, 2, 2, rows, device=device)  # (side, `LogProbs` field, row)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()

        # Casts that autocast has cached would outlive the graph's memory.
        precision = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
        autocast = partial(torch.autocast, "cuda", enabled=precision[0], dtype=precision[1], cache_enabled=False)

        def forward(side: int) -> tuple[Tensor, list[Tensor]]:
            # Leaves of their own, since autograd ties a parameter to the stream on which it was first used.
            leaves = {name: p.detach().requires_grad_() for name, p in owner.trained[side].items()}
            inputs = dict(zip(_INPUTS, self.inputs[side], strict=True))
            with autocast():
                outputs = torch.stack(functional_call(owner.translators[side], leaves, (), inputs))
            self.outputs[side] = outputs.detach()
            return outputs, list(leaves.values())

        def backward(passes: list[tuple[Tensor, list[Tensor]]], side: int) -> None:
            gradients = torch.autograd.grad(*passes[side], self.of_outputs[side], materialize_grads=True)
            torch.cat([gradient.flatten() for gradient in gradients], out=self.gradients[side])

        record = partial(torch.cuda.graph, pool=owner.pool, stream=owner.streams[0], capture_error_mode="thread_local")
        with torch.random.fork_rng([device]), torch.autocast("cuda", enabled=False), no_garbage_collection():
            torch.cuda.synchronize()
            with torch.cuda.stream(owner.streams[0]):  # a rehearsal, in which the libraries set themselves up
                owner.both(partial(backward, owner.both(forward)))
            with record(self.forward):
                passes = owner.both(forward)
            with record(self.backward):
                owner.both(partial(backward, passes))

    def load(self, batches: Sequence[Batch]) -> None:
        self.inputs.copy_(self.blank)
        for side, batch in enumerate(batches):
            for number, name in enumerate(_INPUTS):
                rows, length = batch[name].shape
                self.inputs[side, number, :rows, :length] = batch[name]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: _Graph, ticket: _Ticket, *parameters: Tensor) -> Tensor:
        ctx.graph, ctx.ticket = graph, ticket
        graph.forward.replay()
        return graph.outputs.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_outputs: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.ticket.spent:
            raise RuntimeError("A CUDA graph allows one backward pass for each forward pass. Set cuda_graphs to False.")
        ctx.ticket.spent, graph = True, ctx.graph
        graph.of_outputs.copy_(of_outputs)
        graph.backward.replay()
        gradients = [
            part.view(shape)
            for flat, shapes in zip(graph.gradients, graph.shapes, strict=True)
            for part, shape in zip(flat.clone().split([shape.numel() for shape in shapes]), shapes, strict=True)
        ]
        return None, None, *gradients
