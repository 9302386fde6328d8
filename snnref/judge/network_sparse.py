"""Judging a sparse network, a layer at a time, with the kept sets taken from the backend.

Given those sets a layer is a product, a dense layer of neurons and a mask. The products are held
to the bounds of a dot product in any order, and the neurons go to :func:`snnref.judge_trace`.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from snnref.judge import Judgement, Violation, judge_trace
from snnref.judge.arithmetic import Ball, Matrix, Rounded, Terms
from snnref.judge.compare import Scorer
from snnref.judge.network_lists import judge_lists
from snnref.judge.verdict import Coverage
from snnref.oracle.sparse import delayed, feedback_matrix, layer_values
from snnref.spec import Numerics, UsageError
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

_BACKWARD = ("d_spikes", "grad_x", "grad_weight", "grad_bias", "grad_recurrent")
#: The name under which a scorer knows the axes of an array of each rank.
_LIKE = {3: "v", 2: "grad_recurrent", 1: "grad_bias"}


class _Layer:
    """One layer's trace, and what has been found in it."""

    def __init__(self, index: int, layer: SparseLayer, values: Arrays, rounded: Rounded) -> None:
        self.index, self.layer, self.values, self.rounded = index, layer, values, rounded
        self.R = feedback_matrix(layer, values)
        self.trace: Arrays = {}
        self.violations: list[Violation] = []
        self.outputs: dict[str, Coverage] = {}

    def read(self, trace: Any, shape: tuple[int, ...], backward: bool) -> Iterator[Violation]:
        """Take the trace in, and yield whatever keeps it from being judged."""
        layer = self.layer
        sequences = ["x", "spikes", "v", *["i"] * layer.neuron.current, *_BACKWARD[: 2 * backward]]
        shapes = dict.fromkeys(sequences, (*shape, layer.size))
        shapes.update(zip(LIST_FIELDS, ((*shape, n) for n in (layer.capacity, 2, 2))))
        shapes.update({f"grad_{k}": array.shape for k, array in self.values.items() if backward})
        if not isinstance(trace, Mapping):
            yield Violation("contract", "trace", detail=f"is {type(trace).__name__}, not a dict")
            return
        for name in sorted({*shapes} ^ {*trace}, key=str):
            detail = "is missing" if name in shapes else "is no output of this layer"
            yield Violation("contract", str(name), detail=detail)
            return
        self.trace = {name: np.asarray(trace[name]) for name in shapes}
        for name, array in self.trace.items():
            if array.shape != shapes[name] or array.dtype.kind not in "biufV":
                detail = f"is {array.dtype} {list(array.shape)}, not numbers {list(shapes[name])}"
                yield Violation("contract", name, detail=detail)
                return
        self.lists = SpikeLists.of(self.trace, layer.size)
        flaw = self.lists.flaw()
        if flaw:
            yield Violation("list", flaw[0], detail=flaw[1])

    def compare(self, name: str, allowed: Ball) -> None:
        array = self.trace[name]
        like = _LIKE[array.ndim]
        scorer = Scorer({like: array}, self.rounded.numerics, ())
        scorer.value(like, tuple(slice(0, n) for n in array.shape), allowed)
        self.outputs[name] = scorer.coverage[like]
        self.violations += [_renamed(found, name) for found in scorer.first.values()]

    def _dot(self, vector: Ball, matrix: np.ndarray, binary: bool = False) -> Terms:
        return self.rounded.dot(vector, Matrix(self.rounded.given(matrix)), binary)

    def adjoint(self, steps: int) -> Ball:
        """``grad_x``, moved ``steps`` earlier. A backend may have used a wider copy."""
        return self.rounded.recorded(delayed(self.trace["grad_x"].astype(np.float64), -steps))

    def forward(self, heard: np.ndarray, level: float, survivors: str) -> None:
        self.heard, self.fed_back = heard * 1.0, delayed(self.lists.spikes(), 1) * 1.0
        terms = self._dot(Ball(self.heard), self.values["weight"].T, binary=True)
        if "bias" in self.values:
            terms.append(self.rounded.given(np.broadcast_to(self.values["bias"], self.lists.shape)))
        if self.R is not None:
            terms += self._dot(Ball(self.fed_back), self.R.T, binary=True)
        self.compare("x", self.rounded.sum(terms))
        self._neurons()
        fired, v = self.trace["spikes"] > 0, self.trace["v"]
        self.violations += judge_lists(self.lists, fired, v, level, survivors)
        self.outputs["indices"] = Coverage(elements=fired.size, exact=fired.size)

    def _neurons(self) -> None:
        names = [n for n in ("x", "d_spikes", "spikes", "v", "i", "grad_x") if n in self.trace]
        trace: Arrays = {name: self.trace[name] for name in names}
        for given, follow in (("d_spikes", ["grad_x"]), ("x", ["spikes", "v", "i"])):
            if given in trace and not np.isfinite(trace[given]).all():  # its own bound judges that
                del trace[given]
                for name in set(follow).intersection(trace):
                    size = trace.pop(name).size
                    self.outputs[name] = Coverage(elements=size, overflowed=size)
        if "x" in trace:
            found = judge_trace(
                self.layer.neuron, {**trace, **self.layer.spiking.constants}, self.rounded.numerics
            )
            self.violations += [_renamed(one, one.output) for one in found.violations]
            self.outputs.update(found.outputs)

    def sent_back(self, delay: int) -> Terms:
        return self._dot(self.adjoint(delay), self.values["weight"])

    def backward(self, arriving: Terms) -> None:
        if self.R is not None:
            arriving = arriving + self._dot(self.adjoint(1), self.R)
        total, listed = self.rounded.sum(arriving), self.lists.listed()
        self.compare("d_spikes", Ball(*(np.where(listed, a, 0) for a in (total.c, total.radius))))

        adjoint, size = self.adjoint(0), self.layer.size
        rows = Matrix(Ball(adjoint.c.reshape(-1, size), adjoint.radius.reshape(-1, size)))
        ones = np.ones((*listed.shape[:2], 1))
        sources = {"weight": self.heard, "bias": ones, "recurrent": self.fed_back}
        for kind, value in self.values.items():
            spikes = sources[kind].reshape(len(rows.size), -1).T
            sums = self.rounded.sum(self.rounded.dot(Ball(spikes), rows, binary=True))
            diagonal = kind == "recurrent" and value.ndim == 1
            ends = (a.diagonal() if diagonal else a.T for a in (sums.c, sums.radius))
            self.compare(f"grad_{kind}", Ball(*(a.reshape(value.shape) for a in ends)))


