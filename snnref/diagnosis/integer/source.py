"""The integer causes, as one source for the search.

A few wrong values fit many edits, since most are off by one. So an edit is put forward only if it
also fits every further trace that can be had.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from typing import Iterator

import numpy as np

from snnref.cases.shrink import cut
from snnref.diagnosis.candidate import Candidate, Trace
from snnref.diagnosis.conventions import conventions
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.integer import order, rounding, widths
from snnref.diagnosis.integer.step import Step
from snnref.diagnosis.words import listed
from snnref.judge.trace import is_legal
from snnref.oracle.model import simulate_model
from snnref.spec import UsageError

#: The likeliest first. Of two edits that do the same, the first has the better words. All
#: but the last three are tried again with the states in registers.
EDITS = (
    rounding.roundings,
    widths.rails,
    order.resets,
    order.refractory,
    order.orders,
    widths.signs,
    rounding.shifts,
    widths.widths,
    order.slips,
    widths.overflows,
)

#: The steps before the first wrong one on which each edit is tried first.
_STEPS = 16


def causes(inquiry: Inquiry) -> Iterator[Candidate]:
    if not inquiry.numerics.integer or not inquiry.seen.wrong:
        return
    yield from conventions(inquiry)  # those that can be declared come first
    seen = {v.output: v.value for v in inquiry.seen.violations if isinstance(v.value, int)}
    step, sample = Step(inquiry.model, seen), _sample(inquiry)
    edits = itertools.chain.from_iterable(source(step) for source in EDITS)
    stored = itertools.chain.from_iterable(source(step) for source in EDITS[:-3])
    edits = itertools.chain(edits, ((words, step.in_registers(model)) for words, model in stored))
    ideas = (Candidate(words, model, local=False) for words, model in edits)
    # A delay is tried on the whole trace, and mostly shows early.
    early = inquiry.seen.violations[0].index[0] <= _STEPS
    for idea in itertools.chain(*(_delays(inquiry), ideas)[:: 1 if early else -1]):
        if idea.neuron != inquiry.model and _fits(
            inquiry, idea, inquiry.witness if idea.change else sample
        ):
            if "further" not in inquiry.shared:
                inquiry.shared["further"] = list(inquiry.further())
            if all(_fits(inquiry, idea, trace) for trace in inquiry.shared["further"]):
                # With no other trace, so many edits could fit one wrong value by chance.
                yield dataclasses.replace(idea, unknowns=int(not inquiry.shared["further"]))


def _sample(inquiry: Inquiry) -> Trace:
    """A few lanes that are wrong, up to the step at which the first goes wrong."""
    matrices, (step, sample, _) = inquiry.names.matrices, inquiry.seen.violations[0].index
    trace = cut(inquiry.witness, 0, slice(step + 1), matrices)
    trace = cut(trace, 1, slice(sample, sample + 1), matrices)
    wrong = np.flatnonzero(inquiry.seen.wrong[inquiry.focus][step, sample])[:32]
    trace = trace if matrices else cut(trace, 2, wrong, matrices)  # type: ignore[arg-type]
    if step <= _STEPS or not set(trace).intersection(inquiry.names.states).difference(["spikes"]):
        return trace
    # A recorded state was right until now, so what is hidden behind it most likely was too.
    inputs = {k: v for k, v in trace.items() if k in inquiry.names.inputs}
    before = simulate_model(inquiry.model, cut(inputs, 0, slice(step - _STEPS), matrices))
    starts = {f"{name}0": before[name][-1] for name in inquiry.names.states}
    return {**cut(trace, 0, slice(step - _STEPS, None), matrices), **starts}


def _fits(inquiry: Inquiry, idea: Candidate, trace: Trace) -> bool:
    model = inquiry.model_for(idea)
    stepwise = any(name not in trace for name in model.carried)
    inquiry.effort.spend(100 + 40 * len(trace["x"]) * stepwise, trace["x"].size // 4)
    try:
        return is_legal(model, idea.read(trace), inquiry.numerics)
    except UsageError:  # this edit overflows
        return False


def _delays(inquiry: Inquiry) -> Iterator[Candidate]:
    """As in a pipeline, which holds anything at all until it has filled."""
    names, trace = inquiry.names, inquiry.witness
    held = [name for name in names.traces if name in trace]
    for steps, words in ((1, "one step"), (2, "two steps")):
        if len(trace["x"]) < steps + 2:
            return
        groups = dict.fromkeys([tuple(held), *((name,) for name in held), tuple(held[1:])])
        for group in filter(None, groups):
            yield Candidate(
                f"it gives {listed(group)} late, with a delay of {words}",
                change=functools.partial(_realigned, inquiry, group, steps),
                remedy="read that later, as --latency does for a waveform",
                local=False,
            )
        for name, filled in itertools.product(names.drives, (0, 1)):
            change = functools.partial(_held_back, name, steps, filled)
            yield Candidate(
                f"{name} arrives late, with a delay of {words}", change=change, local=False
            )


def _realigned(inquiry: Inquiry, group: tuple[str, ...], steps: int, trace: Trace) -> Trace:
    if len(trace["x"]) <= steps:  # so short a run shows nothing
        inputs = {k: v for k, v in trace.items() if k in inquiry.names.inputs}
        return {**inputs, **simulate_model(inquiry.model, inputs)}
    return {
        name: (array[steps:] if name in group else array[:-steps]) if array.ndim == 3 else array
        for name, array in trace.items()
    }


def _held_back(name: str, steps: int, filled: int, trace: Trace) -> Trace:
    """Until the input arrives, the neuron gets 0, or the first value."""
    values = np.broadcast_to(trace[name], trace["x"].shape)
    return {**trace, name: np.concatenate([*[filled * values[:1]] * steps, values])[: len(values)]}
