"""Smaller and plainer forms of a sparse case that failed."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Iterator, Sequence

import numpy as np

from snnref.cases.sparse import SparseCase
from snnref.judge import Violation
from snnref.oracle.sparse import simulate_sparse
from snnref.spec.network import Network
from snnref.spec.sparse_lists import SpikeLists
from snnref.spec.training import Arrays


def blamed(violation: Violation) -> tuple[int | None, str]:
    """The layer and the output that a violation names."""
    found = re.fullmatch(r"layer (\d+) (.*)", violation.output)
    return (int(found[1]), found[2]) if found else (None, violation.output)


def simplifications(case: SparseCase, violation: Violation) -> Iterator[tuple[str, SparseCase]]:
    """Labelled candidates, the boldest first."""
    sizes, (steps, batch) = case.sizes, case.x.shape[:2]
    layer = blamed(violation)[0]
    step, sample, neuron = violation.index if len(violation.index) == 3 else (0, 0, 0)
    if len(sizes) > 2:
        yield f"no first layer of {sizes}", _without_first(case)
        yield f"no last layer of {sizes}", _without_last(case)
    for part in _parts(batch, sample):
        x, d_spikes = case.x[:, part], case.d_spikes[:, part]
        yield f"samples {part} of {batch}", case._replace(x=x, d_spikes=d_spikes)
    for part in _parts(steps, step):
        network = dataclasses.replace(case.network, steps=part.stop - part.start)
        shorter = case._replace(network=network, x=case.x[part], d_spikes=case.d_spikes[part])
        yield f"steps {part} of {steps}", shorter
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        for part in _parts(sizes[index], neuron if index - 1 == layer else 0):
            label = f"{part} of {sizes[index]} at {index} of {len(sizes)}"
            yield label, _narrowed(case, index, part)
    if case.updates:
        yield "no updates", case._replace(updates=0)
    if case.sparsity.delay:
        yield "no delay", case._replace(sparsity=dataclasses.replace(case.sparsity, delay=False))
    for name, values in case.parameters.items():
        for label, simple in _plainer(values):
            yield f"{name} {label}", case._replace(parameters={**case.parameters, name: simple})
    for label, simple in _plainer(case.d_spikes):
        yield f"d_spikes {label}", case._replace(d_spikes=simple)


def _parts(length: int, at: int) -> Iterator[slice]:
    half = length // 2
    for first, end in ((at, at + 1), (0, half), (half, length), (0, length - 1), (1, length)):
        if 0 < end - first < length:
            yield slice(first, end)


def _plainer(values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Rounding to a coarser grid keeps a value exact in its format."""
    for grid in (0, 2, 16):
        simple = np.round(values.astype(np.float64) * grid) / max(grid, 1)
        if (simple == values).all():
            return
        yield f"in steps of 1/{grid}", simple.astype(values.dtype)


def _network(case: SparseCase, inputs: int, layers: Sequence[Any]) -> Network:
    return Network((inputs,), tuple(layers), case.network.steps, layers[-2].outputs, static=False)


def _kept(parameters: Arrays, first: int, end: int) -> Arrays:
    """The parameters of these layers of the network, numbered from 0."""
    kept = {}
    for name, value in parameters.items():
        index, _, kind = name.partition(".")
        if first <= int(index) < end:
            kept[f"{int(index) - first}.{kind}"] = value
    return kept


def _without_first(case: SparseCase) -> SparseCase:
    """The spikes that the oracle's first layer sends become the input."""
    size, layers = case.sizes[1], case.network.layers
    first = simulate_sparse(*case[:4], updates=case.updates)[0]
    return case._replace(
        network=_network(case, size, layers[2:]),
        parameters=_kept(case.parameters, 2, len(layers)),
        x=SpikeLists.of(first, size).spikes(),
    )


def _without_last(case: SparseCase) -> SparseCase:
    layers = case.network.layers[:-2]
    return case._replace(
        network=_network(case, case.sizes[0], layers),
        parameters=_kept(case.parameters, 0, len(layers)),
        d_spikes=case.d_spikes[..., np.arange(case.sizes[-2]) % case.sizes[-1]],
    )


def _narrowed(case: SparseCase, index: int, part: slice) -> SparseCase:
    """With only this part of the inputs (index 0), or of the neurons of layer ``index - 1``."""
    size, sizes = part.stop - part.start, case.sizes
    layers: list[Any] = list(case.network.layers)
    if index:
        layers[2 * index - 2] = dataclasses.replace(layers[2 * index - 2], outputs=size)
    parameters = {}
    for name, value in case.parameters.items():
        target = int(name.partition(".")[0]) // 2 + 1
        source = target - 1 if name.endswith("weight") else target
        cuts = [part if side == index else slice(None) for side in (target, source)]
        parameters[name] = value[tuple(cuts[: value.ndim])].copy()
    return case._replace(
        network=_network(case, sizes[0] if index else size, layers),
        parameters=parameters,
        x=case.x if index else case.x[..., part],
        d_spikes=case.d_spikes[..., part] if index == len(sizes) - 1 else case.d_spikes,
    )
