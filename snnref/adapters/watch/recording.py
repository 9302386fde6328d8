"""A call's tensors as a trace: [steps, batch, neurons], under the neuron's names."""

from __future__ import annotations

import collections
import math
from typing import Any, Iterable

import numpy as np

from snnref.adapters.watch.call import Call, Output, Tensor
from snnref.adapters.watch.gradients import Tap, edge_of, values
from snnref.models import model_of
from snnref.spec import Numerics, Unsupported

#: Torch's formats, the least precise first.
_FORMATS = {
    "torch.bfloat16": "bf16",
    "torch.float16": "fp16",
    "torch.float32": "fp32",
    "torch.float64": "fp64",
}


class Recording:
    """Made before a call, since that may change its inputs in place, and finished after it.

    Attributes:
        number: which of its layer's calls this is, from 1.
        forward: the inputs and the traces.
        ends: the states that it left for the next call, where those are not the traces.
        severed: whether the spikes have no gradient, although x has.
        withheld: whether a backward pass came through the call, and gave x nothing.
    """

    def __init__(self, number: int, call: Call, older: Iterable[Any]) -> None:
        import torch

        self.number, self.neuron, self.no_backward = number, call.neuron, call.no_backward
        self.names, self.timed = model_of(call.neuron).signature, call.timed
        self.tap: Tap | None = None
        self.known_fault = call.known_fault
        given = {
            name: value if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)
            for name, value in {"x": call.x, **call.inputs}.items()
        }
        x = self._with_time(call.x.detach())
        if not x.numel():
            raise Unsupported("its input is empty")
        self.step_shape = tuple(x.shape[1:])
        self.lead = self._sample_axes(given)
        lanes = self.step_shape[: self.lead], self.step_shape[self.lead :]
        self.shape = (len(x), *map(math.prod, lanes))
        self.forward = {name: self._input(name, tensor) for name, tensor in given.items()}
        self._formats = {str(t.dtype) for k, t in given.items() if self.names.axes(k) != "N"}
        edges = {name: edge_of(tensor) for name, tensor in given.items()}
        uses = collections.Counter(edges.values())
        # A gradient is judged if it belongs to one name, and has a value for each of that name's.
        self._edges: dict[str, Any] = {
            name: edge
            for name, edge in edges.items()
            if edge and uses[edge] == 1 and given[name].numel() == self.forward[name].size
        }
        self._wanted = set(self._edges).intersection(self.names.differentiable)
        self._older = [edge for edge in (*edges.values(), *map(edge_of, older)) if edge]
        self._outputs: list[tuple[str, bool]] = []
        self.ends: dict[str, np.ndarray] = {}
        self._differentiating, self.severed, self.withheld = torch.is_grad_enabled(), False, False

    def _with_time(self, tensor: Tensor) -> Tensor:
        return tensor[None] if self.timed is None else self.timed(tensor)

    def _sample_axes(self, given: dict[str, Tensor]) -> int:
        """How many leading axes of a step count samples. The others are flattened to neurons."""
        rank = len(self.step_shape)
        if self.names.matrices:
            return rank - 1
        spans = [t.shape for name, t in given.items() if self.names.axes(name) == "N"]
        return int(rank > 1 and not any(len(span) >= rank and span[0] > 1 for span in spans))

    def _input(self, name: str, tensor: Tensor) -> np.ndarray:
        axes = self.names.axes(name)
        if axes == "TBN":
            return self._sequence(tensor)
        if axes == "NN" or (axes == "N" and tensor.numel() == 1):
            return values(tensor if axes == "NN" else tensor.reshape(()))
        spread = np.broadcast_to(values(tensor), self.step_shape).reshape(self.shape[1:])
        return spread if axes == "BN" else spread[0]

    def _sequence(self, tensor: Tensor) -> np.ndarray:
        return values(self._with_time(tensor.detach())).reshape(self.shape)

    def finish(self, call: Call, returned: Any, numerics: Numerics | None) -> None:
        outputs: list[Output] = []
        for output in call.outputs(returned):
            if not any(output.tensor is other.tensor for other in outputs):
                outputs.append(output)
        for name, tensor, every_step in outputs:
            if name not in self.forward and every_step:
                self.forward[name] = self._sequence(tensor)
            elif name not in self.forward and self.shape[0] == 1:
                self.forward[name] = values(tensor).reshape(self.shape)
            elif not every_step and name != "spikes":
                self.ends[name] = values(tensor).reshape(self.shape[1:])
            self._formats.add(str(tensor.dtype))
        storage = next((ours for name, ours in _FORMATS.items() if name in self._formats), "fp32")
        self.numerics = numerics or call.profile(storage)
        if self.numerics.dtype.itemsize < 4:  # each call's share of a sum is rounded to 16 bits
            self._wanted.difference_update(self.names.parameters)
        edges = {k: edge for k, output in enumerate(outputs) if (edge := edge_of(output.tensor))}
        learning = "x" in self._edges and not self.no_backward and self._differentiating
        self.severed = learning and 0 not in edges
        if edges and not self.no_backward:
            self.tap = Tap(self._edges, edges, self._older)
        self._outputs = [(output.name, output.every_step) for output in outputs]
        self._edges, self._older = {}, []  # they would keep the graph alive

    @property
    def waiting(self) -> bool:
        """Whether a backward pass may still come."""
        return self.tap is not None and not self.tap.done

    def backward(self) -> dict[str, np.ndarray]:
        """The cotangents and the gradients, if a backward pass came through the call."""
        import torch

        if self.tap is None:
            return {}
        self.tap.open, flows = False, self.tap.flows
        found: dict[str, np.ndarray] = {}
        for number, (name, every_step) in enumerate(self._outputs):
            if number in flows:
                cotangent = found.setdefault(f"d_{name}", np.zeros(self.shape))
                if every_step:
                    cotangent += self._sequence(torch.from_numpy(flows[number]))
                else:
                    cotangent[-1] += flows[number].reshape(self.shape[1:])
        for name in sorted(self._wanted) if found else ():
            shape = self.forward[name].shape
            if name not in self.tap.reached:  # the call cut it off, which is a gradient of zero
                found[f"grad_{name}"] = np.zeros(shape)
            elif name in flows and name == "x":
                found["grad_x"] = self._sequence(torch.from_numpy(flows[name]))
            elif name in flows:
                found[f"grad_{name}"] = np.reshape(flows[name], shape)
        self.withheld = bool(found) and "x" in self._wanted and "grad_x" not in found
        return found
