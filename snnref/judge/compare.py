"""Holding a backend's outputs against the predictions, and keeping the score."""

from __future__ import annotations

import math
from typing import Iterable, Mapping

import numpy as np

from snnref.judge.ball import Array, Ball
from snnref.judge.bias import Residuals
from snnref.judge.verdict import Coverage, Judgement, Violation
from snnref.spec import Numerics

#: A sequence is judged throughout if none of this many stretches of it is wholly blind.
_STRETCHES = 8


class Violated(Exception):
    """Raised at the first violation by a scorer that was asked for nothing more."""


def grades(error: Array, size: Array, r: Array, numerics: Numerics) -> tuple[Array, ...]:
    """Each error's share of its bound, and whether the value is informative, sharp and blind."""
    share = error / (r + (1e-320 if numerics.state_format.name == "fp64" else 1e-200))
    return share, size > 0, 25 * r < size, 10 * r > size


class Scorer:
    """An observer of replays: first one with bounds, then, with ``exact`` set, one with proofs.

    Args:
        outputs: in the order in which a step computes them, so that causes are named first.
        unbiased: those to test for biased rounding.
        matrices: those that are the gradient of a matrix.
    """

    def __init__(
        self,
        outputs: Mapping[str, Array],
        numerics: Numerics,
        unbiased: Iterable[str] = (),
        matrices: Iterable[str] = ("grad_recurrent",),
    ) -> None:
        self.outputs, self.numerics, self.matrices = outputs, numerics, set(matrices)
        self.exact = self.impatient = False
        self.coverage = {name: Coverage(elements=array.size) for name, array in outputs.items()}
        #: Where sequences may have overflowed, and where a value need therefore not be finite.
        self.at_risk: dict[str, Array] = {}
        self.spoiled: Mapping[str, Array] = {}
        self.first: dict[str, Violation] = {}
        self.residuals = {name: Residuals() for name in unbiased if name in outputs}
        #: For each sequence, the steps at which some value was not blind.
        self.sharp = {k: np.zeros(len(v), bool) for k, v in outputs.items() if v.ndim == 3}

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name not in self.outputs:
            return
        value = self.outputs[name][at].astype(np.float64)
        allowed, coverage = allowed.spread_to(value.shape), self.coverage[name]
        if name in self.spoiled:
            excused = self.spoiled[name][at] & ~np.isfinite(value)
            allowed = allowed.widened(np.where(excused, np.inf, 0))
        c, r = allowed.c, allowed.spread
        error, size = abs(value - c), abs(c)
        if self.exact:
            certified = r == 0
            coverage.exact += int(np.count_nonzero(certified))
            self._blame(name, at, certified & (error != 0), value, c, c)
            self._mark(name, at, certified & (size > 0))
            return

        if allowed.risk is not None or not r.max() + size.max() < math.inf:
            judged = r + size < math.inf
            self._note_risk(name, at, ~judged if allowed.risk is None else ~judged | allowed.risk)
            if allowed.risk is not None:  # an overflow may show, but may not be hidden
                judged &= np.isfinite(value) | ~allowed.risk
            coverage.overflowed += judged.size - int(np.count_nonzero(judged))
            if self.numerics.overflow != "inf":  # nothing else is known, but it cannot be infinite
                edge = np.full(c.shape, self.numerics.state_format.largest)
                self._blame(name, at, np.isinf(value) & ~judged, value, -edge, edge)
            error, size, r = (np.where(judged, array, 0) for array in (error, size, r))
        share, informative, sharp, blind = grades(error, size, r, self.numerics)
        worst = float(share.max())
        if not worst <= 1:
            self._blame(name, at, ~(error <= r), value, c - r, c + r)
        coverage.worst = max(coverage.worst, math.inf if not worst < 1e100 else worst)
        coverage.informative += int(np.count_nonzero(informative))
        coverage.blind += int(np.count_nonzero(informative & blind))
        coverage.sharp += int(np.count_nonzero(sharp))
        self._mark(name, at, informative & ~blind)
        if name in self.residuals:
            self.residuals[name].add((share * np.sign(value - c))[sharp], c[sharp])

    def spikes(self, at: tuple[slice, ...], allowed: Ball, ties: Array | None) -> None:
        if "spikes" not in self.outputs:
            return
        z, coverage = self.outputs["spikes"][at].astype(np.float64), self.coverage["spikes"]
        allowed = allowed.spread_to(z.shape)
        r = allowed.radius
        if self.spoiled:  # a state that is NaN fires as it likes
            states = (
                v[at] for k, v in self.outputs.items() if k in self.sharp and "grad_" not in k
            )
            broken = ~np.logical_and.reduce([np.isfinite(state) for state in states])
            r = np.where(self.spoiled["spikes"][at] & broken, np.inf, r)
        fewest, most, known, decided = allowed.c - r, allowed.c + r, r < math.inf, r == 0
        legal = (z >= fewest) & (z <= most) & (z == np.rint(z))
        self._blame("spikes", at, known & ~legal, z, fewest, most)
        self._mark("spikes", at, decided & (z > 0) & (decided.mean((1, 2), keepdims=True) >= 0.5))
        count = int(np.count_nonzero(decided))
        if ties is not None:
            coverage.exact += count
            coverage.ties += int(np.count_nonzero(np.broadcast_to(ties, z.shape)))
            return
        judged = int(np.count_nonzero(known))
        if judged < z.size:
            self._note_risk("spikes", at, ~known)
        coverage.overflowed += z.size - judged
        coverage.informative += judged
        coverage.blind += judged - count
        coverage.sharp += count

    def judgement(self) -> Judgement:
        violations = [self.first[name] for name in self.outputs if name in self.first]
        spikes = self.coverage.get("spikes", Coverage())
        spikes.blind -= min(spikes.ties, spikes.blind)
        for name, residuals in self.residuals.items():
            bias, limit = residuals.bias(), residuals.limit
            if bias and name not in self.first:
                detail = (
                    f"rounding is biased {bias[0]}: the mean error is {abs(bias[1]):.3f} of the "
                    f"bound over {residuals.count:,} values, and chance explains {limit:.3f}"
                )
                violations.append(Violation("bias", name, (), bias[1], -limit, limit, detail))
        throughout = [
            name
            for name, steps in self.sharp.items()
            if all(
                part.any() for part in np.array_split(steps, min(_STRETCHES, -(-len(steps) // 16)))
            )
        ]
        return Judgement(
            tuple(sorted(violations, key=Violation.order)),
            self.coverage,
            throughout=frozenset(throughout),
            unbiased=frozenset(k for k, found in self.residuals.items() if found.limit < 0.1),
        )

    def _note_risk(self, name: str, at: tuple[slice, ...], risk: Array) -> None:
        if name in self.sharp:
            self.at_risk.setdefault(name, np.zeros(self.outputs[name].shape, bool))[at] = risk

    def _mark(self, name: str, at: tuple[slice, ...], sharp: Array) -> None:
        if name in self.sharp:
            self.sharp[name][at[0]] |= sharp.any((1, 2))

    def _blame(
        self, name: str, at: tuple[slice, ...], bad: Array, value: Array, low: Array, high: Array
    ) -> None:
        if not bad.any():
            return
        if self.impatient and (self.spoiled or not self.at_risk):
            raise Violated
        if not self.exact or not self.coverage[name].violations:
            self.coverage[name].violations += int(np.count_nonzero(bad))
        found = np.argwhere(bad)
        if name.startswith("grad_") and bad.ndim == 3:
            found = found[found[:, 0] == found[-1, 0]]
        here = tuple(found[0])
        index = tuple(int(offset) + (part.start or 0) for offset, part in zip(here, at))
        violation = Violation(
            "exact" if self.exact else "bound",
            name,
            index if self.outputs[name].shape != (1,) or at[0].stop else (),
            float(value[here]),
            float(low[here]),
            float(high[here]),
            axes=("neuron", "source") if name in self.matrices and len(index) == 2 else (),
        )
        known = self.first.get(name)
        if not known or (violation.order(), violation.index) < (known.order(), known.index):
            self.first[name] = violation
