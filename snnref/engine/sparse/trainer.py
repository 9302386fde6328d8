"""The sparse ``numba`` trainer."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program, ieee_arithmetic, padded, pieces
from snnref.engine.kernels import learning
from snnref.engine.kernels.copies import copy
from snnref.engine.layer import require
from snnref.engine.sparse.kernels import DROPPED, SLOTS
from snnref.engine.sparse.plan import Plan, address
from snnref.spec import Numerics, UsageError
from snnref.spec.network import Network
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_lists import SpikeLists
from snnref.trainer import AdamW, Arrays, Forward, SparseTrainer, base

_PLANS = 3  # whole batches, and the last of the training and the test set
_UPDATED_AT_ONCE = 1 << 16


class SparseNumbaTrainer(SparseTrainer):
    """Trains a sparse network on the host's cores. Results do not depend on how many there are.

    In fp32, subnormals are flushed to zero, and ``numerics`` says so. ``checks`` has no effect.
    """

    where = "Numba engine, event-driven, on the host"

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
        sparsity: Sparsity | None = None,
        *,
        ipus: int = 1,
        checks: bool = False,
        neurons_per_tile: int | None = None,
    ) -> None:
        if ipus != 1 or neurons_per_tile is not None:
            raise UsageError(
                "numba runs on the host: IPUs and tiles need emulator, ipumodel or ipu"
            )
        numerics = Numerics.named(numerics)
        require(numerics)
        if numerics.storage == "fp32":
            numerics = dataclasses.replace(numerics, subnormals="flush")
        super().__init__(network, optimizer, numerics, sparsity)
        self._shapes = network.parameter_shapes
        self._slots = {slot: self._zeros() for slot in (*base.SLOTS, "gradient")}
        self._working = self._zeros() if self.scaled else self._slots["parameter"]
        self._settings = memory.zeros((learning.EPS + 1,))
        self._overflowed = memory.zeros((1,), np.int64)
        self._plans: dict[int, Plan] = {}
        self._programs: dict[str, Program] = {}
        self.start_from(parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}, "_programs": {}}  # they hold this trainer's addresses

    def _zeros(self) -> Arrays:
        return {
            name: memory.zeros((shape[1] if shape[1:] else 1, padded(shape[0])))
            for name, shape in self._shapes.items()
        }

    def _read(self, slot: str, name: str) -> np.ndarray:
        shape = self._shapes[name]
        return self._slots[slot][name][:, : shape[0]].T.reshape(shape).copy()

    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        self._slots[slot][name][:, : len(value)] = value.T

    def _plan(self, batch: int, capacity: int) -> Plan:
        plan = self._plans.pop(batch, None)
        if plan is None or plan.inputs.shape[2] < SLOTS + capacity:
            arrays, shape = (self._working, self._slots["gradient"]), (batch, 2 * capacity)
            with ieee_arithmetic():
                plan = Plan(
                    self.network, self.layers, *arrays, shape, self.sparsity.delay, self.scaled
                )
        self._plans = dict([*self._plans.items(), (batch, plan)][-_PLANS:])
        return plan

    @property
    def _latest(self) -> Plan:
        return next(reversed(self._plans.values()))

    def _run(self, purpose: str) -> None:
        """Round the masters to their working copies, or update them."""
        if purpose not in self._programs:
            program = self._programs[purpose] = Program(flush=True)
            masters, overflowed = self._slots["parameter"], address(self._overflowed)
            parts = [
                ([address(arrays[name]) + 4 * first for arrays in self._slots.values()], count)
                for name in masters
                for first, count in pieces(masters[name].size, _UPDATED_AT_ONCE)
            ]
            if purpose == "round":
                for name, master in masters.items():
                    pair = Matrix.of(master), Matrix.of(self._working[name])
                    program.stage([[copy(*pair, len(master), master.shape[1], half=True)]])
            else:
                if self.scaled:
                    program.stage([[learning.check_finite(a[-1], n, overflowed)] for a, n in parts])
                settings = address(self._settings)
                program.stage([[learning.adamw(*a, n, settings, overflowed)] for a, n in parts])
        self._programs[purpose].run({})

    def _forward(self, x: SpikeLists, labels: np.ndarray | None, recording: bool) -> Forward:
        plan, network = self._plan(x.shape[1], x.capacity), self.network
        rows = plan.inputs[:, 1:].swapaxes(0, 1)
        rows[..., :DROPPED], rows[..., SLOTS : SLOTS + x.capacity] = x.counts, x.indices
        for stage, level, key in zip(plan.stages, self._levels(), self._keys()):
            stage.level[0], stage.key[0] = level, key if self.sparsity.survivors == "random" else -1
        if self.scaled:
            self._run("round")
        plan.forward.run({})
        spikes = plan.stages[-1].arrays["spikes"]
        totals = spikes.sum(1, keepdims=True)
        if labels is not None:
            plan.seeds[:] = spikes if network.loss.kind == "rate" else totals
            plan.labels[:], plan.scale[0] = labels, self.loss_scale / plan.batch
            plan.loss.run({})
        counts = totals[..., : network.outputs].reshape(plan.batch, network.classes, -1).sum(2)
        heads = [stage.lists[:, 1:, :SLOTS] for stage in plan.stages]
        return Forward(plan.losses, counts, [(h[..., :DROPPED], h[..., DROPPED:]) for h in heads])

    def _backward(self, d_spikes: np.ndarray | None) -> None:
        plan, outputs = self._latest, self.network.outputs
        seeds = plan.seeds[..., :outputs] if d_spikes is None else d_spikes.swapaxes(0, 1)
        with ieee_arithmetic():
            plan.stages[-1].arrays["d_spikes"][..., :outputs] = seeds.astype(self.numerics.dtype)
        plan.backward.run({})

    def _update(self) -> bool:
        self._settings[learning.UNSCALE :], self._overflowed[0] = self._adamw(), 0
        self._run("update")
        return not self._overflowed[0]

    def _traces(self, backward: bool) -> list[Arrays]:
        traces = []
        for stage in self._latest.stages:
            with ieee_arithmetic():
                trace = {
                    name: array.swapaxes(0, 1)[..., : stage.layer.size].astype(self.numerics.dtype)
                    for name, array in stage.arrays.items()
                    if backward or name not in ("d_spikes", "grad_x")
                }
            parts = np.split(stage.lists[:, 1:].swapaxes(0, 1).copy(), [DROPPED, SLOTS], 2)
            trace.update(zip(("counts", "dropped", "indices"), parts))
            for kind, name in stage.layer.parameters.items() if backward else ():
                trace[f"grad_{kind}"] = self._read("gradient", name)
            traces.append(trace)
        return traces
