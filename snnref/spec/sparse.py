"""The description of a network that passes lists of spikes, after Finkbeiner et al. (2024)."""

from __future__ import annotations

import dataclasses
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.network import Dense, Network, Spiking, finite, network_neuron, whole
from snnref.spec.neuron import Neuron
from snnref.spec.sparse_lists import MOST_NEURONS, SpikeLists, fold, list_keys
from snnref.spec.training import checked_batch
from snnref.spec.vocabulary import real_array, unknown

__all__ = ["SparseLayer", "Sparsity", "sparse_layers"]

_CHOICES = {"survivors": ("random", "lowest"), "overflow": ("warn", "count", "error", "strict")}


@dataclasses.dataclass(frozen=True)
class Sparsity:
    """How long the lists are, and what goes into them. The output layer lists every neuron.

    Attributes:
        max_activity: the capacity of a hidden layer's lists, as a share of its neurons. It is
            rounded down to an even number, and is at least 2.
        second_threshold: a silent neuron whose potential exceeds it is listed for its gradient.
        anneal_from: where the second threshold starts, if not at ``second_threshold``.
        anneal_rate: the share of the remaining distance that is left after each update.
        survivors: which entries a full list keeps: a ``"random"`` subset, or the ``"lowest"``
            indices. Spikes always come before gradient-only neurons.
        seed: with the number of updates so far, it decides the random subsets.
        overflow: dropped entries are always counted. ``"warn"`` also warns of the first dropped
            spike, ``"error"`` raises ``SpikeOverflow`` for one, and ``"strict"`` for any entry.
        input_capacity: that of the input's lists. By default they grow to drop nothing.
        delay: whether each layer, the first included, reads the spikes of the step before.
    """

    max_activity: float = 1.0
    second_threshold: float = 0.9
    anneal_from: float | None = None
    anneal_rate: float = 0.5
    survivors: str = "random"
    seed: int = 0
    overflow: str = "warn"
    input_capacity: int | None = None
    delay: bool = False

    def __post_init__(self) -> None:
        if not 0 < finite("max_activity", self.max_activity) <= 1:
            raise UsageError(f"max_activity is above 0 and at most 1, not {self.max_activity!r}")
        level: Any = self.second_threshold
        if not isinstance(level, numbers.Real) or not float(level) < math.inf:
            raise UsageError(f"second_threshold is a number, or minus infinity, not {level!r}")
        if self.anneal_from is not None:
            finite("anneal_from", self.anneal_from)
            finite("an annealed second_threshold", level)
        if not 0 <= finite("anneal_rate", self.anneal_rate) < 1:
            raise UsageError(f"anneal_rate is at least 0 and below 1, not {self.anneal_rate!r}")
        for field, values in _CHOICES.items():
            if getattr(self, field) not in values:
                raise unknown(field, getattr(self, field), values)
        whole("seed", self.seed, 0)
        if self.input_capacity is not None:
            whole("input_capacity", self.input_capacity)
        if self.delay not in (False, True):
            raise UsageError(f"delay is True or False, not {self.delay!r}")

    @classmethod
    def lossless(cls, **fields: Any) -> Sparsity:
        """Every neuron is always listed, so that training is the same as dense training."""
        return cls(**{"second_threshold": -math.inf, **fields})

    def capacity(self, size: int) -> int:
        """The slots in the lists of a hidden layer of ``size`` neurons."""
        pairs = math.floor(self.max_activity * size / 2 + 1e-9)  # 0.58 · 100 is 57.99…
        return size if self.max_activity == 1 else min(size, 2 * max(pairs, 1))

    def level(self, updates: int = 0) -> float:
        """The second threshold after so many updates, rounded to fp32."""
        level = self.second_threshold
        if self.anneal_from is not None:
            level += (self.anneal_from - level) * self.anneal_rate**updates
        with np.errstate(over="ignore"):
            return float(np.float32(level))

    def key(self, updates: int, layer: int) -> int:
        """The 32-bit seed of a layer's random survivors. The input is layer -1."""
        return int(fold(fold(fold(0, self.seed % 2**32), updates), layer + 1))

    def keys(self, updates: int, layer: int, steps: int, batch: int) -> np.ndarray | None:
        """What :meth:`SpikeLists.from_dense` needs to follow this policy."""
        random = self.survivors == "random"
        return list_keys(self.key(updates, layer), steps, batch) if random else None


