"""One case: run it, in chunks if it asks for that, and judge what comes back."""

from __future__ import annotations

import dataclasses

import numpy as np

from snnref.cases.case import Array, Case, Setup
from snnref.cases.shrink import cut
from snnref.cases.space import AIM
from snnref.conformance.subject import Breach, Subject
from snnref.judge import Judgement, Violation
from snnref.judge.trace import judge


@dataclasses.dataclass(frozen=True)
class Trial:
    """``retries`` limits the runs that shrinking may cost, if this one was costly."""

    case: Case
    outputs: dict[str, Array]
    judgement: Judgement
    retries: int | None = None

    @property
    def violation(self) -> Violation | None:
        return self.judgement.violations[0] if self.judgement.violations else None

    @property
    def trace(self) -> dict[str, Array]:
        return {**self.case.inputs, **self.outputs}


def _may_be_exact(case: Case) -> bool:
    """Proofs go step by step, and certify next to nothing in a large case of random values."""
    aimed = case.classes.get(AIM) in ("exact", "ties")
    return aimed or not case.classes or (case.shape[0] <= 6 and case.inputs["x"].size <= 300)


def judged(setup: Setup, case: Case, outputs: dict[str, Array]) -> Trial:
    unjudged = {f"grad_{name}" for name in setup.untraced}
    trace = {**case.inputs, **{k: v for k, v in outputs.items() if k not in unjudged}}
    verdict = judge(setup.model, trace, setup.numerics, case.bias_test, proofs=_may_be_exact(case))
    return Trial(case, outputs, verdict)


def breached(case: Case, breach: Breach) -> Trial:
    violation = Violation("contract", breach.output, detail=str(breach))
    return Trial(case, {}, Judgement((violation,)), breach.retries)


def run_case(subject: Subject, setup: Setup, case: Case) -> Trial:
    """Raises ``Unsupported`` if the backend declines."""
    if case.chunks and "chunks" not in subject.arguments:
        return _run_in_chunks(subject, setup, case)
    try:
        return judged(setup, case, subject.call(setup, case))
    except Breach as breach:
        return breached(case, breach)


def _can_start_from(setup: Setup, name: str, state: Array) -> bool:
    """A value at the format's end may have saturated."""
    if setup.names.integer:
        low, high = setup.range_of(name)
        return state.dtype.kind in "biu" and low <= int(state.min()) <= int(state.max()) <= high
    values, (low, high) = state.astype(np.float64), setup.range_of(name)
    top = setup.names.format_of(name, setup.numerics).largest
    return bool(np.all((low <= values) & (values <= high) & (abs(values) < top)))


def _run_in_chunks(subject: Subject, setup: Setup, case: Case) -> Trial:
    """Carry the state forward and its gradient back, as a caller would.

    Each call is judged, and so is the joined trace, which on an exact case must equal the whole
    run to the bit.
    """
    edges, names = np.cumsum([0, *case.chunks]), setup.names
    carried_over = [(f"{name}0", name, f"d_{name}") for name in names.states]

    def run_piece(inputs: dict[str, Array]) -> Trial:
        return run_case(
            subject, setup, Case(case.name, inputs, memory=case.memory, classes=case.classes)
        )

    pieces: list[Trial] = []
    for first, end in zip(edges, edges[1:]):
        inputs = cut(dict(case.inputs), 0, slice(first, end), names.matrices)
        for state, output, _ in carried_over if pieces else ():
            if setup.varies(state):
                last = pieces[-1].outputs.get(output)
                if last is None or not _can_start_from(setup, state, last[-1]):
                    return run_case(subject, setup, dataclasses.replace(case, chunks=()))
                inputs[state] = setup.store(names.widest(state, last[-1]), state)
        pieces.append(run_piece(inputs))
        if pieces[-1].violation:
            return pieces[-1]

    later = pieces[-1]
    for piece in reversed(pieces[:-1]):
        inputs = dict(piece.case.inputs)
        for state, _, cotangent in carried_over:
            if setup.varies(cotangent) and f"grad_{state}" in later.outputs:
                carried = inputs[cotangent].astype(np.float64)
                carried[-1] += np.nan_to_num(later.outputs[f"grad_{state}"].astype(np.float64))
                inputs[cotangent] = setup.store(
                    np.clip(carried, *setup.range_of(cotangent)), cotangent
                )
        if any(inputs[name] is not piece.case.inputs[name] for name in inputs):
            later = run_piece(inputs)
            if later.violation:
                return later
    returned = [name for name in names.traces if all(name in piece.outputs for piece in pieces)]
    joined = {name: np.concatenate([piece.outputs[name] for piece in pieces]) for name in returned}
    return judged(setup, case, joined)