def _renamed(violation: Violation, name: str) -> Violation:
    detail = violation.detail or str(violation)[len(violation.output) + 1 :]
    return dataclasses.replace(violation, output=name, detail=detail)


def _judgement(layers: Sequence[_Layer]) -> Judgement:
    """Causes come before their effects: forward through the layers, and then back."""

    def named(layer: _Layer, backward: bool) -> list[Violation]:
        found = [one for one in layer.violations if (one.output in _BACKWARD) == backward]
        found.sort(key=lambda one: _BACKWARD.index(one.output) if backward else 0)
        return [_renamed(one, f"layer {layer.index} {one.output}") for one in found]

    violations = [one for layer in layers for one in named(layer, False)]
    violations += [one for layer in reversed(layers) for one in named(layer, True)]
    outputs = {f"layer {k.index} {name}": seen for k in layers for name, seen in k.outputs.items()}
    return Judgement(tuple(violations), outputs)


def judge_sparse(
    network: Network,
    sparsity: Sparsity,
    parameters: Mapping[str, Any],
    x: Any,
    d_spikes: Any,
    traces: Sequence[Mapping[str, Any]],
    numerics: str | Numerics = "fp32",
    *,
    updates: int = 0,
) -> Judgement:
    """Ask whether ``traces`` is a legal result of :func:`simulate_sparse` on the same arguments.

    ``x``, ``d_spikes`` and ``v`` in a trace must be the very values that the neurons and the lists
    were made from, not roundings of wider ones. With ``d_spikes=None`` there is no backward pass.
    """
    rounded, lists = Rounded(Numerics.named(numerics)), input_lists(network, sparsity, x, updates)
    arguments = (network, sparsity, parameters, lists, traces, rounded, updates)
    if d_spikes is None:
        return replay(*arguments, None)
    d_spikes = cotangent(network, lists.shape[1], d_spikes)
    if not np.isfinite(d_spikes).all():
        raise UsageError("d_spikes holds NaN or infinity")
    return replay(*arguments, lambda spikes: rounded.given(d_spikes))


def replay(
    network: Network,
    sparsity: Sparsity,
    parameters: Mapping[str, Any],
    lists: SpikeLists,
    traces: Sequence[Mapping[str, Any]],
    rounded: Rounded,
    updates: int,
    seed: Callable[[np.ndarray], Ball] | None,
) -> Judgement:
    """``seed`` gives the allowed gradient at the output layer, from that layer's spikes."""
    pairs = zip(sparse_layers(network, sparsity), layer_values(network, parameters))
    layers, delay = [_Layer(k, *pair, rounded) for k, pair in enumerate(pairs)], int(sparsity.delay)
    for name, array in parameters.items():
        if not np.isfinite(array).all():
            raise UsageError(f"{name} holds NaN or infinity")
    if not isinstance(traces, (list, tuple)) or len(traces) != len(layers):
        detail = f"the result must be a list of {len(layers)} dicts, one for each layer"
        return Judgement((Violation("contract", detail=detail),))
    for layer, trace in zip(layers, traces):
        layer.violations += layer.read(trace, lists.shape[:2], seed is not None)
    if any(layer.violations for layer in layers):
        return _judgement(layers)

    with np.errstate(all="ignore"):
        for layer in layers:
            level = sparsity.level(updates) if layer.layer.hidden else -math.inf
            layer.forward(delayed(lists.spikes(), delay), level, sparsity.survivors)
            lists = layer.lists
        if seed is not None:
            arriving = [seed(layers[-1].trace["spikes"].astype(np.float64))]
            for layer in reversed(layers):
                layer.backward(arriving)
                arriving = layer.sent_back(delay) if layer.index else []
    return _judgement(layers)
