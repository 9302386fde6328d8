"""What a step function may use beside Python's ``+ - * / ** @``, ``abs`` and comparisons.

On plain numbers and NumPy arrays, each function gives its value in fp64.
"""

from snnref.tracing.ops import (
    detach,
    exp,
    floor,
    log,
    maximum,
    sigmoid,
    spike,
    sqrt,
    straight_through,
    tanh,
    where,
)
from snnref.tracing.surrogates import surrogate
from snnref.tracing.values import minimum

__all__ = [
    "detach",
    "exp",
    "floor",
    "log",
    "maximum",
    "minimum",
    "sigmoid",
    "spike",
    "sqrt",
    "straight_through",
    "surrogate",
    "tanh",
    "where",
]
