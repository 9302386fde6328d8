"""SpikingJelly's nodes, in either step mode."""

from __future__ import annotations

from typing import Any, Iterator

from snnref.adapters.watch.call import Call, Output, Tensor, state_or, time_first
from snnref.adapters.watch.steps import variant
from snnref.spec import Neuron, Unsupported

CLASSES = (
    "LIFNode",
    "IFNode",
    "CUBALIFNode",
    "ParametricLIFNode",
    "QIFNode",
    "EIFNode",
    "IzhikevichNode",
)
_SURROGATES = {
    "Sigmoid": "sigmoid",
    "ATan": "atan",
    "Rect": "rectangle",
    "PiecewiseQuadratic": "piecewise_quadratic",
    "PiecewiseExp": "piecewise_exp",
    "SoftSign": "soft_sign",
    "SuperSpike": "super_spike",
    "Erf": "erf",
    "NonzeroSignLogAbs": "log_abs",
    "QPseudoSpike": "q_pseudo_spike",
    "FakeNumericalGradient": "capped_reciprocal",
    "LogTailedReLU": "log_tailed_relu",
}
#: The state beside v: its name in the node, and ours.
_SECOND = {"CUBALIFNode": {"c": "i"}, "IzhikevichNode": {"w": "w"}}


def is_neuron(kind: type) -> bool:
    return kind.__module__.startswith("spikingjelly.") and ".neuron" in kind.__module__


def describe(kind: str, module: Any, x: Tensor) -> Call:
    function, many = module.surrogate_function, module.step_mode == "m"
    if not getattr(function, "spiking", True):
        raise Unsupported("its surrogate function is set not to spike")
    level, shape = module.v_reset or 0.0, x.shape[1:] if many else x.shape
    fields = {"reset": "subtract" if module.v_reset is None else "set"}
    fields["detach_reset"] = module.detach_reset
    name, slope = _SURROGATES.get(type(function).__name__), getattr(function, "alpha", 0)
    known = name and slope > 0 and type(function).__module__.startswith("spikingjelly.")
    if known:
        fields.update(surrogate=name, slope=float(slope))  # type: ignore[call-overload]
    if kind == "ParametricLIFNode":
        fields["decay_input"] = module.decay_input
    neuron = variant(f"spikingjelly.{kind}", **fields)
    if isinstance(neuron, Neuron):
        inputs = {"threshold": module.v_threshold, **_linear(kind, module, level)}
    else:
        inputs = {name: getattr(module, name) for name in neuron.signature.parameters}
    inputs.update(v_reset=level, v0=state_or(module.v, shape, level))
    states = {"v": "v", **_SECOND.get(kind, {})}
    for theirs, ours in _SECOND.get(kind, {}).items():
        inputs[f"{ours}0"] = state_or(getattr(module, theirs), shape, getattr(module, "w_rest", 0))

    def outputs(returned: Tensor) -> Iterator[Output]:
        yield Output("spikes", returned, many)
        if many and module.store_v_seq:
            yield Output("v", module.v_seq, True)
        for theirs, ours in states.items():
            yield Output(ours, getattr(module, theirs))

    no_backward = "" if known else "its surrogate is not a known one"
    return Call(neuron, x, inputs, outputs, time_first if many else None, no_backward)


def _linear(kind: str, module: Any, level: float) -> dict[str, Any]:
    if kind == "IFNode":
        return {"beta": 1.0}
    if kind == "CUBALIFNode":
        return {"alpha": module.c_decay, "beta": module.v_decay}
    rate = 1 / float(module.tau)
    return {"beta": 1 - rate, "gain": rate if module.decay_input else 1.0, "bias": rate * level}
