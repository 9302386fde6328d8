"""JAX: ``lax.scan`` over time, and the whole step in one ``jit`` that reuses its buffers."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.peers import require_paper_neurons
from snnref.spec import Numerics, Unsupported
from snnref.spec.network import Conv, Dense, Network, Spiking
from snnref.spec.trainer import SLOTS, AdamW, Arrays, Step, Trainer

Array = Any


@jax.custom_jvp
def _fire(excess: Array) -> Array:
    return (excess > 0).astype(excess.dtype)


@_fire.defjvp
def _fire_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _fire(*primals), tangents[0] / (1 + abs(primals[0])) ** 2


def _neurons(layer: Spiking, weight: Array, state: tuple[Array, ...], x: Array) -> Any:
    """One step. The state is the potential, the current and the spikes."""
    h, i, z = state
    if weight is not None:
        x = x + (z @ weight.T if weight.ndim == 2 else z * weight)
    i = layer.alpha * i + x if layer.neuron.current else x
    h = layer.beta * h + i - layer.threshold * (h > layer.threshold)
    z = _fire(h - layer.threshold)
    return (h, i, z), z


def _scan(step: Callable[..., Any], state: Any, x: Array, steps: int, unroll: int) -> Array:
    if len(x) == steps:
        return lax.scan(step, state, x, unroll=unroll)[1]
    return lax.scan(lambda state, _: step(state, x[0]), state, None, steps, unroll=unroll)[1]


def _sequence(layer: Spiking, weight: Array, x: Array, steps: int, unroll: int) -> Array:
    step = functools.partial(_neurons, layer, weight)
    return _scan(step, (jnp.zeros_like(x[0]),) * 3, x, steps, unroll)


def _pool(x: Array, size: int) -> Array:
    """The first maximum of each window, by selection: XLA's own pooling has a slow gradient."""
    rows, columns = x.shape[1] // size, x.shape[2] // size
    x = x[:, : rows * size, : columns * size].reshape(len(x), rows, size, columns, size, -1)
    windows = x.transpose(2, 4, 0, 1, 3, 5).reshape(size * size, len(x), rows, columns, -1)
    values = lax.stop_gradient(windows)
    best, place = values[0], jnp.zeros(values.shape[1:], jnp.int8)
    for k in range(1, size * size):
        place, best = jnp.where(values[k] > best, k, place), jnp.maximum(values[k], best)
    places = jnp.arange(size * size, dtype=jnp.int8).reshape(1, 1, size, 1, size, 1)
    return jnp.where(place[:, :, None, :, None] == places, x, 0).sum((2, 4))


