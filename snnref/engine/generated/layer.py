"""Running a layer of any model: laying its arrays out for a plan, and collecting the results."""

from __future__ import annotations

import functools

import numpy as np

from snnref.engine.generated.plan import Plan, Request
from snnref.engine.jit import memory
from snnref.engine.layer_plan import STAGGER, THREADED_FROM, in_panels
from snnref.spec import Numerics
from snnref.tracing.model import Model

_plan = functools.lru_cache(maxsize=16)(Plan)


def run_generated(
    model: Model, numerics: Numerics, given: dict[str, np.ndarray], wanted: list[str]
) -> dict[str, np.ndarray]:
    """``given`` is validated and in the storage format. ``wanted`` names the outputs."""
    names, shape, dtype = model.signature, given["x"].shape, numerics.dtype
    gradients = tuple(name for name in names.differentiable if f"grad_{name}" in wanted)
    rows = [name for name in names.parameters if name not in names.matrices]
    absent = frozenset({*rows, *names.cotangents}.difference(given))
    uniform = all(given[name].ndim == 0 for name in rows if name in given)
    unwanted = frozenset(names.traces).difference(wanted)
    request = Request(model, absent, uniform, gradients, numerics.storage == "fp16", unwanted)
    starts = frozenset(names.starts).intersection(given)
    scalars = frozenset(f"grad_{name}" for name in starts if given[name].ndim == 0)
    plan = _plan(request, shape, starts, scalars, numerics.subnormals == "flush")
    count, width = shape[2], plan.width

    arrays = {
        name: memory.plain(np.broadcast_to(array, names.shape_of(name, shape)))
        for name, array in given.items()
        if name not in names.parameters
    }
    for name in (name for name in rows if name in given):
        row = arrays[f"parameter {name}"] = memory.zeros((width,))
        row[:count] = given[name]
    for name in names.matrices:
        weights = memory.zeros((width, width))
        weights[:count, :count] = given.get(name, names.neutral(name))
        arrays[f"matrix {name}"], arrays[f"transposed {name}"] = map(
            in_panels, (weights, weights.T)
        )
    origin = memory.pointer(arrays["x"])
    for k, output in enumerate(wanted, 1):
        name, axes = names.source(output), names.axes(output)
        if axes == "N":
            arrays[f"sum {name}"] = memory.zeros((plan.groups, width))
        elif axes == "NN":
            arrays[f"outer {name}"] = memory.zeros((plan.groups, *arrays[f"matrix {name}"].shape))
        else:
            own = np.float32 if output in scalars else dtype
            arrays[output] = memory.empty(names.shape_of(output, shape), own, origin + k * STAGGER)
    plan.program.run(arrays, threaded=given["x"].size >= THREADED_FROM)

    for name in gradients:
        if name in names.matrices:
            panels = arrays[f"outer {name}"].sum(0)
            total = panels.swapaxes(1, 2).reshape(width, width)[:count, :count]
        elif name in rows:
            parts = arrays[f"sum {name}"][:, :count]
            scalar = name in given and given[name].ndim == 0
            total = parts.sum(dtype=np.float64) if scalar else parts.sum(0)
        elif name in given and given[name].ndim == 0:
            total = arrays[f"grad_{name}"].sum(dtype=np.float64)
        else:
            continue
        arrays[f"grad_{name}"] = np.asarray(total, dtype, order="C")
    return {name: arrays[name] for name in wanted}
