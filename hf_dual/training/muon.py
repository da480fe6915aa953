"""Muon (Jordan et al. 2024) for the matrices of the layers, with AdamW for all other weights."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

_MOMENTUM = 0.95
_POLYNOMIAL = 3.4445, -4.775, 2.0315  # five applications bring every singular value near 1


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except for the weights of the `network`'s linear layers, whose updates it makes orthogonal.

    They are scaled to the size of AdamW's (Liu et al. 2025), so one learning rate serves both. `torch.optim.Muon` takes
    only matrices, and computes in bfloat16, which many CPUs lack.
    """

    def __init__(self, groups: list[dict[str, Any]], network: nn.Module, in_bf16: bool = False, **options: Any) -> None:
        super().__init__(groups, **options)
        self.dtype = torch.bfloat16 if in_bf16 else torch.float32  # the result is only about orthogonal anyway
        heads = [part.get_output_embeddings() for part in network.modules() if isinstance(part, PreTrainedModel)]
        self.matrices = {part.weight for part in network.modules() if isinstance(part, nn.Linear) and part not in heads}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight in self.matrices and weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                updates = (
                    orthogonalised(torch.stack(self._look_ahead(weights)), self.dtype).to(weights[0].dtype).contiguous()
                )
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(weights, updates.unbind(), alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)
        super().step()

    def _look_ahead(self, weights: list[Any]) -> list[Tensor]:
        """Nesterov's momentum. It takes the gradients away, so that AdamW passes these weights over."""
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None
            if not self.state[weight]:  # AdamW expects a step in every state that it loads
                self.state[weight] |= {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return list(torch._foreach_lerp(gradients, momenta, _MOMENTUM))


def orthogonalised(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Each of a stack of matrices with its singular vectors, and singular values of about 1 (Newton–Schulz)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    a, b, c = _POLYNOMIAL
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
