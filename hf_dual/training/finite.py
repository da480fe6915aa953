"""Noticing NaN and infinity without making the host wait for a GPU in every step."""

import torch
from torch import Tensor

_PATIENCE = 100  # groups of tensors on an accelerator that may wait for their check


class FiniteWatch:
    def __init__(self) -> None:
        self._waiting: list[tuple[int, dict[str, Tensor], list[Tensor]]] = []

    def add(self, step: int, tensors: dict[str, Tensor], decisive: str | None = None) -> bool:
        """Whether it is time for `first_fault`. With `decisive`, the others only explain a fault in that one."""
        tensors = {name: tensor.detach() for name, tensor in tensors.items()}
        judged = [tensors[decisive]] if decisive else list(tensors.values())
        self._waiting.append((step, tensors, judged))
        return judged[0].is_cpu or len(self._waiting) >= _PATIENCE

    def first_fault(self) -> tuple[int, str] | None:
        """Its step and its cause, among all that were added since the last call."""
        waiting, self._waiting = self._waiting, []
        if not waiting or torch.stack([t.isfinite().all() for *_, judged in waiting for t in judged]).all():
            return None
        return next(
            (step, f"{name} is {tensor[~tensor.isfinite()][0].item()}")
            for step, tensors, judged in waiting
            if not all(tensor.isfinite().all() for tensor in judged)
            for name, tensor in tensors.items()
            if not tensor.isfinite().all()
        )
