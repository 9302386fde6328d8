"""A layer of any model inside a network's graph."""

from __future__ import annotations

import ipu_emulator as ipu
from ipu_impl.generated.call import ModelCall
from ipu_impl.generated.layer import ModelLayer
from snnref.models import model_of
from snnref.spec.network import Network, Spiking
from snnref.tracing.printing import provenance


def provenance_of(network: Network) -> str:
    """What a report adds to the place where a network ran."""
    return max(provenance(k.neuron) for k in network.layers if isinstance(k, Spiking))


def model_layer(
    graph: ipu.Graph, layer: Spiking, shape: tuple[int, ...], dtype: str, first_tile: int
) -> ModelLayer:
    """Its states start at zero, and only its spikes are given a gradient."""
    model = model_of(layer.neuron)
    names = model.signature
    call = ModelCall(model, shape, dtype, frozenset((*layer.constants, *names.starts)), True, True)
    built = ModelLayer(graph, call, first_tile=first_tile)
    for name in (*names.starts, *names.cotangents):
        graph.set_initial_value(built.tensors[name], 0)
    return built
