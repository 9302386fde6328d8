"""Writing one of our networks as a NIR graph."""

from __future__ import annotations

import io
import json
import math
import os
from typing import Any, Mapping

import numpy as np

from snnref._files import atomic_write
from snnref.adapters.nir_graphs import METADATA, from_nir, nir_package
from snnref.spec.conventions import CONVENTIONS
from snnref.spec.errors import UsageError
from snnref.spec.network import Conv, Dense, MaxPool, Network, Shape, Spiking
from snnref.spec.signature import real_array
from snnref.trainer import SparseTrainer, Trainer

#: The time step that snnTorch's importer assumes, and SpikingJelly's by default.
DT = 1e-4


def to_nir(
    network: Network | Trainer,
    parameters: Mapping[str, Any] | None = None,
    *,
    dt: float = DT,
    path: str | os.PathLike[str] | None = None,
) -> Any:
    """A network as a ``nir.NIRGraph``, whose Euler step of ``dt`` is the network's step.

    Layer k becomes the node ``layerk``. NIR cannot say that a neuron subtracts its threshold or
    resets late. Such conventions go into the graph's metadata, which :func:`from_nir` obeys and
    other frameworks ignore.

    Args:
        network: a dense trainer, or a ``Network`` with its ``parameters``.
        path: a file to write the graph to as well.

    Raises:
        UsageError: naming a layer that NIR has no node for, such as a max-pool.
    """
    sparse = isinstance(network, SparseTrainer)
    if isinstance(network, Trainer):
        parameters = parameters or _current(network)
        network = network.network
    if not isinstance(network, Network) or parameters is None:
        raise UsageError("to_nir takes a trainer, or a Network and its parameters")
    if not isinstance(dt, (int, float)) or not 0 < dt < math.inf:
        raise UsageError(f"dt is a positive number, such as 1e-4, not {dt!r}")
    check_exportable(network, sparse)
    graph = _graph(network, _checked(network, parameters), dt)
    from_nir(graph)
    if path is not None:
        content = io.BytesIO()
        nir_package().write(content, graph)
        with atomic_write(path) as stream:
            stream.write(content.getbuffer())
    return graph


def check_exportable(network: Network, sparse: bool) -> None:
    nir_package()
    if sparse:
        raise UsageError("NIR has no spike lists, so a sparse network cannot be exported")
    for index, layer in enumerate(network.layers):
        if isinstance(layer, MaxPool):
            raise UsageError(f"layer {index} is a max-pool, for which NIR has no node")
        if not isinstance(layer, Spiking):
            continue
        current = layer.neuron.current
        if layer.beta > 1 or (current and (layer.beta == 1 or layer.alpha >= 1)):
            raise UsageError(f"layer {index} does not decay, so it has no time constant for NIR")
        if layer.beta == 1 and layer.bias:
            raise UsageError(f"layer {index} has a bias and no leak, which NIR's IF cannot have")


def unsaid(network: Network) -> dict[str, str]:
    """The network's conventions that are not NIR's own."""
    found = {
        f"layer{k}": each for k, each in enumerate(network.layers) if isinstance(each, Spiking)
    }
    settings = {}
    for name in ("reset", "reset_at", "tie", "count"):
        chosen = {node: getattr(layer.neuron, name) for node, layer in found.items()}
        other = {node: value for node, value in chosen.items() if value != CONVENTIONS[name][0]}
        if len(set(chosen.values())) == 1:
            settings.update({name: next(iter(other.values()))} if other else {})
        else:
            settings.update({f"{node}.{name}": value for node, value in other.items()})
    return settings


def _current(trainer: Trainer) -> dict[str, np.ndarray]:
    state = trainer.state()
    return {name: state[f"parameter/{name}"] for name in trainer.network.parameter_shapes}


def _checked(network: Network, parameters: Mapping[str, Any]) -> dict[str, np.ndarray]:
    shapes = network.parameter_shapes
    found = {name: real_array(name, value) for name, value in parameters.items()}
    if {name: array.shape for name, array in found.items()} != shapes:
        wanted = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise UsageError(f"this network's parameters are {wanted}")
    return {name: array.astype(np.float32) for name, array in found.items()}


def _graph(network: Network, parameters: Mapping[str, np.ndarray], dt: float) -> Any:
    nir = nir_package()
    chain, loops = {"input": nir.Input(np.array(network.input_shape))}, {}
    for index, (layer, shape) in enumerate(zip(network.layers, network.shapes)):
        name, weight = f"layer{index}", parameters.get(f"{index}.weight", np.zeros(0))
        bias = parameters.get(f"{index}.bias", np.zeros(len(weight), np.float32))
        if isinstance(layer, Dense):
            if len(shape) > 1:
                chain[f"flatten{index}"] = nir.Flatten({"input": np.array(shape)}, 0, -1)
            chain[name] = nir.Affine(weight, bias)
        elif isinstance(layer, Conv):
            chain[name] = nir.Conv2d(shape[1:], weight, layer.stride, layer.padding, 1, 1, bias)
        elif isinstance(layer, Spiking):
            chain[name] = _neurons(layer, shape, dt)
            if f"{index}.recurrent" in parameters:
                loops[name] = _feedback(index, parameters[f"{index}.recurrent"], shape)
    chain["output"] = nir.Output(np.array(network.shapes[-1]))
    edges = list(zip(chain, list(chain)[1:]))
    for name, node in loops.items():
        chain[f"{name}_recurrent"] = node
        edges += [(name, f"{name}_recurrent"), (f"{name}_recurrent", name)]
    about = json.dumps({"dt": dt, "conventions": unsaid(network)})
    return nir.NIRGraph(chain, edges, {METADATA: about})


def _feedback(index: int, weight: np.ndarray, shape: Shape) -> Any:
    nir = nir_package()
    if weight.ndim == 1 and len(shape) > 1:
        return nir.Scale(weight.reshape(shape))
    if len(shape) > 1:
        raise UsageError(f"layer {index} has a recurrent matrix on an image, which NIR cannot say")
    return nir.Linear(np.diag(weight) if weight.ndim == 1 else weight)  # few importers take Scale


def _neurons(layer: Spiking, shape: Shape, dt: float) -> Any:
    nir, lost = nir_package(), 1 - layer.beta
    v_reset = layer.v_reset if layer.neuron.reset == "set" else 0.0
    values = {"v_threshold": layer.threshold, "v_reset": v_reset}
    if not lost:
        kind, values["r"] = nir.IF, layer.gain / dt
    else:
        kind = nir.CubaLIF if layer.neuron.current else nir.LIF
        values["tau_mem" if layer.neuron.current else "tau"] = dt / lost
        values.update(r=layer.gain / lost, v_leak=layer.bias / lost)
    if layer.neuron.current:
        values.update(tau_syn=dt / (1 - layer.alpha), w_in=1 / (1 - layer.alpha))
    return kind(**{name: np.full(shape, value, np.float64) for name, value in values.items()})
