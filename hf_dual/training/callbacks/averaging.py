"""Averages of the weights along a training. They are in memory, so they do not depend on which checkpoints are kept."""

import math
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from transformers import TrainerCallback, TrainerState

from hf_dual.training.arguments import DualTrainingArguments


class Average(TrainerCallback):
    """A trainer saves the `tensors` of each such callback in its checkpoints, as `file`."""

    file: str

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.tensors: dict[str, Tensor] = {}

    def save(self, checkpoint: Path) -> None:
        if self.tensors:
            save_file({name: tensor.detach().clone() for name, tensor in self.tensors.items()}, checkpoint / self.file)

    def restore(self, checkpoint: str | None) -> None:
        self.tensors = load_file(path) if checkpoint and (path := Path(checkpoint) / self.file).exists() else {}


class CheckpointAverage(Average):
    """After the last step, and before it is validated, the weights become the mean of the last few snapshots."""

    file = "weight_sums.safetensors"

    @torch.no_grad()
    def on_step_end(self, args: DualTrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        interval = math.ceil(args.average_steps * (state.max_steps if args.average_steps < 1 else 1))
        intervals_left, remainder = divmod(state.max_steps - state.global_step, interval)
        if remainder or intervals_left >= args.average_checkpoints or args.average_checkpoints == 1:
            return
        trained = _trained(self.model)
        snapshot = {**trained, "count": torch.tensor(1)}
        self.tensors = {name: value.float().cpu() + self.tensors.get(name, 0) for name, value in snapshot.items()}
        if not intervals_left:
            for name, weight in trained.items():
                weight.copy_(self.tensors[name] / self.tensors["count"])
            self.tensors = {}


class MovingAverage(Average):
    """After each step, every weight of `follower` keeps `decay` of itself and takes the rest from the model."""

    file = "moving_average.safetensors"

    def __init__(self, model: nn.Module, follower: nn.Module, decay: float) -> None:
        super().__init__(model)
        self.follower, self.decay = follower, decay

    @torch.no_grad()
    def restore(self, checkpoint: str | None) -> None:
        super().restore(checkpoint)
        self.weights, own = _trained(self.model), _trained(self.follower)
        for name, weight in (self.tensors or self.weights).items():
            own[name].copy_(weight)
        self.tensors = own

    @torch.no_grad()
    def on_step_end(self, args: DualTrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        decay = min(self.decay, state.global_step / (state.global_step + 3))  # or a short training would not move it
        get_ema_multi_avg_fn(decay)(list(self.tensors.values()), list(self.weights.values()), None)


def _trained(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
