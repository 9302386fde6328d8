"""Cases for a single sparse kernel, made to fit its sizes and its fixed parameters."""

from __future__ import annotations

import zlib
from typing import Any, Dict, Mapping

import numpy as np

from snnref.spec import Numerics, UsageError
from snnref.spec.network import whole
from snnref.spec.sparse_kernel import AXES, PARAMETERS, SIZES, SparseKernel, arguments_of
from snnref.spec.vocabulary import neutral

Case = Dict[str, Any]

#: The sizes of each fixed case, in the order of ``SIZES``.
HARD = {
    "small": (8, 4, 6, 3, 2, 2, 0),
    "single": (4, 1, 1, 1, 1, 1, 0),
    "odd": (7, 13, 29, 5, 3, 5, 11),
    "roomy": (8, 6, 12, 12, 2, 3, 6),
    "crowded": (16, 64, 40, 4, 6, 8, 64),
    "long lists": (6, 8, 700, 400, 7, 60, 300),
    "wide": (6, 300, 48, 32, 40, 4, 1),
}
_LARGEST_DRAWN = (12, 40, 80, 24, 6, 8, 50)
_RANGES = {"gain": (0.25, 4), "bias": (-1, 1), "v_reset": (-0.5, 0.25), "threshold": (0.5, 2)}


