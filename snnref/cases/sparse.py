"""Sparse networks that reach the corners: full lists, empty ones, ties, and ragged sizes."""

from __future__ import annotations

import dataclasses
import math
import zlib
from typing import Any, NamedTuple

import numpy as np

from snnref.spec import Neuron, Numerics
from snnref.spec.network import Dense, Network, Spiking
from snnref.spec.sparse import Sparsity
from snnref.spec.training import Arrays
from snnref.spec.vocabulary import unknown


class SparseCase(NamedTuple):
    """The arguments of a backend. Every value is exact in the storage format."""

    network: Network
    sparsity: Sparsity
    parameters: Arrays
    x: np.ndarray
    d_spikes: np.ndarray
    updates: int = 0

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of the input, and then of each layer."""
        return tuple(math.prod(shape) for shape in self.network.shapes[::2])


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Attributes:
    rates: the share of inputs that spike, at each step in turn.
    drive: the mean input of a neuron, for a threshold of 1.
    whole: whether every value is a small whole number, so that all arithmetic is exact.
    """

    sparsity: Sparsity = Sparsity(0.5, 0.5)
    sizes: tuple[int, ...] = (24, 19, 14, 5)
    steps: int = 8
    batch: int = 3
    rates: tuple[float, ...] = (0.3,)
    drive: float = 0.2
    bias: bool = True
    whole: bool = False
    updates: int = 0


_CROWDED: dict[str, Any] = {"sizes": (12, 22, 4), "steps": 20, "batch": 7, "drive": 0.6}
HARD = {
    "plain": Recipe(),
    "spikes overflow, lowest": Recipe(Sparsity(0.2, 0.5, survivors="lowest"), drive=0.6),
    "spikes overflow, random": Recipe(Sparsity(0.2, 0.5, seed=2**32 - 1), **_CROWDED),
    "gradients overflow, lowest": Recipe(Sparsity(0.5, -math.inf, survivors="lowest"), drive=0.1),
    "gradients overflow, random": Recipe(Sparsity(0.5, -math.inf), **{**_CROWDED, "drive": 0.1}),
    "bursts": Recipe(rates=(0.9, 0.0, 0.0), drive=0.3, bias=False),
    "silent": Recipe(sizes=(6, 5, 3), steps=3, rates=(0.0,), bias=False),
    "all fire": Recipe(Sparsity(1.0, 0.5), sizes=(6, 17, 3), steps=4, rates=(1.0,), drive=3.0),
    "ties": Recipe(Sparsity(0.8, -1.0), steps=5, whole=True),
    "delay": Recipe(Sparsity(0.4, 0.25, delay=True)),
    "annealed": Recipe(Sparsity(1.0, 0.9, anneal_from=-4.0), sizes=(12, 10, 3), updates=2),
    "capped input": Recipe(Sparsity(0.5, 0.5, input_capacity=5), sizes=(24, 8, 3), updates=1),
    "one step": Recipe(sizes=(5, 3, 1), steps=1, batch=1, rates=(0.7,), drive=1.0),
    "one layer": Recipe(sizes=(9, 7)),
    "wide": Recipe(Sparsity(0.2, 0.5), sizes=(300, 275, 2), steps=3, batch=1, drive=0.4),
}


def drawn_recipe(generator: np.random.Generator) -> Recipe:
    def among(*choices: Any) -> Any:
        return choices[generator.integers(len(choices))]

    sparsity = Sparsity(
        among(0.1, 0.3, 0.6, 1.0),
        among(-math.inf, 0.0, 0.5, 0.9, 1.0),
        survivors=among("random", "lowest"),
        seed=int(generator.integers(2**32)),
        input_capacity=among(None, 1, 6),
        delay=among(False, True),
    )
    sizes = tuple(generator.integers(1, 40, among(2, 3, 4, 5)).tolist())
    steps, batch = generator.integers(1, (12, 9)).tolist()
    rates, drive = tuple(generator.random(among(1, 3)).tolist()), among(0.1, 0.3, 0.8)
    return Recipe(sparsity, sizes, steps, batch, rates, drive, among(False, True))


def generator_for(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def named_case(name: str, neuron: Neuron, numerics: Numerics, seed: int = 0) -> SparseCase:
    """One of :data:`HARD`, or ``"drawn 0"``, ``"drawn 1"`` and so on."""
    if name not in HARD and not name.startswith("drawn "):
        raise unknown("sparse case", name, [*HARD, "drawn N"])
    generator = generator_for(name, seed)
    return make_case(HARD.get(name) or drawn_recipe(generator), neuron, numerics, generator)


def make_case(
    recipe: Recipe, neuron: Neuron, numerics: Numerics, generator: np.random.Generator
) -> SparseCase:
    spiking = Spiking(neuron, beta=0.75, alpha=0.375, gain=1.25, bias=0.03125, v_reset=-0.125)
    if recipe.whole:
        spiking = Spiking(neuron, beta=1.0, alpha=1.0)
    inputs, *sizes = recipe.sizes
    layers: Any = tuple(part for size in sizes for part in (Dense(size, recipe.bias), spiking))
    network = Network((inputs,), layers, recipe.steps, sizes[-1], static=False)
    rates = np.resize(recipe.rates, recipe.steps)[:, None, None]
    x = generator.random((recipe.steps, recipe.batch, inputs)) < rates

    def draw(shape: tuple[int, ...], mean: float, spread: float, share: float = 1.0) -> np.ndarray:
        if recipe.whole:
            return generator.choice([-1.0, 0.0, 1.0], shape, p=[share / 2, 1 - share, share / 2])
        return generator.normal(mean, spread, shape).astype(numerics.dtype)

    parameters = {}
    for name, shape in network.parameter_shapes.items():
        share = min(1.5 / shape[-1], 1.0) if len(shape) == 2 else 0.3
        if name.endswith("weight"):
            active = max(shape[1] * (float(rates.mean()) if name == "0.weight" else 0.25), 1.0)
            value = draw(shape, recipe.drive / active, 0.5 / active**0.5, min(3 * share, 1.0))
        else:
            value = draw(shape, 0.0, 0.4 / shape[-1] ** 0.5, share / 2)
        parameters[name] = value.astype(np.float32)
    d_spikes = draw((recipe.steps, recipe.batch, sizes[-1]), 0.0, 1.0, 0.3).astype(numerics.dtype)
    sparsity = dataclasses.replace(recipe.sparsity, overflow="count")
    return SparseCase(network, sparsity, parameters, x, d_spikes, recipe.updates)
