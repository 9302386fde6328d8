"""What one run of a layer takes and gives. Equal calls have equal graphs."""

from __future__ import annotations

import dataclasses
from typing import Iterable, Mapping, Sequence, Tuple

from snnref.spec import Neuron, UsageError
from snnref.spec import vocabulary as names

Shape = Tuple[int, ...]

#: Traces that the backward pass reads. ``h`` is the potential that met the threshold.
SAVED = ("h", "i")


def saved_traces(neuron: Neuron, wanted: Sequence[str]) -> dict[str, str]:
    """Each trace that the gradients of ``wanted`` read, and the forward output that holds it."""
    if not wanted:
        return {}
    saved = {"h": "v" if neuron.report == "pre" or neuron.reset == "none" else "h"}
    form = (neuron.reset, neuron.reset_at, neuron.detach_reset)
    if "alpha" in wanted or "gain" in wanted or form == ("set", "after_input", False):
        saved["i"] = "i"
    return saved


@dataclasses.dataclass(frozen=True)
class Call:
    """A layer's neuron, size and type, with the names that go in and come out.

    Names are those of ``snnref.spec.vocabulary``, and ``h``. What is not an input is neutral. The
    forward pass runs if ``x`` is an input, and the backward pass if a gradient is an output.

    Attributes:
        shape: steps, batch and neurons.
        dtype: ``"float"`` or ``"half"``.
        inputs: each name with its shape. A parameter may be a scalar.
        held: whether ``x`` is one [B, N] input for every step. ``grad_x`` is then summed over time.
        snntorch: follow snnTorch where a :class:`Neuron` cannot say so; see ``ipu_codelets.rule``.
        specialised: whether the switches are compiled into the vertices. The results are the same.
    """

    neuron: Neuron
    shape: Shape
    dtype: str
    inputs: tuple[tuple[str, Shape], ...]
    outputs: tuple[str, ...]
    held: bool = False
    snntorch: bool = False
    specialised: bool = True

    @classmethod
    def of(
        cls,
        neuron: Neuron,
        shape: Sequence[int],
        dtype: str,
        inputs: Mapping[str, Sequence[int]],
        outputs: Iterable[str],
        snntorch: bool = False,
    ) -> Call:
        """Describe a call, and check its names and shapes."""
        shapes = tuple(sorted((name, tuple(sizes)) for name, sizes in inputs.items()))
        held = "x" in inputs and len(inputs["x"]) == 2
        call = cls(neuron, tuple(shape), dtype, shapes, tuple(outputs), held, snntorch)
        call._validate()
        return call

    def _validate(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise UsageError(f"a layer is [steps, batch, neurons], none empty, not {self.shape}")
        if self.dtype not in ("float", "half"):
            raise names.unknown("element type", self.dtype, ("float", "half"))
        if self.held and self.neuron.recurrence == "full":
            raise UsageError("a fully recurrent layer needs x for every step")
        known = (*names.inputs_of(self.neuron), *SAVED)
        for name, shape in self.inputs:
            if name not in known:
                raise names.unknown("input of this neuron", name, known)
            full = self.full_shape(name)
            scalar = name in names.PARAMETERS and not self.is_matrix(name)
            if shape != full and not (scalar and shape == ()):
                raise UsageError(f"{name} must have shape {list(full)}, not {list(shape)}")
        known = (*names.outputs_of(self.neuron), *SAVED)
        for name in self.outputs:
            if name not in known:
                raise names.unknown("output of this neuron", name, known)
        if "x" not in self.given and not set(self.saved) <= set(self.given):
            raise UsageError(f"without x, the backward pass needs {' and '.join(self.saved)}")

    @property
    def given(self) -> dict[str, Shape]:
        return dict(self.inputs)

    @property
    def gradients(self) -> tuple[str, ...]:
        """The inputs whose gradient is wanted."""
        return tuple(name for name in names.DIFFERENTIABLE if f"grad_{name}" in self.outputs)

    def is_matrix(self, name: str) -> bool:
        return name == "recurrent" and self.neuron.recurrence == "full"

    def full_shape(self, name: str) -> Shape:
        if self.held and name == "x":
            return self.shape[1:]
        return names.shape_of(name, self.neuron, self.shape)

    def shape_of(self, name: str) -> Shape:
        """The shape of an input or output. A gradient has that of its input."""
        name = name[len("grad_") :] if name in names.GRADIENTS else name
        return self.given.get(name, self.full_shape(name))

    @property
    def saved(self) -> dict[str, str]:
        return saved_traces(self.neuron, self.gradients)

    def split(self) -> tuple[Call, Call, dict[str, str]]:
        """The forward and backward halves of this call, and :attr:`saved`, which joins them."""
        saved = self.saved
        traces = [name for name in self.outputs if name not in names.GRADIENTS]
        forward = dataclasses.replace(
            self,
            inputs=tuple(item for item in self.inputs if item[0] not in names.COTANGENTS),
            outputs=tuple(dict.fromkeys([*traces, *saved.values()])),
        )
        kept = [item for item in self.inputs if item[0] != "x"]
        backward = dataclasses.replace(
            self,
            inputs=tuple(sorted([*kept, *((name, self.shape) for name in saved)])),
            outputs=tuple(name for name in self.outputs if name in names.GRADIENTS),
        )
        return forward, backward, saved
