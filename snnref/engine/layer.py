"""The ``numba`` backend: one layer of any neuron, forward and backward, in fp32 or fp16."""

from __future__ import annotations

import functools
from typing import Any, Iterable

import numpy as np

from snnref.engine.cells import parameter_table
from snnref.engine.generated.layer import run_generated
from snnref.engine.jit import memory
from snnref.engine.jit.program import ieee_arithmetic
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels import switches as on
from snnref.engine.layer_plan import STAGGER, THREADED_FROM, LayerPlan, in_panels
from snnref.models import Described, model_of, preset
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, backend
from snnref.spec import vocabulary as names
from snnref.spec.signature import Signature
from snnref.tracing.printing import is_generated, provenance

_SHARED = tuple(name for name in on.ROWS if name != "recurrent")

_plan = functools.lru_cache(maxsize=16)(LayerPlan)


def require(numerics: Numerics) -> None:
    """Raise ``Unsupported`` unless the engine's arithmetic is within what ``numerics`` allows."""
    if numerics.storage not in ("fp32", "fp16"):
        raise Unsupported(f"the Numba engine stores fp32 or fp16, not {numerics.storage}")
    if numerics.state:
        raise Unsupported(f"the Numba engine keeps states in {numerics.storage}, like the rest")
    if numerics.accumulator == "fp64":
        raise Unsupported("the Numba engine sums in fp32, not fp64")
    if numerics.overflow != "inf":
        raise Unsupported(f"the Numba engine overflows to inf, not to {numerics.overflow!r}")
    if numerics.storage == "fp32" and numerics.function_ulps < 1:
        raise Unsupported("the Numba engine's exp and division need function_ulps of 1 or more")


def _where(neuron: Described | None = None) -> str:
    return f"Numba engine, on the host{provenance(neuron and preset(neuron))}"


@backend(where=_where)
def numba_backend(
    neuron: Described = "paper.lif",
    numerics: str | Numerics = "fp32",
    *,
    x: Any = None,
    gradients: Any = None,
    traces: Any = None,
    **inputs: Any,
) -> dict[str, np.ndarray]:
    """Run a layer of any neuron or model. Arguments and results are :func:`snnref.simulate`'s.

    Inputs are converted to the storage format of ``numerics``, and results come in it.
    ``gradients`` names the inputs to differentiate. By default a cotangent gives them all.
    ``traces`` names those to return, if not all.
    """
    chosen, numerics = preset(neuron), Numerics.named(numerics)
    require(numerics)
    model = model_of(chosen) if is_generated(chosen) else None
    signature = model.signature if model else names.signature_of(chosen)
    if "gradients" in signature.inputs:  # the model's own name comes first
        inputs["gradients"], gradients = gradients, None
    if "traces" in signature.inputs:
        inputs["traces"], traces = traces, None
    with ieee_arithmetic():
        given = signature.validate({"x": x, **inputs})
        stored = {name: np.asarray(array, numerics.dtype) for name, array in given.items()}
        wanted = [*_traces(signature, traces), *_gradients(signature, stored, gradients)]
        if model:
            return run_generated(model, numerics, stored, wanted)
        return _run(chosen, numerics, stored, wanted)


def _traces(signature: Signature, traces: Iterable[str] | None) -> list[str]:
    known = signature.traces
    asked = known if traces is None else [traces] if isinstance(traces, str) else list(traces)
    for name in asked:
        if name not in known:
            raise names.unknown("trace of this neuron", name, known)
    return [name for name in known if name in asked]


def _gradients(
    signature: Signature, given: Iterable[str], gradients: Iterable[str] | bool | None
) -> list[str]:
    known, seeded = signature.differentiable, not set(given).isdisjoint(signature.cotangents)
    if gradients is None or isinstance(gradients, bool):
        gradients = known if seeded and gradients is not False else []
    asked = [gradients] if isinstance(gradients, str) else list(gradients)
    for name in asked:
        if name not in known:
            raise names.unknown("differentiable input of this neuron", name, known)
        if not seeded:
            raise UsageError(f"the gradient of {name} needs a cotangent, such as d_spikes")
    return [f"grad_{name}" for name in known if name in asked]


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
        arrays["recurrent"], arrays["transposed"] = in_panels(weights), in_panels(weights.T)
    if backward:
        arrays["sums"] = memory.zeros((plan.groups, len(on.ROWS), plan.width))
        if full and summed:
            arrays["products"] = memory.zeros((plan.groups, *arrays["recurrent"].shape))

    written = [name for name in names.outputs_of(neuron) if backward or name in names.TRACES]
    origin = memory.pointer(arrays["x"])
    results = {
        name: memory.empty(names.shape_of(name, neuron, shape), dtype, origin + k * STAGGER)
        for k, name in enumerate(written, 1)
        if name[len("grad_") :] not in on.ROWS
    }
    plan.program.run({**arrays, **results}, threaded=given["x"].size >= THREADED_FROM)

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