def _fit(
    kernel: SparseKernel, start: Any, pins: Mapping[str, Any], multiple_of: Mapping[str, int]
) -> dict[str, int]:
    """The sizes, with ``universe``: how many neurons a list's indices run over."""
    sizes = dict(zip(SIZES, map(int, start)))
    sizes["first"] *= "first" in kernel.takes
    for name, step in multiple_of.items():
        sizes[name] = -(-sizes[name] // step) * step
    fixed = {**kernel.sizes, **{name: pins[name] for name in SIZES if name in pins}}
    for name, value in sorted(fixed.items(), key=lambda item: callable(item[1])):
        if callable(value):
            value = value(**{size: sizes[size] for size in arguments_of(value, SIZES)})
        sizes[name] = whole(name, value, 0 if name == "first" else 1)
    if "part_indices" in kernel.takes:
        sizes["neurons"] = sizes["parts"] * sizes["part_capacity"]
    if "part_indices" in kernel.gives:  # any part may get any neuron, so none must overflow
        if "part_capacity" in fixed:
            sizes["neurons"] = min(sizes["neurons"], sizes["part_capacity"])
        else:
            sizes["part_capacity"] = sizes["neurons"]
    axis = "inputs" if {"weights", "grad_weights"} & (kernel.takes | kernel.gives) else "neurons"
    # A vertex that is told its first neuron must pass over the other neurons in a list.
    beyond = 2 * sizes["first"] if axis == "neurons" else 0
    if "capacity" not in fixed and "indices" in kernel.takes:
        step = multiple_of.get("capacity", 1)
        sizes["capacity"] = min(sizes["capacity"], max((sizes[axis] + beyond) // step, 1) * step)
    if "indices" in kernel.takes and sizes[axis] + beyond < sizes["capacity"]:
        if axis in fixed:
            raise UsageError(f"a list of {sizes['capacity']} needs as many {axis}")
        step = multiple_of.get(axis, 1)
        sizes[axis] = -(-sizes["capacity"] // step) * step
    return {**sizes, "universe": sizes[axis] + beyond, "ends": 2}


def _parameters(
    kernel: SparseKernel, pins: Mapping[str, Any], size: int, numerics: Numerics, random: Any
) -> Case:
    """A parameter that the kernel takes is stored; one that it holds as a constant is not."""
    values: Case = {}
    for name in sorted(PARAMETERS, key=lambda name: (name == "level", callable(pins.get(name)))):
        value = pins.get(name, neutral(name))
        if callable(value):
            value = value(**{other: values[other] for other in arguments_of(value, values)})
        elif name in kernel.takes and name not in pins:
            count = 1 if name in kernel.scalars else size
            value = random.uniform(*_RANGES.get(name, (0, 1)), count)
            if name == "level":
                top = values["threshold"].min() if count == 1 else values["threshold"]
                value = top - abs(top) * value / 2
        try:
            value = np.broadcast_to(np.asarray(value, np.float64), size)
        except (TypeError, ValueError):
            raise UsageError(f"{name} is a number or a function, not {pins[name]!r}") from None
        if not np.isfinite(value).all():
            raise UsageError(f"{name} is not finite")
        stored = value.astype(numerics.dtype) if name in kernel.takes else value
        values[name] = stored.astype(np.float64)
    return values


def _potentials(case: Case, derived: set[str], numerics: Numerics, random: Any) -> np.ndarray:
    """Around both thresholds and on them. In one sample no neuron fires, and in one all do."""
    shape, threshold, level = (case["batch"], case["neurons"]), case["threshold"], case["level"]
    scale, chance = np.maximum(abs(threshold), 2.0**-6), random.random((shape[0], 1))
    under = np.where(random.random(shape) < 0.5, 0.1, 1.5) * random.random(shape)
    v = threshold + scale * np.where(random.random(shape) < chance, random.random(shape), -under)
    ties = random.integers(0, 10, shape)
    v = np.where(ties == 0, threshold, np.where(ties == 1, level, v))
    if shape[0] > 2:
        silent, busy = random.permutation(shape[0])[:2]
        v[silent], v[busy] = np.minimum(threshold, level) - scale, threshold + scale
    v = v.astype(numerics.dtype).astype(np.float64)
    for name in ("threshold", "level"):  # a kernel may round a constant, and so move a tie
        edge = case[name]
        inexact = (edge.astype(numerics.dtype) != edge) | (name in derived)
        v = np.where(inexact & (abs(v - edge) < abs(edge) / 64), -np.ceil(2 * scale), v)
    return v


def _lists(case: Case, kernel: SparseKernel, random: Any) -> Case:
    """Lists in no order. Their spare slots hold other valid indices, which must not be read."""
    batch, capacity = case["batch"], case["capacity"]
    ends = np.sort(random.integers(0, capacity + 1, (batch, 2)))
    if batch > 2:
        ends[random.permutation(batch)[:2]] = [[0], [capacity]]
    told = kernel.takes & {"count", "listed", "counts"}
    if not told:
        ends[:] = capacity
    elif told in ({"count"}, {"listed"}):
        ends[:, 0] = ends[:, 1]
    indices = random.random((batch, case["universe"])).argsort(1)[:, :capacity]
    return {"indices": indices, "counts": ends, "count": ends[:, 0], "listed": ends[:, 1]}


def _parts(case: Case) -> Case:
    """The lists that runs of neighbours have made of their own spikes."""
    parts: Case = {}
    shape = (case["batch"], case["parts"], case["part_capacity"])
    starts = case["part_capacity"] * np.arange(case["parts"])[:, None] + case["first"]
    for name, marks in (("part", case["spikes"]), ("part_near", case["near"])):
        parts[f"{name}_indices"] = (-marks.reshape(shape)).argsort(2, kind="stable") + starts
        parts[f"{name}_counts"] = marks.reshape(shape).sum(2)
    return parts


def kernel_case(
    name: str,
    kernel: SparseKernel,
    numerics: Numerics,
    pins: Mapping[str, Any],
    multiple_of: Mapping[str, int],
    seed: int,
) -> Case:
    """The sizes and arrays of a case of ``HARD``, or of one that is drawn from its name."""
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    start = HARD.get(name) or random.integers(1, np.add(_LARGEST_DRAWN, 1))
    case: Case = _fit(kernel, start, pins, multiple_of)
    case.update(_parameters(kernel, pins, case["neurons"], numerics, random))
    derived = {name for name, value in pins.items() if callable(value)} - kernel.takes
    case["v"], case["v0"] = (_potentials(case, derived, numerics, random) for _ in range(2))
    case["spikes"] = (case["v"] > case["threshold"]) * 1
    case["near"] = (case["v"] > case["level"]) * (1 - case["spikes"])
    case["spikes0"] = random.integers(0, 2, case["v"].shape)
    for array in ("weights", "i0", "d_x", "d_spikes", "d_slots", *(f"+{s}" for s in kernel.added)):
        shape = [case[axis] for axis in AXES[array.lstrip("+")]]
        values = random.normal(size=shape) * 2.0 ** random.integers(-3, 2, shape)
        case[array] = values.astype(numerics.dtype).astype(np.float64)
    if name == "long lists":  # with no cancellation, a narrow accumulator shows
        case["weights"] = abs(case["weights"])
    if "indices" in kernel.takes:
        case.update(_lists(case, kernel, random))
    if "part_indices" in kernel.takes:
        case.update(_parts(case))
    return case
