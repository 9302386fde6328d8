"""Other frameworks as snnref backends and trainers. Each module imports its framework.

A peer's keyword arguments are its *form*. :mod:`bench.field` lists the forms and the best of each.
"""

from __future__ import annotations

from snnref.spec import Neuron, Unsupported, preset
from snnref.spec.network import Network, Spiking


def require_paper_neurons(network: Network) -> None:
    """The peers are written for the paper's neurons and the loss on counts."""
    if network.loss.kind != "count":
        raise Unsupported(f"the peers have the loss on counts, not {network.loss.kind!r}")
    for layer in network.layers:
        if isinstance(layer, Spiking):
            plain = preset(layer.neuron, current=False, recurrence="none")
            if plain != Neuron() or (layer.gain, layer.bias) != (1, 0):
                raise Unsupported("the peers have the paper's neurons only")
