"""A network's forward and backward passes in fp64. A static input is simply repeated in time."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Tuple

import numpy as np

from snnref.oracle import network_parts as parts
from snnref.oracle import simulate
from snnref.oracle.network_parts import Array, adamw
from snnref.spec import UsageError
from snnref.spec.network import Conv, Dense, Layer, MaxPool, Network, Spiking
from snnref.spec.training import Arrays, checked_batch, checked_labels
from snnref.spec.vocabulary import real_array

__all__ = ["Simulated", "adamw", "simulate_network"]

#: From the gradient at a layer's output, to those at its input and of its parameters.
Adjoint = Callable[[Array], Tuple[Array, Arrays]]


class Simulated(NamedTuple):
    loss: float
    counts: Array  #: [B, classes]
    gradients: Arrays  #: under the parameters' names
    outputs: list[Array]  #: of each layer, [T, B, ...]


def _linear(layer: Dense | Conv, own: Arrays, x: Array) -> tuple[Array, Adjoint]:
    linear = parts.linear_map(layer, x.shape[2:])

    def adjoint(d_y: Array) -> tuple[Array, Arrays]:
        gradients = {"weight": linear.grad_weight(d_y, x), "bias": linear.grad_bias(d_y)}
        return linear.grad_x(d_y, own["weight"]), {kind: gradients[kind] for kind in own}

    y = linear.apply(x, own["weight"])
    return (y + linear.spread(own["bias"]) if layer.bias else y), adjoint


def _spiking(layer: Spiking, own: Arrays, x: Array) -> tuple[Array, Adjoint]:
    inputs: dict[str, Any] = {"x": x.reshape(*x.shape[:2], -1), **layer.constants, **own}

    def adjoint(d_y: Array) -> tuple[Array, Arrays]:
        found = simulate(layer.neuron, d_spikes=d_y.reshape(inputs["x"].shape), **inputs)
        return found["grad_x"].reshape(x.shape), {kind: found[f"grad_{kind}"] for kind in own}

    return simulate(layer.neuron, **inputs)["spikes"].reshape(x.shape), adjoint


def apply_layer(layer: Layer, own: Arrays, x: Array) -> tuple[Array, Adjoint]:
    """``own`` holds the layer's ``weight``, ``bias`` or ``recurrent``."""
    if isinstance(layer, Spiking):
        return _spiking(layer, own, x)
    if isinstance(layer, MaxPool):
        pool = layer
        return parts.max_pool(pool, x), lambda d_y: (parts.max_pool_adjoint(pool, x, d_y), {})
    return _linear(layer, own, x)


def by_layer(network: Network, parameters: Mapping[str, Any]) -> list[Arrays]:
    """Each layer's parameters in fp64, checked."""
    shapes = network.parameter_shapes
    for name in sorted(shapes.keys() ^ parameters.keys()):
        raise UsageError(f"{name} is {'missing' if name in shapes else 'not in this network'}")
    layers: list[Arrays] = [{} for _ in network.layers]
    for name, shape in shapes.items():
        index, _, kind = name.partition(".")
        value = layers[int(index)][kind] = real_array(name, parameters[name]).astype(np.float64)
        if value.shape != shape:
            raise UsageError(f"{name} is {list(value.shape)}, not {list(shape)}")
    return layers


def simulate_network(
    network: Network, parameters: Mapping[str, Any], x: Any, labels: Any
) -> Simulated:
    """The loss of a batch and its gradients. x is [B, ...] if the network is static."""
    x = checked_batch(network, x).astype(np.float64)
    labels = checked_labels(network, labels, x.shape[1])
    values, adjoints = [np.broadcast_to(x, (network.steps, *x.shape[1:]))], []
    for layer, own in zip(network.layers, by_layer(network, parameters)):
        y, adjoint = apply_layer(layer, own, values[-1])
        values.append(y)
        adjoints.append(adjoint)

    loss, d = parts.loss(network, values[-1], labels)
    gradients = {}
    for index in reversed(range(len(adjoints))):
        d, found = adjoints[index](d)
        gradients.update({f"{index}.{kind}": gradient for kind, gradient in found.items()})
    return Simulated(loss, parts.class_spikes(network, values[-1]).sum(0), gradients, values[1:])
