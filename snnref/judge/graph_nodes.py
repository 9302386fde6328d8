"""The nodes that the network judge needs for a NIR graph, beside its own synapses.

They are asked for a few steps at a time, so the memory for bounds does not grow with a trace.
"""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping

import numpy as np

from snnref.judge import network_bounds as bounds
from snnref.judge.ball import Array, Ball, Bit, Terms, choose
from snnref.judge.block import Block, Recording
from snnref.judge.compare import Scorer
from snnref.judge.network_nodes import Node
from snnref.judge.probe import forward_band
from snnref.judge.replay import Run, replay
from snnref.judge.verdict import Judgement
from snnref.oracle.circuit import Population
from snnref.spec.graph import Wire
from snnref.spec.graph_nodes import Shape

#: The step before the first, at which every input and every neuron puts out zero.
REST = slice(-1, 0)
#: How many values of one node are worked out at once.
_AHEAD = 1 << 16


class Timed(Node):
    """``shape`` is [steps, batch, ...], of what it puts out."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.stride = max(_AHEAD // math.prod(shape[1:]), 1)

    def zeros(self, steps: slice) -> Array:
        return np.zeros((steps.stop - steps.start, *self.shape[1:]))

    def reshaped(self, terms: Terms, shape: Shape) -> Terms:
        """The first term has every axis. A value that may have overflowed may be anything."""
        whole = terms[0].c.shape

        def move(array: Array) -> Array:
            return np.broadcast_to(array, whole).reshape(whole[0], *shape[1:])

        safe = (x if x.risk is None else Ball(x.c, x.radius, x.depth) for x in terms)
        return [bounds.moved(term, move) for term in safe]


class Given(Timed):
    def __init__(self, x: Array) -> None:
        super().__init__(x.shape)
        self.x = x

    def output(self, steps: slice) -> Terms:
        return [self.graph.storage.given(self.zeros(steps) if steps == REST else self.x[steps])]


class Edge(Timed):
    """Gives its source's terms the shape that its target takes, and any delay of the wire."""

    def __init__(self, shape: Shape, wire: Wire) -> None:
        super().__init__(shape)
        self.lag, self.rest = wire.lag, wire.rest
        self.last: tuple[slice, Terms] | None = None

    def output(self, steps: slice) -> Terms:
        if self.last is None or self.last[0] != steps:  # paths that part and meet ask again
            terms = self.delayed(steps, self.lag) if self.lag else self.prompt(steps)
            self.last = steps, terms
        return self.last[1]

    def prompt(self, steps: slice) -> Terms:
        return self.reshaped(self.heard(steps), self.shape)

    def delayed(self, steps: slice, lag: int) -> Terms:
        if steps == REST:
            return [Ball(self.zeros(steps))]
        start, stop = steps.start - lag, steps.stop - lag
        if start >= 0:
            return self.prompt(slice(start, stop))
        early = self.prompt(REST) if self.rest else [Ball(self.zeros(slice(start, min(stop, 0))))]
        if stop <= 0:
            return early
        late, before = self.prompt(slice(0, stop)), [(-start, 0)] + [(0, 0)] * len(self.shape[1:])
        after = [(0, stop), *before[1:]]
        return [
            *(bounds.moved(term, lambda array: np.pad(array, before)) for term in late),
            *(bounds.moved(term, lambda array: np.pad(array, after)) for term in early),
        ]


class Lags(Edge):
    """NIR's Delay, in which each element has its own lag."""

    def __init__(self, shape: Shape, lags: Array) -> None:
        super().__init__(shape, Wire(""))
        self.lags = lags

    def prompt(self, steps: slice) -> Terms:
        return [self.incoming(steps)]

    def output(self, steps: slice) -> Terms:
        found = Ball(self.zeros(steps))
        for lag in np.unique(self.lags).tolist():
            value = self.graph.storage.sum(self.delayed(steps, lag), stored=False)
            found = choose(self.lags == lag, value.spread_to(found.c.shape), found)
        return [found]


