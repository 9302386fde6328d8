"""The replay of an integer model: each step must equal what follows from the step before."""

from __future__ import annotations

import functools
import math
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from snnref.judge.ball import Array
from snnref.judge.integer import Integers, Whole, given
from snnref.judge.plan import now
from snnref.judge.verdict import Coverage, Judgement, Violation
from snnref.spec import UsageError
from snnref.tracing import graph
from snnref.tracing.graph import Node, constant, leaf, node
from snnref.tracing.model import Model
from snnref.tracing.spelling import spelt

#: Elements in one window of a replay.
_WINDOW = 1 << 15


@functools.lru_cache(maxsize=512)
def _predictions(model: Model) -> dict[str, Node]:
    """A state is predicted from the recorded spike, so that a wrong spike is blamed alone."""
    recorded = graph.replacing({model.step["spikes"]: leaf(now("spikes"))})
    return {k: output if k == "spikes" else recorded(output) for k, output in model.step.items()}


@functools.lru_cache(maxsize=512)
def rails(model: Model) -> dict[str, Node]:
    """For each limit in the step, by its name, the condition that a value has run past it."""
    found: dict[str, Node] = {}

    def add(words: str, larger: Node, smaller: Node) -> None:
        found[words if words not in found else f"{words} (another)"] = node(
            "above", larger - smaller, detail="gt"
        )

    for each in graph.ordered(model.step.values()):
        if each.op in ("saturate", "wrap") and each.detail < 64:
            edge = 1 << each.detail - 1
            add(f"the top of {spelt(each)}", each.args[0], constant(edge - 1))
            add(f"the bottom of {spelt(each)}", constant(-edge), each.args[0])
        elif each.op == "maximum" and sum(bool(arg.leaves) for arg in each.args) == 1:
            value, limit = sorted(each.args, key=lambda arg: not arg.leaves)
            add(f"the limit of {spelt(-each if value.op == 'neg' else each)}", limit, value)
    return found


def _as_int64(values: Array) -> tuple[Array, Any]:
    """The values, and where they are no whole number that int64 holds."""
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64, copy=False), False
    if values.dtype.kind == "u":
        return values.astype(np.int64), values > np.uint64(2**63 - 1)
    real = values.astype(np.float64)
    whole = (real == np.rint(real)) & (abs(real) < 2.0**53)  # beyond that, digits may be lost
    return np.where(whole, real, 0).astype(np.int64), ~whole


