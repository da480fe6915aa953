"""Giving a CPU run its cores back: unless told otherwise, `accelerate launch` sets OMP_NUM_THREADS to 1."""

import os

import psutil
import torch


def use_idle_cores() -> None:
    """Share the cores among this machine's processes, if the single thread was the launcher's choice."""
    if os.environ.get("OMP_NUM_THREADS") == "1" and _launcher_chose_threads():
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cores = min(allowed, psutil.cpu_count(logical=False) or allowed)
        torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))


def _launcher_chose_threads() -> bool:
    try:
        parent = psutil.Process(os.getppid())
        command, environment = " ".join(parent.cmdline()).replace("-", "_"), parent.environ()
    except psutil.Error:
        return False
    user_chose = "OMP_NUM_THREADS" in environment or "num_cpu_threads_per_process" in command
    return "accelerate" in command and "launch" in command and not user_chose