class SparseLayer(NamedTuple):
    """A dense layer of a network together with its neurons.

    Attributes:
        spiking: the constants. Its neuron is the part that needs no list: it has no recurrence,
            and reports the potential that is compared with the threshold.
        recurrence: it reads the layer's own list, so a dropped spike is not fed back.
        parameters: the network's names for ``weight`` and, if present, ``bias`` and ``recurrent``.
    """

    inputs: int
    size: int
    capacity: int
    hidden: bool
    spiking: Spiking
    recurrence: str
    parameters: dict[str, str]

    @property
    def neuron(self) -> Neuron:
        return self.spiking.neuron


def sparse_layers(network: Network, sparsity: Sparsity) -> tuple[SparseLayer, ...]:
    """The layers of a network, or a ``UsageError`` that says why lists cannot carry it."""
    if not isinstance(network, Network) or not isinstance(sparsity, Sparsity):
        raise UsageError(f"expected a Network and a Sparsity, not {network!r} and {sparsity!r}")
    if network.static:
        raise UsageError("sparse training takes events, such as N-MNIST's, not static images")
    for index, layer in enumerate(network.layers):
        if not isinstance(layer, Spiking if index % 2 else Dense):
            found = f"layer {index} is {type(layer).__name__}"
            raise UsageError(f"a sparse network alternates Dense and Spiking layers, but {found}")
    sizes = [math.prod(shape) for shape in network.shapes[::2]]
    if max(sizes) > MOST_NEURONS:
        raise UsageError(f"a list indexes at most {MOST_NEURONS:,} neurons, not {max(sizes):,}")
    layers, known = [], network.parameter_shapes
    for k, (inputs, size) in enumerate(zip(sizes, sizes[1:])):
        spiking: Any = network.layers[2 * k + 1]
        neuron, hidden = network_neuron(spiking.neuron), k < len(sizes) - 2
        if neuron.count != "one":
            raise UsageError("a list names a neuron once, so it cannot carry count='multi'")
        if hidden and sparsity.second_threshold > spiking.threshold:
            raise UsageError(
                f"second_threshold {sparsity.second_threshold:g} is above the threshold, "
                f"{spiking.threshold:g}, of layer {k}: lower it"
            )
        local = dataclasses.replace(neuron, recurrence="none", report="pre")
        places = {"weight": 2 * k, "bias": 2 * k, "recurrent": 2 * k + 1}
        names = {kind: f"{at}.{kind}" for kind, at in places.items() if f"{at}.{kind}" in known}
        capacity = sparsity.capacity(size) if hidden else size
        spiking = dataclasses.replace(spiking, neuron=local)
        layers.append(
            SparseLayer(inputs, size, capacity, hidden, spiking, neuron.recurrence, names)
        )
    return tuple(layers)


def input_lists(network: Network, sparsity: Sparsity, x: Any, updates: int = 0) -> SpikeLists:
    """A batch as ascending lists. ``x`` is [T, B, ...] of 0 and 1, or lists of any capacity."""
    size, earlier = math.prod(network.input_shape), None
    if isinstance(x, SpikeLists):
        flaw = x.flaw()
        if flaw:
            raise UsageError(f"x.{flaw[0]}: {flaw[1]}")
        x, earlier = x.spikes(), x.dropped[..., 0]
    x = checked_batch(network, x)
    capacity = sparsity.input_capacity and min(sparsity.input_capacity, size)
    keys = sparsity.keys(updates, -1, *x.shape[:2]) if capacity else None
    lists = SpikeLists.from_dense(x.reshape(*x.shape[:2], size), capacity, keys=keys)
    if earlier is not None:
        lists.dropped[..., 0] += earlier.astype(np.int64)
    return lists


def cotangent(network: Network, batch: int, d_spikes: Any) -> np.ndarray:
    """The gradient at the output layer's spikes, checked."""
    array, shape = real_array("d_spikes", d_spikes), (network.steps, batch, network.outputs)
    if array.shape != shape:
        raise UsageError(f"d_spikes must have shape {list(shape)}, not {list(array.shape)}")
    return array