def windows(
    model: Model, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> Iterator[tuple[slice, Integers]]:
    """Stretches of steps, each with its values. States that were not recorded are carried along."""
    names, shape = model.signature, inputs["x"].shape
    predicted = _predictions(model)

    def spread(name: str) -> Whole:
        found = given(inputs[name] if name in inputs else int(names.neutral(name)))
        return found._replace(n=np.broadcast_to(found.n, names.shape_of(name, shape)))

    values = Integers({name: spread(name) for name in names.parameters}, shape[2])
    last = {name: spread(model.start_of(name)).n for name in model.carried}
    drives = {name: spread(name) for name in names.drives}
    hidden = [name for name in model.carried if name not in outputs]
    length = 1 if hidden else max(_WINDOW // (shape[1] * shape[2]), 1)
    for first in range(0, shape[0], length):
        steps = slice(first, min(first + length, shape[0]))
        recorded = {name: _as_int64(array[steps])[0] for name, array in outputs.items()}
        leaves = {name: drive._replace(n=drive.n[steps]) for name, drive in drives.items()}
        leaves[now("spikes")] = given(recorded["spikes"])
        for name, before in last.items():
            later = [recorded[name][:-1]] if length > 1 else []
            leaves[name] = given(np.concatenate([before[None], *later]))
        values = values.changed(leaves)
        yield steps, values
        for name in last:
            state = values.value(predicted[name]).n if name in hidden else recorded[name]
            last[name] = np.broadcast_to(state, recorded["spikes"].shape)[-1]


def expected(
    model: Model, inputs: Mapping[str, Array], outputs: Mapping[str, Array], name: str
) -> Array:
    """What one output should be at each step, given the recorded step before it."""
    found = np.zeros(inputs["x"].shape, np.int64)
    with np.errstate(all="ignore"):
        for steps, values in windows(model, inputs, outputs):
            found[steps] = values.value(_predictions(model)[name]).n
    return found


def judge_integers(
    model: Model,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
    order: Sequence[str],
    impatient: bool,
) -> Judgement:
    """``order`` has causes before their effects. An ``impatient`` judge stops at a violation.

    Raises:
        UsageError: if a step that follows from right steps has no value in int64.
    """
    coverage = {name: Coverage(elements=array.size) for name, array in outputs.items()}
    first: dict[str, Violation] = {}
    unreached = {} if impatient else dict(rails(model))
    for steps, values in windows(model, inputs, outputs):
        shape, void = outputs["spikes"][steps].shape, False
        found = {name: values.value(output) for name, output in _predictions(model).items()}
        for where in (each.void for each in found.values() if each.void is not None):
            void = void | np.broadcast_to(where, shape)
        for name in (name for name in order if name in outputs):
            right = np.broadcast_to(found[name].n, shape)
            numbers, strange = _as_int64(outputs[name][steps])
            wrong = ((numbers != right) | strange) & np.logical_not(void)
            _count(coverage[name], right, wrong, void)
            if name not in first and wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                value = outputs[name][steps][at]
                value = float(value) if np.broadcast_to(strange, shape)[at] else int(numbers[at])
                index = (steps.start + at[0], *at[1:])
                first[name] = Violation("exact", name, index, value, int(right[at]), int(right[at]))
        if np.any(void):
            _refuse_unless_wrong_before(model, values, steps, void, first)
        if first and impatient:
            break
        coverage["spikes"].ties += 0 if impatient else _ties(model, values, shape)
        for words, past in list(unreached.items()):
            if values.value(past).n.any():
                del unreached[words]
    violations = [first[name] for name in order if name in first]
    return Judgement(
        tuple(sorted(violations, key=Violation.order)),
        coverage,
        throughout=frozenset(outputs),
        unbiased=frozenset(outputs),
        rails=frozenset(rails(model)).difference(unreached),
    )


def _count(coverage: Coverage, right: Array, wrong: Array, void: Any) -> None:
    unjudged, nonzero = int(np.count_nonzero(void)), int(np.count_nonzero(right))
    coverage.exact += right.size - unjudged
    coverage.overflowed += unjudged
    coverage.informative += nonzero
    coverage.sharp += nonzero
    coverage.violations += int(np.count_nonzero(wrong))
    coverage.worst = math.inf if coverage.violations else 0.0


def _refuse_unless_wrong_before(
    model: Model, values: Integers, steps: slice, void: Any, first: dict[str, Violation]
) -> None:
    """What follows from a backend's own wrong step is no fault of the model's."""
    at = tuple(np.argwhere(void)[0].tolist())
    step = steps.start + at[0]
    if any(violation.index[0] < step for violation in first.values()):
        return
    spikes = values.value(model.step["spikes"])
    recorded = values.leaves[now("spikes")].n[at]
    if spikes.void is None and np.broadcast_to(spikes.n, void.shape)[at] != recorded:
        right = int(np.broadcast_to(spikes.n, void.shape)[at])
        first["spikes"] = Violation("exact", "spikes", (step, *at[1:]), int(recorded), right, right)
        return
    causes = [why for why, where in values.causes if np.broadcast_to(where, void.shape)[at]]
    held = ", ".join(
        f"{name} = {np.broadcast_to(value.n, void.shape)[at]}"
        for name, value in values.leaves.items()
        if name not in (now("spikes"), *model.signature.matrices)
    )
    raise UsageError(
        f"{model.name} has no value at step {step}: {(causes or [values.causes[0][0]])[0]} "
        f"where {held}. Narrow the ranges, or limit the value with saturate or wrap"
    )


@functools.lru_cache(maxsize=512)
def _other_tie(model: Model) -> Node:
    if not any(n.op in ("spike", "count") for n in graph.ordered([model.step["spikes"]])):
        return model.step["spikes"]  # an edit of the diagnosis has taken the spike out
    firing = model.firing
    other = node(firing.op, *firing.args, detail="gt" if firing.detail == "ge" else "ge")
    return graph.replacing({firing: other})(model.step["spikes"])


def _ties(model: Model, values: Integers, shape: tuple[int, ...]) -> int:
    """How many spikes the other tie rule would change."""
    differ = values.value(_other_tie(model)).n != values.value(model.step["spikes"]).n
    return int(np.count_nonzero(np.broadcast_to(differ, shape)))
