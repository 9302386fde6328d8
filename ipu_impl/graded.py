"""snnTorch's ``GradedSpikes``."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class GradedSpikes(nn.Module):
    """Multiplies spikes by learnable ``weights`` of shape [size, 1].

    They start at ``constant_factor``; or, if that is ``None`` or 0, uniformly in [0.5, 1.5).
    """

    def __init__(self, size: int, constant_factor: float | None) -> None:
        super().__init__()
        self.size = size
        start = torch.zeros(size, 1) if constant_factor else torch.rand(size, 1)
        self.weights = nn.Parameter(start + (constant_factor or 0.5))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights
