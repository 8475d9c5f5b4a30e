"""Muon (Jordan et al. 2024) for convolutions. torch.optim.Muon accepts only matrices, and does not batch them."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.1
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates. Weights of equal shape are processed as one batch."""

    def __init__(self, weights: list[Tensor], dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": 0.0})
        self.dtype = dtype
        self.groups_by_shape: dict[torch.Size, list[Any]] = defaultdict(list)
        for weight in weights:
            self.groups_by_shape[weight.shape].append(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, (a, b, c) = self.param_groups[0]["lr"], NEWTON_SCHULZ
        for shape, group in self.groups_by_shape.items():
            gradient = torch.stack([weight.grad for weight in group]).flatten(2)
            momentum = self.state[group[0]].setdefault("momentum", torch.zeros_like(gradient))
            x = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.dtype)
            for _ in range(5):
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
            updates = x.float().view(len(group), *shape).unbind()
            torch._foreach_mul_(group, 1 - rate * WEIGHT_DECAY)
            torch._foreach_add_(group, updates, alpha=-rate * 0.2 * max(x.shape[1:]) ** 0.5)  # matches Adam's RMS
