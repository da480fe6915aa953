"""What a training shows on the terminal. Reporters such as TensorBoard get the same logs from `Trainer`."""

import sys
from typing import Any

from tqdm import tqdm
from transformers import TrainerCallback, TrainerState, TrainingArguments

from hf_dual.progress import progress_bar


class ProgressReporter(TrainerCallback):
    """Takes the place of the stock progress callbacks, which print to standard output."""

    def __init__(self) -> None:
        self.bar = progress_bar(None)

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero and not args.disable_tqdm:
            name = args.run_name or "training"
            self.bar = progress_bar(name, total=state.max_steps, initial=state.global_step, unit="step")

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            values = (f"{name} {value:.4g}" for name, value in kwargs["logs"].items() if isinstance(value, float))
            tqdm.write(f"step {state.global_step}: {', '.join(values)}", file=sys.stderr)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.bar.close()
