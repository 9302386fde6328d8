"""Bounds for ``time="any"``: a recurrence that is solved by a scan or a convolution.

A state is then a sum over all earlier steps, Σ decayʲ·input, whose terms may be grouped freely.
Its error follows the *mass* of that sum, Σ |decayʲ·input|, and not its value.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from snnref.judge.arithmetic import Rounded
from snnref.judge.ball import Array, Ball, Terms, unrounded_product
from snnref.spec import Numerics

#: The roundings that each step adds to a power of the decay.
_PER_POWER = 2


class AnyOrder(Rounded):
    """It remembers the masses, so each replay needs its own."""

    def __init__(self, numerics: Numerics, steps: int) -> None:
        super().__init__(numerics)
        # A scan rounds twice on each of up to 2·log₂ T levels; a convolution adds T terms.
        levels = min(2 * math.log2(steps) + 4, steps)
        self.grouping = levels * self.eps + steps * min(self.eps_sum, self.eps)
        #: Each of a convolution's products may underflow by itself.
        self.underflows = steps * self.eta
        self.masses: dict[str, tuple[Array, Array]] = {}
        #: All input so far. A power that underflows errs by η times the input that it multiplies.
        self.inputs: Any = 0.0

    def _mass(self, terms: Terms) -> tuple[Any, Any]:
        """What the terms inherit, and what they bring."""
        slopes: dict[str, Any] = {}
        for term in terms:
            for symbol in set(term.slopes).intersection(self.masses):
                slopes[symbol] = slopes.get(symbol, 0) + term.slopes[symbol]
        inherited = sum(abs(s) / self.masses[k][0] * self.masses[k][1] for k, s in slopes.items())
        return inherited, sum(abs(term.c) for term in terms if not term.slopes)

    def _regrouped(self, value: Ball, terms: Terms) -> Ball:
        """Some grouping of the terms may overflow, although their sum does not."""
        inherited, new = self._mass(terms)
        of_new = self.grouping * new * (inherited > 0)
        underflows = self.underflows * (inherited > 0)
        if self.numerics.rounding == "nearest":  # a term errs by no more than what it adds
            of_new = np.minimum(of_new, (1 + self.grouping) * inherited)
            underflows = np.minimum(underflows, inherited)
        allowance = self.grouping * inherited + of_new + underflows + 2 * self.eta * self.inputs
        return self._at_risk(value.widened(allowance), np.asarray(inherited + new + allowance))

    def product(self, a: Ball, b: Ball) -> Ball:
        """A decay of 1 rounds nothing, so such a neuron's longest memory can still be judged."""
        ones = [x.c == 1 for x in (a, b) if x.steady and x.r is None]
        rounded = super().product(a, b)
        if not ones or rounded.r is None:
            return rounded
        r = np.where(ones[0], unrounded_product(a, b).spread, rounded.r)
        return Ball(rounded.c, r, rounded.depth, rounded.risk, rounded.slopes, rounded.factors)

    def sum(self, terms: Terms, stored: bool = True) -> Ball:
        return self._regrouped(super().sum(terms, stored), terms)

    def margin(self, terms: Terms) -> Ball:
        return self._regrouped(super().margin(terms), terms)

    def carried(self, states: dict[str, Ball], terms: dict[str, Terms]) -> dict[str, Ball]:
        """The allowance for grouping is not inherited: each step's value is grouped anew."""
        carried, masses = {}, {}
        for symbol in states:
            inherited, new = self._mass(terms[symbol])
            # Every power of a decay of 1 is exact.
            decays = inherited != self.masses[symbol][1] if len(self.masses) == 1 else True
            powers = _PER_POWER * self.eps * inherited * decays + self.eta
            carried[symbol] = (
                self._sum(terms[symbol], free=1, least=0).widened(powers).named(symbol)
            )
            masses[symbol] = (carried[symbol].r, inherited + new)
            self.inputs = self.inputs + new
        self.masses = masses
        return carried
