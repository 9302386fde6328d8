"""snnTorch's modules, and those of ``ipu_impl``, which have the same arguments."""

from __future__ import annotations

import inspect
import sys
from typing import Any, Iterator, Mapping

from snnref.adapters.watch.call import Call, Output, Tensor, state_or, time_first
from snnref.adapters.watch.steps import variant, with_feedback_bias
from snnref.spec import Numerics, Unsupported

#: Each class's state, in the order of its arguments, and then its parameters.
_CLASSES = {
    "Leaky": ("mem", "beta"),
    "Synaptic": ("syn mem", "alpha beta"),
    "RLeaky": ("spk mem", "beta"),
    "RSynaptic": ("spk syn mem", "alpha beta"),
    "Alpha": ("syn_exc syn_inh mem", "alpha beta"),
    "Lapicque": ("mem", "R C time_step"),
}
CLASSES = tuple(_CLASSES)
_OURS = {"mem": "v", "syn": "i", "spk": "spikes"}
#: snnTorch's name for a surrogate: ours, and the argument that is its slope.
_SURROGATES = {
    "atan": ("atan", "alpha"),
    "fast_sigmoid": ("fast_sigmoid", "slope"),
    "sigmoid": ("sigmoid", "slope"),
    "triangular": ("signed", "threshold"),
    "spike_rate_escape": ("spike_rate_escape", "slope"),
    "straight_through_estimator": ("straight_through", None),
    "heaviside": (lambda e: e > 0, None),
}


def is_neuron(kind: type) -> bool:
    return kind.__module__.startswith(("snntorch._neurons", "ipu_impl.spiking", "ipu_impl.sparse"))


def describe(kind: str, module: Any, input_: Tensor, *state: Any, **named: Any) -> Call:
    return _call(kind, module, input_, input_.shape, state, named, resume=True)


def describe_sequence(
    kind: str, module: Any, input_: Tensor, *state: Any, steps: int | None = None
) -> Call:
    """``ipu_impl``'s call for all steps. The gradient of a held input is a sum, and is left."""
    x = input_ if steps is None else input_.detach().expand(steps, *input_.shape)
    call = _call(kind, module, x, x.shape[1:], state, {}, module.init_hidden, every_step=True)
    call.timed = time_first
    return call


def _call(
    kind: str,
    module: Any,
    x: Tensor,
    shape: Any,
    state: tuple[Any, ...],
    named: dict[str, Any],
    resume: bool,
    every_step: bool = False,
) -> Call:
    for option in ("inhibition", "state_quant"):
        if getattr(module, option, False):
            raise Unsupported(f"no neuron here has its {option}")
    if (module.graded_spikes_factor != 1).any():
        raise Unsupported("its spikes are graded")
    states, parameters = (text.split() for text in _CLASSES[kind])
    given, inputs = {**dict(zip(states, state)), **named}, {"threshold": module.threshold}
    for name in states:
        held = getattr(module, name) if resume else 0.0
        start = held if given.get(name) is None else given[name]
        inputs[f"{_OURS.get(name, name)}0"] = state_or(start, shape, 0.0)
    for name in parameters:
        value = inputs[name] = getattr(module, name)
        if name in ("alpha", "beta") and ((value < 0) | (value > 1)).any():
            inputs[name] = value.detach().clamp(0, 1)
    surrogate, no_backward = _surrogate(module)
    reset = {"zero": "set"}.get(module.reset_mechanism, module.reset_mechanism)
    if kind in ("Alpha", "Lapicque"):
        neuron = variant(f"snntorch.{kind}", reset=reset, **surrogate)
    else:
        neuron = _linear(kind, module, inputs, reset=reset, **surrogate)

    def outputs(returned: Any) -> Iterator[Output]:
        listed = ["spk", *(name for name in states if name != "spk")]
        for name, tensor in zip(listed, returned if isinstance(returned, tuple) else [returned]):
            yield Output(_OURS.get(name, name), tensor, every_step)
        for name in states:
            yield Output(_OURS.get(name, name), getattr(module, name))

    call = Call(neuron, x, inputs, outputs, no_backward=no_backward)
    if hasattr(module, "sequence"):
        call.profile = _on_tiles
    elif type(module).__name__ == kind and not getattr(module, "reset_delay", True):
        call.known_fault = _lost_spike if reset == "subtract" else None
    return call


def _lost_spike(lane: Mapping[str, float]) -> str:
    return (
        "with reset_delay=False, snnTorch resets again a potential that is still above the "
        "threshold after its reset, and so loses a spike: use reset_delay=True"
    ) * (lane["v0"] > lane["threshold"] and lane["v"] > lane["threshold"] and not lane["spikes"])


def _linear(kind: str, module: Any, inputs: dict[str, Any], **fields: Any) -> Any:
    """The ``Neuron``. What only it has is added to ``inputs``."""
    delayed = module.reset_delay or fields["reset"] == "none"
    if not delayed:
        fields.update(reset_at="before_decay", report="post", detach_reset=False)
    elif fields["reset"] == "set" and kind == "Leaky":
        fields.update(reset_at="before_decay")
    if delayed and fields["reset"] != "none":  # the reset is taken from the last potential
        fired = inputs["v0"] > inputs["threshold"]
        if (inputs.setdefault("spikes0", fired) != fired).any():
            raise Unsupported("the spikes that it was given are not those of its potential")
    if not kind.startswith("R"):
        return variant(f"snntorch.{kind}", **fields)
    feedback = module.recurrent
    if not module.all_to_all:
        inputs["recurrent"] = feedback.V
        return variant(f"snntorch.{kind}", recurrence="self", **fields)
    if (
        type(feedback).__name__ != "Linear"
        or feedback._forward_hooks
        or feedback._forward_pre_hooks
    ):
        raise Unsupported("its feedback is not a plain nn.Linear")
    inputs["recurrent"], neuron = feedback.weight, variant(f"snntorch.{kind}", **fields)
    if feedback.bias is None:
        return neuron
    inputs["feedback_bias"] = feedback.bias
    return with_feedback_bias(neuron)


def _surrogate(module: Any) -> tuple[dict[str, Any], str]:
    function = module.spike_grad
    if module.surrogate_disable:
        return {}, "its surrogate is disabled"
    if type(function).__module__ == "ipu_impl.surrogate":
        return {"surrogate": function.name, "slope": function.slope}, ""
    maker = getattr(function, "__qualname__", "").partition(".")[0]
    if getattr(function, "__module__", "") == "snntorch.surrogate" and maker in _SURROGATES:
        name, argument = _SURROGATES[maker]
        constants = inspect.getclosurevars(function).nonlocals
        if constants.get("beta", 1) == 1:
            return {"surrogate": name, "slope": float(constants.get(argument or "", 1))}, ""
    return {}, "its surrogate is not a known one"


def _on_tiles(storage: str) -> Numerics:
    """The profile that ``ipu_impl.options`` has chosen. snnref itself never imports that."""
    options = sys.modules["ipu_impl.running"].current()
    return options.numerics("half" if storage == "fp16" else "float")
