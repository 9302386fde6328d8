"""The fixed cases that only an integer model has, and how each aim is reached."""

from __future__ import annotations

import functools
from typing import Any, Callable

from snnref.cases import sizes
from snnref.cases.case import Case, Setup
from snnref.cases.integer import corners, sweep
from snnref.cases.integer.draft import IntegerDraft
from snnref.cases.sizes import Shape
from snnref.cases.space import AIM, CALLS, DRIVE, START, Row

#: The aims that are crossed with every class of size.
AIMS: dict[str, Callable[[IntegerDraft], None]] = {
    "corners": corners.steer,
    "ties": functools.partial(corners.steer, only_ties=True),
}
#: How many lanes and how many values of a shared parameter try each corner, and the most cases.
_LANES, _SHARED, _CASES = 96, 2, 96


def first(setup: Setup) -> dict[str, tuple[Shape, Row]]:
    """Small cases come first, so that a common fault is quickly found and easily read."""
    wanted: dict[str, tuple[Shape, Row]] = {
        "ordinary": ((12, 3, 16), {CALLS: "again"}),
        "starting-state": ((3, 2, 33), {START: "running", DRIVE: "anywhere"}),
        "first-step-ties": ((2, 1, 35), {AIM: "ties", START: "running"}),
        "decay": ((40, 1, 24), {DRIVE: "silent", START: "running"}),
    }
    return {name: (sizes.fitted(setup, shape), row) for name, (shape, row) in wanted.items()}


def aimed(setup: Setup) -> dict[str, tuple[Shape, Row]]:
    """Enough lanes for each corner, from a chosen start and from rest. Then the sweep."""
    count, names = len(corners.corners(setup.model)), setup.names
    placed = [setup.varies(k) and setup.has_range(k) for k in names.starts if k != "spikes0"]
    shared = any(setup.varies(name) for name in setup.scalars)
    found: dict[str, tuple[Shape, Row]] = {}
    for name, steps, start, share in (
        ("corners", 2, "running", 1 if any(placed) else 1 / 8),
        ("journey", 48, "at rest", 1 / 16 if all(placed) else 1 / 2),
    ):
        lanes = int(_LANES * count * share)
        cases = int(_SHARED * count * share) if shared else 1
        shape = sizes.fitted(setup, (steps, 1, min(max(lanes // max(cases, 1), 16), 1024)))
        if names.matrices:
            shape = sizes.fitted(setup, (steps, max(min(lanes, 1024) // 16, 1), 16))
        cases = min(max(cases, -(-lanes // (shape[1] * shape[2]))), max(int(_CASES * share), 1))
        found.update({f"{name}-{k}": (shape, {AIM: "corners", START: start}) for k in range(cases)})
    for kind in ("highest", "lowest"):  # a wide register takes long to fill
        shape = sizes.fitted(setup, (600, 1, 2 if setup.accepts.single else 24))
        found[f"long-{kind}"] = shape, {DRIVE: kind}
    plan = sweep.sweep_of(setup)
    for k in range(plan.cases) if plan else ():
        assert plan is not None
        found[f"sweep-{k}"] = plan.shape, {AIM: "sweep", sweep.PART: str(k), START: "running"}
    return found


def build(setup: Setup, name: str, shape: Shape, row: Row, seed: Any) -> Case:
    draft = IntegerDraft(setup, row, shape, seed)
    {**AIMS, "sweep": sweep.fill}.get(row.get(AIM, ""), IntegerDraft.fill)(draft)
    return draft.case(name)
