"""The trainer that keeps a dense network's whole step on the tiles. The host only feeds it."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.generated.network import provenance_of
from ipu_impl.training.graph import DenseGraph
from ipu_impl.training.products import Blocked
from ipu_impl.training.resident import BACKWARD, FORWARD, ResidentTrainer
from ipu_impl.training.stage import Array, stored
from snnref.spec import Numerics, Unsupported, UsageError
from snnref.spec.network import Dense, Network, Spiking
from snnref.trainer import AdamW, Arrays, Step

_INFERENCE_BATCH = 128  # until a training step asks for more


def is_dense(network: Network) -> bool:
    return all(isinstance(layer, (Dense, Spiking)) for layer in network.layers)


class DenseIpuTrainer(ResidentTrainer):
    """Runs products, neurons, loss and AdamW on one IPU, where the weights and moments stay.

    The first batch loads the graph. A smaller batch is padded, and a larger one loads a new graph,
    which takes the state over. Arguments and numerics are those of ``CodeletTrainer``.
    """

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
        place: str = "emulator",
        checks: bool = False,
    ) -> None:
        if not is_dense(network):
            raise Unsupported("only dense layers and neurons have their whole step on the tiles")
        name = Numerics.named(numerics).name
        super().__init__(network, optimizer, running.own_profiles(place).get(name, name))
        running.floating_point(self.numerics)  # declines before any work is done
        self._options = running.Options(place, checks=checks)
        self.where = f"the whole step: {running.where(place)}{provenance_of(network)}"
        self._host, self._x = {}, np.zeros((0, 0, 0), self.numerics.dtype)
        self._forms: dict[str, Blocked] = {}
        self._shown: list[list[str]] = []
        self.start_from(parameters)

    def _by_inputs(self, name: str, matrix: Array) -> Array:
        """The tiles hold the transpose of a dense layer's weight."""
        layer, _, kind = name.partition(".")
        turned = kind == "weight" and isinstance(self.network.layers[int(layer)], Dense)
        return matrix.T if turned else matrix

    def _to_blocks(self, name: str, value: Array) -> Array:
        return self._forms[name].blocks(self._by_inputs(name, np.atleast_2d(value)))

    def _from_blocks(self, name: str, blocks: Array) -> Array:
        matrix = self._by_inputs(name, self._forms[name].matrix(blocks))
        return np.ascontiguousarray(matrix).reshape(self.network.parameter_shapes[name])

    @property
    def _room(self) -> int:
        """For how many samples the graph is made."""
        return int(self._x.shape[1])

    def _load(self, batch: int) -> None:
        if batch <= self._room and self._engine is not None:
            return
        built = DenseGraph(self.network, max(batch, self._room), self.numerics, self._options)
        try:
            self._start(built.graph, built.programs)
        except ipu.TileMemoryError as error:
            raise UsageError(
                f"a step of {batch} samples does not fit one IPU, so use a smaller batch or fewer "
                "steps, or leave the synapses on the host with the backend "
                f"ipu_impl.training:CodeletTrainer: {error}"
            ) from None
        self._forms, self._shown = built.forms, [list(shown) for shown in built.shown]
        self._x = np.zeros(built.input_shape, self.numerics.dtype)
        self._send_state()

    def _forward(self, x: Array, labels: Array | None) -> Array:
        """Each sample's counts, and then its loss."""
        samples, flat = x.shape[1], x.reshape(*x.shape[:2], -1)
        with np.errstate(all="ignore"):
            flat = flat if flat.dtype == bool else stored(flat, self.numerics)
        self._x[:, :samples, : flat.shape[2]] = flat
        self._x[:, samples:] = self._x[:, :1]  # so that padding overflows only if a sample does
        # An SDK engine is compiled for its seed, which is too slow to repeat at every step.
        if self.numerics.rounding == "stochastic" and self._options.place == "emulator":
            self._engine.reseed(self.updates)
        self._engine.write("x", self._x)
        self._send_labels(labels, samples, self._room)
        self._engine.run(FORWARD)
        return self._engine.read("results")[:samples]

    def _infer(self, x: Array) -> Array:
        self._load(self._room or min(x.shape[1], _INFERENCE_BATCH))
        parts = (x[:, first : first + self._room] for first in range(0, x.shape[1], self._room))
        return np.concatenate([self._forward(part, None)[:, :-1] for part in parts])

    def _step(self, x: Array, labels: Array, layers: list[Arrays] | None) -> Step:
        self._load(len(labels))
        results = self._forward(x, labels)
        self._engine.run(BACKWARD)
        if layers is not None:
            layers += [self._record(index, len(labels)) for index in range(len(self._shown))]
        return Step(float(results[:, -1].mean(dtype=np.float64)), results[:, :-1], self._update())

    def _record(self, index: int, samples: int) -> Arrays:
        record = {}
        for name in self._shown[index]:
            array = self._engine.read(f"{index}.{name}")
            record[name] = array.reshape(-1, self._room, array.shape[-1])[:, :samples]
        record["x"] = record["x"].reshape(-1, samples, *self.network.shapes[index])
        for name in self._forms:
            layer, _, kind = name.partition(".")
            if int(layer) == index:
                record[f"grad_{kind}"] = self._read("gradient", name)
        return record
