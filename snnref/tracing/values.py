"""The values that a step function is run on. They record what is done to them."""

from __future__ import annotations

import math
import numbers
from typing import Any, Callable, NoReturn, Sequence

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.signature import whole_array
from snnref.tracing import integers
from snnref.tracing.eager import MEANINGS
from snnref.tracing.graph import INTEGER, ONE, Node, constant, is_binary, node

_LARGEST_POWER = 8


def as_node(value: Any) -> Node:
    if isinstance(value, Value):
        return value.node
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, (numbers.Real, np.bool_)) and math.isfinite(value):
        return constant(value)  # type: ignore[arg-type]
    what = repr(value) if isinstance(value, numbers.Real) else f"a {type(value).__name__}"
    raise UsageError(
        f"a step can use its arguments and finite numbers, not {what}; "
        "make an array a parameter of the step"
    )


def apply(op: str, *operands: Any, detail: Any = None) -> Any:
    """Record an operation, or carry it out if no operand is traced: in fp64, or on integers."""
    if any(isinstance(operand, Value) for operand in operands):
        return Value(node(op, *map(as_node, operands), detail=detail))
    whole = all(np.asarray(operand).dtype.kind in "biu" for operand in operands)
    if op in INTEGER or (whole and op in integers.MEANINGS):
        arrays = [whole_array(f"an operand of {op}", operand) for operand in operands]
        found = integers.MEANINGS[op](detail, *map(integers.unlimited, arrays))
        return found.astype(np.int64).reshape(found.shape if any(a.ndim for a in arrays) else ())
    return MEANINGS[op](detail, *(np.asarray(operand, np.float64) for operand in operands))


def minimum(a: Any, b: Any) -> Any:
    """The smaller of two values. Where they are equal, the gradient may go to either."""
    return -apply("maximum", -a, -b)


def logical(op: str, operands: Sequence[Node], binary: frozenset[str]) -> Node | None:
    """``&``, ``|``, ``^`` or ``~`` of comparisons and spikes, which any model may use."""
    if op not in ("and", "or", "xor", "invert") or not all(is_binary(x, binary) for x in operands):
        return None
    if op == "invert":
        return node("not", *operands)
    if op == "xor":
        return node("where", operands[0], node("not", operands[1]), operands[1])
    if op == "or":
        return node("not", node("not", operands[0]) * node("not", operands[1]))
    a, b = (x if x.op in ("above", "not") else node("not", node("not", x)) for x in operands)
    return a * b


def _bitwise(op: str, reflected: bool = False) -> Callable[..., Value]:
    def operator(*values: Any) -> Value:
        operands = [as_node(value) for value in (values[::-1] if reflected else values)]
        return Value(logical(op, operands, frozenset()) or node(op, *operands))

    return operator


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise UsageError(message)

    return refuse


class Value:
    """One number for each sample and neuron, whose value is not known yet."""

    __slots__ = ("node",)

    def __init__(self, traced: Node) -> None:
        self.node = traced

    def __add__(self, other: Any) -> Value:
        return apply("add", self, other)

    def __radd__(self, other: Any) -> Value:
        return apply("add", other, self)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __pos__(self) -> Value:
        return self

    def __sub__(self, other: Any) -> Value:
        return Value(self.node - as_node(other))

    def __rsub__(self, other: Any) -> Value:
        return Value(as_node(other) - self.node)

    def __mul__(self, other: Any) -> Value:
        return apply("mul", self, other)

    def __rmul__(self, other: Any) -> Value:
        return apply("mul", other, self)

    def __truediv__(self, other: Any) -> Value:
        if not isinstance(other, Value) and not as_node(other).detail:
            raise UsageError("it divides by zero")
        return Value(self.node * node("reciprocal", as_node(other)))

    def __rtruediv__(self, other: Any) -> Value:
        return other * apply("reciprocal", self)

    def __pow__(self, power: Any) -> Value:
        if not isinstance(power, Value):
            power = as_node(power).detail
            if power < 0:
                return 1 / self**-power
            if power == 0.5:
                return apply("sqrt", self)
            if power % 1 == 0 and power <= _LARGEST_POWER:
                return math.prod([self] * int(power), start=Value(ONE))
        return apply("exp", power * apply("log", self))

    def __rpow__(self, base: Any) -> Value:
        return apply("exp", self * apply("log", base))

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __matmul__(self, other: Any) -> Value:
        """Which side is the matrix is settled once the parameters are known."""
        return apply("dot", self, other)

    def __gt__(self, other: Any) -> Value:
        return apply("above", self - other, detail="gt")

    def __ge__(self, other: Any) -> Value:
        return apply("above", self - other, detail="ge")

    def __lt__(self, other: Any) -> Value:
        return apply("above", other - self, detail="gt")

    def __le__(self, other: Any) -> Value:
        return apply("above", other - self, detail="ge")

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return (self >= other) & (self <= other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return ~(self == other)

    __invert__ = _bitwise("invert")
    __and__, __rand__ = _bitwise("and"), _bitwise("and", True)
    __or__, __ror__ = _bitwise("or"), _bitwise("or", True)
    __xor__, __rxor__ = _bitwise("xor"), _bitwise("xor", True)
    __rshift__, __rrshift__ = _bitwise("shr"), _bitwise("shr", True)
    __lshift__, __rlshift__ = _bitwise("shl"), _bitwise("shl", True)
    __floordiv__, __rfloordiv__ = _bitwise("div"), _bitwise("div", True)
    __mod__, __rmod__ = _bitwise("mod"), _bitwise("mod", True)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Value:
        """NumPy's scalars and its functions of the same names work too."""
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            raise UsageError(f"numpy.{ufunc.__name__} cannot be traced: use snnref.ops")
        return _UFUNCS[ufunc.__name__](*(Value(as_node(operand)) for operand in operands))

    __bool__ = _refuse(
        "`if`, `and`, `or`, `min` and `max` cannot decide on a traced value: "
        "use where(condition, a, b), minimum or maximum from snnref.ops"
    )
    __float__ = __int__ = __index__ = _refuse(
        "a traced value is not a Python number: use the functions in snnref.ops, not in math"
    )
    __array__ = __array_function__ = __getitem__ = __iter__ = _refuse(
        "a traced value stands for one neuron, and is not an array: "
        "use where and the other functions in snnref.ops"
    )
    __hash__ = None  # type: ignore[assignment]


_UFUNCS: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "subtract": Value.__sub__,
    "multiply": Value.__mul__,
    "divide": Value.__truediv__,
    "true_divide": Value.__truediv__,
    "greater": Value.__gt__,
    "greater_equal": Value.__ge__,
    "less": Value.__lt__,
    "less_equal": Value.__le__,
    "negative": Value.__neg__,
    "absolute": Value.__abs__,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "exp": lambda a: apply("exp", a),
    "log": lambda a: apply("log", a),
    "sqrt": lambda a: apply("sqrt", a),
    "tanh": lambda a: apply("tanh", a),
    "maximum": lambda a, b: apply("maximum", a, b),
    "minimum": minimum,
    "bitwise_and": _bitwise("and"),
    "bitwise_or": _bitwise("or"),
    "bitwise_xor": _bitwise("xor"),
    "right_shift": _bitwise("shr"),
    "left_shift": _bitwise("shl"),
    "floor_divide": _bitwise("div"),
    "remainder": _bitwise("mod"),
}
