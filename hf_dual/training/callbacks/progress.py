"""What a training logs, and what it shows on the terminal. Reporters such as TensorBoard get the same logs."""

import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm
from transformers import TrainerCallback, TrainerState, TrainingArguments

from hf_dual.models.batches import IGNORED
from hf_dual.runtime.progress import progress_bar


class ProgressReporter(TrainerCallback):
    """Takes the place of the stock progress callbacks, which print to standard output."""

    def __init__(self) -> None:
        self.bar = progress_bar(None)
        self.norms: dict[str, Tensor] = {}  # of the latest gradients
        self._tokens = torch.zeros(())  # since the last log
        self._sums: dict[tuple[str, ...], Tensor] = {}  # of these terms since the last log, then of their sentences

    def count(self, batches: Any) -> None:
        """The tokens that an update predicts, since the loss of a sentence is a sum that varies with its length."""
        for name, part in batches.items() if isinstance(batches, dict) else enumerate(batches):
            if name == "labels":
                self._tokens = self._tokens + (part != IGNORED).sum()
            elif isinstance(part, dict) and name not in ("x", "y"):  # the frozen language models learn nothing
                self.count(part)

    def add(self, terms: Mapping[str, Tensor]) -> None:
        totals = torch.stack([*terms.values(), torch.ones_like(terms["loss"])]).detach().sum(dim=1)
        self._sums[tuple(terms)] = totals + self._sums.get(tuple(terms), 0)

    def means(self, accelerator: Any) -> dict[str, float]:
        """Of each term since the last call, over the sentences of all processes."""
        logs, by_names, self._sums = {name: norm.item() for name, norm in self.norms.items()}, self._sums, {}
        loss = 0.0
        for names, totals in by_names.items():
            *sums, sentences = accelerator.reduce(totals, reduction="sum").tolist()
            logs |= {name: total / sentences for name, total in zip(names, sums, strict=True) if name != "loss"}
            loss += sums[names.index("loss")]
        tokens, self._tokens = accelerator.reduce(self._tokens, reduction="sum").item(), 0 * self._tokens
        return ({"loss_per_token": loss / tokens} if tokens else {}) | logs

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero and not args.disable_tqdm:
            name = args.run_name or "training"
            self.bar = progress_bar(name, total=state.max_steps, initial=state.global_step, unit="step")

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            values = (f"{name} {value:.4g}" for name, value in kwargs["logs"].items() if isinstance(value, float))
            tqdm.write(f"step {state.global_step} of {state.max_steps}: {', '.join(values)}", file=sys.stderr)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.bar.close()
