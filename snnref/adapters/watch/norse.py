"""Norse's cells, and its modules for whole sequences."""

from __future__ import annotations

from typing import Any, Iterator

from snnref.adapters.watch import steps
from snnref.adapters.watch.call import Call, Output, Tensor, time_first
from snnref.spec import Unsupported

_NEURONS = {
    **dict.fromkeys(("LIFCell", "LIF"), steps.norse_lif),
    **dict.fromkeys(("LIFRecurrentCell", "LIFRecurrent"), steps.norse_recurrent),
    **dict.fromkeys(("LSNNCell", "LSNN"), "norse.LSNNCell"),
    **dict.fromkeys(("LIFAdExCell", "LIFAdEx"), "norse.LIFAdExCell"),
    "LIFBoxCell": steps.norse_box,
    "LIFRefracCell": "norse.LIFRefracCell",
}
CLASSES = tuple(_NEURONS)
_SURROGATES = {"tanh": "tanh", "triangle": "tent", "heavi_erfc": "erfc", "circ": "circle"}
_RESETS = {"reset_value": "set", "reset_subtract": "subtract"}


def is_neuron(kind: type) -> bool:
    return kind.__module__ == "norse.torch.module.snn" or kind.__name__ == "LILinearCell"


def describe(kind: str, module: Any, input_tensor: Tensor, state: Any = None) -> Call:
    import torch

    if input_tensor.is_sparse:
        raise Unsupported("its input is a sparse tensor")
    x, given, many = input_tensor, _flat(module.p), not kind.endswith("Cell")
    fields, no_backward = {}, ""
    if given["method"] in _SURROGATES:  # "super" ignores alpha, and the presets know that
        fields = {"surrogate": _SURROGATES[given["method"]], "slope": float(given["alpha"])}
    elif given["method"] != "super":
        no_backward = f"its method is {given['method']}"
    if "adjoint" in getattr(module.activation, "__name__", ""):
        no_backward = "it uses the adjoint method"
    if "reset_method" in given:
        reset = getattr(given["reset_method"], "__name__", "")
        if reset not in _RESETS:
            raise Unsupported("its reset_method is not a known one")
        fields["reset"] = _RESETS[reset]
    neuron = steps.variant(_NEURONS[kind], **fields)
    given["dt"] = module.dt
    if "Recurrent" in kind:  # the weighted input exists only inside the call, so it is made again
        given["R"], weights = module.recurrent_weights, module.input_weights.detach()
        weighted = [torch.nn.functional.linear(row, weights) for row in (x if many else [x])]
        x = (torch.stack(weighted) if many else weighted[0]).detach()
    inputs = {name: given[name] for name in neuron.signature.parameters}
    for name, value in _flat(state or module.state_fallback(input_tensor)).items():
        inputs[f"{name}0"] = value if state else value.detach()

    def outputs(returned: Any) -> Iterator[Output]:
        yield Output("spikes", returned[0], many)
        for name, tensor in _flat(returned[1]).items():
            yield Output(name, tensor, many and module.record_states)

    return Call(neuron, x, inputs, outputs, time_first if many else None, no_backward)


def _flat(record: Any) -> dict[str, Any]:
    """The fields of a named tuple, and of those inside it."""
    found: dict[str, Any] = {}
    for name, value in zip(record._fields, record):
        own = {"spikes" if name == "z" else name: value}
        found.update(_flat(value) if hasattr(value, "_fields") else own)
    return found
