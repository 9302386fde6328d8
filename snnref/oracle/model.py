"""Any model in fp64 or on integers: its step, run forward, and its adjoint, run back."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, Mapping

import numpy as np

from snnref.tracing import integers
from snnref.tracing.eager import Function
from snnref.tracing.graph import ZERO, Node, Rewriter, node, values_only
from snnref.tracing.model import Model, total_at

Array = np.ndarray
Values = Dict[str, Array]


@functools.lru_cache(maxsize=256)
def _functions(model: Model) -> tuple[Callable[..., Values], Callable[..., Values]]:
    """The step, which also gives the margin of its spike, and the adjoint."""
    if model.signature.integer:
        return integers.function(model.step), integers.function({})

    def unneeded(current: Node, rewrite: Rewriter) -> Node | None:
        if current.op in ("spike", "count"):  # the surrogate
            margin, _, *counting = current.args
            operands = (rewrite(margin), ZERO, *map(rewrite, counting))
            return node(current.op, *operands, detail=current.detail)
        return rewrite(current.args[0]) if current.op in ("derived", "stored") else None

    plain, lean = values_only({}), Rewriter(unneeded)
    step = {**model.step, MARGIN: model.firing.args[0]}
    forward, backward = (
        Function({name: lean(plain(graph)) for name, graph in graphs.items()})
        for graphs in (step, model.adjoint)
    )
    return forward, backward


MARGIN = "the margin"


class Cells:
    """A model with its parameters. A state is a dict of arrays that are [B, N]."""

    def __init__(self, model: Model, inputs: Mapping[str, Any], lanes: tuple[int, ...]) -> None:
        names = model.signature
        self.model, self.inputs, self.zero = model, inputs, names.widest("zero", np.zeros(lanes))
        self.forward, self.backward = _functions(model)
        self.parameters = {name: self.given(name) for name in names.parameters}
        for name in names.matrices:
            self.parameters[name] = np.broadcast_to(self.parameters[name], lanes[-1:] * 2)

    def given(self, name: str) -> Array:
        names = self.model.signature
        return names.widest(name, self.inputs.get(name, names.neutral(name)))

    def start(self) -> Values:
        return {k: self.zero + self.given(self.model.start_of(k)) for k in self.model.carried}

    def step(self, last: Values, drives: Mapping[str, Any]) -> Values:
        found = self.forward({**self.parameters, **last, **drives})
        shape = self.zero.shape
        return {k: v if np.shape(v) == shape else v + self.zero for k, v in found.items()}

    def step_adjoint(
        self, last: Values, drives: Mapping[str, Any], later: Values, d: Values
    ) -> Values:
        """The gradient at each leaf, given the next step's and this step's cotangents."""
        totals = {
            total_at(name): self.zero + later.get(name, 0) + d.get(f"d_{name}", 0)
            for name in self.model.differentiable
        }
        return self.backward({**self.parameters, **last, **drives, **totals})


def simulate_model(model: Model, inputs: Mapping[str, Any]) -> Values:
    names = model.signature
    given = names.validate(inputs)
    shape = given["x"].shape
    cells = Cells(model, given, shape[1:])

    def at(step: int, wanted: tuple[str, ...]) -> Values:
        return {name: sequences[name][step] for name in wanted}

    sequences = {k: np.broadcast_to(cells.given(k), shape) for k in names.drives + names.cotangents}
    states = [cells.start()]
    for t in range(shape[0]):
        states.append(cells.step(states[-1], at(t, names.drives)))
    results = {name: np.stack([state[name] for state in states[1:]]) for name in names.traces}
    if not any(name in given for name in names.cotangents):
        return results

    grad = {name: np.zeros(names.shape_of(name, shape)) for name in names.differentiable}
    later: Values = {}
    for t in reversed(range(shape[0])):
        later = cells.step_adjoint(states[t], at(t, names.drives), later, at(t, names.cotangents))
        for name in set(names.drives).intersection(grad):
            grad[name][t] = later[name]
        for name in set(names.parameters).intersection(grad):
            grad[name] += (
                later[name] if name in names.matrices else (cells.zero + later[name]).sum(0)
            )
    for state in set(model.carried).intersection(later):
        grad[model.start_of(state)] += later[state]
    for name, gradient in grad.items():
        scalar = name in given and given[name].ndim == 0
        results[f"grad_{name}"] = np.asarray(gradient.sum() if scalar else gradient)
    return results
