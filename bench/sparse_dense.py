"""The dense fp32 counterpart of a sparse graph, to be profiled and never run.

It has the same placement, schedule and tree of sums, but every tile receives its layer's whole
input as floats, and sends back a whole gradient. Its products are credited with the peak of the
tile's matrix unit, which no layer of two neurons a tile would reach. It pays nothing for the loss,
and its tiles get whatever memory they need.
"""

from __future__ import annotations

import numpy as np

import ipu_emulator as ipu
from ipu_impl.sparse import costs
from ipu_impl.sparse.builder import Builder
from ipu_impl.sparse.placement import Job, place
from ipu_impl.training.builder import stream
from ipu_impl.training.parameters import ADAMW
from snnref.sparse import Sparsity
from snnref.spec.network import Network

PEAK_MULTIPLY_ADDS = 16  # a tile and cycle in fp32: a quarter of the rate in fp16


def dense_profiles(network: Network, batch: int) -> tuple[ipu.Profile, ipu.Profile]:
    """A training step and its forward part, with the one-step delay, on one IPU."""
    job = Job(network, Sparsity(0.01), batch, 2, target=ipu.Target(bytes_per_tile=2**24))
    builder, places, layers = Builder(job, {}), place(job), job.layers
    heard = builder.variable("float", places[0].owners, layers[0].inputs, "input")
    for layer, spot in zip(layers, places[1:]):
        tiles, width, lanes = spot.tiles, spot.width, batch * spot.width
        size, product = layer.inputs * width, lanes * layer.inputs // PEAK_MULTIPLY_ADDS
        weights, gradient = (builder.variable("float", tiles, size, n) for n in ("weight", "total"))
        spikes, delta = (builder.variable("float", tiles, (batch, width), n) for n in "zd")

        shape = {"weights": weights.split(), "batch": batch}
        fields = {
            **shape,
            "in": heard,
            "out": spikes.split(),
            "depth": layer.inputs,
            "width": width,
        }
        builder.add("forward", "Product<>", tiles, fields, product + costs.forward(batch, width, 0))
        fields = {"left": delta.split(), "right": heard, "total": gradient.split()}
        sizes = {"batch": batch, "height": width, "width": layer.inputs}
        cycles = product + costs.backward(batch, width, 0, 0)
        builder.add("backward", "OuterProduct<>", tiles, {**fields, **sizes}, cycles)
        if layer is not layers[0]:
            partials = builder.variable("float", tiles, batch * layer.inputs, "partials")
            fields = {"in": delta.split(), "out": partials.split(), "depth": width}
            builder.add(
                "backward", "Product<>", tiles, {**shape, **fields, "width": layer.inputs}, product
            )
            builder.sum_rows("sum gradients", partials, tiles, "float")
        fields = {"in": gradient.split(), "out": weights.split(), "rows": 1}
        builder.add("update", "SumRows<>", tiles, fields, stream(size, ADAMW))

        heard = builder.variable("float", tiles, lanes, "sent")
        fields = {"in": spikes.split(), "out": heard.split(), "rows": 1}
        builder.add("publish", "SumRows<>", tiles, fields, np.zeros(len(tiles)))
    forward = ipu.Repeat(network.steps, builder.execute("forward", "publish"))
    backward = ipu.Repeat(network.steps, builder.execute("backward", "sum gradients"))
    step = ipu.Sequence(forward, backward, builder.execute("update"))
    return ipu.profile(builder.graph, step), ipu.profile(builder.graph, forward)
