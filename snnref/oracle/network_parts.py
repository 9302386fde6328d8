"""What surrounds the neurons of a network, in fp64: synapses, pooling, losses and AdamW.

Arrays are [T, B, ...], and an image is [channels, height, width].
"""

from __future__ import annotations

import itertools
from typing import Any, Iterator

import numpy as np

from snnref.spec.graph_nodes import Window
from snnref.spec.network import Conv, Dense, MaxPool, Network
from snnref.spec.training import AdamW

Array = np.ndarray


class DenseMap:
    """y = x·weightᵀ, and its two adjoints. ``shape`` is that of one sample of x."""

    def __init__(self, layer: Dense, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def apply(self, x: Array, weight: Array) -> Array:
        return x.reshape(*x.shape[:2], -1) @ weight.T

    def grad_x(self, d_y: Array, weight: Array) -> Array:
        return (d_y @ weight).reshape(*d_y.shape[:2], *self.shape)

    def grad_weight(self, d_y: Array, x: Array) -> Array:
        return np.tensordot(d_y, x.reshape(*x.shape[:2], -1), ((0, 1), (0, 1)))

    def spread(self, bias: Array) -> Array:
        """The bias, shaped to be added to y."""
        return bias

    def grad_bias(self, d_y: Array) -> Array:
        return d_y.sum((0, 1))


class ConvMap:
    """The same for a convolution, as a sum over the places in its window."""

    def __init__(self, layer: Conv, shape: tuple[int, ...]) -> None:
        self.layer, self.shape = layer, shape

    def _padded(self, x: Array) -> Array:
        return np.pad(x, [(0, 0)] * 3 + [(self.layer.padding,) * 2] * 2)

    def _taps(self, padded: Array) -> Iterator[tuple[tuple[Any, ...], Array]]:
        """For each place: its index in the weight, and a view of the pixels that it meets."""
        size, stride = self.layer.size, self.layer.stride
        height, width = (side - size + 1 for side in padded.shape[3:])
        for row, column in itertools.product(range(size), repeat=2):
            pixels = padded[..., row : row + height : stride, column : column + width : stride]
            yield (..., row, column), pixels

    def apply(self, x: Array, weight: Array) -> Array:
        taps = self._taps(self._padded(x))
        y: Any = sum(np.tensordot(pixels, weight[at], (2, 1)) for at, pixels in taps)
        return np.moveaxis(y, -1, 2)

    def grad_x(self, d_y: Array, weight: Array) -> Array:
        total, edge = self._padded(np.zeros((*d_y.shape[:2], *self.shape))), self.layer.padding
        for at, pixels in self._taps(total):
            pixels += np.moveaxis(np.tensordot(d_y, weight[at], (2, 0)), -1, 2)
        return total[..., edge : edge + self.shape[1], edge : edge + self.shape[2]]

    def grad_weight(self, d_y: Array, x: Array) -> Array:
        total = np.empty((self.layer.channels, self.shape[0], self.layer.size, self.layer.size))
        for at, pixels in self._taps(self._padded(x)):
            total[at] = np.tensordot(d_y, pixels, ((0, 1, 3, 4), (0, 1, 3, 4)))
        return total

    def spread(self, bias: Array) -> Array:
        return bias[:, None, None]

    def grad_bias(self, d_y: Array) -> Array:
        return d_y.sum((0, 1, 3, 4))


class DiagonalMap:
    """The same where each neuron hears only itself."""

    def apply(self, x: Array, weight: Array) -> Array:
        return x * weight

    def grad_x(self, d_y: Array, weight: Array) -> Array:
        return d_y * weight

    def grad_weight(self, d_y: Array, x: Array) -> Array:
        return (d_y * x).sum((0, 1))


class MatrixMap:
    """A graph's matrix, or stack of matrices, on the last axis. A graph has no backward pass."""

    def apply(self, x: Array, weight: Array) -> Array:
        return x @ weight.T if weight.ndim == 2 else (weight @ x[..., None])[..., 0]

    def spread(self, bias: Array) -> Array:
        return bias


class WindowMap(MatrixMap):
    """A graph's convolution or pool, on any number of axes, with dilation and groups."""

    def __init__(self, window: Window) -> None:
        self.window = window

    def apply(self, x: Array, weight: Array) -> Array:
        size, stride, dilation, padding, groups = self.window
        padded = np.pad(x, [(0, 0)] * 3 + list(padding))
        sides = [
            (side - d * (k - 1) - 1) // s + 1
            for side, k, s, d in zip(padded.shape[3:], size, stride, dilation)
        ]
        taps, images = np.empty((*x.shape[:3], *size, *sides)), (slice(None),) * 3
        for place in np.ndindex(*size):
            met = zip(place, dilation, stride, sides)
            pixels = tuple(slice(k * d, k * d + s * n, s) for k, d, s, n in met)
            taps[images + place] = padded[images + pixels]
        rows = weight.reshape(groups, len(weight) // groups, -1)
        y = rows @ taps.reshape(*x.shape[:2], groups, rows.shape[-1], -1)
        return y.reshape(*x.shape[:2], -1, *sides)


def linear_map(layer: Dense | Conv, shape: tuple[int, ...]) -> DenseMap | ConvMap:
    return DenseMap(layer, shape) if isinstance(layer, Dense) else ConvMap(layer, shape)


def _window_places(layer: MaxPool, x: Array) -> list[Array]:
    """Views of x: one for each place in a window, row by row."""
    size = layer.size
    whole = x[..., : x.shape[-2] // size * size, : x.shape[-1] // size * size]
    return [whole[..., row::size, column::size] for row in range(size) for column in range(size)]


def max_pool(layer: MaxPool, x: Array) -> Array:
    return np.max(_window_places(layer, x), 0)


def max_pool_adjoint(layer: MaxPool, x: Array, d_y: Array) -> Array:
    first, grad_x = np.argmax(_window_places(layer, x), 0), np.zeros(x.shape)
    for place, view in enumerate(_window_places(layer, grad_x)):
        view[...] = np.where(first == place, d_y, 0)
    return grad_x


def delayed(sequence: Array, steps: int) -> Array:
    """``sequence`` one step later (1), earlier (-1) or as it is (0). Zeros move in."""
    moved = np.roll(sequence, steps, 0)
    if steps:
        moved[0 if steps > 0 else -1] = 0
    return moved


def class_spikes(network: Network, spikes: Array) -> Array:
    """The population code: [T, B, classes], the spikes of each class's neurons."""
    return spikes.reshape(*spikes.shape[:2], network.classes, network.population).sum(-1)


def class_scores(network: Network, spikes: Array) -> Array:
    """What the loss looks at: each step's spikes for ``"rate"``, or else their sum, as one step."""
    each = class_spikes(network, spikes)
    return each if network.loss.kind == "rate" else each.sum(0, keepdims=True)


def log_softmax(scores: Array) -> Array:
    below = scores - scores.max(-1, keepdims=True)
    return below - np.logaddexp.reduce(below, -1, keepdims=True)


def per_neuron(network: Network, values: Array) -> Array:
    """The adjoint of :func:`class_scores`: each output neuron and step gets its class's value."""
    repeated = np.repeat(values, network.population, -1)
    return np.broadcast_to(repeated, (network.steps, *repeated.shape[1:]))


def loss(network: Network, spikes: Array, labels: Array) -> tuple[float, Array]:
    """The loss of a batch, and its gradient at the output spikes."""
    scores, one_hot = class_scores(network, spikes), np.eye(network.classes)[labels]
    if network.loss.kind == "mse":
        right, wrong = network.targets
        error = scores - (wrong + (right - wrong) * one_hot)
        value, d_scores = (error**2).mean() / network.steps, 2 * error / error.size / network.steps
    else:
        logs = log_softmax(scores)
        each = -(logs * one_hot).sum(-1)
        value, d_scores = each.mean(), (np.exp(logs) - one_hot) / each.size
    return float(value), per_neuron(network, d_scores)


def moments(settings: AdamW, gradient: Array, mean: Array, square: Array) -> tuple[Array, Array]:
    return (
        settings.beta1 * mean + (1 - settings.beta1) * gradient,
        settings.beta2 * square + (1 - settings.beta2) * gradient**2,
    )


def descent(settings: AdamW, update: int, mean: Array, square: Array) -> Array:
    """What an update, counted from 1, subtracts from the decayed parameter."""
    mean, square = mean / (1 - settings.beta1**update), square / (1 - settings.beta2**update)
    return settings.lr * mean / (np.sqrt(square) + settings.eps)


def decayed(settings: AdamW, parameter: Array) -> Array:
    return parameter * (1 - settings.lr * settings.weight_decay)


def adamw(
    settings: AdamW, update: int, gradient: Array, parameter: Array, mean: Array, square: Array
) -> tuple[Array, Array, Array]:
    """The new parameter, mean and square."""
    mean, square = moments(settings, gradient, mean, square)
    return decayed(settings, parameter) - descent(settings, update, mean, square), mean, square
