"""The loss on the tiles: a vertex for each sample."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

import ipu_emulator as ipu
from ipu_impl.training.builder import Builder
from snnref.spec.network import LOSSES, Network


def add_loss(
    builder: Builder, network: Network, vertex: str, owners: np.ndarray,
    spikes: Mapping[str, Any], cycles: int = 0,
) -> ipu.Tensor:  # fmt: skip
    """Add the compute set ``loss``, and return its gradient, [batch, steps, outputs].

    Sample b lies on ``owners[b]``, and ``spikes`` are the fields through which it is read. The
    host writes ``labels`` and ``scale``, and reads ``results``: the counts, and then the loss.
    """

    def owned(name: str, dtype: str, shape: int | tuple[int, int]) -> ipu.Tensor:
        return builder.handle(name, builder.variable(dtype, owners, shape, name), True)

    seeds = owned("seeds", builder.dtype, (network.steps, network.outputs))
    fields = {
        **spikes,
        "label": owned("labels", "unsigned", 1).split(),
        "scale": owned("scale", "float", 1).split(),
        "scores": owned("scores", "float", network.classes).split(),
        "results": owned("results", "float", network.classes + 1).split(),
        "seeds": seeds.split(),
        "kind": LOSSES.index(network.loss.kind),
        "steps": network.steps,
        "population": network.population,
        **dict(zip(("right", "wrong"), network.targets)),
    }
    builder.add("loss", vertex, owners, fields, cycles)
    return seeds
