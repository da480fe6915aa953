"""Checkpoint averaging, as a running sum in memory, so that it does not depend on what is saved or rotated away."""

import math
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerState

from hf_dual.training.arguments import DualTrainingArguments

_FILE, _COUNT = "weight_sums.safetensors", "count"


class WeightAverage(TrainerCallback):
    """After the last step, and before it is validated, the weights become the mean of the last few snapshots."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.sums: dict[str, Tensor] = {}
        self.count = 0

    @torch.no_grad()
    def on_step_end(self, args: DualTrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        interval = math.ceil(args.average_steps * (state.max_steps if args.average_steps < 1 else 1))
        intervals_left, remainder = divmod(state.max_steps - state.global_step, interval)
        if remainder or intervals_left >= args.average_checkpoints or args.average_checkpoints == 1:
            return
        trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self.sums = {name: weight.float().cpu() + self.sums.get(name, 0) for name, weight in trained.items()}
        self.count += 1
        if not intervals_left:
            for name, weight in trained.items():
                weight.copy_(self.sums[name] / self.count)
            self.restore(None)

    def save(self, checkpoint: Path) -> None:
        if self.count:
            save_file(self.sums | {_COUNT: torch.tensor(self.count)}, checkpoint / _FILE)

    def restore(self, checkpoint: str | None) -> None:
        self.sums = load_file(path) if checkpoint and (path := Path(checkpoint) / _FILE).exists() else {}
        self.count = int(self.sums.pop(_COUNT, 0))
