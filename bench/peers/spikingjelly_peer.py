"""SpikingJelly's own neurons, set as near to the paper's as they go.

They subtract the threshold before the decay and fire at a tie, so they are judged as that neuron.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import torch
from spikingjelly.activation_based import neuron, surrogate
from torch import Tensor

import snnref
from bench.peers.torch_base import TorchTrainer, differentiate
from snnref.spec.network import Spiking

FIELDS: dict[str, Any] = {
    "tie": "ge",
    "reset_at": "before_decay",
    "report": "post",
    "leak": "euler",
}


def _own(layer: Any) -> Any:
    if not isinstance(layer, Spiking):
        return layer
    return dataclasses.replace(layer, neuron=snnref.preset(layer.neuron, **FIELDS))


def _module(layer: Spiking, step_mode: str) -> Any:
    options = {"v_threshold": layer.threshold, "v_reset": None}
    options["surrogate_function"] = surrogate.SuperSpike(1.0)
    if layer.neuron.current:
        module = neuron.CUBALIFNode(layer.alpha, layer.beta, **options)
    elif layer.beta > 0:
        module = neuron.LIFNode(1 / (1 - layer.beta), decay_input=False, **options)
    else:
        raise snnref.Unsupported("SpikingJelly's LIFNode needs a positive beta")
    module.detach_reset, module.step_mode = True, step_mode
    return module


class Jelly(TorchTrainer):
    """``order="layers"`` is its multi-step mode, and ``"steps"`` its single-step mode."""

    def __init__(self, *arguments: Any, order: str = "layers", **form: Any) -> None:
        super().__init__(*arguments, **form)
        self.network = dataclasses.replace(self.network, layers=(*map(_own, self.network.layers),))
        self.order, self.neurons = order, {}
        for index, layer in enumerate(self.network.layers):
            if isinstance(layer, Spiking):
                whole = order == "layers" and layer.neuron.recurrence == "none"
                self.neurons[index] = _module(layer, "m" if whole else "s")

    def _one_step(self, index: int, x: Tensor, last: dict[int, Tensor]) -> Tensor:
        if index not in self.neurons:
            return self.synapse(index, x)
        weight = self.weights.get(f"{index}.recurrent")
        if weight is not None and index in last:
            z = last[index].flatten(1)
            x = x + (z @ weight.T if weight.ndim == 2 else z * weight).reshape(x.shape)
        last[index] = self.neurons[index](x)
        return last[index]

    def counts(self, x: Tensor) -> Tensor:
        for module in self.neurons.values():
            module.reset()
        x, rest = self.hoist(x)
        last: dict[int, Tensor] = {}
        if self.order == "steps":
            for_each = functools.partial(functools.reduce, lambda y, k: self._one_step(k, y, last))
            return torch.stack([for_each(rest, y) for y in self.each_step(x)]).sum(0)
        for index in rest:
            if index not in self.neurons:
                x = self.synapse_over_time(index, x)
            elif self.neurons[index].step_mode == "m":
                x = self.neurons[index](x.expand(self.network.steps, *x.shape[1:]))
            else:
                x = torch.stack([self._one_step(index, y, last) for y in self.each_step(x)])
        return x.sum(0)


@snnref.backend(neuron=snnref.preset("paper.lif", **FIELDS))
def layer(
    x: np.ndarray, beta: float, d_spikes: np.ndarray, order: str = "layers"
) -> dict[str, np.ndarray]:
    module = _module(Spiking(beta=beta), "m" if order == "layers" else "s")
    if order == "layers":
        return differentiate(lambda x: [module(x)], x, d_spikes)
    return differentiate(lambda x: [module(y)[None] for y in x.unbind(0)], x, d_spikes)
