"""Sinabs's layers, which take whole sequences with the batch first."""

from __future__ import annotations

from typing import Any, Iterator

from snnref.adapters.watch import steps
from snnref.adapters.watch.call import Call, Output, Tensor
from snnref.spec import Unsupported

CLASSES = tuple(kind + form for kind in ("LIF", "IAF", "ALIF") for form in ("", "Squeeze"))
#: Sinabs's name for a surrogate: ours, its width, and the other arguments that ours fixes.
_SURROGATES: dict[str, tuple[str, str, dict[str, float]]] = {
    "SingleExponential": ("exponential", "grad_width", {"grad_scale": 1}),
    "PeriodicExponential": ("periodic_exponential", "grad_width", {"grad_scale": 1}),
    "Heaviside": ("window", "window", {}),
    "Gaussian": ("gaussian", "sigma", {"mu": 0, "grad_scale": 1}),
    "MultiGaussian": ("multi_gaussian", "sigma", {"mu": 0, "h": 0.15, "s": 6, "grad_scale": 1}),
}
_OURS = {"v_mem": "v", "i_syn": "i", "b": "b"}


def is_neuron(kind: type) -> bool:
    return kind.__name__ == "StatefulLayer" and kind.__module__.startswith("sinabs.")


def describe(kind: str, module: Any, input_data: Tensor) -> Call:
    def timed(tensor: Tensor) -> Tensor:
        if kind.endswith("Squeeze") and tensor.dim() == input_data.dim():
            tensor = tensor.reshape(module.batch_size, module.num_timesteps, *tensor.shape[1:])
        return tensor.transpose(0, 1)

    adaptive, fields = kind.startswith("ALIF"), _firing(module)
    surrogate, no_backward = _surrogate(module.surrogate_grad_fn)
    neuron, inputs = (_adaptive if adaptive else _linear)(module, {**fields, **surrogate}, kind)
    states = {theirs: ours for theirs, ours in _OURS.items() if ours in neuron.signature.states}
    shape = timed(input_data.detach()).shape[1:]
    if module.is_state_initialised() and module.state_has_shape(shape):
        inputs.update({f"{ours}0": getattr(module, theirs) for theirs, ours in states.items()})
    elif module.v_mem.shape[1:] == shape[1:] and not adaptive and module.v_mem.any():
        raise Unsupported("its batch size changed, so it draws its state at random")
    if adaptive and module.record_states:
        no_backward = "ALIF records its states a step ahead"

    def outputs(returned: Tensor) -> Iterator[Output]:
        yield Output("spikes", returned, True)
        for theirs, ours in states.items():
            if module.record_states and not adaptive:
                yield Output(ours, module.recordings[theirs], True)
            yield Output(ours, getattr(module, theirs))

    return Call(neuron, input_data, inputs, outputs, timed, no_backward)


def _linear(module: Any, fields: dict[str, Any], kind: str) -> tuple[Any, dict[str, Any]]:
    floored, leaky = module.min_v_mem is not None, kind.startswith("LIF")
    inputs = {"spike_threshold": module.spike_threshold}
    inputs["min_v_mem"] = module.min_v_mem if floored else 0.0
    decays = "alpha" if module.train_alphas else "tau"
    synapse = getattr(module, f"{decays}_syn")
    if not leaky and synapse is None:
        return steps.variant("sinabs.IAF", floored=floored, **fields), inputs
    fields.update(decays=decays, norm_input=module.norm_input, floored=floored)
    inputs["mem"] = getattr(module, f"{decays}_mem") if leaky else 1.0
    if synapse is None:
        return steps.variant(steps.sinabs_lif, **fields), inputs
    return steps.variant(steps.sinabs_synaptic, leaky=leaky, **fields), {**inputs, "syn": synapse}


def _adaptive(module: Any, fields: dict[str, Any], kind: str) -> tuple[Any, dict[str, Any]]:
    plain = not module.train_alphas and module.tau_syn is None and module.min_v_mem is None
    if not plain or (fields.pop("count"), fields.pop("most")) != ("one", None):
        raise Unsupported("ALIF is known without tau_syn, min_v_mem, train_alphas or spike counts")
    inputs = {name: getattr(module, name) for name in ("tau_mem", "tau_adapt", "adapt_scale")}
    neuron = steps.variant("sinabs.ALIF", norm_input=module.norm_input, **fields)
    return neuron, {**inputs, "spike_threshold": module.b0}


def _firing(module: Any) -> dict[str, Any]:
    spike, reset = module.spike_fn, module.reset_fn
    kind = getattr(spike, "__name__", type(spike).__name__)
    if kind not in ("MultiSpike", "SingleSpike", "MaxSpike"):
        raise Unsupported("its spike_fn is not a known one" if spike else "it does not spike")
    resets = {"MembraneSubtract": "subtract", "MembraneReset": "set"}
    subtracted, level = getattr(reset, "subtract_value", None), getattr(reset, "reset_value", 0)
    if subtracted is not None or level or type(reset).__name__ not in resets:
        raise Unsupported("its reset_fn is not a known one, or has a value of its own")
    return {
        "count": "one" if kind == "SingleSpike" else "multi",
        "most": getattr(spike, "max_num_spikes_per_bin", None),
        "reset": resets[type(reset).__name__],
    }


def _surrogate(function: Any) -> tuple[dict[str, Any], str]:
    name, width, fixed = _SURROGATES.get(type(function).__name__, ("", "", {}))
    if not name or any(getattr(function, key) != value for key, value in fixed.items()):
        return {}, "its surrogate is not a known one"
    return {"surrogate": name, "slope": 1 / float(getattr(function, width))}, ""
