"""Fully sharded data parallelism (FSDP) for the training steps.

Processes translate and score different numbers of batches, which a sharded model cannot do, since all must join in each
of its passes. So the steps run on a sharded twin, and the model itself stays whole and follows it. Gradients and the
optimiser's state, which are three quarters of a training's memory for weights, exist only in shards.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from transformers import TrainerCallback


class Shards(TrainerCallback):
    def __init__(self, model: Any, device: torch.device) -> None:
        from torch.distributed.fsdp import fully_shard  # here, since it is slow to import

        frozen = {weight for weight in model.parameters() if not weight.requires_grad}
        self._copies = {id(kept): kept for kept in (*frozen, *model.lms)}
        self.model, self.twin = model.train(), copy.deepcopy(model, self._copies)
        layers = {name for direction in model.directions for name in direction.model._no_split_modules or ()}
        mesh = torch.distributed.init_device_mesh(device.type, (torch.distributed.get_world_size(),))
        for module in [*self.twin.modules()][::-1]:
            if hasattr(module, "layerdrop"):  # every process must run every layer
                module.layerdrop = 0.0
            if module is self.twin or type(module).__name__ in layers:
                fully_shard(module, mesh=mesh, ignored_params=frozen)

    def of(self, module: nn.Module) -> nn.Module:
        """The twin of a part of the dual model."""
        return self._copies[id(module)]

    @torch.no_grad()
    def on_optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        for whole, shard in zip(self.model.parameters(), self.twin.parameters(), strict=True):
            if whole.requires_grad:
                whole.copy_(shard.full_tensor())

    def adopt(self, optimizer: torch.optim.Optimizer) -> None:
        """Let it load a whole state, so that a checkpoint is the same with and without FSDP."""
        from torch.distributed.tensor import distribute_tensor

        weights = [weight for group in optimizer.param_groups for weight in group["params"]]

        def cut(_: Any, saved: dict[str, Any]) -> None:
            for weight, state in ((weights[number], state) for number, state in saved["state"].items()):
                for name in [name for name, value in state.items() if getattr(value, "shape", None) == weight.shape]:
                    state[name] = distribute_tensor(state[name], weight.device_mesh, weight.placements)

        optimizer.register_load_state_dict_pre_hook(cut)

    @contextmanager
    def gathered(self, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """All processes must enter. Inside, any one alone gets the optimiser's whole state."""
        whole = optimizer.state_dict()
        whole["state"] = {
            number: {name: v.full_tensor().cpu() if hasattr(v, "full_tensor") else v for name, v in state.items()}
            for number, state in whole["state"].items()
        }
        with optimizer.register_state_dict_post_hook(lambda *_: whole):
            yield