class Tap(Timed):
    """What a node without state puts out. If that was recorded, the bounds start afresh."""

    def __init__(self, shape: Shape, label: str, record: Array | None) -> None:
        super().__init__(shape)
        self.label, self.record = label, record

    def output(self, steps: slice) -> Terms:
        storage = self.graph.storage
        if self.record is None or steps == REST or storage.exact:
            return self.reshaped(self.heard(steps), self.shape)
        return [storage.recorded(self.record[steps].astype(np.float64))]

    def judge_forward(self) -> None:
        if self.record is None:
            return
        flat, storage = (*self.shape[:2], math.prod(self.shape[2:])), self.graph.storage
        allowed = Ball(np.empty(flat), np.empty(flat))
        for start in range(0, flat[0], self.stride):
            steps = slice(start, min(start + self.stride, flat[0]))
            value = storage.sum(self.reshaped(self.heard(steps), flat))
            allowed.c[steps], allowed.r[steps] = value.c, value.radius
        self.graph.sheet.expect(self.label, self.record.reshape(flat), allowed, storage)


class Cells(Timed):
    """A neuron node: the layer judge's replay, with the terms of its sources for ``x``.

    If its output was not recorded, it runs freely and puts out an interval: a spike that could go
    either way is anything from 0 to 1.

    Args:
        puts_out: ``spikes`` or ``v``.
        cyclic: whether its own output comes back to it.

    Attributes:
        proof: the same node in a graph of exact arithmetic, which decides what bounds cannot.
    """

    proof: Cells | None = None

    def __init__(
        self,
        shape: Shape,
        name: str,
        part: Population,
        records: Mapping[str, Array],
        puts_out: str,
        cyclic: bool,
    ) -> None:
        super().__init__(shape)
        self.name, self.part, self.puts_out, self.cyclic = name, part, puts_out, cyclic
        self.flat = (*shape[:2], math.prod(shape[2:]))
        self.records = {k: records[k].reshape(self.flat) for k in _CAUSES_FIRST if k in records}
        self.ahead: tuple[slice, Terms] = slice(0, 0), []
        self.running: Iterator[int] | None = None
        self.reached = 0

    @property
    def is_hidden(self) -> bool:
        """A proof trusts no recorded potential, of which there may be a wider copy."""
        untrusted = self.graph.storage.exact and self.puts_out == "v"
        return untrusted or self.puts_out not in self.records

    def output(self, steps: slice) -> Terms:
        if steps == REST:
            return [Ball(self.zeros(steps))]
        if self.is_hidden:
            found = self.inferred(steps)
        else:
            record = self.records[self.puts_out][steps].astype(np.float64)
            found = self.graph.storage.recorded(record) if self.puts_out == "v" else Ball(record)
        return self.reshaped([found], self.shape)

    def drive(self, steps: slice) -> Terms:
        if not self.ahead[0].start <= steps.start < steps.stop <= self.ahead[0].stop:
            waits = self.cyclic and self.is_hidden and self.reached < self.flat[0]
            stop = min(max(steps.stop, steps.start + (1 if waits else self.stride)), self.flat[0])
            span = slice(steps.start, stop)
            self.ahead = span, self.reshaped(self.heard(span), self.flat)
        span, terms = self.ahead
        within = slice(steps.start - span.start, steps.stop - span.start)
        return [bounds.moved(term, lambda array: array[within]) for term in terms]

    def inferred(self, steps: slice) -> Ball:
        if self.running is None:
            self.running = self._run_freely()
        while self.reached < steps.stop:
            self.reached = next(self.running, self.flat[0])
        found = self.tape[steps]
        return found if found.r.any() else type(found)(found.c)

    def _run_freely(self) -> Iterator[int]:
        """Fills the tape. Where a proof runs out, the rest of it stays unknown."""
        binary = self.puts_out == "spikes" and self.part.model.signature.binary
        unknown = (np.full(self.flat, 0.5), np.full(self.flat, 0.5 if binary else np.inf))
        self.tape = tape = (Bit if binary else Ball)(*unknown)
        recording = _FedRecording(self)
        block, blind = _FedBlock(recording, self, free=True), recording.plan([])
        run, decider = (Run.forward(block, plan, False) for plan in (recording.plan(), blind))

        def keep(steps: slice, value: Ball) -> None:
            known = np.isfinite(value.c + value.radius)
            tape.c[steps] = np.where(known, value.c, tape.c[steps])
            tape.r[steps] = np.where(known, value.radius, tape.r[steps])

        def decide(steps: slice) -> Ball:
            """The spikes are the model's first state, so the others are still the last step's."""
            spikes = decider.evaluation(steps, run.last).value(blind.forward.outputs["spikes"])
            if self.proof and spikes.radius.any():
                proven = self.proof.inferred(steps)
                spikes = choose(proven.radius == 0, proven, spikes.spread_to(proven.c.shape))
            keep(steps, spikes)
            return tape[steps] if tape.r[steps].any() else type(tape)(tape.c[steps])

        block.spikes = decide
        for steps, values in run:
            if self.puts_out == "v":
                keep(steps, values.value(run.recurrence.outputs["v"], stored=True))
            yield steps.stop

    def judge_forward(self) -> None:
        everything = slice(0, self.flat[0])
        if self.is_hidden:
            self.inferred(everything)
        if not self.records:
            return
        assert self.proof
        scorer = Scorer(self.records, self.graph.storage.numerics)
        replay(_FedRecording(self), scorer)
        if not scorer.first:
            if self.proof.is_hidden:
                self.proof.inferred(everything)
            scorer.exact = True
            replay(_FedRecording(self.proof), scorer)
        found: Judgement = scorer.judgement()
        self.graph.sheet.adopt(f"{self.name}.", found, self.records)

    def band(self, sample: int, neuron: int, name: str) -> tuple[Array, Array]:
        """The centre and radius that were allowed for one neuron's state, at each step."""
        with np.errstate(all="ignore"):
            centre, radius = forward_band(_FedRecording(self), name)
        return centre[:, sample, neuron], radius[:, sample, neuron]

    @property
    def fired(self) -> bool:
        """Whether it is known to have had a spike."""
        if "spikes" in self.records:
            return bool(self.records["spikes"].any())
        return self.puts_out == "spikes" and bool((self.tape.c > self.tape.r).any())


