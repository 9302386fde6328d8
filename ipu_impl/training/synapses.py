"""Dense, convolution and max-pool layers on the host, with sums in fp32."""

from __future__ import annotations

import itertools
from typing import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ipu_impl.training.stage import Array, Stage, channels_first, channels_last, stored
from snnref.spec import Numerics
from snnref.spec.network import Conv, MaxPool
from snnref.trainer import Arrays

#: Images are taken a few at a time, so that about this many floats stay in the cache.
_CHUNK = 1 << 17


def _chunks(images: int, floats_each: int) -> Iterator[slice]:
    count = max(_CHUNK // floats_each, 1)
    return (slice(first, first + count) for first in range(0, images, count))


def _column_sums(matrix: Array) -> Array:
    return np.ones(len(matrix), np.float32) @ matrix


class DenseStage(Stage):
    def forward(self, x: Array, parameters: Arrays) -> Array:
        self._shape, self._parameters = x.shape, parameters
        self._x = self._floats("x", x).reshape(x.shape[0] * x.shape[1], -1)
        weight = parameters["weight"]
        y = np.matmul(self._x, weight.T, out=self._room("y", len(self._x), len(weight)))
        if "bias" in parameters:
            y += parameters["bias"]
        return stored(y, self.numerics).reshape(*x.shape[:2], -1)

    def backward(self, d_y: Array, wanted: bool) -> tuple[Array | None, Arrays]:
        d, weight = self._floats("d_y", d_y).reshape(len(self._x), -1), self._parameters["weight"]
        gradients = {"weight": np.matmul(d.T, self._x, out=self._room("weight", *weight.shape))}
        if "bias" in self._parameters:
            gradients["bias"] = _column_sums(d)
        if not wanted:
            return None, gradients
        grad_x = np.matmul(d, weight, out=self._room("grad_x", *self._x.shape))
        return stored(grad_x, self.numerics).reshape(self._shape), gradients


class ConvStage(Stage):
    """Products with a matrix of patches. A patch is ``size`` rows of ``size`` whole pixels."""

    def __init__(self, layer: Conv, numerics: Numerics) -> None:
        super().__init__(numerics)
        self._layer = layer

    def forward(self, x: Array, parameters: Arrays) -> Array:
        size, stride, padding = self._layer.size, self._layer.stride, self._layer.padding
        steps, batch, channels, height, width = self._shape = x.shape
        images = self._floats("x", channels_last(x)).reshape(-1, height, width, channels)
        if padding:
            images = np.pad(images, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
        self._padded = images.shape
        rows = images.reshape(*images.shape[:2], -1)
        windows = sliding_window_view(rows, (size, size * channels), (1, 2))
        self._windows = windows[:, ::stride, :: stride * channels]
        self._matrix = parameters["weight"].transpose(2, 3, 1, 0).reshape(-1, self._layer.channels)
        self._matrix = np.ascontiguousarray(self._matrix)
        y = self._room("y", *self._windows.shape[:3], self._layer.channels)
        bias = np.tile(parameters["bias"], y.shape[1:3] + (1,)) if self._layer.bias else None
        for part in _chunks(len(y), self._windows[0].size):
            np.matmul(self._patches(part), self._matrix, out=y[part].reshape(-1, y.shape[-1]))
            if bias is not None:
                y[part] += bias
        return channels_first(stored(y, self.numerics).reshape(steps, batch, *y.shape[1:]))

    def _patches(self, part: slice) -> Array:
        return self._floats("patches", self._windows[part]).reshape(-1, len(self._matrix))

    def backward(self, d_y: Array, wanted: bool) -> tuple[Array | None, Arrays]:
        layer, (steps, batch, channels, height, width) = self._layer, self._shape
        d = self._floats("d_y", channels_last(d_y)).reshape(*self._windows.shape[:3], -1)
        total = np.zeros_like(self._matrix)
        for part in _chunks(len(d), self._windows[0].size):
            total += self._patches(part).T @ d[part].reshape(-1, layer.channels)
        gradients = {
            "weight": total.reshape(layer.size, layer.size, channels, -1).transpose(3, 2, 0, 1)
        }
        if layer.bias:
            gradients["bias"] = _column_sums(d.reshape(-1, layer.channels))
        if not wanted:
            return None, gradients
        grad_x, edge = self._room("grad_x", *self._padded), layer.padding
        for part in _chunks(len(d), self._windows[0].size):
            self._spread(d[part], grad_x[part])
        inside = stored(grad_x[:, edge : edge + height, edge : edge + width], self.numerics)
        return channels_first(inside.reshape(steps, batch, height, width, channels)), gradients

    def _spread(self, d: Array, images: Array) -> None:
        """Send each patch's gradient back to its pixels: first down the rows, then across."""
        size, stride = self._layer.size, self._layer.stride
        count, down, across, outputs = d.shape
        _, height, _, channels = images.shape
        by_row = self._matrix.reshape(size, size * channels, outputs).transpose(0, 2, 1)
        product = self._room("product", count, down, across, size * channels)
        strips = self._room("strips", count, height, across, size * channels)
        strips.fill(0)
        for row, matrix in enumerate(by_row):
            np.matmul(d.reshape(-1, outputs), matrix, out=product.reshape(-1, size * channels))
            strips[:, row : row + down * stride : stride] += product
        lines = images.reshape(count, height, -1)
        lines.fill(0)
        for column in range(across):
            left = column * stride * channels
            lines[:, :, left : left + size * channels] += strips[:, :, column]


class PoolStage(Stage):
    def __init__(self, layer: MaxPool, numerics: Numerics) -> None:
        super().__init__(numerics)
        self._size = layer.size

    def _places(self, images: Array) -> list[Array]:
        """For each place in a window, row by row, that element of every window."""
        size = self._size
        height, width = (side - side % size for side in images.shape[1:3])
        corners = itertools.product(range(size), repeat=2)
        return [images[:, top:height:size, left:width:size] for top, left in corners]

    def forward(self, x: Array, parameters: Arrays) -> Array:
        self._shape = channels_last(x).shape
        self._x = self._floats("x", channels_last(x)).reshape(-1, *self._shape[2:])
        self._y = y = self._room("y", *self._places(self._x)[0].shape)
        for part in _chunks(len(y), self._x[0].size):
            first, *rest = self._places(self._x[part])
            y[part] = first
            for place in rest:
                np.maximum(y[part], place, out=y[part])
        return channels_first(stored(y, self.numerics).reshape(*x.shape[:2], *y.shape[1:]))

    def backward(self, d_y: Array, wanted: bool) -> tuple[Array | None, Arrays]:
        d = self._floats("d_y", channels_last(d_y)).reshape(self._y.shape)
        grad_x = self._room("grad_x", *self._x.shape)
        if any(side % self._size for side in self._x.shape[1:3]):
            grad_x.fill(0)
        for part in _chunks(len(d), self._x[0].size):
            left = d[part].copy()  # zero once the window's first maximum has taken it
            for place, target in zip(self._places(self._x[part]), self._places(grad_x[part])):
                taken = left * (place == self._y[part])
                target[...] = taken
                left -= taken
        return channels_first(stored(grad_x, self.numerics).reshape(self._shape)), {}
