"""The replay: predict each step from the backend's own step before it, forward and then back."""

from __future__ import annotations

import functools
from typing import Callable, Iterator, Mapping, Protocol

import numpy as np

from snnref.judge.ball import Array, Ball, choose, concatenate, unrounded_product
from snnref.judge.block import Block, Recording, Tape, Where
from snnref.judge.evaluation import Constants, Evaluation
from snnref.judge.plan import Anchor, Plan, Recurrence, now
from snnref.judge.sums import Total
from snnref.tracing.graph import ZERO, Node

#: A window of fewer steps is not worth a second evaluation.
_FEW_STEPS = 8


class Observer(Protocol):
    """Receives each prediction. ``at`` indexes the output that is predicted."""

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None: ...

    def spikes(self, at: Where, allowed: Ball, ties: Array | None) -> None: ...


def replay(recording: Recording, observer: Observer) -> None:
    """Show the observer a prediction for every output."""
    whole = Replay(recording)
    for block in whole.blocks():
        whole.run(block, observer)
    whole.finish(observer)


class Replay:
    """One replay of a trace. Blocks can be run in any order; only the long sums join them."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.plan, self.complete = recording, recording.plan(), True
        gradients = [name for name in recording.names.gradients if name in recording.outputs]
        self.totals = {name: Total(shape) for name, shape in _summed(recording, gradients).items()}
        self.passes = [(self.plan, gradients)] if gradients else []
        if gradients and recording.numerics.recompute and not recording.exact:
            # The tape may be a second run of the forward recursion, and the sums of the backward.
            self.passes = [
                (recording.plan(["grad_x"]), [name for name in gradients if name == "grad_x"]),
                (recording.plan([]), [name for name in gradients if name != "grad_x"]),
            ]

    def blocks(self) -> Iterator[Block]:
        recurrence = self.plan.forward
        return self.recording.blocks(stepwise=len(recurrence.anchors) < len(recurrence.states))

    def run(self, block: Block, observer: Observer) -> None:
        self.complete &= self.over(block, observer, self.totals)

    def over(self, block: Block, observer: Observer, totals: Mapping[str, Total]) -> bool:
        """Returns ``False`` if a proof of exactness ran out."""
        plan, complete = self.plan, True
        first = forward(block, plan, observer, taping=any(p is plan for p, _ in self.passes))
        for own, wanted in (each for each in self.passes if each[1]):
            tape = first if own is plan else forward(block, own, None, taping=True)
            complete &= tape is not None and backward(block, own, tape, observer, wanted, totals)
        return complete

    def finish(self, observer: Observer) -> None:
        recording = self.recording
        for name, total in self.totals.items() if self.complete else ():
            whole = recording.outputs[name].shape == total.c.shape
            allowed = recording.wide.total(total if whole else total.merged())
            at = tuple(slice(0, size) for size in total.c.shape) if whole else (slice(None),)
            observer.value(name, at, _as_output(recording, name, allowed))


def _summed(recording: Recording, gradients: list[str]) -> dict[str, tuple[int, ...]]:
    """The gradients that are sums: of parameters, and of starting states that are one value."""
    shapes = {name: recording.names.shape_of(name, recording.shape) for name in gradients}
    return {
        name: shape[-1:] if recording.names.axes(name) == "BN" else shape
        for name, shape in shapes.items()
        if "B" not in recording.names.axes(name) or recording.outputs[name].shape != shape
    }


def _as_output(recording: Recording, name: str, value: Ball) -> Ball:
    arithmetic = recording.travels_in(name)
    return value if arithmetic is recording.wide else arithmetic.rounded(value)


def forward(block: Block, plan: Plan, observer: Observer | None, taping: bool) -> Tape | None:
    """Returns the tape, or ``None`` if a proof of exactness ran out before the last step."""
    recording, tape, outputs = block.recording, block.tape(), plan.forward.outputs
    run = Run.forward(block, plan, taping)
    judged = [name for name in outputs if name != "spikes" and name in recording.outputs]
    for steps, values in run:
        if observer:
            for name in judged:
                observer.value(name, block.at(steps), values.value(outputs[name], stored=True))
            spikes, ties = values.value(outputs["spikes"]), None
            if recording.exact:
                other = values.value(plan.ties)
                ties = (spikes.radius == 0) & (other.radius == 0) & (spikes.c != other.c)
            observer.spikes(block.at(steps), spikes, ties)
        for name, value in plan.tape.items() if taping else ():
            tape.write(name, steps, values.value(value))
    return tape if run.finished else None


def backward(
    block: Block,
    plan: Plan,
    tape: Tape,
    observer: Observer,
    wanted: list[str],
    totals: Mapping[str, Total],
) -> bool:
    """Returns ``False`` if a proof of exactness ran out before the first step."""
    recording, adjoint = block.recording, plan.backward

    def read(name: str, steps: slice) -> Ball:
        return block.sequence(name, steps) if name in recording.inputs else tape.read(name, steps)

    run = Run(block, plan, adjoint.recurrence, True, read, reverse=True)
    run.last = {name: Ball(np.zeros((1, *block.lanes))) for name in adjoint.recurrence.states}
    for steps, values in run:
        for name in wanted:
            if name in adjoint.recurrence.outputs:
                allowed = values.value(adjoint.recurrence.outputs[name], stored=True)
                observer.value(name, block.at(steps), _as_output(recording, name, allowed))
            elif name in adjoint.sums:
                _add(totals[name], values, adjoint.sums[name], block.neurons)
    if not run.finished:
        return False
    values = run.evaluation(slice(-1, 0), run.last)
    for name in (name for name in wanted if name in adjoint.starts):
        terms = values.terms(adjoint.starts[name])
        if (
            adjoint.starts[name] is ZERO
        ):  # a kernel may get it as 0 times a gradient that overflowed
            terms = [unrounded_product(last, terms[0]) for last in run.last.values()] or terms
        if name in totals:
            totals[name].add(values.arithmetic, terms, values.shape, block.neurons)
        else:
            allowed = _as_output(recording, name, values.arithmetic.sum(terms))
            observer.value(name, (block.samples, block.neurons), allowed.spread_to(values.shape)[0])
    return True


def _add(total: Total, values: Evaluation, share: Node, neurons: slice) -> None:
    if total.c.ndim == 1:
        total.add(values.arithmetic, values.terms(share), values.shape, neurons)
    elif share.op == "add":
        for part in share.args:
            _add(total, values, part, neurons)
    elif share is not ZERO:
        rows, columns = ([t.spread_to(values.shape) for t in values.terms(x)] for x in share.args)
        for row in rows:
            for column in columns:
                total.add_outer(values.arithmetic, row, column)


class Run:
    """One recurrence over one block. Iterating gives each window's steps and values.

    If the backend recorded every state, all steps of a window are predicted at once. Otherwise
    the hidden states' intervals are first carried through it, step by step.
    """

    def __init__(
        self,
        block: Block,
        plan: Plan,
        recurrence: Recurrence,
        taped: bool,
        read: Callable[[str, slice], Ball],
        reverse: bool,
    ) -> None:
        self.block, self.recurrence, self.read, self.reverse = block, recurrence, read, reverse
        recording = block.recording
        self.arithmetic = recording.arithmetic()
        self.constants = Constants(block.parameters, recording.matrix, *plan.kinds(taped))
        self.whole = {name for name in recurrence.states if recording.names.is_whole(name)}
        self.last: dict[str, Ball] = {}
        self.finished = self.lost = False
        self.hidden = list(recurrence.states)
        for name, anchor in recurrence.anchors.items():  # one that reads a hidden state is hidden
            if self._is_anchored(name) and anchor.value.leaves.isdisjoint(self.hidden):
                self.hidden.remove(name)

    @classmethod
    def forward(cls, block: Block, plan: Plan, taped: bool) -> Run:
        run = cls(block, plan, plan.forward, taped, block.sequence, reverse=False)
        run.last = {name: block.constant(plan.model.start_of(name)) for name in plan.forward.states}
        return run

    def _is_anchored(self, name: str) -> bool:
        """Whether the record alone gives this state as sharply as a prediction could."""
        anchor, recording = self.recurrence.anchors.get(name), self.block.recording
        if anchor is None or anchor.partial or (self.reverse and recording.numerics.state):
            return False
        divisors = map(self.evaluation(slice(0, 1), {}).value, anchor.divisors)
        return all(np.all(abs(d.c) > np.maximum(1 / 64, 16 * d.radius)) for d in divisors)

    def evaluation(self, steps: slice, states: Mapping[str, Ball]) -> Evaluation:
        read = functools.partial(self._leaf, steps, states)
        shape = (steps.stop - steps.start, *self.block.lanes)
        return Evaluation(self.arithmetic, self.constants, read, shape)

    def _leaf(self, steps: slice, states: Mapping[str, Ball], name: str) -> Ball:
        kind, _, rest = name.partition(" ")
        if name in states:
            return states[name]
        if kind == "bare":
            value = self._leaf(steps, states, rest)
            return Ball(
                value.c, None if value.r is None or np.isfinite(value.r.max()) else 0 * value.r
            )
        return self.block.recorded(rest, steps) if kind == "now" else self.read(name, steps)

    def __iter__(self) -> Iterator[tuple[slice, Evaluation]]:
        self.last.update(self._carry({k: self.last[k] for k in self.hidden}))
        for steps in self.block.walk(self):
            states = self._anchored(steps)
            if not self.hidden:
                yield steps, self.evaluation(steps, states)
            elif steps.stop - steps.start < _FEW_STEPS or self.arithmetic.numerics.time == "any":
                yield from (each[:2] for each in self._stepwise(steps, states))
            else:
                yield self._joined([(t, own) for t, _, own in self._stepwise(steps, states)])
            if self.lost:
                return
        self.finished = True

    def _anchored(self, steps: slice) -> dict[str, Ball]:
        """The states that follow from the record, before and after each of these steps."""
        states: dict[str, Ball] = {}
        values = self.evaluation(steps, states)
        for name in (name for name in self.recurrence.anchors if name not in self.hidden):
            current = values.value(self.recurrence.anchors[name].value).spread_to(values.shape)
            states[now(name)], states[name] = current, self._shifted(self.last[name], current)
            self.last[name] = current[:1] if self.reverse else current[-1:]
        return states

    def _stepwise(
        self, window: slice, anchored: Mapping[str, Ball]
    ) -> Iterator[tuple[slice, Evaluation, dict[str, Ball]]]:
        """Carries the hidden states through a window, or until no proof is left."""
        order = range(window.stop - window.start)
        final = 0 if self.reverse else self.block.steps - 1
        for k in reversed(order) if self.reverse else order:
            step = slice(window.start + k, window.start + k + 1)
            states = {name: value[k : k + 1] for name, value in anchored.items()}
            states.update({name: self.last[name] for name in self.hidden})
            values = self.evaluation(step, states)
            for name in self.hidden if self.reverse else ():
                states[now(name)] = self._estimate(name, values)
            yield step, values, states
            self.last.update(self._advance(values, states))
            proofs = self.proofs() if self.arithmetic.exact and step.start != final else []
            self.lost = bool(proofs) and not any(certified.any() for certified in proofs)
            if self.lost:
                return

    def _joined(self, taken: list[tuple[slice, dict[str, Ball]]]) -> tuple[slice, Evaluation]:
        """Once the states are known at each step, all else is predicted at once."""
        steps, each = zip(*(taken[::-1] if self.reverse else taken))
        shape, window = (1, *self.block.lanes), slice(steps[0].start, steps[-1].stop)
        states = {k: concatenate(*(own[k].spread_to(shape) for own in each)) for k in each[0]}
        carried = {*self.hidden, *map(now, self.hidden)}.intersection(states)
        states.update(self._carry({name: states[name] for name in carried}))
        return window, self.evaluation(window, states)

    def _shifted(self, last: Ball, current: Ball) -> Ball:
        """Each step's predecessor, in the order of the replay."""
        if len(current.c) == 1:
            return last
        return concatenate(current[1:], last) if self.reverse else concatenate(last, current[:-1])

    def _estimate(self, name: str, values: Evaluation) -> Ball:
        """A hidden state: predicted, or solved for wherever that is sharper."""
        predicted = values.value(self.recurrence.states[name], stored=True)
        anchor: Anchor | None = self.recurrence.anchors.get(name)
        if anchor is None:
            return predicted
        solved = values.value(anchor.value)
        better = np.isfinite(solved.size) & ~(predicted.radius <= solved.radius)
        for condition in anchor.unless:
            better = better & (values.value(condition).size == 0)
        return choose(better, solved.spread_to(values.shape), predicted.spread_to(values.shape))

    def _advance(self, values: Evaluation, states: Mapping[str, Ball]) -> dict[str, Ball]:
        found = {k: states.get(now(k)) or self._estimate(k, values) for k in self.hidden}
        found = {name: value.spread_to(values.shape) for name, value in found.items()}
        return self._carry(found, {k: values.terms(self.recurrence.states[k]) for k in found})

    def _carry(
        self, found: dict[str, Ball], terms: dict[str, list[Ball]] | None = None
    ) -> dict[str, Ball]:
        real = {name: value for name, value in found.items() if name not in self.whole}
        return {
            **found,
            **self.arithmetic.carried(real, terms or {k: [v] for k, v in real.items()}),
        }

    def proofs(self) -> list[Array]:
        """Where each real hidden state is still certified. With none left, a proof has run out."""
        return [self.last[name].radius == 0 for name in self.hidden if name not in self.whole]
