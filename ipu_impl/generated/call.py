"""What one run of a model's layer takes and gives. Equal calls have equal graphs."""

from __future__ import annotations

import dataclasses
import functools
from typing import Mapping, Sequence

import numpy as np

from ipu_impl.call import Shape
from snnref.spec import Unsupported
from snnref.tracing.model import Model
from snnref.tracing.printing.poplar import Source, source_of
from snnref.tracing.printing.schedule import role_and_name


@dataclasses.dataclass(frozen=True)
class ModelCall:
    """The forward pass of a model, its backward pass, or both. It takes every input of those.

    Attributes:
        shape: steps, batch and neurons.
        dtype: ``"float"`` or ``"half"``.
        scalars: the parameters and starting states that have one value. So have their gradients.
        taping: whether a forward pass also returns :attr:`saved`, for a backward pass by itself.
    """

    model: Model
    shape: Shape
    dtype: str
    scalars: frozenset[str] = frozenset()
    forward: bool = True
    backward: bool = False
    taping: bool = False

    @classmethod
    def of(
        cls, model: Model, dtype: str, inputs: Mapping[str, Sequence[int]], **passes: bool
    ) -> ModelCall:
        """From the shapes of inputs that the model's signature has validated."""
        names, single = model.signature, [name for name, shape in inputs.items() if not shape]
        for name in set(names.drives).intersection(single) if passes.get("backward") else ():
            raise Unsupported(f"the tiles need {name} for every step, to find its gradient")
        scalars = frozenset(name for name in single if names.axes(name) != "TBN")
        return cls(model, tuple(inputs["x"]), dtype, scalars, **passes)

    @property
    def source(self) -> Source:
        return source_of(self.model)

    @functools.cached_property
    def saved(self) -> tuple[str, ...]:
        """The traces and products of the forward pass that the backward pass reads."""
        taped = map(role_and_name, self.source.schedule.taped)
        return tuple(name if role == "now" else f"{role} {name}" for role, name in taped)

    @functools.cached_property
    def given(self) -> dict[str, Shape]:
        names = self.model.signature
        inputs = [k for k in names.inputs if self.backward or k not in names.cotangents]
        return {name: self.shape_of(name) for name in (*inputs, *self.saved * (not self.forward))}

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        names = self.model.signature
        traces = dict.fromkeys((*names.traces, *self.saved * self.taping)) if self.forward else ()
        return (*traces, *names.gradients * self.backward)

    def shape_of(self, name: str) -> Shape:
        bare = name[len("grad_") :] if name.startswith("grad_") else name
        return () if bare in self.scalars else self.model.signature.shape_of(name, self.shape)

    def completed(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs of this call, with neutral values for those that ``arrays`` lacks."""
        neutral = self.model.signature.neutral
        return {
            name: np.broadcast_to(arrays.get(name, neutral(name)), shape)
            for name, shape in self.given.items()
        }
