"""Ready backends that run the real snnTorch, SpikingJelly, Norse and Sinabs.

Each builds the framework's class as near to the requested neuron as its arguments allow, and
converts decays to time constants. It corrects nothing: where the class cannot be that neuron, the
judge fails it and the diagnosis says what it is instead.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

from snnref.adapters.pytorch import from_torch, where
from snnref.spec import Neuron, Unsupported

Tensor = Any


def _ready(preset: str, package: str, **options: Any) -> Callable[[Any], Callable[..., Any]]:
    place = functools.partial(where, "cpu", package)
    return functools.partial(from_torch, where=place, neuron=preset, numerics=("fp32",), **options)


def _unroll(x: Tensor, step: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, Tensor]:
    import torch

    steps = [step(row) for row in x.unbind()]
    return {name: torch.stack([found[name] for found in steps]) for name in steps[0]}


def _choose(neuron: Neuron, surrogates: dict[str, Callable[[], Any]]) -> Any:
    if neuron.surrogate not in surrogates:
        raise Unsupported(f"the framework has no {neuron.surrogate} surrogate")
    return surrogates[neuron.surrogate]()


def _snntorch(
    kind: str, neuron: Neuron, x: Tensor, state: dict[str, Tensor], **given: Any
) -> dict[str, Tensor]:
    """``state`` is in the order in which the class takes and returns it."""
    import snntorch
    import torch
    from snntorch import surrogate

    recurrent = given.pop("recurrent", None)
    options = dict(given, reset_mechanism={"set": "zero"}.get(neuron.reset, neuron.reset))
    options["reset_delay"] = neuron.report == "pre"
    options["spike_grad"] = _choose(
        neuron,
        {
            "atan": lambda: surrogate.atan(neuron.slope),
            "sigmoid": lambda: surrogate.sigmoid(neuron.slope),
            "fast_sigmoid": lambda: surrogate.fast_sigmoid(neuron.slope),
            "straight_through": surrogate.straight_through_estimator,
        },
    )
    if kind.startswith("R"):
        if neuron.recurrence == "full":
            options.update(linear_features=x.shape[2])
        else:
            options.update(all_to_all=False, V=recurrent, learn_recurrent=False)
    with torch.random.fork_rng([]):
        cell = getattr(snntorch, kind)(**options).to(x.dtype)
    snntorch.SpikingNeuron.instances.remove(cell)  # it would keep every cell and its graph alive
    if kind.startswith("R") and neuron.recurrence == "full":
        del cell.recurrent.weight
        cell.recurrent.weight, cell.recurrent.bias = recurrent, None

    def step(row: Tensor) -> dict[str, Tensor]:
        returned = cell(row, *state.values())
        state.update(zip(state, returned[-len(state) :]))
        return {**state, "spikes": returned[0]}

    return _unroll(x, step)


# snnTorch takes the reset from the stored potential, so a spike gives the starting state nothing
# that v0 does not, unless it is fed back.
@_ready("snntorch.Leaky", "snntorch", outputs=("spikes", "v"))
def snntorch_leaky(x: Tensor, neuron: Neuron, beta: Tensor, threshold: Tensor, v0: Tensor) -> Any:
    return _snntorch("Leaky", neuron, x, {"v": v0}, beta=beta, threshold=threshold)


@_ready("snntorch.Synaptic", "snntorch", outputs=("spikes", "v", "i"))
def snntorch_synaptic(
    x: Tensor,
    neuron: Neuron,
    alpha: Tensor,
    beta: Tensor,
    threshold: Tensor,
    v0: Tensor,
    i0: Tensor,
) -> Any:
    given = {"alpha": alpha, "beta": beta, "threshold": threshold}
    return _snntorch("Synaptic", neuron, x, {"i": i0, "v": v0}, **given)


@_ready("snntorch.RLeaky", "snntorch", outputs=("spikes", "v"))
def snntorch_rleaky(
    x: Tensor,
    neuron: Neuron,
    beta: Tensor,
    threshold: Tensor,
    recurrent: Tensor,
    v0: Tensor,
    spikes0: Tensor,
) -> Any:
    given = {"beta": beta, "threshold": threshold, "recurrent": recurrent}
    return _snntorch("RLeaky", neuron, x, {"spikes": spikes0, "v": v0}, **given)


@_ready("snntorch.RSynaptic", "snntorch", outputs=("spikes", "v", "i"))
def snntorch_rsynaptic(
    x: Tensor,
    neuron: Neuron,
    alpha: Tensor,
    beta: Tensor,
    threshold: Tensor,
    recurrent: Tensor,
    v0: Tensor,
    i0: Tensor,
    spikes0: Tensor,
) -> Any:
    given = {"alpha": alpha, "beta": beta, "threshold": threshold, "recurrent": recurrent}
    return _snntorch("RSynaptic", neuron, x, {"spikes": spikes0, "i": i0, "v": v0}, **given)


def _jelly(
    kind: str, neuron: Neuron, x: Tensor, v0: Tensor, i0: Tensor, v_reset: float, **options: Any
) -> dict[str, Tensor]:
    from spikingjelly.activation_based import neuron as nodes
    from spikingjelly.activation_based import surrogate

    kinds = {"sigmoid": surrogate.Sigmoid, "atan": surrogate.ATan, "rectangle": surrogate.Rect}
    spike = _choose(neuron, {k: functools.partial(make, neuron.slope) for k, make in kinds.items()})
    level = v_reset if neuron.reset == "set" else None
    node = getattr(nodes, kind)(v_reset=level, surrogate_function=spike, **options)
    node.v, node.detach_reset = v0, bool(neuron.detach_reset)
    if i0 is None:
        return _unroll(x, lambda row: {"spikes": node(row), "v": node.v})
    node.c = i0
    return _unroll(x, lambda row: {"spikes": node(row), "v": node.v, "i": node.c})


_JELLY = "spikingjelly.activation_based.neuron"


@_ready(
    "spikingjelly.LIFNode",
    _JELLY,
    outputs=("spikes", "v"),
    pins={"gain": lambda beta: 1 - beta, "bias": lambda beta, v_reset: (1 - beta) * v_reset},
    ranges={"beta": (2.0**-10, 1 - 2.0**-20)},
)
def spikingjelly_lif(
    x: Tensor, neuron: Neuron, beta: float, threshold: float, v_reset: float, v0: Tensor
) -> Any:
    if not 0 < beta < 1:
        raise Unsupported("tau must be finite and above 1")
    return _jelly(
        "LIFNode", neuron, x, v0, None, v_reset, tau=1 / (1 - beta), v_threshold=threshold
    )


@_ready("spikingjelly.IFNode", _JELLY, outputs=("spikes", "v"), pins={"beta": 1})
def spikingjelly_if(x: Tensor, neuron: Neuron, threshold: float, v_reset: float, v0: Tensor) -> Any:
    return _jelly("IFNode", neuron, x, v0, None, v_reset, v_threshold=threshold)


@_ready("spikingjelly.CUBALIFNode", _JELLY, outputs=("spikes", "v", "i"))
def spikingjelly_cubalif(
    x: Tensor,
    neuron: Neuron,
    alpha: float,
    beta: float,
    threshold: float,
    v_reset: float,
    v0: Tensor,
    i0: Tensor,
) -> Any:
    options = {"c_decay": alpha, "v_decay": beta, "v_threshold": threshold}
    return _jelly("CUBALIFNode", neuron, x, v0, i0, v_reset, **options)


def _norse_parameters(
    neuron: Neuron, beta: Tensor, threshold: Tensor, v_reset: Tensor
) -> dict[str, Any]:
    """With a time step of 1, an inverse time constant is 1 − decay."""
    method = _choose(neuron, {"fast_sigmoid": lambda: "super"})
    given = {"tau_mem_inv": 1 - beta, "v_th": threshold, "v_reset": v_reset}
    return {**given, "method": method, "alpha": beta.new_tensor(neuron.slope)}


def _norse(cell: Any, x: Tensor, state: Any) -> dict[str, Tensor]:
    """The state's current is alpha·i, from which i cannot be had back exactly."""
    held = [state]

    def step(row: Tensor) -> dict[str, Tensor]:
        spikes, held[0] = cell(row, held[0])
        return {"spikes": spikes, "v": held[0].v}

    return _unroll(x, step)


