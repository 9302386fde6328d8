"""The space of cases: its factors, their classes, and rows that cover every pair of them.

A row gives one class for each factor. Nothing here knows a neuron, only roles and ranges.
"""

from __future__ import annotations

import functools
import itertools
from typing import Dict, Mapping, Tuple

import numpy as np

from snnref.cases import sizes, values
from snnref.cases.case import MEMORIES, Setup
from snnref.cases.integer import values as whole
from snnref.spec.backend import AXES

Row = Dict[str, str]
Factors = Tuple[Tuple[str, Tuple[str, ...]], ...]

#: Factors that are not parameters have names that no parameter can have.
DRIVE, COTANGENTS, START = "the input", "the cotangents", "the start"
MEMORY, CALLS, AIM = "the memory", "the calls", "the aim"


def factors(setup: Setup) -> dict[str, tuple[str, ...]]:
    """The classes of everything that this setup leaves free, the plainest first."""
    names, accepts = setup.names, setup.accepts
    free = [axis for axis, size in zip(AXES, accepts.sizes) if size is None and not accepts.single]
    found: dict[str, tuple[str, ...]] = dict.fromkeys(free, sizes.CLASSES)
    if len(found) == 1 and max(size or 0 for size in accepts.sizes) > 300:
        found = dict.fromkeys(found, sizes.CLASSES[:-1])  # equal to that would be too large
    found[DRIVE] = whole.DRIVES if names.integer else values.DRIVES
    if any(map(setup.varies, names.cotangents)):
        found[COTANGENTS] = values.COTANGENTS
    for name in filter(setup.varies, names.parameters):
        found[parameter(name)] = (whole.Span if names.integer else values.Values)(
            setup, name
        ).classes
    if any(map(setup.varies, names.starts)):
        found[START] = ("at rest", "running")
    if accepts.strict:
        found[MEMORY] = MEMORIES
    found[CALLS] = ("one", "again", *(["chunks"] if setup.chunked else []))
    return found


def parameter(name: str) -> str:
    return f"parameter {name}"


def pairs_of(row: Mapping[str, str]) -> set[tuple[tuple[str, str], ...]]:
    return set(itertools.combinations(sorted(row.items()), 2))


def is_allowed(row: Mapping[str, str]) -> bool:
    """Three large axes would be too large."""
    classes = [row.get(axis) for axis in AXES]
    return classes.count("large") < 2 or classes.count("large") + classes.count("equal") < 3


def each_class(space: Mapping[str, tuple[str, ...]]) -> list[Row]:
    """Rows that hold every class once."""
    longest = max(map(len, space.values()))
    return [
        {name: own[(row + 3 * k) % len(own)] for k, (name, own) in enumerate(space.items())}
        for row in range(longest)
    ]


@functools.lru_cache(maxsize=64)
def every_pair(space: Factors) -> list[Row]:
    """Rows that hold every pair of classes of two factors, chosen greedily from a fixed seed."""
    levels = [(name, level) for name, own in space for level in own]
    owner = np.array([k for k, (_, own) in enumerate(space) for _ in own])
    is_size = np.array([name in AXES for name, _ in levels])
    # A decay of 0 would hide a fault in what is carried across tiles or chunks.
    hides = np.array([level == "0" and name not in AXES for name, level in levels])
    costly = np.array([level == "large" for _, level in levels])
    missing = owner[:, None] != owner[None, :]
    rng, rows = np.random.default_rng(0), []
    while missing.any():
        first = int(np.argmax(missing.sum(1) + rng.random(len(levels))))
        partners = np.flatnonzero(missing[first])
        chosen = [first, int(partners[np.argmax(missing[partners].sum(1))])]
        for factor in rng.permutation(len(space)):
            if factor in owner[chosen]:
                continue
            options = [
                k
                for k in np.flatnonzero(owner == factor).tolist()
                if is_allowed(dict(levels[j] for j in (*chosen, k)))
                and not (hides[k] and is_size[chosen[:2]].all())
            ]
            gain = missing[options][:, chosen].sum(1) + missing[options].sum(1) / len(levels)
            chosen.append(options[int(np.argmax(gain - 1.5 * costly[options]))])
        covered = np.ones((len(chosen),) * 2, bool)
        if hides[chosen].any():
            covered &= ~np.outer(is_size[chosen], is_size[chosen])
        missing[np.ix_(chosen, chosen)] &= ~covered
        rows.append(dict(levels[k] for k in sorted(chosen)))
    return rows
