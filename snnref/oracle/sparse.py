"""A sparse network in fp64. Lists become masks, so that the rules read as matrix products."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.oracle.layer import Adjoint, Layer
from snnref.oracle.network import by_layer
from snnref.oracle.network_parts import delayed
from snnref.spec import UsageError
from snnref.spec.network import Network
from snnref.spec.sparse import (
    SparseLayer,
    Sparsity,
    cotangent,
    input_lists,
    sparse_layers,
)
from snnref.spec.sparse_lists import LIST_FIELDS, SpikeLists
from snnref.spec.training import Arrays


def layer_values(network: Network, parameters: Mapping[str, Any]) -> list[Arrays]:
    """Each sparse layer's ``weight``, ``bias`` and ``recurrent`` in fp64, checked."""
    parts = by_layer(network, parameters)
    return [{**synapses, **neurons} for synapses, neurons in zip(parts[::2], parts[1::2])]


def feedback_matrix(layer: SparseLayer, values: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """R, with a row for each target. Self-recurrence is a diagonal."""
    if layer.recurrence == "none":
        return None
    return np.diag(values["recurrent"]) if layer.recurrence == "self" else values["recurrent"]


class Pass:
    """One layer over one batch. ``heard`` is the kept spikes that reach it at each step."""

    def __init__(self, layer: SparseLayer, values: Arrays, heard: np.ndarray) -> None:
        self.layer, self.values, self.heard = layer, values, heard.astype(np.float64)
        self.R = feedback_matrix(layer, values)
        self.x = self.heard @ values["weight"].T + values.get("bias", 0.0)
        self.cell = Layer(layer.neuron, {"x": self.x, **layer.spiking.constants})
        self.states = [self.cell.start()]

    def choose(self, z: np.ndarray, near: np.ndarray, keys: np.ndarray | None) -> SpikeLists:
        """One step's lists."""
        return SpikeLists.from_dense(z[None], self.layer.capacity, near[None], keys)

    def forward(self, level: float, keys: np.ndarray | None, kept: SpikeLists | None) -> Arrays:
        given, steps = None if kept is None else kept.spikes(), []
        sent = np.zeros(self.x.shape[1:])
        for t, x in enumerate(self.x):
            if self.R is not None:
                x += sent @ self.R.T
            state = self.cell.step(self.states[-1], x)  # every spike resets, kept or not
            self.states.append(state)
            steps.append(self.choose(state.z, state.h > level, None if keys is None else keys[t]))
            sent = steps[-1].spikes()[0] if given is None else given[t]
        joined = {name: np.concatenate([getattr(s, name) for s in steps]) for name in LIST_FIELDS}
        self.lists = kept or SpikeLists.of(joined, self.layer.size)
        traces = {"spikes": "z", "v": "h", **({"i": "i"} if self.layer.neuron.current else {})}
        return {
            "x": self.x,
            **{k: np.stack([getattr(s, v) for s in self.states[1:]]) for k, v in traces.items()},
            **{name: getattr(self.lists, name) for name in LIST_FIELDS},
        }

    def backward(self, arriving: np.ndarray) -> Arrays:
        """``arriving`` is the gradient that the next layer, or the loss, has for every neuron."""
        listed, d_spikes, grad_x = self.lists.listed(), *np.zeros((2, *self.x.shape))
        zero = later = np.zeros(self.x.shape[1:])
        d = Adjoint(zero, zero, zero, zero)
        for t in reversed(range(len(self.x))):
            d_spikes[t] = listed[t] * (arriving[t] + (0 if self.R is None else later @ self.R))
            d = self.cell.inject(d, d_spikes[t], zero, zero)
            later, d = self.cell.step_adjoint(self.states[t], self.states[t + 1], d)
            grad_x[t] = later
        rows = grad_x.reshape(-1, self.layer.size).T
        found = {"d_spikes": d_spikes, "grad_x": grad_x}
        found["grad_weight"] = rows @ self.heard.reshape(-1, self.layer.inputs)
        if "bias" in self.values:
            found["grad_bias"] = rows.sum(1)
        if self.R is not None:
            outer = rows @ delayed(self.lists.spikes(), 1).reshape(-1, self.layer.size)
            found["grad_recurrent"] = outer if self.layer.recurrence == "full" else outer.diagonal()
        return found


def simulate_sparse(
    network: Network,
    sparsity: Sparsity,
    parameters: Mapping[str, Any],
    x: Any,
    d_spikes: Any = None,
    *,
    updates: int = 0,
    kept: Sequence[SpikeLists] | None = None,
) -> list[Arrays]:
    """Run a sparse network in fp64.

    Args:
        x: the input, [T, B, ...] of 0 and 1, or ``SpikeLists``.
        d_spikes: the gradient at the output layer's spikes, [T, B, outputs].
        updates: how far training has gone, for annealing and random survivors.
        kept: each layer's lists, to be used instead of those that the policy would choose.

    Returns:
        For each layer: ``x``, the sum of its synapses and bias; ``spikes``, kept or not; ``v``,
        the compared potential; ``i`` if current-based; and its lists as ``indices``, ``counts``
        and ``dropped``. Given a cotangent, also ``d_spikes``, which is zero for unlisted neurons,
        ``grad_x``, ``grad_weight``, and ``grad_bias`` and ``grad_recurrent`` where they exist.
    """
    layers, values = sparse_layers(network, sparsity), layer_values(network, parameters)
    lists, delay = input_lists(network, sparsity, x, updates), int(sparsity.delay)
    steps, batch = lists.shape[:2]
    shapes = [(steps, batch, layer.size) for layer in layers]
    if kept is not None and [None if one.flaw() else one.shape for one in kept] != shapes:
        raise UsageError(f"kept must be well-formed lists of the shapes {shapes}")
    passes, traces = [], []
    for k, layer in enumerate(layers):
        passes.append(Pass(layer, values[k], delayed(lists.spikes(), delay)))
        level = sparsity.level(updates) if layer.hidden else -math.inf
        keys = sparsity.keys(updates, k, steps, batch)
        traces.append(passes[-1].forward(level, keys, None if kept is None else kept[k]))
        lists = passes[-1].lists
    if d_spikes is not None:
        arriving = cotangent(network, batch, d_spikes).astype(np.float64)
        for one, trace in zip(reversed(passes), reversed(traces)):
            trace.update(one.backward(arriving))
            arriving = delayed(trace["grad_x"] @ one.values["weight"], -delay)
    return traces
