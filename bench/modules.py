"""A DSNN training step through the codelets on the emulator, against snnTorch on the same CPU.

The network is 784-1000-10 on a static image, batch 128, 25 steps; a step is forward, backward and
AdamW. Every variant starts from the same weights, and must agree with snnTorch before it is timed.

    python -m bench.modules [--repeats 10]
"""

from __future__ import annotations

import argparse
import time
from typing import Any, Callable

import snntorch
import snntorch.surrogate
import torch
from torch import nn

import ipu_impl

STEPS, BATCH = 25, 128


class Dsnn(nn.Module):
    def __init__(self, snn: Any) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.fc1, self.fc2 = nn.Linear(784, 1000), nn.Linear(1000, 10)
        self.lif1, self.lif2 = (
            snn.Leaky(0.9, spike_grad=snn.surrogate.fast_sigmoid(1)) for _ in range(2)
        )

    def loop(self, x: torch.Tensor, hoisted: bool = False) -> torch.Tensor:
        """The tutorial's loop. Hoisted, the first layer's constant current is computed once."""
        mem1, mem2, record = self.lif1.init_leaky(), self.lif2.init_leaky(), []
        current = self.fc1(x) if hoisted else None
        for _ in range(STEPS):
            spk1, mem1 = self.lif1(current if hoisted else self.fc1(x), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            record.append(spk2)
        return torch.stack(record)

    def sequences(self, x: torch.Tensor, held: bool = True) -> torch.Tensor:
        if held:
            spk1, _ = self.lif1.sequence(self.fc1(x), steps=STEPS)
        else:
            spk1, _ = self.lif1.sequence(self.fc1(x).expand(STEPS, -1, -1))
        return self.lif2.sequence(self.fc2(spk1))[0]


VARIANTS: dict[str, tuple[Any, Callable[[Dsnn, torch.Tensor], torch.Tensor]]] = {
    "snnTorch, the tutorial's loop": (snntorch, Dsnn.loop),
    "snnTorch, first layer out of the loop": (snntorch, lambda net, x: net.loop(x, True)),
    "emulator, the tutorial's loop": (ipu_impl, Dsnn.loop),
    "emulator, whole sequences": (ipu_impl, lambda net, x: net.sequences(x, False)),
    "emulator, whole sequences, input held": (ipu_impl, Dsnn.sequences),
}


def trainer(name: str, x: torch.Tensor, y: torch.Tensor) -> Callable[[], torch.Tensor]:
    snn, forward = VARIANTS[name]
    net = Dsnn(snn)
    optimizer = torch.optim.AdamW(net.parameters(), 1e-3)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        nn.functional.cross_entropy(forward(net, x).sum(0), y).backward()
        optimizer.step()
        assert net.fc1.weight.grad is not None
        return net.fc1.weight.grad

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=10)
    repeats = parser.parse_args().repeats
    torch.manual_seed(1)
    x, y = torch.rand(BATCH, 784), torch.randint(10, (BATCH,))
    steps = {name: trainer(name, x, y) for name in VARIANTS}

    # A rounding can flip a few of the 3 million spikes, so this only guards the wiring. The
    # codelets themselves are judged by `snnref check emulator`.
    gradients = {name: step().clone() for name, step in steps.items()}
    expected = next(iter(gradients.values()))
    for name, gradient in gradients.items():
        error = float((gradient - expected).norm() / expected.norm())
        if not error < 0.01:
            raise SystemExit(f"{name}: the first layer's gradient is {error:.1%} off snnTorch's")

    best = dict.fromkeys(steps, float("inf"))
    for _ in range(repeats):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            best[name] = min(best[name], time.perf_counter() - start)
    tutorial = next(iter(best.values()))
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, best of {repeats}")
    for name, seconds in best.items():
        print(f"{name:40} {seconds * 1e3:7.1f} ms {seconds / tutorial:6.2f}x")


if __name__ == "__main__":
    main()
