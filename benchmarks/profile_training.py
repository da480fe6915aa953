"""Where the time of a training step goes, by torch's profiler on one core. The flags are those of train_speed.py.

python benchmarks/profile_training.py --train DATA --only dsl --steps 20
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from train_speed import dual_trainer, prepare, read_flags
from transformers import TrainerCallback

from hf_dual.runtime.console import command

_KINDS = {
    "products of two matrices: the weights'": ("mm", "addmm", "addmm_"),
    "products of stacks of matrices: attention, and Muon": ("bmm", "baddbmm"),
    "allocating and copying": ("copy_", "cat", "empty", "fill_", "index"),
    "softmax and normalisation": ("_softmax", "exp2_", "native_layer_norm", "native_layer_norm_backward"),
}


class Profiling(TrainerCallback):
    def __init__(self, first: int, last: int) -> None:
        self.first, self.last, self.profile = first, last, torch.profiler.profile()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step == self.first:
            self.profile.start()
        if state.global_step == self.last:
            self.profile.stop()
            control.should_training_stop = True


@command
def main(argv: Sequence[str] | None = None) -> None:
    flags = read_flags(argv, __doc__)
    torch.set_num_threads(1)  # the profiler does not see other threads
    with tempfile.TemporaryDirectory() as folder:
        setup, _ = prepare(flags, Path(folder))
        trainer = dual_trainer(setup, flags.only[0], setup.new_model())
        trainer.add_callback(profiling := Profiling(flags.warm_up_steps, flags.warm_up_steps + flags.steps))
        trainer.train()
    kinds = {f"aten::{operation}": kind for kind, operations in _KINDS.items() for operation in operations}
    microseconds = Counter[str]()
    for event in profiling.profile.key_averages():
        other = "other operations" if event.key.startswith("aten::") else "Python, autograd and dropout's draws"
        microseconds[kinds.get(event.key, other)] += event.self_cpu_time_total
    print("| | Share of a step |\n|---|---|")
    for kind, spent in microseconds.most_common():
        print(f"| {kind} | {spent / microseconds.total():.0%} |")


if __name__ == "__main__":
    main()
