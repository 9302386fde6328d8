"""The fixed cases that every check runs, derived from the space. The small ones come first."""

from __future__ import annotations

import math
import zlib
from typing import Any, Mapping

import numpy as np

from snnref.cases import sizes, space, steered
from snnref.cases.case import Case, Setup
from snnref.cases.draft import Draft
from snnref.cases.integer import plan as integer
from snnref.cases.sizes import Shape
from snnref.cases.space import AIM, CALLS, COTANGENTS, DRIVE, MEMORY, START, Row
from snnref.spec.backend import AXES

#: If the kernel's fixed sizes make every case larger than this, each class is tried once.
LARGEST_PAIRED = 200_000

#: The first cases are small and plain, so that a common fault is quickly found and easily read.
_FIRST: dict[str, tuple[Shape, Row]] = {
    "ordinary": ((12, 3, 16), {CALLS: "again"}),
    "starting-state": ((6, 2, 9), {START: "running"}),
    "first-step-ties": ((2, 2, 11), {AIM: "ties"}),
    "exact": ((12, 2, 24), {AIM: "exact", START: "running"}),
    "overshoot": ((10, 2, 6), {DRIVE: "bursts"}),
    "silence": ((5, 2, 3), {DRIVE: "nothing"}),
    "subnormal": ((5, 2, 16), {DRIVE: "subnormal", COTANGENTS: "subnormal"}),
    "overflow": ((6, 4, 96), {DRIVE: "huge"}),
    "scaled-loss": ((6, 4, 96), {COTANGENTS: "huge"}),
    "late-loss": ((40, 2, 5), {COTANGENTS: "last step"}),
    "near-threshold": ((4, 3, 331), {AIM: "near-threshold"}),
    # A parameter's gradient whose terms cancel is sharp only where few of them are left.
    "coasting": ((1, 1, 61), {START: "running", DRIVE: "silent"}),
    "far-below": ((2, 1, 61), {DRIVE: "far below", COTANGENTS: "last step"}),
    # In a narrow format, a surrogate is sharp only where the whole margin is small.
    "at-rest": ((1, 1, 61), {DRIVE: "nothing", COTANGENTS: "spikes only"}),
}


def planned(setup: Setup) -> dict[str, tuple[Shape, Row]]:
    """Each case's shape and classes, by name."""
    free = space.factors(setup)
    first = integer.first(setup) if setup.names.integer else _first(setup, free)
    if setup.chunked:
        first["chunks"] = sizes.fitted(setup, (9, 2, 7)), {START: "running", CALLS: "chunks"}
        first["exact-chunks"] = first["chunks"][0], {**first["chunks"][1], AIM: aims(setup)[0]}

    paired = is_paired(setup)
    rows = space.every_pair(tuple(free.items())) if paired else space.each_class(free)
    named = {f"pairs-{k}": row for k, row in enumerate(filter(space.is_allowed, rows))}
    outer = {k: own for k, own in free.items() if k in (*AXES, START, MEMORY, CALLS)}
    outer[MEMORY] = outer.get(MEMORY, ("contiguous",))[:4]  # no aim survives being broadcast
    for aim in aims(setup) if paired else ():
        for k, row in enumerate(space.each_class(outer)):
            named[f"{aim}-{k}"] = {**row, AIM: aim}
    rest = {
        name: (sizes.shape_for(setup, row, np.random.default_rng(_seed(name))), row)
        for name, row in named.items()
    }
    for name, shape in sizes.EXTREMES.items():
        if not setup.accepts.single and all(
            sizes.fitted(setup, shape) != known for known, _ in (*rest.values(), *first.values())
        ):
            rest[name] = sizes.fitted(setup, shape), {START: "running", COTANGENTS: "ends"}
    decays = [k for k, own in free.items() if "just under 1" in own and "huge" not in own]
    mixed = dict.fromkeys(decays, "mixed")
    if "steps-and-neurons" in rest:  # a long run shows what is lost only if the neuron remembers
        rest["steps-and-neurons"][1].update({**mixed, **_idle(setup, free), DRIVE: "impulse"})
    if "most-steps" in rest and setup.numerics.time == "any":  # its bounds grow with the memory
        rest["most-steps"] = sizes.fitted(setup, (4200, 1, 24)), {**rest["most-steps"][1], **mixed}
    rest.update(integer.aimed(setup) if setup.names.integer else _aimed(setup))
    return {**first, **dict(sorted(rest.items(), key=lambda item: _cost(item[1][0])))}


def aims(setup: Setup) -> list[str]:
    return list(integer.AIMS if setup.names.integer else steered.AIMS)


def _first(setup: Setup, free: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[Shape, Row]]:
    first = {name: (sizes.fitted(setup, shape), {**row}) for name, (shape, row) in _FIRST.items()}
    parameters = map(space.parameter, setup.names.parameters)
    first["at-rest"][1].update({k: "tiny" for k in parameters if "tiny" in free.get(k, ())})
    for name in ("silence", "subnormal", "at-rest"):  # all lost beside a term of ordinary size
        first[name][1].update(_idle(setup, free))
    return first


def _aimed(setup: Setup) -> dict[str, tuple[Shape, Row]]:
    rest = {}
    for name, shape in (("steps", (520, 1, 3)), ("batch", (2, 1031, 3)), ("neurons", (2, 1, 4133))):
        rest[f"sum-over-{name}"] = sizes.fitted(setup, shape), {AIM: "long-sums"}
    rest["exact-many-tiles"] = sizes.fitted(setup, (3, 1, 1031)), {AIM: "exact"}
    for name, aim in (("rounding-bias", "products' bias"), ("rounding-bias-of-sums", "sums' bias")):
        rest[name] = _bias_shape(setup), {AIM: aim}
    return rest


def is_paired(setup: Setup) -> bool:
    return math.prod(sizes.fitted(setup, (1, 1, 1))) <= LARGEST_PAIRED


def _idle(setup: Setup, free: Mapping[str, tuple[str, ...]]) -> Row:
    """Zero for each parameter that is zero by default."""
    zero = [space.parameter(name) for name, value in setup.names.defaults.items() if value == 0]
    return {factor: "0" for factor in zero if "0" in free.get(factor, ())}


def _cost(shape: Shape) -> int:
    return shape[0] * (300 + shape[1] * shape[2])


def _bias_shape(setup: Setup) -> Shape:
    """Many values, and if the kernel allows it, many short sums."""
    steps, batch, size = sizes.fitted(setup, (4, 2, 4096))
    batch = sizes.fitted(setup, (steps, -(-32768 // (steps * size)), size))[1]
    return sizes.fitted(setup, (min(-(-32768 // (batch * size)), 512), batch, size))


def _seed(name: str) -> int:
    return zlib.crc32(name.encode())


def hard_names(setup: Setup) -> list[str]:
    return list(planned(setup))


def hard_case(setup: Setup, name: str, plan: Mapping[str, tuple[Shape, Row]] | None = None) -> Case:
    return build(setup, name, *(plan or planned(setup))[name], _seed(name))


def build(setup: Setup, name: str, shape: Shape, row: Row, seed: Any) -> Case:
    with np.errstate(all="ignore"):
        if setup.names.integer:
            return integer.build(setup, name, shape, row, seed)
        draft = Draft(setup, row, shape, seed)
        steered.BUILDERS.get(row.get(AIM, ""), Draft.fill)(draft)
        return draft.case(name)
