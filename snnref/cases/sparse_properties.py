"""The conditions under which sparse equals dense, and cases that only just meet them.

1. Spikes and potentials are the dense network's if no spike is dropped.
2. Gradients are those of dense BPTT with the surrogate cut off at the second threshold, if no
   entry of either kind is dropped.
3. They are those of plain dense BPTT if every neuron is always listed.

The cases hold small whole numbers, so "equals" means to the bit, in any format and any order.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterator, Sequence

import numpy as np

from snnref.cases.sparse import Recipe, SparseCase, generator_for, make_case
from snnref.judge import Violation
from snnref.oracle.layer import Adjoint, Layer
from snnref.oracle.network_parts import delayed
from snnref.spec import Neuron, Numerics, Unsupported
from snnref.spec.sparse import Sparsity
from snnref.spec.training import Arrays

FORWARD, MASKED, PLAIN = PROPERTIES = (
    "equals dense forward",
    "equals dense with a masked surrogate",
    "equals dense",
)
#: The fields of the neuron that a property's case may change.
ADJUSTED = ("surrogate", "leak", "detach_reset")
_SIZE, _LEVEL, _ATTEMPTS = 32, -1.0, 200


def dense(case: SparseCase, level: float) -> list[Arrays]:
    """The network with no lists. Hidden neurons at or below ``level`` pass no spike gradient."""
    network, delay, heard = case.network, int(case.sparsity.delay), case.x * 1.0
    runs: list[Any] = []
    for k in range(0, len(network.layers), 2):
        spiking: Any = network.layers[k + 1]
        neuron = dataclasses.replace(spiking.neuron, report="pre")
        heard, weight = delayed(heard, delay), case.parameters[f"{k}.weight"]
        x = heard @ weight.T + case.parameters.get(f"{k}.bias", 0.0)
        recurrent = case.parameters.get(f"{k + 1}.recurrent", 0.0)
        cell = Layer(neuron, {"x": x, "recurrent": recurrent, **spiking.constants})
        states = [cell.start()]
        for row in x:
            states.append(cell.step(states[-1], row))
        runs.append((cell, states, heard, weight))
        heard = np.stack([state.z for state in states[1:]])

    results: list[Arrays] = []
    arriving, zero = case.d_spikes.astype(np.float64), np.zeros(())
    for cell, states, heard, weight in reversed(runs):
        z, v = (np.stack([getattr(state, name) for state in states[1:]]) for name in "zh")
        passes = (z > 0) | (v > (level if results else -math.inf))
        grad_x, d = np.empty(v.shape), Adjoint(*np.zeros((4, *v.shape[1:])))
        for t in reversed(range(len(v))):
            d = cell.inject(d, arriving[t], zero, zero)
            grad_x[t], d = cell.step_adjoint(
                states[t], states[t + 1], d._replace(z=d.z * passes[t])
            )
        found = {"spikes": z, "v": v, "grad_x": grad_x, "grad_bias": grad_x.sum((0, 1))}
        found["grad_weight"] = np.einsum("tbn,tbk->nk", grad_x, heard)
        if cell.neuron.recurrence != "none":
            found["grad_recurrent"] = cell.grad["recurrent"]
        results.insert(0, found)
        arriving = delayed(grad_x @ weight, -delay)
    return results


def expected_of(name: str, case: SparseCase) -> list[Arrays]:
    """What a property demands of a case that meets its condition."""
    layers = dense(case, case.sparsity.second_threshold)
    return [{k: one[k] for k in ("spikes", "v")} for one in layers] if name == FORWARD else layers


def property_case(
    name: str, neuron: Neuron, numerics: Numerics, seed: int = 0, delay: bool = False
) -> tuple[SparseCase, list[Arrays]]:
    """A case whose lists are as short as the condition allows, and what it must give.

    The surrogate is straight-through, which is exact. Only a detached reset has a masked surrogate
    for its dense counterpart, so the second property detaches it.
    """
    neuron = dataclasses.replace(neuron, surrogate="straight_through", leak="product")
    if name == MASKED and neuron.detach_reset is False:
        neuron = dataclasses.replace(neuron, detach_reset=True)
    level, generator = -math.inf if name == PLAIN else _LEVEL, generator_for(name, seed)
    recipe = Recipe(Sparsity(1.0, level, delay=delay), (16, _SIZE, _SIZE, 6), 4 + 2 * delay, 2)
    limit = min(2.0**numerics.format.precision, 2.0**11) / 8  # leaves room for partial sums
    for _ in range(_ATTEMPTS):
        case = make_case(dataclasses.replace(recipe, whole=True), neuron, numerics, generator)
        expected = dense(case, level)
        due = [(k["spikes"] > 0) | ((k["v"] > level) & (name != FORWARD)) for k in expected[:-1]]
        capacity = max(int(members.sum(2).max()) for members in due)
        capacity += capacity % 2
        exact = all(abs(array).max() < limit for layer in expected for array in layer.values())
        lively = all(array.any() for layer in expected for array in layer.values())
        cut = not np.array_equal(expected[0]["grad_x"], dense(case, -math.inf)[0]["grad_x"])
        if exact and lively and (name == PLAIN or (cut and capacity < _SIZE)):
            sparsity = dataclasses.replace(case.sparsity, max_activity=capacity / _SIZE)
            return case._replace(sparsity=sparsity), expected_of(name, case)
    raise Unsupported(f"no exact case of this neuron fits {numerics.storage}")


def differences(
    found: Sequence[Arrays], expected: Sequence[Arrays], what: str
) -> Iterator[Violation]:
    """The first unequal element of each expected array. ``what`` says where those came from."""
    for k, (ours, theirs) in enumerate(zip(found, expected)):
        for name, wanted in theirs.items():
            array = np.asarray(ours[name])
            for at in map(tuple, np.argwhere(array != wanted)[:1].tolist()):
                value, right = float(array[at]), float(wanted[at])
                detail = f"at {list(at)} is {value:.9g}, but {what} has {right:.9g}"
                yield Violation("exact", f"layer {k} {name}", at, value, right, right, detail)
