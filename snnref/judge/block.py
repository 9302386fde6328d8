"""A trace, cut into blocks of samples and neurons that can be replayed alone."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, Tuple

import numpy as np

from snnref.judge.any_order import AnyOrder
from snnref.judge.arithmetic import Rounded
from snnref.judge.ball import Array, Ball, Bit
from snnref.judge.exact import Exact
from snnref.judge.plan import Plan, plan_for
from snnref.judge.sums import Matrix
from snnref.spec import Numerics
from snnref.tracing.model import Model

if TYPE_CHECKING:
    from snnref.judge.replay import Run

Where = Tuple[slice, slice, slice]

#: Elements in one window of a replay: few enough that its temporaries stay in cache.
_WINDOW = 12288
#: Elements of a block over all its steps, which bounds the memory kept for the backward pass.
_BLOCK = 1 << 20


def _pieces(array: Array) -> list[Array]:
    """Parts that are small enough to be tested without much memory."""
    return np.array_split(array, array.size // _BLOCK) if array.size > _BLOCK else [array]


def all_finite(array: Array) -> bool:
    return all(np.isfinite(part).all() for part in _pieces(array))


class Recording:
    """A whole trace, with the arithmetic that it is judged in: with bounds, or with proofs."""

    def __init__(
        self,
        model: Model,
        numerics: Numerics,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
        exact: bool = False,
    ) -> None:
        self.model, self.names, self.numerics, self.exact = model, model.signature, numerics, exact
        self.inputs, self.outputs = inputs, outputs
        self.shape: tuple[int, ...] = inputs["x"].shape
        self.wide = Exact(numerics) if exact else Rounded(numerics)
        self.narrow = (
            Rounded(numerics, numerics.format) if numerics.state and not exact else self.wide
        )
        self.backward = any(name in outputs for name in self.names.gradients)
        self.constants = tuple(self._neutral())
        self.matrix = functools.lru_cache(maxsize=None)(self._matrix)

    def _neutral(self) -> Iterator[tuple[str, float]]:
        """The inputs that drop out of the equations: a default that is 0 or 1."""
        names = self.names
        for name in (*names.parameters, *names.cotangents):
            value = names.defaults.get(name, 0.0 if name in names.cotangents else None)
            if value is None or value not in ((0,) if name in names.matrices else (0, 1)):
                continue
            # A zero that was given still turns a value that overflowed into NaN.
            if name not in self.inputs or (
                all((part == value).all() for part in _pieces(self.inputs[name]))
                and (value == 1 or (name not in names.feedback and self.finite))
            ):
                yield name, value

    @functools.cached_property
    def finite(self) -> bool:
        return all(map(all_finite, self.outputs.values()))

    def plan(self, trusted: Iterable[str] | None = None) -> Plan:
        """The plan that predicts from these outputs: by default all, but a proof trusts none."""
        seen = set(() if self.exact else self.outputs if trusted is None else trusted)
        recorded = frozenset({"spikes", *seen.intersection((*self.model.step, "grad_x"))})
        return plan_for(self.model, self.constants, recorded, self.numerics.time != "any")

    def arithmetic(self) -> Rounded:
        """That of one replay."""
        any_order = self.numerics.time == "any" and not self.exact
        return AnyOrder(self.numerics, self.shape[0]) if any_order else self.wide

    def travels_in(self, name: str) -> Rounded:
        """The arithmetic of the format that an input or output has."""
        return (
            self.wide
            if self.names.format_of(name, self.numerics) is self.wide.format
            else self.narrow
        )

    def given(self, name: str) -> Array:
        return self.inputs[name] if name in self.inputs else np.array(self.names.neutral(name))

    def _matrix(self, name: str, transposed: bool) -> Matrix:
        weights = self.wide.given(np.broadcast_to(self.given(name), self.shape[2:] * 2))
        return Matrix(weights if transposed else weights.rearranged(np.transpose))

    def blocks(self, stepwise: bool) -> Iterator[Block]:
        steps, batch, size = self.shape
        width = _WINDOW if stepwise else max(_WINDOW // steps, 1024)
        width = max(min(width, _BLOCK // steps if self.backward else width), 256)
        width -= width % 16  # whole vectors
        neurons = size if self.names.matrices else min(size, width)
        samples = min(batch, max(1, width // neurons))
        for b in range(0, batch, samples):
            for n in range(0, size, neurons):
                yield Block(
                    self, slice(b, min(b + samples, batch)), slice(n, min(n + neurons, size))
                )


class Block:
    """Values are [steps, samples, neurons]."""

    def __init__(self, recording: Recording, samples: slice, neurons: slice) -> None:
        self.recording, self.samples, self.neurons = recording, samples, neurons
        self.lanes = (samples.stop - samples.start, neurons.stop - neurons.start)
        self.steps = recording.shape[0]

    @functools.cached_property
    def parameters(self) -> dict[str, Ball]:
        names = self.recording.names
        dropped = {*dict(self.recording.constants), *names.matrices}
        return {k: self.constant(k) for k in names.parameters if k not in dropped}

    def windows(self) -> list[slice]:
        # Matrix products pay for reading the matrix, so their windows take more rows.
        elements = max(_WINDOW, 128 * self.lanes[1] if self.recording.names.matrices else 0)
        length = max(elements // (self.lanes[0] * self.lanes[1]), 1)
        return [slice(t, min(t + length, self.steps)) for t in range(0, self.steps, length)]

    def walk(self, run: Run) -> Iterable[slice]:
        """The windows, in the order of a run."""
        return self.windows()[:: -1 if run.reverse else 1]

    def tape(self) -> Tape:
        return Tape(self)

    def part(self, array: Array, steps: slice) -> Array:
        """These steps of a sequence, or of a number that stands for one."""
        spread = array if array.ndim else np.broadcast_to(array, self.recording.shape)
        return np.ascontiguousarray(spread[self.at(steps)])

    def at(self, steps: slice) -> Where:
        return steps, self.samples, self.neurons

    def constant(self, name: str) -> Ball:
        """A parameter or starting state, spread over the block."""
        spread = np.broadcast_to(self.recording.given(name), self.recording.shape[1:])
        values = np.ascontiguousarray(spread[None, self.samples, self.neurons])
        return self._whole(name, values) or self.recording.wide.given(values)

    def sequence(self, name: str, steps: slice) -> Ball:
        """A drive or a cotangent."""
        values = self.part(self.recording.inputs[name], steps)
        return self._whole(name, values) or self.recording.travels_in(name).given(values)

    def recorded(self, name: str, steps: slice) -> Ball:
        values = self.part(self.recording.outputs[name], steps).astype(np.float64)
        return self._whole(name, values) or self.recording.travels_in(name).recorded(values)

    def _whole(self, name: str, values: Array) -> Ball | None:
        names = self.recording.names
        if not names.is_whole(name):
            return None
        binary = names.binary and name in ("spikes", "spikes0")
        return (Bit if binary else Ball)(values.astype(np.float64, copy=False))


class Tape:
    """The forward values that the backward pass reads. A step of zeros follows the last."""

    def __init__(self, block: Block) -> None:
        self.shape = (block.steps + 1, *block.lanes)
        self.values: dict[str, Ball] = {}

    def write(self, name: str, steps: slice, value: Ball) -> None:
        if name not in self.values:
            self.values[name] = (Bit if isinstance(value, Bit) else Ball)(np.zeros(self.shape))
        kept = self.values[name]
        kept.c[steps] = value.c
        if value.r is not None:
            kept.r = np.zeros(self.shape) if kept.r is None else kept.r
            kept.r[steps] = value.radius

    def read(self, name: str, steps: slice) -> Ball:
        if name.startswith("later "):
            name, steps = name[len("later ") :], slice(steps.start + 1, steps.stop + 1)
        return self.values[name][steps]
