"""Training as Sun et al. divide it: neurons on codelets, and the rest in the framework."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from ipu_impl import running
from ipu_impl.generated.network import provenance_of
from ipu_impl.training import learning
from ipu_impl.training.neurons import NeuronStage
from ipu_impl.training.stage import Array, Stage, at_limit, stored
from ipu_impl.training.synapses import ConvStage, DenseStage, PoolStage
from snnref.spec import Numerics
from snnref.spec.network import Conv, Dense, Layer, MaxPool, Network
from snnref.trainer import SLOTS, AdamW, Arrays, Step, Trainer


class CodeletTrainer(Trainer):
    """Runs every neuron on the tiles, and synapses, loss and AdamW in NumPy. It needs no torch.

    Plain ``"fp32"`` and ``"fp16"`` stand for the place's own profiles. Where half saturates, a
    gradient that reaches the largest value counts as an overflow for the loss scale.

    Args:
        place: ``"emulator"``, ``"ipumodel"`` or ``"ipu"``.
        checks: whether the emulator checks every load and store.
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
        name = Numerics.named(numerics).name
        super().__init__(network, optimizer, running.own_profiles(place).get(name, name))
        running.floating_point(self.numerics)  # declines before any work is done
        half, single = (self.numerics, None) if self.scaled else (None, self.numerics)
        self._options = running.Options(place, half, single, checks)
        self.where = (
            f"neurons: {running.where(place)}; synapses, loss and AdamW: NumPy, on the host"
            f"{provenance_of(network)}"
        )
        self._stages = [self._stage(layer) for layer in network.layers]
        self._slots: dict[str, Arrays] = {slot: {} for slot in SLOTS}
        self._working: list[Arrays] | None = None
        self.start_from(parameters)

    def _stage(self, layer: Layer) -> Stage:
        if isinstance(layer, Dense):
            return DenseStage(self.numerics)
        if isinstance(layer, Conv):
            return ConvStage(layer, self.numerics)
        if isinstance(layer, MaxPool):
            return PoolStage(layer, self.numerics)
        return NeuronStage(layer, self.network.steps, self.numerics, self._options)

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    def _read(self, slot: str, name: str) -> Array:
        return self._slots[slot][name].copy()

    def _write(self, slot: str, name: str, value: Array) -> None:
        self._slots[slot][name], self._working = value.copy(), None

    def _working_copies(self) -> list[Arrays]:
        """Each layer's parameters, rounded to the storage format."""
        if self._working is None:
            self._working = [{} for _ in self._stages]
            for name, master in self._slots["parameter"].items():
                layer, _, kind = name.partition(".")
                rounded = stored(master, self.numerics)
                self._working[int(layer)][kind] = rounded.astype(np.float32, copy=False)
        return self._working

    def _forward(self, x: Array) -> list[Array]:
        """The input, and each layer's output."""
        # An SDK engine is compiled for its seed, which is too slow to repeat at every step.
        if self.numerics.rounding == "stochastic" and self._options.place == "emulator":
            for index, stage in enumerate(self._stages):
                if isinstance(stage, NeuronStage):
                    stage.reseed(self.updates * len(self._stages) + index)
        values = [x if x.dtype == bool else stored(x, self.numerics)]
        for stage, parameters in zip(self._stages, self._working_copies()):
            values.append(stage.forward(values[-1], parameters))
        return values

    def _infer(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return (
                learning.populations(self.network, self._forward(x)[-1]).sum(0).astype(np.float32)
            )

    def _step(self, x: Array, labels: Array, layers: list[Arrays] | None) -> Step:
        network = self.network
        with np.errstate(all="ignore"):  # in fp16 an overflow is an ordinary event
            values = self._forward(x)
            votes = learning.populations(network, values[-1])
            loss, d_votes = learning.loss(network, votes, labels)
            d: Any = stored(d_votes * self.loss_scale, self.numerics).repeat(network.population, -1)
            halves, gradients, records = [], {}, []
            d = np.broadcast_to(d, values[-1].shape)
            for index, stage in reversed(list(enumerate(self._stages))):
                d_y, (d, found) = d, stage.backward(d, wanted=index > 0)
                halves += [a for a in (d_y, *found.values()) if a.dtype == np.float16]
                found = {kind: np.asarray(g, np.float32) for kind, g in found.items()}
                gradients.update({f"{index}.{kind}": g for kind, g in found.items()})
                if layers is not None:
                    arrays = {"x": values[index], "y": values[index + 1], "d_y": d_y, "grad_x": d}
                    records.append(self._record(stage, arrays, found))
            applied = not self.scaled or not (
                any(map(at_limit, halves))
                or not all(np.isfinite(g).all() for g in gradients.values())
            )
            if applied:
                self._update(gradients)
        if layers is not None:
            layers += reversed(records)
        return Step(loss, votes.sum(0).astype(np.float32), applied)

    def _update(self, gradients: Arrays) -> None:
        for name, gradient in gradients.items():
            slots = tuple(self._slots[slot][name] for slot in SLOTS)
            learning.adamw(self.optimizer, self.updates + 1, 1 / self.loss_scale, gradient, slots)
        self._working = None

    def _record(self, stage: Stage, arrays: dict[str, Any], gradients: Arrays) -> Arrays:
        if isinstance(stage, NeuronStage):
            shape = arrays["y"].shape
            given = {"x": np.broadcast_to(arrays["x"], shape), "d_spikes": arrays["d_y"]}
            arrays = {k: v.reshape(*shape[:2], -1) for k, v in {**given, **stage.traces()}.items()}
        arrays["x"] = stored(arrays["x"], self.numerics)
        arrays.update({f"grad_{kind}": gradient for kind, gradient in gradients.items()})
        return {name: array.copy() for name, array in arrays.items() if array is not None}
