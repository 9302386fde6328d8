"""One case: run it, in chunks if it asks for that, and judge what comes back."""

from __future__ import annotations

import dataclasses

import numpy as np

from snnref.cases.case import Array, Case, Setup
from snnref.cases.shrink import cut
from snnref.conformance.subject import Breach, Subject
from snnref.judge import Judgement, Violation, judge_trace
from snnref.spec import vocabulary as names

#: Each starting state, the output that it continues, and that output's cotangent.
_CARRIED = (("v0", "v", "d_v"), ("i0", "i", "d_i"), ("spikes0", "spikes", "d_spikes"))


@dataclasses.dataclass(frozen=True)
class Trial:
    case: Case
    outputs: dict[str, Array]
    judgement: Judgement

    @property
    def violation(self) -> Violation | None:
        return self.judgement.violations[0] if self.judgement.violations else None

    @property
    def trace(self) -> dict[str, Array]:
        return {**self.case.inputs, **self.outputs}


def judged(setup: Setup, case: Case, outputs: dict[str, Array]) -> Trial:
    trace = {**case.inputs, **outputs}
    verdict = judge_trace(setup.neuron, trace, setup.numerics, bias_test=case.bias_test)
    return Trial(case, outputs, verdict)


def run_case(subject: Subject, setup: Setup, case: Case) -> Trial:
    """Raises ``Unsupported`` if the backend declines."""
    if case.chunks and "chunks" not in subject.arguments:
        return _run_in_chunks(subject, setup, case)
    try:
        return judged(setup, case, subject.call(setup, case))
    except Breach as breach:
        return Trial(case, {}, Judgement((breach.violation,)))


def _run_in_chunks(subject: Subject, setup: Setup, case: Case) -> Trial:
    """Carry the state forward and its gradient back, as a caller would.

    Each call is judged, and so is the joined trace, which on an exact case must equal the whole
    run to the bit.
    """
    edges = np.cumsum([0, *case.chunks])
    pieces: list[Trial] = []
    for first, end in zip(edges, edges[1:]):
        inputs = cut(dict(case.inputs), 0, slice(first, end))
        for state, output, _ in _CARRIED if pieces else ():
            if setup.varies(state):
                last = pieces[-1].outputs.get(output)
                if last is None or not np.isfinite(last[-1]).all():  # nothing to continue from
                    return run_case(subject, setup, dataclasses.replace(case, chunks=()))
                inputs[state] = setup.store(last[-1].astype(np.float64))
        pieces.append(run_case(subject, setup, Case(case.name, inputs)))
        if pieces[-1].violation:
            return pieces[-1]

    later = pieces[-1]
    for piece in reversed(pieces[:-1]):
        inputs = dict(piece.case.inputs)
        for state, _, cotangent in _CARRIED:
            if setup.varies(cotangent) and f"grad_{state}" in later.outputs:
                carried = inputs[cotangent].astype(np.float64)
                carried[-1] += np.nan_to_num(later.outputs[f"grad_{state}"].astype(np.float64))
                inputs[cotangent] = setup.store(carried)
        if any(inputs[name] is not piece.case.inputs[name] for name in inputs):
            later = run_case(subject, setup, Case(case.name, inputs))
            if later.violation:
                return later
    returned = [name for name in names.TRACES if all(name in piece.outputs for piece in pieces)]
    joined = {name: np.concatenate([piece.outputs[name] for piece in pieces]) for name in returned}
    return judged(setup, case, joined)
