"""Control programs, as in ``poplar::program``."""

from __future__ import annotations

import dataclasses
from typing import Iterable, Iterator, Mapping, Union

from ipu_emulator.errors import GraphError
from ipu_emulator.graph.model import ComputeSet, Stream, convert
from ipu_emulator.graph.target import whole
from ipu_emulator.graph.tensor import Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Execute:
    """Run every vertex of a compute set, as one bulk-synchronous step."""

    compute_set: ComputeSet

    def __post_init__(self) -> None:
        if not isinstance(self.compute_set, ComputeSet):
            raise GraphError(f"Execute takes a compute set, not {self.compute_set!r}")


@dataclasses.dataclass(frozen=True, eq=False)
class Copy:
    """Copy elements in order between two tensors of one type and size, or a tensor and a stream."""

    source: Tensor | Stream
    destination: Tensor | Stream

    def __post_init__(self) -> None:
        a, b = self.source, self.destination
        ends = isinstance(a, (Tensor, Stream)) and isinstance(b, (Tensor, Stream))
        if not ends or (a.dtype, a.size) != (b.dtype, b.size):
            raise GraphError(
                f"Copy takes two tensors of one type and size, not {a!r} and {b!r}", check="type"
            )
        if isinstance(a, Stream) and (isinstance(b, Stream) or not a.to_device):
            raise GraphError(f"Copy from {a} needs a host-to-device stream, and a tensor to fill")
        if isinstance(b, Stream) and b.to_device:
            raise GraphError(f"Copy to {b} needs a device-to-host stream")

    @property
    def stream(self) -> Stream | None:
        return next((e for e in (self.source, self.destination) if isinstance(e, Stream)), None)

    @property
    def tensors(self) -> list[Tensor]:
        """The source and the destination, or the one of them that is not a stream."""
        return [end for end in (self.source, self.destination) if isinstance(end, Tensor)]


@dataclasses.dataclass(frozen=True, eq=False)
class Repeat:
    """Run a program ``count`` times. As in Poplar, there is no loop index."""

    count: int
    body: Program

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole(self.count, "a repeat count", 0, 2**32 - 1))
        _require_program(self.body)


class Sequence:
    """Run programs one after another."""

    def __init__(self, *steps: Program) -> None:
        self.steps: list[Program] = []
        for step in steps:
            self.add(step)

    def add(self, step: Program) -> None:
        self.steps.append(_require_program(step))


@dataclasses.dataclass(frozen=True, eq=False)
class Switch:
    """Run the case that a one-element tensor selects, or else ``default``."""

    control: Tensor
    cases: Mapping[int, Program]
    default: Program = dataclasses.field(default_factory=Sequence)

    def __post_init__(self) -> None:
        _require_control(self.control)
        if not isinstance(self.cases, Mapping):
            raise GraphError(f"a Switch's cases are a dict of programs, not {self.cases!r}")
        object.__setattr__(self, "cases", dict(self.cases))
        convert(list(self.cases), self.control.dtype, "a Switch's control")
        for step in (*self.cases.values(), self.default):
            _require_program(step)


@dataclasses.dataclass(frozen=True, eq=False)
class RepeatWhile:
    """Run ``test``, and then ``body`` and ``test`` again while ``bool(control)`` is ``truth``."""

    test: Program
    control: Tensor
    body: Program
    truth: bool = True

    def __post_init__(self) -> None:
        _require_control(self.control)
        _require_program(self.test)
        _require_program(self.body)


Program = Union[Execute, Copy, Repeat, Sequence, Switch, RepeatWhile]
Leaf = Union[ComputeSet, Copy, Switch, RepeatWhile]
_KINDS = (Execute, Copy, Repeat, Sequence, Switch, RepeatWhile)


def _require_program(step: Program) -> Program:
    if not isinstance(step, _KINDS):
        kinds = ", ".join(kind.__name__ for kind in _KINDS)
        raise GraphError(f"{step!r} is not a program: use one of {kinds}")
    return step


def _require_control(control: Tensor) -> None:
    if not isinstance(control, Tensor) or control.size != 1 or control.dtype.kind == "f":
        raise GraphError(f"a branch tests one bool or integer, not {control!r}", check="type")


def as_programs(programs: Program | Iterable[Program]) -> list[Program]:
    several = programs if isinstance(programs, Iterable) else [programs]
    return [_require_program(program) for program in several]


def leaves(program: Program, times: int = 1) -> Iterator[tuple[Leaf, int]]:
    """Each compute set, copy and test in program order, with how often it runs at that place.

    What depends on data counts as running once.
    """
    inner: Iterable[Program] = ()
    if isinstance(program, Sequence):
        inner = program.steps
    elif isinstance(program, Repeat):
        inner, times = [program.body], times * program.count
    else:
        yield program.compute_set if isinstance(program, Execute) else program, times
        if isinstance(program, Switch):
            inner = [*program.cases.values(), program.default]
        elif isinstance(program, RepeatWhile):
            inner = [program.test, program.body]
    for step in inner:
        yield from leaves(step, times)
