"""The fixed cases that every check runs, the smallest and most telling first."""

from __future__ import annotations

import zlib
from typing import Callable

import numpy as np

from snnref.cases import regimes, steered
from snnref.cases.case import Case, Setup
from snnref.cases.draft import Draft, capped

Regime = Callable[[Draft], None]


def _in_chunks(regime: Regime) -> Regime:
    def chunked(draft: Draft) -> None:
        regime(draft)
        draft.chunks = (3, 1, draft.shape[0] - 4)

    return chunked


#: name: (steps, batch, neurons), and the regime. Sizes lie just past powers of two, and are odd.
HARD: dict[str, tuple[tuple[int, int, int], Regime]] = {
    "ordinary": ((12, 3, 16), regimes.from_rest),
    "starting-state": ((6, 2, 9), regimes.ordinary),
    "first-step-ties": ((2, 2, 11), steered.first_ties),
    "exact": ((12, 2, 24), steered.exact),
    "one-value": ((1, 1, 1), regimes.ordinary),
    "single-step": ((1, 3, 7), regimes.ordinary),
    "overshoot": ((10, 2, 6), regimes.overshoot),
    "negative": ((6, 2, 13), regimes.negative),
    "silence": ((5, 2, 3), regimes.silence),
    "no-leak": ((16, 1, 5), regimes.no_leak),
    "extreme-decays": ((8, 2, 15), regimes.extreme_decays),
    "odd-scales": ((8, 2, 17), regimes.odd_scales),
    "large-values": ((4, 2, 10), regimes.large),
    "scaled-loss": ((3, 2, 10), regimes.scaled_loss),
    "subnormal": ((5, 2, 8), regimes.subnormal),
    "overflow": ((6, 2, 4), regimes.overflow),
    "late-loss": ((40, 2, 5), regimes.late_loss),
    "chunks": ((9, 2, 7), _in_chunks(regimes.ordinary)),
    "exact-chunks": ((7, 2, 7), _in_chunks(steered.exact)),
    "near-threshold": ((4, 3, 331), steered.near_threshold),
    "odd-sizes": ((3, 37, 67), regimes.ordinary),
    "large-batch": ((3, 261, 5), regimes.ordinary),
    "long": ((300, 1, 6), regimes.ordinary),
    "exact-long": ((70, 1, 6), steered.exact),
    "many-tiles": ((3, 2, 4133), regimes.ordinary),
    "exact-many-tiles": ((3, 1, 1031), steered.exact),
    "sum-over-time": ((520, 1, 3), regimes.long_sums),
    "sum-over-batch": ((2, 1031, 3), regimes.long_sums),
    "sum-over-neurons": ((2, 1, 4513), regimes.long_sums),
    "rounding-bias": ((25, 32, 96), regimes.unbiased),
}


def hard_names(setup: Setup) -> list[str]:
    """The cases that can tell something about this setup."""
    left_out = set() if setup.chunked else {"chunks", "exact-chunks"}
    if setup.numerics.overflow == "inf":  # no value could be judged
        left_out.add("overflow")
    return [name for name in HARD if name not in left_out]


def hard_case(setup: Setup, name: str) -> Case:
    shape, regime = HARD[name]
    return build(setup, name, capped(setup, shape), regime, zlib.crc32(name.encode()))


def build(setup: Setup, name: str, shape: tuple[int, int, int], regime: Regime, seed: int) -> Case:
    with np.errstate(all="ignore"):
        draft = Draft(setup, shape, seed)
        regime(draft)
        return draft.case(name)
