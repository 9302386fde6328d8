"""Making a failing case small enough to work through by hand."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterator, Sequence

import numpy as np

from snnref.cases.case import Array, Case, Setup
from snnref.judge import Violation

#: The most runs of the backend that shrinking may cost.
ATTEMPTS = 120
_AXES = ("step", "sample", "neuron")


def cut(
    arrays: dict[str, Array], axis: int, part: slice, matrices: Sequence[str] = ("recurrent",)
) -> dict[str, Array]:
    """Slice inputs or outputs along the steps (0), samples (1) or neurons (2) of x."""
    result = {}
    for name, array in arrays.items():
        if name.replace("grad_", "", 1) in matrices and array.ndim == 2:
            array = array[part, part] if axis == 2 else array
        elif array.ndim >= 3 - axis:
            array = array[(slice(None),) * (array.ndim - 3 + axis) + (part,)]
        result[name] = array
    return result


def shrink(
    setup: Setup,
    case: Case,
    violation: Violation,
    attempt: Callable[[Case], Violation | None],
    attempts: int = ATTEMPTS,
) -> Case:
    """Keep each simplification under which ``attempt`` still finds the same kind of violation."""
    kind = (violation.output, violation.rule == "contract")
    left, improved = attempts, violation.rule != "bias"  # a bias needs every sample that it has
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
    names, accepts = setup.names, setup.accepts
    case = dataclasses.replace(case, bias_test=False)
    for field, plain in (("chunks", ()), ("again", False), ("memory", "contiguous")):
        if getattr(case, field) != plain:
            yield field, dataclasses.replace(case, **{field: plain})  # type: ignore[arg-type]
    for axis in (2, 1, 0):
        length, at = case.shape[axis], violation.place.get(_AXES[axis], 0)
        spans = [(at, at + 1), (0, at + 1), (at, length), (max(at - 1, 0), min(at + 2, length))]
        spans += [(0, length // 2), (length // 2, length), (0, length - length // 4)]
        unit = accepts.multiples[axis]
        for first, end in [*spans, (0, length - unit), (unit, length)]:
            first, end = first // unit * unit, -(-end // unit) * unit
            if 0 < end - first < length and accepts.takes(axis, end - first):
                inputs = cut(dict(case.inputs), axis, slice(first, end), names.matrices)
                chunks = _cut_chunks(case.chunks, first, end) if axis == 0 else case.chunks
                smaller = dataclasses.replace(case, inputs=inputs, chunks=chunks)
                yield f"{axis} {length} {first} {end}", smaller

    def changed(values: dict[str, Array | float]) -> Case:
        inputs = setup.complete({**case.inputs, **values}, case.shape)
        return dataclasses.replace(case, inputs=inputs)

    def is_allowed(name: str, values: Array | float) -> bool:
        low, high = setup.range_of(name)
        return bool(np.all((low <= values) & (values <= high)))

    free = {k: names.widest(k, case.inputs[k]) for k in case.inputs if setup.varies(k)}
    starts = [name for name in names.starts if name in free]
    started = any(free[name].any() for name in starts)
    # All at once, so that the state stays one that the neuron can reach.
    if started and all(is_allowed(name, 0.0) for name in starts):
        yield "rest", changed(dict.fromkeys(starts, 0.0))
    for name, values in free.items():
        if name in starts or (started and name in names.parameters):
            continue
        if names.integer:
            least = min(
                max(int(names.neutral(name)), setup.range_of(name)[0]), setup.range_of(name)[1]
            )
            if (values != least).any():
                yield f"{name} least", changed({name: least})
            continue
        required = name in names.parameters and name not in names.defaults
        plain_value = (0.5 if is_allowed(name, 0.5) else 1.0) if required else names.neutral(name)
        for step in (0, 2, 16):
            simple = np.round(values * step) / step if step else np.full(values.shape, plain_value)
            if (simple == values).all():
                break
            if is_allowed(name, simple):
                yield f"{name} {step}", changed({name: simple})


def _cut_chunks(chunks: tuple[int, ...], first: int, end: int) -> tuple[int, ...]:
    edges = np.unique(np.clip(np.cumsum([0, *chunks]), first, end))
    return tuple(np.diff(edges).tolist()) if len(edges) > 2 else ()
