"""Making a failing case small enough to work through by hand."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterator

import numpy as np

from snnref.cases.case import Array, Case, Setup
from snnref.judge import Violation
from snnref.spec import vocabulary as names

#: The most runs of the backend that shrinking may cost.
ATTEMPTS = 120
_AXES = ("step", "sample", "neuron")


def cut(arrays: dict[str, Array], axis: int, part: slice) -> dict[str, Array]:
    """Slice inputs or outputs along the steps (0), samples (1) or neurons (2) of x."""
    result = {}
    for name, array in arrays.items():
        if name.endswith("recurrent") and array.ndim == 2:
            array = array[part, part] if axis == 2 else array
        elif array.ndim >= 3 - axis:
            array = array[(slice(None),) * (array.ndim - 3 + axis) + (part,)]
        result[name] = array
    return result


def shrink(
    setup: Setup, case: Case, violation: Violation, attempt: Callable[[Case], Violation | None]
) -> Case:
    """Keep each simplification under which ``attempt`` still finds the same kind of violation."""
    kind = (violation.output, violation.rule == "contract")
    left, improved = ATTEMPTS, violation.rule != "bias"  # a bias needs every sample that it has
    tried: set[str] = set()
    while improved and left:
        improved = False
        for label, smaller in _simplifications(setup, case, violation):
            if label in tried or not left:
                continue
            tried.add(label)
            left -= 1
            found = attempt(smaller)
            if found is not None and (found.output, found.rule == "contract") == kind:
                case, violation, improved = smaller, found, True
                break
    return case


def _simplifications(setup: Setup, case: Case, violation: Violation) -> Iterator[tuple[str, Case]]:
    """Labelled candidates, the boldest first. A label is tried once."""
    if case.chunks:
        yield "whole", dataclasses.replace(case, chunks=())
    for axis in (1, 0) if setup.neurons else (2, 1, 0):
        length, at = case.shape[axis], violation.place.get(_AXES[axis], 0)
        spans = [(at, at + 1), (0, at + 1), (at, length), (max(at - 1, 0), min(at + 2, length))]
        spans += [(0, length // 2), (length // 2, length), (0, length - length // 4)]
        for first, end in [*spans, (0, length - 1), (1, length)]:
            if 0 < end - first < length:
                inputs = cut(dict(case.inputs), axis, slice(first, end))
                chunks = _cut_chunks(case.chunks, first, end) if axis == 0 else case.chunks
                yield f"{axis} {length} {first} {end}", Case(case.name, inputs, chunks)

    def changed(values: dict[str, Array | float]) -> Case:
        inputs = setup.complete({**case.inputs, **values}, case.shape)
        return Case(case.name, inputs, case.chunks)

    free = {
        name: case.inputs[name].astype(np.float64) for name in case.inputs if setup.varies(name)
    }
    started = any(free[name].any() for name in names.STATE if name in free)
    if started:  # all at once, so that the state stays one that the neuron can reach
        yield "rest", changed(dict.fromkeys(names.STATE, 0.0))
    for name, values in free.items():
        if name in names.STATE or (started and name in ("threshold", "v_reset")):
            continue
        plain = 0.5 if name in names.DECAYS else names.neutral(name)
        for step in (0, 2, 16):
            simple = np.round(values * step) / step if step else np.full(values.shape, plain)
            if (simple == values).all():
                break
            if name != "threshold" or (simple > 0).all():
                yield f"{name} {step}", changed({name: simple})


def _cut_chunks(chunks: tuple[int, ...], first: int, end: int) -> tuple[int, ...]:
    edges = np.unique(np.clip(np.cumsum([0, *chunks]), first, end))
    return tuple(np.diff(edges).tolist()) if len(edges) > 2 else ()
