"""The sparse trainer of ``emulator``, ``ipumodel`` and ``ipu``. The host only feeds it."""

from __future__ import annotations

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, Mapping

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.sparse.graph import Training, target_of
from ipu_impl.sparse.placement import COUNTS, Job, Place, pitch
from ipu_impl.tiling import round_up
from ipu_impl.training.resident import BACKWARD, FORWARD, ResidentTrainer
from snnref.spec import Numerics, UsageError
from snnref.spec.network import Network, whole
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_lists import SpikeLists
from snnref.trainer import AdamW, Arrays, Forward, SparseTrainer

_INFERENCE_BATCH = 48  # until a training step asks for more


class SparseIpuTrainer(ResidentTrainer, SparseTrainer):
    """Keeps weights, state, gradients and AdamW's moments on the tiles from step to step.

    The first batch places the network and loads its graph. A smaller batch is padded. A larger
    one, a longer input list or the first :meth:`trace` loads a new graph, which takes the state
    over. Plain fp16 overflows to NaN, not to the largest half, so that loss scaling can see it.

    Args:
        ipus: how many Mk2 IPUs to spread the layers over. ``target`` describes any other machine.
        neurons_per_tile: by default, the least even number for which the tiles suffice.
        checks: whether the emulator checks every load and store.
        place: ``"emulator"``, ``"ipumodel"`` or ``"ipu"``.
        seed: that of stochastic rounding. The default is the sparsity's.
        altered: copies of source files, by name, to compile in place of the installed ones.
    """

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
        sparsity: Sparsity | None = None,
        *,
        ipus: int = 1,
        neurons_per_tile: int | None = None,
        checks: bool = False,
        target: ipu.Target | None = None,
        place: str = "emulator",
        seed: int | None = None,
        altered: Mapping[str, Path] | None = None,
    ) -> None:
        numerics = Numerics.named(numerics)
        if place != "ipumodel":
            own = {"fp32": "ipu-fp32", "fp16": "ipu-fp16-nan"}
            numerics = Numerics.named(own.get(numerics.name, numerics))
        running.floating_point(numerics)
        super().__init__(network, optimizer, numerics, sparsity)
        seed = self.sparsity.seed % 2**64 if seed is None else seed
        self._options = running.Options(place, checks=checks, seed=seed)
        self.target = target_of(ipus, target)
        count = self.target.num_ipus
        self.where = running.where(place) + f", {count} IPUs" * (count > 1)
        if place == "emulator" and count > 1:
            self.where = f"built-in emulator of {count} Mk2 IPUs, on the host"
        if neurons_per_tile is not None:
            whole("neurons_per_tile", neurons_per_tile)
        dtype = "half" if self.scaled else "float"
        self._job = Job(network, self.sparsity, 0, 0, dtype, False, self.target, neurons_per_tile)
        self._altered, self._shapes, self._samples = altered, network.parameter_shapes, 0
        self._host = {}
        #: Where the input's lists and each layer lie, once a batch has been seen.
        self.places: list[Place] = []
        self.start_from(parameters)

    def _from_blocks(self, name: str, blocks: np.ndarray) -> np.ndarray:
        shape = self._shapes[name]
        return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1])[: shape[0]].reshape(shape)

    def _to_blocks(self, name: str, value: np.ndarray) -> np.ndarray:
        spot = self.places[int(name.partition(".")[0]) // 2 + 1]
        rows = np.zeros((len(spot.tiles) * spot.width, value[0].size), np.float32)
        rows[: len(value)] = value.reshape(len(value), -1)
        return rows.reshape(-1, spot.width, rows.shape[1]).swapaxes(1, 2)

    def _load(self, batch: int, capacity: int, recording: bool) -> None:
        """Make sure that a graph with room for this is on the tiles."""
        job = old = self._job
        if capacity > old.capacity:
            room = round_up(capacity + capacity // 4, 16)  # so that it seldom grows again
            most = min(self.sparsity.input_capacity or room, math.prod(self.network.input_shape))
            job = dataclasses.replace(job, capacity=most)
        batch = max(old.batch, round_up(batch, 2))
        job = dataclasses.replace(job, batch=batch, recording=old.recording or recording)
        if job == old and self._engine is not None:
            return
        training: Any = Training(job, self._altered)
        try:
            self._start(training.graph, training.programs)
        except ipu.TileMemoryError as error:
            raise UsageError(f"the network does not fit: {error}") from None
        self._job, self.places = job, training.places
        self._send_state()

    def _padded(self, sequence: np.ndarray, dtype: Any) -> np.ndarray:
        """[T, samples, ...] as the tiles hold it: [batch, T, ...]."""
        array = np.zeros((self._job.batch, len(sequence), *sequence.shape[2:]), dtype)
        with np.errstate(over="ignore"):
            array[: sequence.shape[1]] = sequence.swapaxes(0, 1)
        return array

    def _run(self, x: SpikeLists, labels: np.ndarray | None, first: int = 0) -> Forward:
        """The forward program, on as many samples from ``first`` on as the graph has room for."""
        engine, job, classes = self._engine, self._job, self.network.classes
        self._samples = samples = min(job.batch, x.shape[1] - first)
        rows = np.zeros((self.network.steps, samples, pitch(job.capacity)), np.uint16)
        rows[..., :COUNTS] = x.counts[:, first : first + samples]
        rows[..., COUNTS : COUNTS + x.capacity] = x.indices[:, first : first + samples]
        engine.write("input.lists", self._padded(rows, np.uint16))
        self._send_labels(labels, samples, job.batch)
        for k, (level, key) in enumerate(zip(self._levels(), self._keys())):
            engine.write(f"{k}.level", np.array([level], np.float32))
            engine.write(f"{k}.key", np.array([key, first], np.uint32))
        engine.run(FORWARD)
        results = engine.read("results")[:samples]
        tallies = [self._sequence(f"{k}.tallies") for k in range(len(self.layers))]
        pairs = [(tally[..., :COUNTS], tally[..., COUNTS:]) for tally in tallies]
        return Forward(results[:, classes], results[:, :classes], pairs)

    def _sequence(self, handle: str) -> np.ndarray:
        return self._engine.read(handle)[: self._samples].swapaxes(0, 1)

    def _forward(self, x: SpikeLists, labels: np.ndarray | None, recording: bool) -> Forward:
        batch = x.shape[1]
        if labels is not None or recording:
            self._load(batch, x.capacity, recording)
            return self._run(x, labels)
        self._load(self._job.batch or min(batch, _INFERENCE_BATCH), x.capacity, False)
        losses, counts, lists = zip(
            *(self._run(x, None, b) for b in range(0, batch, self._job.batch))
        )
        joined = [[np.concatenate(parts, 1) for parts in zip(*layer)] for layer in zip(*lists)]
        return Forward(np.concatenate(losses), np.concatenate(counts), [(a, b) for a, b in joined])

    def _backward(self, d_spikes: np.ndarray | None) -> None:
        if d_spikes is not None:
            self._engine.write("seeds", self._padded(d_spikes, self.numerics.dtype))
        self._engine.run(BACKWARD)

    def spikes(self, parameters: Arrays, x: SpikeLists, counted: bool) -> np.ndarray:
        """For autograd: the output's spikes under these parameters, from lists that are checked."""
        self._load(x.shape[1], x.capacity, False)
        for name, value in parameters.items():
            self._write("parameter", name, value)
        forward = self._run(x, None)
        if counted:
            self._account(x, forward, self.inference_overflow)
        return SpikeLists.of(self._lists(len(self.layers) - 1), self.network.outputs).spikes()

    def gradients(self, d_spikes: np.ndarray) -> Arrays:
        """For autograd: the backward pass of the latest :meth:`spikes`."""
        self._backward(d_spikes)
        return {name: self._read("gradient", name) for name in self._shapes}

    def _lists(self, index: int) -> Arrays:
        tallies, layer = self._sequence(f"{index}.tallies"), self.layers[index]
        rows = self._sequence(f"{index}.lists")
        indices = rows[..., COUNTS : COUNTS + layer.capacity]
        return {"indices": indices, "counts": rows[..., :COUNTS], "dropped": tallies[..., COUNTS:]}

    def _traces(self, backward: bool) -> list[Arrays]:
        traces = []
        for k, layer in enumerate(self.layers):
            trace = self._lists(k)
            names = ["x", "spikes", "v"] + ["i"] * layer.neuron.current
            for name in names + ["d_spikes", "grad_x"] * backward:
                blocks = self._engine.read(f"{k}.{name}").transpose(1, 2, 0, 3)
                trace[name] = blocks.reshape(*blocks.shape[:2], -1)[
                    :, : self._samples, : layer.size
                ]
            for kind, name in layer.parameters.items() if backward else ():
                trace[f"grad_{kind}"] = self._read("gradient", name)
            traces.append(trace)
        return traces


emulator, ipumodel, hardware = (
    functools.partial(SparseIpuTrainer, place=place) for place in running.PLACES
)
