"""snnTorch: as its tutorial writes it, and with everything that can leave the time loop hoisted."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import snntorch
import snntorch.surrogate
import torch
from torch import Tensor

from bench.peers.torch_base import TorchTrainer, differentiate
from snnref.spec.network import Spiking


def _module(layer: Spiking, recurrent: Tensor | None = None) -> Any:
    options: dict[str, Any] = {"beta": layer.beta, "threshold": layer.threshold}
    options["spike_grad"] = snntorch.surrogate.fast_sigmoid(layer.neuron.slope)
    if layer.neuron.current:
        options["alpha"] = layer.alpha
    if recurrent is None:
        return (snntorch.Synaptic if layer.neuron.current else snntorch.Leaky)(**options)
    kind = snntorch.RSynaptic if layer.neuron.current else snntorch.RLeaky
    if layer.neuron.recurrence == "self":
        module = kind(all_to_all=False, **options)
        module.recurrent.V = recurrent
    else:
        module = kind(linear_features=len(recurrent), **options)
        module.recurrent.weight, module.recurrent.bias = recurrent, None
    return module


def _spikes(module: Any, x: Tensor) -> Tensor:
    """The modules keep their own state. A recurrent one takes vectors only."""
    if hasattr(module, "recurrent"):
        return module(x.flatten(1))[0].reshape(x.shape)
    return module(x)[0]


class Hoisted(TorchTrainer):
    """Static layers run once. ``order="layers"`` also makes each product one over all steps."""

    def __init__(self, *arguments: Any, order: str = "steps", **form: Any) -> None:
        super().__init__(*arguments, **form)
        self.order = order
        self.neurons = {
            index: _module(layer, self.weights.get(f"{index}.recurrent")).to(self.device)
            for index, layer in enumerate(self.network.layers)
            if isinstance(layer, Spiking)
        }

    def counts(self, x: Tensor) -> Tensor:
        for module in self.neurons.values():
            module.reset_mem()
        x, rest = self.hoist(x)
        if self.order == "layers":
            for index in rest:
                if index in self.neurons:
                    x = torch.stack([_spikes(self.neurons[index], y) for y in self.each_step(x)])
                else:
                    x = self.synapse_over_time(index, x)
            return x.sum(0)
        record = []
        for y in self.each_step(x):
            for index in rest:
                module = self.neurons.get(index)
                y = self.synapse(index, y) if module is None else _spikes(module, y)
            record.append(y)
        return torch.stack(record).sum(0)


class Tutorial(Hoisted):
    """Every layer at every step, in torch's default layout and with its default AdamW."""

    def __init__(self, *arguments: Any, **form: Any) -> None:
        super().__init__(*arguments, fused=False, channels_last=False, **form)

    def hoist(self, x: Tensor) -> tuple[Tensor, range]:
        return x, range(len(self.network.layers))


@functools.lru_cache(maxsize=None)
def _leaky(beta: float) -> Any:
    return _module(Spiking(beta=beta))


def layer(x: np.ndarray, beta: float, d_spikes: np.ndarray) -> dict[str, np.ndarray]:
    module = _leaky(beta)
    module.reset_mem()
    return differentiate(lambda x: [module(y)[0][None] for y in x.unbind(0)], x, d_spikes)