# The gain follows beta, so autograd's gradient for beta is not the one at a fixed gain.
_NORSE: dict[str, Any] = {"outputs": ("spikes", "v"), "pins": {"gain": lambda beta: 1 - beta}}
_NORSE_GRADIENTS = ("x", "threshold", "v_reset", "v0")


@_ready("norse.LIFCell", "norse.torch", gradients=(*_NORSE_GRADIENTS, "alpha"), **_NORSE)
def norse_lif(
    x: Tensor,
    neuron: Neuron,
    alpha: Tensor,
    beta: Tensor,
    threshold: Tensor,
    v_reset: Tensor,
    v0: Tensor,
) -> Any:
    import norse.torch as norse

    p = norse.LIFParameters(1 - alpha, **_norse_parameters(neuron, beta, threshold, v_reset))
    return _norse(norse.LIFCell(p, dt=1.0), x, norse.LIFFeedForwardState(v0, 0 * v0.detach()))


@_ready("norse.LIFBoxCell", "norse.torch", gradients=_NORSE_GRADIENTS, **_NORSE)
def norse_lif_box(
    x: Tensor, neuron: Neuron, beta: Tensor, threshold: Tensor, v_reset: Tensor, v0: Tensor
) -> Any:
    import norse.torch as norse
    from norse.torch.functional import reset

    method = reset.reset_subtract if neuron.reset == "subtract" else reset.reset_value
    p = norse.LIFBoxParameters(
        **_norse_parameters(neuron, beta, threshold, v_reset), reset_method=method
    )
    return _norse(norse.LIFBoxCell(p, dt=1.0), x, norse.LIFBoxFeedForwardState(v0))


