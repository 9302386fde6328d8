"""Holding a backend's outputs against the predictions, and keeping the score."""

from __future__ import annotations

import math
from typing import Mapping

import numpy as np

from snnref.judge.arithmetic import Array, Ball
from snnref.judge.block import Where
from snnref.judge.verdict import Coverage, Judgement, Violation
from snnref.spec import Numerics

#: The chance that the bias test accuses an unbiased backend.
_FALSE_ALARM = 1e-9


class Violated(Exception):
    """Raised at the first violation by a scorer that was asked for nothing more."""


class Scorer:
    """An observer of replays: first one with bounds, then, with ``exact`` set, one with proofs."""

    def __init__(
        self, outputs: Mapping[str, Array], numerics: Numerics, unbiased: tuple[str, ...]
    ) -> None:
        self.outputs, self.numerics, self.exact = outputs, numerics, False
        self.coverage = {name: Coverage(elements=array.size) for name, array in outputs.items()}
        self.impatient = False
        self.first: dict[str, Violation] = {}
        #: For each output under the bias test: Σ signed residuals, and how many there are.
        self.residuals = {name: [0.0, 0.0] for name in unbiased if name in outputs}

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name not in self.outputs:
            return
        value, c, r = self.outputs[name][at].astype(np.float64), allowed.c, allowed.radius
        coverage, error = self.coverage[name], abs(value - c)
        if self.exact:
            certified = r == 0
            coverage.exact += int(np.count_nonzero(certified))
            self._blame(name, at, certified & (error != 0), value, c, c)
            return

        size = abs(c)
        if not r.max() + size.max() < math.inf:
            judged = r + size < math.inf
            coverage.overflowed += judged.size - int(np.count_nonzero(judged))
            if self.numerics.overflow != "inf":  # nothing else is known, but it cannot be infinite
                edge = np.full(c.shape, self.numerics.format.largest)
                self._blame(name, at, np.isinf(value) & ~judged, value, -edge, edge)
            error, size, r = (np.where(judged, array, 0) for array in (error, size, r))
        share = error / (r + 1e-320 if self.numerics.storage == "fp64" else r + 1e-200)
        worst = float(share.max())
        if not worst <= 1:
            self._blame(name, at, ~(error <= r), value, c - r, c + r)
        coverage.worst = max(coverage.worst, math.inf if not worst < 1e100 else worst)
        informative = size > 0
        coverage.informative += int(np.count_nonzero(informative))
        coverage.blind += int(np.count_nonzero(informative & (10 * r > size)))
        coverage.sharp += int(np.count_nonzero(25 * r < size))
        if name in self.residuals:
            self.residuals[name][0] += float((share * np.sign((value - c) * c))[informative].sum())
            self.residuals[name][1] += np.count_nonzero(informative)

    def spikes(self, at: Where, fewest: Array, most: Array, ties: Array) -> None:
        z, coverage = self.outputs["spikes"][at].astype(np.float64), self.coverage["spikes"]
        known, decided = fewest == fewest, int(np.count_nonzero(fewest == most))
        legal = (z >= fewest) & (z <= most) & (z == np.rint(z))
        self._blame("spikes", at, known & ~legal, z, fewest, most)
        if self.exact:
            coverage.exact += decided
            coverage.ties += int(np.count_nonzero(ties))
            return
        judged = int(np.count_nonzero(known))
        coverage.overflowed += z.size - judged
        coverage.informative += judged
        coverage.blind += judged - decided
        coverage.sharp += decided

    def judgement(self) -> Judgement:
        violations = list(self.first.values())
        self.coverage["spikes"].blind -= min(
            self.coverage["spikes"].ties, self.coverage["spikes"].blind
        )
        for name, (total, count) in self.residuals.items():
            # Each residual lies in [−1, 1], so this is the Azuma–Hoeffding inequality.
            limit = math.sqrt(2 * math.log(2 / _FALSE_ALARM) / max(count, 1))
            mean = total / max(count, 1)
            if abs(mean) > limit and name not in self.first:
                detail = (
                    f"rounding is biased {'away from' if mean > 0 else 'towards'} zero: the mean "
                    f"error is {mean:+.3f} of the bound over {count:,.0f} values, and chance "
                    f"explains ±{limit:.3f}"
                )
                violations.append(Violation("bias", name, (), mean, -limit, limit, detail))
        return Judgement(tuple(sorted(violations, key=Violation.order)), self.coverage)

    def _blame(
        self, name: str, at: tuple[slice, ...], bad: Array, value: Array, low: Array, high: Array
    ) -> None:
        if not bad.any():
            return
        if self.impatient:
            raise Violated
        if not self.exact or not self.coverage[name].violations:
            self.coverage[name].violations += int(np.count_nonzero(bad))
        found = np.argwhere(bad)
        if name == "grad_x":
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
        )
        if name not in self.first or violation.order() < self.first[name].order():
            self.first[name] = violation
