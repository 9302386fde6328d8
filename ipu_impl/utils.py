"""The part of ``snntorch.utils`` that concerns neurons."""

from __future__ import annotations

from torch import nn

from ipu_impl.spiking import SpikingNeuron

__all__ = ["reset"]


def reset(net: nn.Module) -> None:
    """Put every neuron in ``net``, at any depth, at rest. Other networks keep their state."""
    for module in net.modules():
        if isinstance(module, SpikingNeuron):
            module.reset_mem()