@_ready(
    "norse.LIFRecurrentCell",
    "norse.torch",
    gradients=(*_NORSE_GRADIENTS, "alpha", "recurrent", "spikes0"),
    **_NORSE,
)
def norse_lif_recurrent(
    x: Tensor,
    neuron: Neuron,
    alpha: Tensor,
    beta: Tensor,
    threshold: Tensor,
    v_reset: Tensor,
    recurrent: Tensor,
    v0: Tensor,
    spikes0: Tensor,
) -> Any:
    import norse.torch as norse
    import torch

    if neuron.recurrence != "full":
        raise Unsupported("LIFRecurrentCell is fully recurrent")
    size = x.shape[2]
    p = norse.LIFParameters(1 - alpha, **_norse_parameters(neuron, beta, threshold, v_reset))
    weights = {"input_weights": torch.eye(size, dtype=x.dtype), "recurrent_weights": recurrent}
    cell = norse.LIFRecurrentCell(size, size, p, autapses=True, dt=1.0, **weights)
    return _norse(cell, x, norse.LIFState(spikes0, v0, 0 * v0.detach()))


def _sinabs(kind: str, neuron: Neuron, beta: Tensor, threshold: Tensor, **options: Any) -> Any:
    import sinabs.layers
    from sinabs import activation

    width = 1 / neuron.slope
    layer = getattr(sinabs.layers, kind)(
        tau_mem=-1 / beta.abs().log().clamp(max=-1e-30),
        spike_threshold=threshold,
        spike_fn=activation.MultiSpike if neuron.count == "multi" else activation.SingleSpike,
        reset_fn=activation.MembraneReset()
        if neuron.reset == "set"
        else activation.MembraneSubtract(),
        surrogate_grad_fn=_choose(
            neuron, {"exponential": lambda: activation.SingleExponential(width)}
        ),
        **options,
    )
    return layer.to(beta.dtype)


@_ready(
    "sinabs.LIF",
    "sinabs.layers",
    outputs=("spikes", "v"),
    gradients=("x",),
    pins={"gain": lambda beta: 1 - beta},
)
def sinabs_lif(
    x: Tensor, neuron: Neuron, chunks: tuple[int, ...], beta: Tensor, threshold: Tensor
) -> Any:
    import torch

    layer = _sinabs("LIF", neuron, beta, threshold, record_states=True)
    calls = [
        (layer(part), layer.recordings["v_mem"]) for part in x.transpose(0, 1).split(chunks, 1)
    ]
    return tuple(torch.cat(parts, 1).transpose(0, 1) for parts in zip(*calls))
