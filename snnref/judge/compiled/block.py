"""A block whose trace is staged, so that replaying it writes a program."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

from snnref.judge.ball import Ball, Bit
from snnref.judge.block import Block, Recording, Tape
from snnref.judge.compiled.program import Loop, Program

if TYPE_CHECKING:
    from snnref.judge.replay import Run

#: Where a format has the room, values are assumed to be below this, which spares tests of overflow.
_MODEST = 2.0**40


class Form(NamedTuple):
    """What a carried value needs: more than a bit, a radius, and an error that can cancel."""

    real: bool = False
    radius: bool = False
    named: bool = False

    def holding(self, value: Ball) -> Form:
        needs = not isinstance(value, Bit), value.r is not None, bool(value.slopes)
        return Form(*map(operator.or_, self, needs))


class StagedBlock(Block):
    """``forms`` holds the form of each carried value. If it grows, the block is staged again."""

    def __init__(
        self, recording: Recording, samples: slice, neurons: slice, forms: dict[Any, Form]
    ) -> None:
        super().__init__(recording, samples, neurons)
        # Proofs are lost somewhere as a rule, but bounds are seldom at risk anywhere.
        roomy = not recording.exact and recording.wide.largest > _MODEST**3
        self.program = Program(
            (1, *self.lanes), not recording.exact, _MODEST if roomy else math.inf
        )
        self.forms, self.settled = forms, True

    def part(self, array: Any, steps: slice) -> Any:
        return self.program.trace(array) if array.ndim else array

    def tape(self) -> Tape:
        return _StagedTape(self)

    def walk(self, run: Run) -> Iterator[slice]:
        """One step, from states that stand for those of any step."""
        program, carried = self.program, {}
        for name, start in run.last.items():
            key = (len(program.loops), name)
            form = self.forms[key] = self.forms.get(key, Form()).holding(start)
            c, r = program.slot(start.c), program.slot(start.spread) if form.radius else None
            value = (Ball if form.real else Bit)(c, r)
            carried[key] = value.named(name) if form.named else value
        run.last = {name: value for (_, name), value in carried.items()}
        program.loops.append(Loop("reverse" if run.reverse else "forward"))
        # The last step of its order, since only the loop can tell whether a proof runs out.
        yield slice(0, 1) if run.reverse else slice(self.steps - 1, self.steps)
        if run.arithmetic.exact and run.proofs():
            program.loops[-1].alive = program.lift(functools.reduce(operator.or_, run.proofs()))
        for key, before in carried.items():
            after = run.last[key[1]]
            self.settled &= self.forms[key].holding(after) == self.forms[key]
            self.forms[key] = self.forms[key].holding(after)
            program.carry(before.c, after.c)
            if before.r is not None:
                program.carry(before.r, after.spread)
            if after.risk is not None:
                program.assume(~after.risk)
            run.last[key[1]] = before
        program.loops.append(Loop("once"))


class _StagedTape(Tape):
    def __init__(self, block: StagedBlock) -> None:
        self.program = block.program
        self.kept: dict[str, tuple[type[Ball], list[int]]] = {}

    def write(self, name: str, steps: slice, value: Ball) -> None:
        parts = [value.c] if value.r is None else [value.c, value.radius]
        self.kept[name] = type(value), [self.program.keep(part) for part in parts]

    def read(self, name: str, steps: slice) -> Ball:
        later = name.startswith("later ")
        kind, columns = self.kept[name[len("later ") :] if later else name]
        parts: list[Any] = [self.program.value("tape", detail=(k, int(later))) for k in columns]
        return kind(*parts)