_CAUSES_FIRST = ("i", "v", "spikes")


class _FedRecording(Recording):
    """One block holds every neuron, since the sources are worked out for all of them at once."""

    def __init__(self, cells: Cells) -> None:
        self.cells, storage = cells, cells.graph.storage
        inputs = {**cells.part.inputs, "x": np.broadcast_to(0.0, cells.flat)}
        super().__init__(cells.part.model, storage.numerics, inputs, cells.records, storage.exact)

    def blocks(self, stepwise: bool) -> Iterator[Block]:
        yield _FedBlock(self, self.cells, free=False)


class _FedBlock(Block):
    """``spikes`` stands in for a record of them, if there is none."""

    def __init__(self, recording: Recording, cells: Cells, free: bool) -> None:
        super().__init__(recording, *(slice(0, size) for size in cells.flat[1:]))
        self.cells, self.free = cells, free
        self.spikes: Any = cells.inferred

    def windows(self) -> list[slice]:
        return [slice(t, t + 1) for t in range(self.steps)] if self.free else super().windows()

    def sequence(self, name: str, steps: slice) -> Any:
        return self.cells.drive(steps)

    def recorded(self, name: str, steps: slice) -> Ball:
        if name in self.recording.outputs:
            return super().recorded(name, steps)
        return self.spikes(steps) if self.cells.puts_out == "spikes" else Bit(np.float64(0))
