"""Functions and surrogates, on intervals that are held by their two ends.

Each operation widens its result by the error that the declared numerics allow it.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Tuple

import numpy as np

Interval = Tuple[Any, Any]


def _rising(function: Callable[[Any], Any]) -> Callable[[Any, Interval], Interval]:
    return lambda _, a: (function(a[0]), function(a[1]))


def _mul(_: Any, a: Interval, b: Interval) -> Interval:
    if a is b:
        low, high = _abs(None, a)
        return low * low, high * high
    ends = [a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]]
    return functools.reduce(np.minimum, ends), functools.reduce(np.maximum, ends)


def _reciprocal(_: Any, a: Interval) -> Interval:
    pole = (a[0] <= 0) & (a[1] >= 0)
    return np.where(pole, -np.inf, 1 / a[1]), np.where(pole, np.inf, 1 / a[0])


def _abs(_: Any, a: Interval) -> Interval:
    return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])


def _above(tie: str, a: Interval) -> Interval:
    unknown = np.where(np.isnan(a[0]) | np.isnan(a[1]), np.nan, 0)
    low, high = ((end >= 0 if tie == "ge" else end > 0) + unknown for end in a)
    return low, high


def _where(_: Any, condition: Interval, a: Interval, b: Interval) -> Interval:
    surely, surely_not = condition[0] > 0, condition[1] == 0
    low = np.where(surely, a[0], np.where(surely_not, b[0], np.minimum(a[0], b[0])))
    return low, np.where(surely, a[1], np.where(surely_not, b[1], np.maximum(a[1], b[1])))


#: The exact image of each operation. Each takes the node's detail, and then its operands.
IMAGES: dict[str, Callable[..., Interval]] = {
    "add": lambda _, a, b: (a[0] + b[0], a[1] + b[1]),
    "neg": lambda _, a: (-a[1], -a[0]),
    "mul": _mul,
    "reciprocal": _reciprocal,
    "exp": _rising(np.exp),
    "log": _rising(np.log),
    "sqrt": _rising(np.sqrt),
    "tanh": _rising(np.tanh),
    "sigmoid": _rising(lambda a: 1 / (1 + np.exp(-a))),
    "floor": _rising(np.floor),
    "abs": _abs,
    "maximum": lambda _, a, b: (np.maximum(a[0], b[0]), np.maximum(a[1], b[1])),
    "above": _above,
    "not": lambda _, a: (1.0 * ((a[0] == 0) & (a[1] == 0)), 1.0 * ((a[0] <= 0) & (a[1] >= 0))),
    "where": _where,
}
#: The operations that no arithmetic rounds.
UNROUNDED = ("neg", "floor", "abs", "maximum", "above", "not", "where")
