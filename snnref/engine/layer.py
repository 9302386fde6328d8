"""The ``numba`` backend: one layer of any neuron, forward and backward, in fp32 or fp16."""

from __future__ import annotations

import functools
from typing import Any, Iterable

import numpy as np

from snnref.engine.cells import parameter_table
from snnref.engine.jit import memory
from snnref.engine.jit.program import ieee_arithmetic
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.events import divisor
from snnref.engine.layer_plan import LayerPlan
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, backend, preset
from snnref.spec import vocabulary as names

_THREADED_FROM = 1 << 17  # neuron-steps; below this, waking a thread costs more than it saves

_SHARED = tuple(name for name in on.ROWS if name != "recurrent")
_STAGGER = 13 * memory.ALIGNMENT

_plan = functools.lru_cache(maxsize=16)(LayerPlan)


def require(numerics: Numerics) -> None:
    """Raise ``Unsupported`` unless the engine's arithmetic is within what ``numerics`` allows."""
    if numerics.storage not in ("fp32", "fp16"):
        raise Unsupported(f"the Numba engine stores fp32 or fp16, not {numerics.storage}")
    if numerics.accumulator == "fp64":
        raise Unsupported("the Numba engine sums in fp32, not fp64")
    if numerics.overflow != "inf":
        raise Unsupported(f"the Numba engine overflows to inf, not to {numerics.overflow!r}")
    if numerics.storage == "fp32" and numerics.function_ulps < 1:
        raise Unsupported("the Numba engine's exp and division need function_ulps of 1 or more")


@backend(where="Numba engine, on the host")
def numba_backend(
    neuron: str | Neuron = "paper.lif",
    numerics: str | Numerics = "fp32",
    *,
    x: Any = None,
    beta: Any = None,
    threshold: Any = None,
    alpha: Any = None,
    gain: Any = None,
    bias: Any = None,
    v_reset: Any = None,
    recurrent: Any = None,
    v0: Any = None,
    i0: Any = None,
    spikes0: Any = None,
    d_spikes: Any = None,
    d_v: Any = None,
    d_i: Any = None,
    gradients: Iterable[str] | bool | None = None,
) -> dict[str, np.ndarray]:
    """Run a layer. Arguments and results are those of :func:`snnref.simulate`.

    Inputs are converted to the storage format of ``numerics``, and results come in it.
    ``gradients`` names the inputs to differentiate. By default a cotangent gives them all.
    """
    inputs = {name: value for name, value in locals().items() if name in names.INPUTS}
    neuron, numerics = preset(neuron), Numerics.named(numerics)
    require(numerics)
    with ieee_arithmetic():
        given = names.validate(neuron, inputs)
        stored = {name: np.asarray(array, numerics.dtype) for name, array in given.items()}
        return _run(neuron, numerics, stored, _wanted(neuron, stored, gradients))


def _wanted(
    neuron: Neuron, given: Iterable[str], gradients: Iterable[str] | bool | None
) -> list[str]:
    outputs, seeded = names.outputs_of(neuron), not set(given).isdisjoint(names.COTANGENTS)
    known = [name for name in names.DIFFERENTIABLE if f"grad_{name}" in outputs]
    if gradients is None or isinstance(gradients, bool):
        gradients = known if seeded and gradients is not False else []
    asked = [gradients] if isinstance(gradients, str) else list(gradients)
    for name in asked:
        if name not in known:
            raise names.unknown("differentiable input of this neuron", name, known)
        if not seeded:
            raise UsageError(f"the gradient of {name} needs a cotangent, such as d_spikes")
    return [name for name in outputs if name in names.TRACES or name[len("grad_") :] in asked]


def _in_panels(square: np.ndarray) -> np.ndarray:
    strips = square.reshape(len(square), -1, divisor(len(square))).swapaxes(0, 1)
    panels = memory.empty(strips.shape)
    panels[...] = strips
    return panels


def _run(
    neuron: Neuron, numerics: Numerics, given: dict[str, np.ndarray], wanted: list[str]
) -> dict[str, np.ndarray]:
    shape, dtype, full = given["x"].shape, numerics.dtype, neuron.recurrence == "full"
    count, backward = shape[2], not set(wanted) <= set(names.TRACES)
    summed = [name for name in on.ROWS if f"grad_{name}" in wanted]
    arrays = {
        name: memory.plain(np.broadcast_to(array, names.shape_of(name, neuron, shape)))
        for name, array in given.items()
        if name not in names.PARAMETERS and (backward or name not in names.COTANGENTS)
    }
    mode = on.switches(neuron, lean=True) | on.ROUND * (numerics.storage == "fp16")
    mode |= (on.SUMS | on.TAPE_I) * bool(summed)
    mode |= on.AFFINE * ("gain" in given or "bias" in given)
    if shape[2] % LANES == 0:  # there are no padding neurons, which need parameters of their own
        mode |= on.UNIFORM * all(given[name].ndim == 0 for name in _SHARED if name in given)
    plan = _plan(mode, shape, frozenset(arrays), numerics.subnormals == "flush")

    rows = [name for name in on.ROWS if not (full and name == "recurrent")]
    values = {name: given[name] for name in rows if name in given}
    arrays["table"] = parameter_table(neuron, values, slice(count), plan.width)
    if full:
        weights = memory.zeros((plan.width, plan.width))
        weights[:count, :count] = given.get("recurrent", 0)
        arrays["recurrent"], arrays["transposed"] = _in_panels(weights), _in_panels(weights.T)
    if backward:
        arrays["sums"] = memory.zeros((plan.groups, len(on.ROWS), plan.width))
        if full and summed:
            arrays["products"] = memory.zeros((plan.groups, *arrays["recurrent"].shape))

    written = [name for name in names.outputs_of(neuron) if backward or name in names.TRACES]
    origin = memory.pointer(arrays["x"])
    results = {
        name: memory.empty(names.shape_of(name, neuron, shape), dtype, origin + k * _STAGGER)
        for k, name in enumerate(written, 1)
        if name[len("grad_") :] not in on.ROWS
    }
    plan.program.run({**arrays, **results}, threaded=given["x"].size >= _THREADED_FROM)

    for name in summed:
        if name in rows:
            parts = arrays["sums"][:, on.ROWS[name], :count]
        else:
            panels = arrays["products"].sum(0)
            parts = panels.swapaxes(1, 2).reshape(1, plan.width, -1)[:, :count, :count]
        scalar = name in given and given[name].ndim == 0
        total = parts.sum(dtype=np.float64) if scalar else parts.sum(0)
        results[f"grad_{name}"] = np.asarray(total, dtype)
    return {name: results[name] for name in wanted}
