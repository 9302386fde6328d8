"""One application of a layer to torch tensors: its calls, and running them on the codelets."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ipu_impl import running
from ipu_impl.call import Call, Shape
from snnref.spec import Neuron

DTYPES = {torch.float32: "float", torch.float16: "half"}

_neuron = functools.lru_cache(maxsize=256)(Neuron)


@dataclasses.dataclass(frozen=True)
class Job:
    """A layer of snnTorch's neurons, its inputs and the gradients that it offers.

    Attributes:
        inputs: each name with its shape, ``x`` first.
        result: the shape that the traces are given. They are not views, so ``detach_`` works.
    """

    neuron: Neuron
    shape: Shape
    dtype: str
    inputs: tuple[tuple[str, Shape], ...]
    gradients: tuple[str, ...]
    result: Shape

    @classmethod
    def of(
        cls,
        neuron: Mapping[str, Any],
        steps: int,
        tensors: Mapping[str, Tensor],
        gradients: Iterable[str],
        result: Sequence[int],
    ) -> Job:
        x = tensors["x"]
        shapes = tuple((name, tuple(tensor.shape)) for name, tensor in tensors.items())
        shape = (steps, *x.shape[-2:])
        return cls(_neuron(**neuron), shape, DTYPES[x.dtype], shapes, (*gradients,), (*result,))

    @property
    def traces(self) -> tuple[str, ...]:
        return ("spikes", "v", "i") if self.neuron.current else ("spikes", "v")

    def call(self, seeded: Iterable[str]) -> Call:
        """The call that has a cotangent for each trace in ``seeded``."""
        shapes = {**dict(self.inputs), **{f"d_{name}": self.shape for name in seeded}}
        outputs = (*self.traces, *(f"grad_{name}" for name in self.gradients))
        return Call.of(self.neuron, self.shape, self.dtype, shapes, outputs, snntorch=True)

    def forward(self, options: running.Options, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The traces, and after them any other that the backward pass reads."""
        named = zip(dict(self.inputs), tensors)
        arrays = _run(_halves(self, ())[0], options, named)
        return [torch.from_numpy(array.reshape(self.result)) for array in arrays.values()]

    def saved(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """What :meth:`backward` needs of the outputs of :meth:`forward`."""
        forward, _, saved = _halves(self, ())
        traces = [outputs[forward.outputs.index(source)] for source in saved.values()]
        if self.shape[0] == 1:  # a loop may edit the state in place between its steps
            traces = [trace.clone() for trace in traces]
        return traces

    def backward(
        self, options: running.Options, kept: Sequence[Tensor], cotangents: Sequence[Tensor | None]
    ) -> dict[str, Tensor]:
        """The gradients, from every input but ``x`` and then the tensors of :meth:`saved`."""
        seeds = {name: d for name, d in zip(self.traces, cotangents) if d is not None}
        _, backward, saved = _halves(self, tuple(seeds))
        names = [*(name for name, _ in self.inputs[1:]), *saved]
        tensors = [*zip(names, kept), *((f"d_{name}", d) for name, d in seeds.items())]
        found = _run(backward, options, tensors)
        return {name: torch.from_numpy(found[f"grad_{name}"]) for name in self.gradients}


@functools.lru_cache(maxsize=256)
def _halves(job: Job, seeded: tuple[str, ...]) -> tuple[Call, Call, dict[str, str]]:
    return job.call(seeded).split()


def _run(
    call: Call, options: running.Options, tensors: Iterable[tuple[str, Tensor]]
) -> dict[str, np.ndarray]:
    shapes = call.given
    arrays = {name: tensor.detach().numpy().reshape(shapes[name]) for name, tensor in tensors}
    return running.runner(call, options)(**arrays)
