"""What is timed, and its seeded inputs."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from snnref.spec import UsageError, preset
from snnref.spec.network import Conv, Dense, Network, Spiking, csnn, dsnn, whole
from snnref.spec.trainer import AdamW, Arrays, initial_parameters
from snnref.spec.vocabulary import unknown

#: The work of an update does not depend on its size, but that of an event-driven step depends on
#: the spikes. A small rate keeps every timed step like the one that was judged.
OPTIMIZER = AdamW(lr=1e-6)
BETA = 0.9
MOST_ELEMENTS = 1 << 28


@dataclasses.dataclass(frozen=True)
class Workload:
    """A training step of ``network``, or without one, a layer of neurons forward and backward.

    Attributes:
        neurons: the size of the lone layer.
        activity: the share of a network's inputs that are spikes. Static inputs are images.
        gains: factors on the initial weights of each dense or convolution layer.
    """

    name: str
    steps: int
    batch: int
    network: Network | None = None
    neurons: int = 0
    activity: float = 0.05
    gains: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        count = whole("steps", self.steps) * whole("batch", self.batch)
        if self.network is None:
            count *= whole("neurons", self.neurons)
        else:
            object.__setattr__(self, "network", dataclasses.replace(self.network, steps=self.steps))
            count *= max(map(math.prod, self.network.shapes[self.network.static_layers :]))
        if count > MOST_ELEMENTS:
            raise UsageError(
                f"{self.name} needs {count:,} elements a trace, over {MOST_ELEMENTS:,}"
            )

    def resized(self, **sizes: int) -> Workload:
        return dataclasses.replace(self, **sizes)  # type: ignore[arg-type]

    def short(self) -> Workload:
        """The same, small enough to check that a benchmark works."""
        return self.resized(steps=min(self.steps, 10), batch=2, neurons=min(self.neurons, 64))

    def layer_inputs(self, dtype: Any) -> Arrays:
        """About an eighth of the neurons fire at each step."""
        generator, arrays = np.random.default_rng(0), {}
        for name, low, high in (("x", -0.4, 0.75), ("d_spikes", -1.0, 1.0)):
            arrays[name] = _aligned((self.steps, self.batch, self.neurons), dtype)
            for row in arrays[name]:
                row[...] = generator.random(row.shape, np.float32) * (high - low) + low
        return arrays

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """A batch and its labels. Half an image is black, as in Fashion-MNIST."""
        assert self.network is not None
        generator, static = np.random.default_rng(0), self.network.static
        x = _aligned((self.steps, self.batch, *self.network.input_shape)[static:], np.float32)
        for row in x:
            noise = generator.random(row.shape, np.float32)
            row[...] = np.clip(2.3 * noise - 1.15, 0, 1) if static else noise < self.activity
        return x, generator.integers(self.network.classes, size=self.batch)

    def parameters(self) -> Arrays:
        assert self.network is not None
        drawn = initial_parameters(self.network)
        for name, gain in zip((name for name in drawn if name.endswith("weight")), self.gains):
            drawn[name] *= np.float32(gain)
        for name in drawn:
            if name.endswith("recurrent"):  # at torch's scale, gradients explode with the steps
                drawn[name] *= np.float32(0.1)
        return drawn

    def multiply_adds(self, hoisted: bool = True, training: bool = True) -> int:
        """Those of one step's synapses, if every product were dense."""
        network, total = self.network, 0
        for name, shape in network.parameter_shapes.items() if network else ():
            assert network is not None
            index = int(name.partition(".")[0])
            if len(shape) > 1:
                conv = isinstance(network.layers[index], Conv)
                places = math.prod(network.shapes[index + 1][1:]) if conv else 1
                steps = 1 if hoisted and index < network.static_layers else self.steps
                products = 2 + (index > 0) if training else 1
                total += math.prod(shape) * places * steps * products
        return total * self.batch

    def traffic(self, itemsize: int = 4) -> int:
        """The bytes that a lone layer must move: x and d_spikes in; spikes, v and grad_x out."""
        return 5 * self.steps * self.batch * self.neurons * itemsize


def _aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """On a cache line, so that every framework can take it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + 64, np.uint8)
    return block[-block.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _sparse(name: str, activity: float, gains: tuple[float, ...]) -> Workload:
    """The gains make each layer fire about as often as the input."""
    recurrent, plain = Spiking(preset("paper.rcuba")), Spiking(preset("paper.cuba"))
    layers = (Dense(512), recurrent, Dense(512), plain, Dense(20), plain)
    network = Network((700,), layers, classes=20, static=False)
    return Workload(name, 100, 48, network, activity=activity, gains=gains)


WORKLOADS = {
    each.name: each
    for each in (
        Workload("dsnn", 25, 128, dsnn()),
        Workload("csnn", 25, 128, csnn()),
        Workload("layer", 100, 32, neurons=4096),
        _sparse("sparse5", 0.05, (2.0, 1.67, 1.42)),
        _sparse("sparse1", 0.01, (2.0, 1.77, 1.7)),
    )
}


def workload(name: str | Workload, **sizes: int) -> Workload:
    """A standard workload by its name, with ``steps``, ``batch`` or ``neurons`` changed."""
    if not isinstance(name, Workload) and name not in WORKLOADS:
        raise unknown("workload", name, WORKLOADS)
    for size in sizes:
        if size not in ("steps", "batch", "neurons"):
            raise unknown("size", size, ("steps", "batch", "neurons"))
    task = name if isinstance(name, Workload) else WORKLOADS[name]
    if task.network is not None and sizes.get("neurons"):
        raise UsageError(f"neurons is the size of a lone layer; {task.name} has a network")
    return task.resized(**sizes)