class Jax(Trainer):
    """``order="layers"`` scans each layer of neurons alone; ``"steps"`` scans the whole chain.

    Images are kept channels last.
    """

    records = False

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
        order: str = "layers",
        unroll: int = 1,
        pool: str = "window",
    ) -> None:
        super().__init__(network, optimizer, numerics)
        require_paper_neurons(network)
        if self.numerics.storage != "fp32":
            raise Unsupported("the JAX peer trains in fp32 only")
        for index, shape in enumerate(network.shapes):
            if f"{index}.recurrent" in network.parameter_shapes and len(shape) > 1:
                raise Unsupported("the JAX peer has recurrence after dense layers only")
        self.where = f"JAX {jax.__version__}, on {jax.default_backend()}"
        self.order, self.unroll, self.pool = order, unroll, pool
        self.slots: dict[str, dict[str, Array]] = {slot: {} for slot in SLOTS}
        self.train, self.scores = jax.jit(self._train, donate_argnums=0), jax.jit(self._scores)
        self.start_from(parameters)

    def _synapse(self, weights: Arrays, index: int, x: Array) -> Array:
        layer = self.network.layers[index]
        weight, bias = weights.get(f"{index}.weight"), weights.get(f"{index}.bias", 0)
        if isinstance(layer, Dense):
            flat = (x.transpose(0, 3, 1, 2) if x.ndim == 4 else x).reshape(len(x), -1)
            return flat @ weight.T + bias
        if isinstance(layer, Conv):
            shape = (layer.stride,) * 2, ((layer.padding,) * 2,) * 2
            axes = ("NHWC", "OIHW", "NHWC")
            return lax.conv_general_dilated(x, weight, *shape, dimension_numbers=axes) + bias
        if self.pool == "select":
            return _pool(x, layer.size)
        window = (1, layer.size, layer.size, 1)
        return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")

    def _scores(self, weights: Arrays, x: Array) -> Array:
        network, batch = self.network, x.shape[1]
        x = x.transpose(0, 1, 3, 4, 2) if x.ndim == 5 else x
        first = len(network.layers) if self.order == "layers" else network.static_layers
        for index, layer in enumerate(network.layers[:first]):
            if isinstance(layer, Spiking):
                recurrent = weights.get(f"{index}.recurrent")
                x = _sequence(layer, recurrent, x, network.steps, self.unroll)
            else:
                y = self._synapse(weights, index, x.reshape(-1, *x.shape[2:]))
                x = y.reshape(-1, batch, *y.shape[1:])

        def chain(states: dict[int, Any], y: Array) -> tuple[dict[int, Any], Array]:
            states = dict(states)
            for index, layer in list(enumerate(network.layers))[first:]:
                if isinstance(layer, Spiking):
                    recurrent = weights.get(f"{index}.recurrent")
                    states[index], y = _neurons(layer, recurrent, states[index], y)
                else:
                    y = self._synapse(weights, index, y)
            return states, y

        if self.order == "steps":
            states = {
                index: (jnp.zeros((batch, *shape[1:], shape[0])),) * 3
                for index, (layer, shape) in enumerate(zip(network.layers, network.shapes))
                if isinstance(layer, Spiking)
            }
            x = _scan(chain, states, x, network.steps, self.unroll)
        return x.sum(0).reshape(batch, network.classes, -1).sum(2)

    def _train(self, slots: Any, x: Array, labels: Array, rate: Array, root: Array) -> Any:
        def objective(weights: Arrays) -> tuple[Array, Array]:
            scores = self._scores(weights, x)
            return -jnp.take_along_axis(
                jax.nn.log_softmax(scores), labels[:, None], 1
            ).mean(), scores

        results, gradients = jax.value_and_grad(objective, has_aux=True)(slots["parameter"])
        adam, new = self.optimizer, {slot: {} for slot in SLOTS}
        for name, g in gradients.items():
            weight, mean, square = (slots[slot][name] for slot in SLOTS)
            new["mean"][name] = mean = adam.beta1 * mean + (1 - adam.beta1) * g
            new["square"][name] = square = adam.beta2 * square + (1 - adam.beta2) * g * g
            change = rate * mean / (jnp.sqrt(square) / root + adam.eps)
            new["parameter"][name] = weight * (1 - adam.lr * adam.weight_decay) - change
        return new, results

    def _read(self, slot: str, name: str) -> np.ndarray:
        return np.array(self.slots[slot][name])

    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        self.slots[slot][name] = jnp.array(value)

    def _infer(self, x: np.ndarray) -> np.ndarray:
        return np.array(self.scores(self.slots["parameter"], x))

    def _step(self, x: np.ndarray, labels: np.ndarray, layers: list[Arrays] | None) -> Step:
        if layers is not None:
            raise Unsupported("a peer does not record its layers")
        adam, n = self.optimizer, self.updates + 1
        rate, root = adam.lr / (1 - adam.beta1**n), math.sqrt(1 - adam.beta2**n)
        outcome = self.train(self.slots, x, labels.astype(np.int32), rate, root)
        self.slots, (loss, scores) = jax.block_until_ready(outcome)
        return Step(float(loss), np.array(scores), True)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _layer(x: Array, d_spikes: Array, beta: float, unroll: int, adjoint: str) -> Any:
    lif, rest = Spiking(beta=beta), jnp.zeros_like(x[0])
    if adjoint == "automatic":
        spikes, pull = jax.vjp(lambda x: _sequence(lif, None, x, len(x), unroll), x)
        return spikes, pull(d_spikes)[0]

    def forward(h: Array, x: Array) -> tuple[Array, Array]:
        return (beta * h + x - (h > 1),) * 2

    def backward(d: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return (beta * d + now[1] / (1 + abs(now[0] - 1)) ** 2,) * 2

    h = lax.scan(forward, rest, x, unroll=unroll)[1]
    return _fire(h - 1), lax.scan(backward, rest, (h, d_spikes), reverse=True, unroll=unroll)[1]


def layer(
    x: np.ndarray, beta: float, d_spikes: np.ndarray, unroll: int = 1, adjoint: str = "automatic"
) -> dict[str, np.ndarray]:
    """Aligned arrays pass to JAX and back without a copy."""
    spikes, grad_x = _layer(jax.device_put(x), jax.device_put(d_spikes), beta, unroll, adjoint)
    return {"spikes": np.asarray(spikes), "grad_x": np.asarray(grad_x)}
