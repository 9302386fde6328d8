"""The ``numba`` trainer."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping

import numpy as np

from snnref.engine.generated.network import provenance_of
from snnref.engine.jit import memory
from snnref.engine.jit.program import ieee_arithmetic
from snnref.engine.kernels import learning
from snnref.engine.layer import require
from snnref.engine.network import storage
from snnref.engine.network.plan import Plan
from snnref.spec import Numerics
from snnref.spec.network import Conv, Network, Spiking
from snnref.trainer import AdamW, Arrays, Step, Trainer

_PLANS = 6  # enough for whole and last batches of training, testing and recording


class NumbaTrainer(Trainer):
    """Trains on the host's cores, without torch.

    The first batch of each size is planned, and any kernel that is not yet on disk is compiled.
    In fp32, subnormals are flushed to zero, and ``numerics`` says so.
    """

    where = "Numba engine, on the host"

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
    ) -> None:
        numerics = Numerics.named(numerics)
        require(numerics)
        if numerics.storage == "fp32":
            numerics = dataclasses.replace(numerics, subnormals="flush")
        super().__init__(network, optimizer, numerics)
        self.where += provenance_of(network)
        self._parameters = storage.parameters(network)
        self._shapes = network.parameter_shapes
        self._plans: dict[tuple[int, int, str], Plan] = {}
        self.start_from(parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}}  # plans hold the addresses of this trainer's arrays

    def _home(self, name: str) -> tuple[int, str]:
        """The layer and the kind under which a parameter is kept. A bias lies with its weights."""
        layer, _, kind = name.partition(".")
        return int(layer), kind if kind in self._parameters[int(layer)] else "weight"

    def _parameter(self, name: str) -> storage.Parameter:
        index, kind = self._home(name)
        return self._parameters[index][kind]

    def _read(self, slot: str, name: str) -> np.ndarray:
        parameter = self._parameter(name)
        return parameter.read(parameter.slots[slot], self._shapes[name])

    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        self._parameter(name).write(slot, value)

    def _plan(self, x: np.ndarray, purpose: str) -> tuple[Plan, Arrays]:
        """The plan for this batch, and its arguments."""
        if isinstance(self.network.layers[0], Conv):
            x = x.transpose(0, 1, 3, 4, 2)
        ready = x.dtype in (np.float32, np.float16, np.uint8, np.bool_)
        x = memory.plain(x if ready else x.astype(self.numerics.dtype))
        key = (x.shape[1], x.itemsize, purpose)
        plan = self._plans.pop(key, None)
        if plan is None:
            with ieee_arithmetic():
                plan = Plan(self.network, self._parameters, self.scaled, *key)
        self._plans = dict([*self._plans.items(), (key, plan)][-_PLANS:])
        return plan, {"x": x}

    def _infer(self, x: np.ndarray) -> np.ndarray:
        plan, arguments = self._plan(x, "infer")
        plan.program.run(arguments)
        return plan.counts.copy()

    def _step(self, x: np.ndarray, labels: np.ndarray, layers: list[Arrays] | None) -> Step:
        plan, arguments = self._plan(x, "train" if layers is None else "record")
        adam, n = self.optimizer, self.updates + 1
        root = math.sqrt(1 - adam.beta2**n)
        settings = {
            learning.SCALE: self.loss_scale / len(labels),
            learning.UNSCALE: 1 / self.loss_scale,
            learning.BETA1: adam.beta1,
            learning.REST1: 1 - adam.beta1,
            learning.BETA2: adam.beta2,
            learning.REST2: 1 - adam.beta2,
            learning.DECAY: 1 - adam.lr * adam.weight_decay,
            learning.STEP: adam.lr * root / (1 - adam.beta1**n),
            learning.EPS: adam.eps * root,
        }
        for place, value in settings.items():
            plan.settings[place] = value
        plan.labels[:], plan.overflow[0] = labels, 0
        plan.program.run(arguments)
        if layers is not None:
            with ieee_arithmetic():
                layers += [self._record(plan, k) for k in range(len(self.network.layers))]
        loss = float(plan.losses.sum(dtype=np.float64)) / len(labels)
        return Step(loss, plan.counts.copy(), not plan.overflow[0])

    def _record(self, plan: Plan, index: int) -> Arrays:
        network = self.network
        before, after = network.shapes[index : index + 2]

        def fetch(layer: int, name: str, shape: tuple[int, ...], steps: int = 0) -> np.ndarray:
            array, layout = plan.records[layer, name]
            values = np.broadcast_to(array, (steps or len(array), *array.shape[1:]))
            values = values.take(layout.places, -1).astype(self.numerics.dtype)
            return values.reshape(*values.shape[:2], *shape)

        layer = network.layers[index]
        if isinstance(layer, Spiking):
            sources = {"x": (index - 1, "y"), "spikes": (index, "y"), "d_spikes": (index, "d_y")}
            sources.update({name: (index, f"state {name}") for name in layer.traces[1:]})
            sources["grad_x"] = index, "grad_x"
            record = {
                name: fetch(*source, (-1,), network.steps) for name, source in sources.items()
            }
        else:
            record = {"y": fetch(index, "y", after), "d_y": fetch(index, "d_y", after)}
            record["x"] = fetch(index - 1, "y", before) if index else fetch(0, "x", before)
            if index:
                record["grad_x"] = fetch(index - 1, "d_y", before)
        for name, shape in self._shapes.items():
            owner, home = self._home(name)
            if owner == index:
                gradient, kind = plan.weights[index][home].sums[0], name.partition(".")[2]
                record[f"grad_{kind}"] = self._parameter(name).read(gradient, shape)
        return record
