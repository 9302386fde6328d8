"""An integer case under construction, from its row of classes."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.cases import space
from snnref.cases.case import Array, Case, Setup
from snnref.cases.draft import assembled, spikes_of_state
from snnref.cases.integer.values import FEW, Span
from snnref.cases.sizes import Shape
from snnref.judge.integer import Integers, given


class IntegerDraft:
    """``wanted`` holds int64 values for the inputs that vary."""

    def __init__(self, setup: Setup, row: Mapping[str, str], shape: Shape, seed: Any) -> None:
        self.setup, self.names, self.row, self.shape = setup, setup.names, row, shape
        self.rng = np.random.default_rng(seed)
        self.spans = {k: Span(setup, k) for k in self.names.inputs if setup.varies(k)}
        self.free = [name for name in self.names.parameters if name in self.spans]
        #: The starting states that may be anywhere in a range. The others must be reached.
        self.placed = [k for k in self.names.starts if k in self.spans and setup.has_range(k)]
        self.wanted: dict[str, Array] = {}

    def draw(self, name: str, kind: str) -> Array:
        shape = () if name in self.setup.scalars else self.names.shape_of(name, self.shape)
        return self.spans[name].draw(kind, shape, self.rng)

    def fill(self, otherwise: str = "ordinary") -> None:
        """Give every input values of its class."""
        for name in self.free:
            self.wanted[name] = self.draw(name, self.row.get(space.parameter(name), otherwise))
        kind = self.row.get(space.DRIVE, otherwise)
        for name in self.names.drives:
            self.wanted[name] = self.drive(name, kind, self.shape)
            if self.row.get(space.MEMORY) == "broadcast":  # a stride of zero needs equal values
                self.wanted[name][:] = self.wanted[name][:1]
        for name in self.placed:
            self.wanted[name] = self.draw(name, "0")
        if self.row.get(space.START) == "running":
            self.run_in()
        self.settle()

    def drive(self, name: str, kind: str, shape: Shape) -> Array:
        span, rng = self.spans[name], self.rng
        if kind in ("mixed", "edges", "anywhere", "small", "equal"):
            return np.array(span.draw(kind, shape, rng))
        values, rest = span.draw("anywhere", shape, rng), span.clip(0)
        if span.size <= FEW:  # events, which are dense in some samples and rare in others
            values = np.where(
                rng.random(shape) < rng.uniform(0.1, 1.2, (shape[1], 1)), values, rest
            )
        else:  # each lane has its own scale, and most lean upwards, so that some of them fire
            lean = span.draw("anywhere", shape, rng)
            values = np.where(rng.random(shape) < 0.6, np.maximum(values, lean), values)
            if span.low <= 0 <= span.high:
                most = span.top.bit_length()
                values = values >> (most * rng.random(shape[1:]) ** 3).astype(np.int64)
        if kind == "bursts":
            kicks = rng.random(shape) < 0.15
            kicks[0] = True
            return np.where(kicks, span.draw("near an end", shape, rng), rest)
        if kind == "negative":
            return span.clip(np.minimum(values, ~values))
        if kind != "ordinary":  # for most of the run
            first = rng.integers(2) * (shape[0] // 4)
            values[first:] = span.draw("0" if kind == "silent" else kind, (), rng)
        return values

    def first_step(self) -> Integers:
        """The parameters and the start as the backend will see them, after pins."""
        steady = frozenset(k for k in self.setup.named if self.names.axes(k) != "TBN")
        inputs = dataclasses.replace(self.setup, named=steady).complete(self.wanted, self.shape)
        model, leaves = self.setup.model, {}
        for name in (*self.names.parameters, *model.carried):
            own = model.start_of(name) if name in model.carried else name
            value = self.names.widest(own, inputs.get(own, self.names.neutral(own)))
            leaves[name] = given(np.broadcast_to(value, self.names.shape_of(own, self.shape)))
        return Integers(leaves, self.shape[2])

    def advanced(self, values: Integers) -> Integers:
        """One step later. What has no value becomes 0: the judge reports it."""
        model, states = self.setup.model, {}
        for name in model.carried:
            found = values.value(model.step[name])
            state = found.n if found.void is None else np.where(found.void, 0, found.n)
            states[name] = given(np.broadcast_to(state, self.shape[1:]))
        return values.changed(states)

    def run_in(self) -> None:
        """Start each state anywhere in its range, or else where the neuron has taken it."""
        starts = [name for name in self.names.starts if name in self.spans]
        if set(starts) - set(self.placed):
            values = self.first_step()
            for _ in range(4):
                drives = {
                    k: self.drive(k, "ordinary", (1, *self.shape[1:])) for k in self.names.drives
                }
                values = self.advanced(values.changed({k: given(x[0]) for k, x in drives.items()}))
            self.wanted.update({name: values.leaves[name[:-1]].n for name in starts})
        for name in self.placed:
            self.wanted[name] = self.draw(name, "mixed")

    def settle(self) -> None:
        """A kernel may derive the last spike from the state, so the two must agree."""
        fires = spikes_of_state(self.setup.model)
        if fires is None or "spikes" not in self.names.states:
            return
        spikes = np.broadcast_to(self.first_step().value(fires).n, self.shape[1:])
        self.wanted["spikes0"] = spikes
        for name in self.names.starts if not self.setup.varies("spikes0") else ():
            if name in self.spans and name in self.wanted:
                self.wanted[name] = np.where(spikes, self.spans[name].clip(0), self.wanted[name])

    def case(self, name: str) -> Case:
        return assembled(self.setup, name, self.row, self.wanted, self.shape, self.rng)
