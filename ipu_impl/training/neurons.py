"""A spiking layer on the tiles. Its potentials stay there between the two passes."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.call import Call
from ipu_impl.training.cells import add_cells
from ipu_impl.training.stage import Array, Stage, channels_first, channels_last, stored
from snnref.spec import Numerics, UsageError
from snnref.spec.network import Spiking
from snnref.trainer import Arrays

_FORWARD, _BACKWARD = range(2)
_ENGINES = 3  # for whole batches, and the last ones of training and of testing


class NeuronStage(Stage):
    """An input with a single step is held for all ``steps``, and its gradient is their sum."""

    def __init__(
        self, layer: Spiking, steps: int, numerics: Numerics, options: running.Options
    ) -> None:
        super().__init__(numerics)
        self._layer, self._steps, self._options = layer, steps, options
        self._engines: dict[int, tuple[Any, Any]] = {}

    def reseed(self, seed: int) -> None:
        """Start the random bits afresh, which takes new engines."""
        self._options = dataclasses.replace(self._options, seed=seed)
        self._release(0)

    def close(self) -> None:
        self._release(0)
        super().close()

    def _release(self, kept: int) -> None:
        while len(self._engines) > kept:
            self._engines.pop(next(iter(self._engines)))[1].close()

    def _load(self, x: Array) -> tuple[Any, Any]:
        spiking, shape, graph = self._layer, (self._steps, *x.shape[1:]), ipu.Graph()
        layer = add_cells(graph, spiking, shape, self.numerics, self._options, self._summed)
        programs = [layer.forward(), layer.backward()]
        for name in ("x", "d_spikes", *spiking.learnt):
            graph.create_host_write(name, layer.tensors[name])
        gradients = [f"grad_{name}" for name in ("x", *spiking.learnt)]
        saved = layer.call.saved.values() if isinstance(layer.call, Call) else ()
        for name in dict.fromkeys([*spiking.traces, *gradients, *saved]):
            graph.create_host_read(name, layer.tensors[name])
        try:
            engine = running.start(graph, programs, self.numerics, self._options)
        except ipu.TileMemoryError as error:
            raise UsageError(
                f"a layer of {list(shape)} (steps, batch, neurons) does not fit one IPU, so use a "
                f"smaller batch or fewer steps: {error}"
            ) from None
        return layer.call, engine

    def _lanes(self, values: Array) -> Array:
        """[T, B, N]. Neurons without parameters of their own can stay in the order of memory."""
        return (channels_last(values) if self._free else values).reshape(*values.shape[:2], -1)

    def _shaped(self, lanes: Array) -> Array:
        if not self._free:
            return lanes.reshape(*lanes.shape[:2], *self._sample)
        channels, *sides = self._sample
        return channels_first(lanes.reshape(*lanes.shape[:2], *sides, channels))

    def _read(self, name: str) -> Array:
        shape = self._call.shape_of(name)
        return self._engine.read(name, self._room(name, *shape, dtype=self.numerics.dtype))

    def forward(self, x: Array, parameters: Arrays) -> Array:
        self._sample, self._held = x.shape[2:], len(x) < self._steps
        plain = not self._layer.generated and 2 not in self._layer.learnt.values()
        self._summed = self._held and plain  # whether the tiles sum the gradient
        self._free = len(self._sample) == 3 and not parameters
        x, batch = self._lanes(x), x.shape[1]
        if batch not in self._engines:
            self._release(_ENGINES - 1)
            self._engines[batch] = self._load(x)
        self._call, self._engine = self._engines[batch] = self._engines.pop(batch)
        self._engine.write("x", x[0] if self._summed else np.broadcast_to(x, self._call.shape))
        self._parameters = {
            name: stored(value, self.numerics) for name, value in parameters.items()
        }
        for name, value in self._parameters.items():
            self._engine.write(name, value)
        self._engine.run(_FORWARD)
        return self._shaped(self._read("spikes"))

    def backward(self, d_y: Array, wanted: bool) -> tuple[Array | None, Arrays]:
        self._d_spikes = self._lanes(d_y)
        self._engine.write("d_spikes", self._d_spikes)
        self._engine.run(_BACKWARD)
        grad_x = self._read("grad_x")
        if self._summed:
            grad_x = grad_x[None]
        elif self._held:
            grad_x = stored(grad_x.sum(0, np.float32, keepdims=True), self.numerics)
        return self._shaped(grad_x), {k: self._read(f"grad_{k}") for k in self._parameters}

    def traces(self) -> Arrays:
        """What the latest passes left on the tiles, with ``grad_x`` at every step."""
        found = {name: self._read(name) for name in (*self._layer.traces, "grad_x")}
        if self._summed:
            found["grad_x"] = self._gradient_of_each_step()
        return {name: self._shaped(trace) for name, trace in found.items()}

    def _gradient_of_each_step(self) -> Array:
        """The tiles kept only the sum, so run the same backward pass again and keep its terms."""
        _, backward, saved = dataclasses.replace(self._call, held=False).split()
        inputs = {name: self._read(trace) for name, trace in saved.items()}
        for name, value in self._layer.constants.items():
            inputs[name] = stored(np.array([value]), self.numerics).reshape(())
        inputs.update(d_spikes=self._d_spikes, **self._parameters)
        runner = running.Runner(running.suited(backward, self._options), self._options)
        with contextlib.closing(runner.engine):
            return runner(**inputs)["grad_x"]
