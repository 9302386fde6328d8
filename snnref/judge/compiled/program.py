"""What a staged replay comes to: loops over steps, and the memory that they share."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from snnref.judge.ball import Array
from snnref.judge.compiled.staged import BITS, REAL, TRUTH, Staged


@dataclasses.dataclass
class Loop:
    """What happens to every lane at each step. Everything is read before anything is written.

    Attributes:
        order: "forward", "reverse", or "once" for the single step before the first.
        slots: the new values of what is carried from step to step.
        tape: what is kept of this step, by column.
        counters: conditions, of which the lanes that meet them are counted.
        assumed: what must hold. If it does not, the block is given up.
        alive: if no lane meets this before the last step, the replay ends there.
    """

    order: str
    slots: dict[int, Staged] = dataclasses.field(default_factory=dict)
    tape: dict[int, Staged] = dataclasses.field(default_factory=dict)
    counters: dict[int, Staged] = dataclasses.field(default_factory=dict)
    assumed: dict[int, Staged] = dataclasses.field(default_factory=dict)
    alive: Staged | None = None


class Program:
    """The loops of one replay, with every value in them.

    Args:
        shape: that of one step, [1, samples, neurons].
        hopeful: whether to assume that what the replay asks about happens nowhere.
        bound: what to assume of a magnitude that it asks about.

    Attributes:
        slots: the starting value of each number that a lane keeps, constant or carried.
        traces: the recorded arrays that are read.
    """

    def __init__(self, shape: tuple[int, ...], hopeful: bool, bound: float = np.inf) -> None:
        self.shape, self.hopeful, self.bound = shape, hopeful, bound
        self.values: dict[Any, Staged] = {}
        self.loops: list[Loop] = []
        self.slots: list[Array] = []
        self.traces: list[Array] = []
        self.columns = self.counters = 0
        self._known: dict[Any, Staged] = {}

    def value(
        self, op: str, args: tuple[Staged, ...] = (), detail: Any = None, dtype: Any = REAL
    ) -> Staged:
        """Whatever is asked for twice is worked out once."""
        key = (op, *(a.number for a in args), repr(detail), dtype)
        if key not in self.values:
            self.values[key] = Staged(self, op, args, detail, dtype)
        return self.values[key]

    def constant(self, number: Any, dtype: Any) -> Staged:
        return self.value("constant", (), int(number) if dtype == BITS else float(number), dtype)

    def lift(self, operand: Any) -> Staged:
        """A number or an array that is the same at every step, as a staged value."""
        if isinstance(operand, Staged):
            return operand
        array = np.asarray(operand)
        if (array == array.flat[0]).all():
            return self.constant(array.flat[0], TRUTH if array.dtype == TRUTH else REAL)
        if array.ndim == 3 and (array == array[:, :1]).all():
            array = array[:, :1]
        key = (array.shape, array.dtype, array.tobytes())
        if key not in self._known:
            kept = self.slot(array)
            self._known[key] = kept != 0 if array.dtype == TRUTH else kept
        return self._known[key]

    def slot(self, start: Any) -> Staged:
        self.slots.append(np.broadcast_to(start, self.shape))
        return self.value("slot", detail=len(self.slots) - 1)

    def carry(self, slot: Staged, value: Any) -> None:
        self.loops[-1].slots[slot.detail] = self.lift(value).astype(REAL)

    def trace(self, array: Array) -> Staged:
        """This step of a [steps, batch, neurons] array."""
        if not any(array is known for known in self.traces):
            self.traces.append(array)
        number = next(k for k, known in enumerate(self.traces) if array is known)
        loaded = self.value("trace", detail=number)
        return self.value("typed", (loaded,), dtype=array.dtype) if array.dtype != TRUTH else loaded

    def keep(self, value: Any) -> int:
        """Put a value on the tape, and return its column."""
        self.loops[-1].tape[self.columns] = self.lift(value).astype(REAL)
        self.columns += 1
        return self.columns - 1

    def count(self, condition: Any) -> int:
        """Count the lanes that meet it at each step, and return the counter."""
        self.loops[-1].counters[self.counters] = self.lift(condition)
        self.counters += 1
        return self.counters - 1

    def assume(self, condition: Any) -> None:
        lifted = self.lift(condition)
        self.loops[-1].assumed[lifted.number] = lifted

    def anywhere(self, condition: Staged) -> bool:
        """Either answer is sound: "yes" takes the long way, and "no" is checked in the loop."""
        if self.hopeful:
            self.assume(~condition)
        return not self.hopeful
