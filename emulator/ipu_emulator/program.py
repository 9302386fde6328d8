"""Control programs, as in ``poplar::program``."""

from __future__ import annotations

import dataclasses
from typing import Iterable, Iterator, Union

from ipu_emulator.errors import GraphError
from ipu_emulator.graph import ComputeSet
from ipu_emulator.target import whole
from ipu_emulator.tensor import Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Execute:
    """Run every vertex of a compute set, as one bulk-synchronous step."""

    compute_set: ComputeSet

    def __post_init__(self) -> None:
        if not isinstance(self.compute_set, ComputeSet):
            raise GraphError(f"Execute takes a compute set, not {self.compute_set!r}")


@dataclasses.dataclass(frozen=True, eq=False)
class Copy:
    """Copy elements in order between two tensors of one type and size."""

    source: Tensor
    destination: Tensor

    def __post_init__(self) -> None:
        a, b = self.source, self.destination
        tensors = isinstance(a, Tensor) and isinstance(b, Tensor)
        if not tensors or (a.dtype, a.size) != (b.dtype, b.size):
            raise GraphError(
                f"Copy takes two tensors of one type and size, not {a!r} and {b!r}", check="type"
            )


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


Program = Union[Execute, Copy, Repeat, Sequence]
_KINDS = (Execute, Copy, Repeat, Sequence)


def _require_program(step: Program) -> Program:
    if not isinstance(step, _KINDS):
        raise GraphError(f"{step!r} is not a program: use Execute, Copy, Repeat or Sequence")
    return step


def as_programs(programs: Program | Iterable[Program]) -> list[Program]:
    several = programs if isinstance(programs, Iterable) else [programs]
    return [_require_program(program) for program in several]


def leaves(program: Program, times: int = 1) -> Iterator[tuple[ComputeSet | Copy, int]]:
    """Each compute set and copy in program order, with how often it runs at that place."""
    if isinstance(program, Sequence):
        for step in program.steps:
            yield from leaves(step, times)
    elif isinstance(program, Repeat):
        yield from leaves(program.body, times * program.count)
    else:
        yield program.compute_set if isinstance(program, Execute) else program, times
