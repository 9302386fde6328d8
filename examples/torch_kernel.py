"""One step of a current-based neuron in torch. The gradients come from autograd."""

import torch
from torch import Tensor

import snnref


def fire(e: Tensor) -> Tensor:
    """A step forward, and the fast sigmoid's slope backward."""
    slope = (1 / (1 + e.abs()) ** 2).detach()
    return (e > 0).to(e.dtype) + slope * (e - e.detach())


def step(x: Tensor, spikes: Tensor, i: Tensor, v: Tensor, alpha: Tensor, beta: Tensor) -> tuple:
    i = alpha * i + x
    v = beta * v + i - spikes.detach()
    return fire(v - 1), i, v


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for numerics in ("fp32", "bf16"):
        backend = snnref.from_torch(step, device=device)
        print(snnref.check(backend, "paper.cuba", numerics=numerics, steps=6, batch=2))
