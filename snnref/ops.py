"""What a step function may use beside Python's ``+ - * / ** @``, ``abs`` and comparisons.

An integer model also has ``>> << // % & | ^ ~``, ``saturate``, ``wrap`` and ``accumulate``.
On plain numbers and NumPy arrays, each function gives its value in fp64, or in int64 for integers.
"""

from snnref.tracing.ops import (
    accumulate,
    detach,
    exp,
    floor,
    log,
    maximum,
    saturate,
    sigmoid,
    spike,
    sqrt,
    straight_through,
    tanh,
    where,
    wrap,
)
from snnref.tracing.surrogates import surrogate
from snnref.tracing.values import minimum

__all__ = [
    "accumulate",
    "detach",
    "exp",
    "floor",
    "log",
    "maximum",
    "minimum",
    "saturate",
    "sigmoid",
    "spike",
    "sqrt",
    "straight_through",
    "surrogate",
    "tanh",
    "where",
    "wrap",
]
