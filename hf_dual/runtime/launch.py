"""Two silent habits of `accelerate launch`: it may start one process for several, and it gives each one thread."""

import os

import psutil
import torch

from hf_dual.errors import InputError
from hf_dual.runtime.processes import check_joined


def check_launch(world_size: int) -> None:
    check_joined(world_size)
    # Asked for several processes, the launcher sets an address for them to meet at, even where it starts only one.
    if (
        (launcher := _launcher())
        and "MASTER_ADDR" in os.environ.keys() - launcher[1]
        and "WORLD_SIZE" not in os.environ
    ):
        raise InputError(
            "`accelerate launch` was asked for several processes, but started one, so there is no group to join. "
            "Give it --multi_gpu; on CPUs, also give the recipe --use_cpu, and not the launcher --cpu."
        )


def use_idle_cores() -> None:
    """Share the cores among this machine's processes, if the single thread was the launcher's choice."""
    if os.environ.get("OMP_NUM_THREADS") == "1" and (launcher := _launcher()):
        command, variables = launcher
        if "OMP_NUM_THREADS" not in variables and "num_cpu_threads_per_process" not in command:
            allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            cores = min(allowed, psutil.cpu_count(logical=False) or allowed)
            torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))


def _launcher() -> tuple[str, set[str]] | None:
    """The command line and the names in the environment of `accelerate launch`, if that is the parent process."""
    try:
        parent = psutil.Process(os.getppid())
        command, variables = " ".join(parent.cmdline()).replace("-", "_"), set(parent.environ())
    except psutil.Error:
        return None
    return (command, variables) if "accelerate" in command and "launch" in command else None
