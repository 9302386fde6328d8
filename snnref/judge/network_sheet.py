"""The score of a network's pass: what was compared, and what was wrong, in the order found."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable, Mapping

import numpy as np

from snnref.judge.arithmetic import Ball, Rounded
from snnref.judge.compare import Scorer
from snnref.judge.verdict import Coverage, Judgement, Violation


class Sheet:
    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.outputs: dict[str, Coverage] = {}

    def require(
        self, prefix: str, arrays: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
    ) -> None:
        """Note each array that is missing or misshapen."""
        for name, shape in shapes.items():
            array = arrays.get(name)
            if not isinstance(array, np.ndarray):
                self.breach(prefix + name, "is missing from the record")
            elif array.shape != shape or array.dtype.kind not in "biufV":
                found = f"{array.dtype} {list(array.shape)}"
                self.breach(prefix + name, f"is {found}, not numbers {list(shape)}")

    def expect(self, name: str, value: Any, allowed: Ball, arithmetic: Rounded) -> None:
        """Hold an array against its bounds."""
        value = np.atleast_1d(value)
        c, r = (np.broadcast_to(array, value.shape) for array in (allowed.c, allowed.radius))
        scorer = Scorer({name: value}, arithmetic.numerics, ())
        scorer.value(name, tuple(slice(0, size) for size in value.shape), Ball(c, r))
        coverage = scorer.coverage[name]
        # A value too small for the format is as good as zero: the bound is not to blame.
        vanishing = (c != 0) & (abs(c) < arithmetic.eta) & (10 * r > abs(c)) & (r < np.inf)
        coverage.informative -= int(np.count_nonzero(vanishing))
        coverage.blind -= int(np.count_nonzero(vanishing))
        self.outputs[name] = coverage
        for found in scorer.first.values():
            self.violations.append(dataclasses.replace(found, detail=_words(found, value)))

    def adopt(self, prefix: str, judgement: Judgement, names: Iterable[str]) -> None:
        """Take these outputs from another judgement, such as that of a layer of neurons."""
        names = tuple(names)
        for name in names:
            if name in judgement.outputs:
                self.outputs[prefix + name] = judgement.outputs[name]
        for found in judgement.violations:
            if found.output in names:
                detail = found.detail or str(found)[len(found.output) + 1 :]
                renamed = dataclasses.replace(found, output=prefix + found.output, detail=detail)
                self.violations.append(renamed)

    def unjudged(self, name: str, elements: int) -> None:
        """An array whose inputs had overflowed."""
        self.outputs[name] = Coverage(elements=elements, overflowed=elements)

    def breach(self, name: str, detail: str, rule: str = "contract") -> None:
        self.violations.append(Violation(rule, name, detail=detail))

    def judgement(self) -> Judgement:
        return Judgement(tuple(self.violations), self.outputs)


def _words(found: Violation, array: np.ndarray) -> str:
    if array.ndim == 3:
        place = "at step {}, sample {}, neuron {} ".format(*found.index)
    else:
        place = f"element {list(found.index)} " if array.size > 1 else ""
    if found.low == found.high:
        return f"{place}is {found.value:.9g}; it must be {found.low:.9g}"
    interval = f"[{found.low:.9g}, {found.high:.9g}]"
    return f"{place}is {found.value:.9g}; the allowed interval is {interval}"
