"""Each operation of a schedule, on a vector of fp32. Functions are worked in fp64, to 0.51 ulp."""

from __future__ import annotations

import math
from typing import Any, Callable

from llvmlite import ir

from snnref.engine.jit.half import narrow, widen
from snnref.engine.jit.simd import DOUBLES, FLOATS, WORDS, constant, maths, polynomial, wide_exp

_ZERO, _ONE = constant(FLOATS, 0.0), constant(FLOATS, 1.0)
_WIDE_ONE = constant(DOUBLES, 1.0)


def _exp(b: Any, a: Any, factor: float = 1.0) -> Any:
    """exp(factor·a) in fp64. Beyond ±200, every function here has reached its limit in fp32."""
    for sign, end in ((">", 200.0), ("<", -200.0)):
        a = b.select(b.fcmp_ordered(sign, a, constant(FLOATS, end)), constant(FLOATS, end), a)
    return wide_exp(b, a, factor)


def _sigmoid(b: Any, a: Any) -> Any:
    return b.fptrunc(b.fdiv(_WIDE_ONE, b.fadd(_WIDE_ONE, _exp(b, a, -1.0))), FLOATS)


def _tanh(b: Any, a: Any) -> Any:
    power = _exp(b, a, 2.0)
    value = b.fptrunc(b.fdiv(b.fsub(power, _WIDE_ONE), b.fadd(power, _WIDE_ONE)), FLOATS)
    tiny = b.fcmp_ordered("<", maths(b, "fabs", a), constant(FLOATS, 2.0**-15))
    return b.select(tiny, a, value)


def _log(b: Any, a: Any) -> Any:
    """With a = m·2^k and m within a factor √2 of 1, log a = k·log 2 + 2·atanh((m − 1)/(m + 1))."""
    bits = b.bitcast(b.fpext(a, DOUBLES), WORDS)
    k = b.ashr(b.sub(bits, constant(WORDS, 0x3FE6A09E667F3BCD)), constant(WORDS, 52))  # √½
    m = b.bitcast(b.sub(bits, b.shl(k, constant(WORDS, 52))), DOUBLES)
    s = b.fdiv(b.fsub(m, _WIDE_ONE), b.fadd(m, _WIDE_ONE))
    series = b.fmul(s, polynomial(b, [2 / n for n in range(1, 15, 2)], b.fmul(s, s)))
    whole = b.sitofp(b.trunc(k, ir.VectorType(ir.IntType(32), FLOATS.count)), DOUBLES)
    value = b.fptrunc(b.fadd(b.fmul(whole, constant(DOUBLES, math.log(2))), series), FLOATS)
    value = b.select(b.fcmp_ordered("<", a, constant(FLOATS, math.inf)), value, a)
    value = b.select(b.fcmp_ordered("<", a, _ZERO), constant(FLOATS, math.nan), value)
    return b.select(b.fcmp_ordered("==", a, _ZERO), constant(FLOATS, -math.inf), value)


def _side(b: Any, a: Any) -> Any:
    below = b.select(b.fcmp_ordered("<", a, _ZERO), _ZERO, constant(FLOATS, 0.5))
    return b.select(b.fcmp_ordered(">", a, _ZERO), _ONE, below)


def _where(b: Any, condition: Any, yes: Any, no: Any) -> Any:
    return b.select(b.fcmp_unordered("!=", condition, _ZERO), yes, no)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda b, x, y=_ZERO: b.select(b.fcmp_ordered(sign, x, y), _ONE, _ZERO)


#: Each takes an IR builder, and then its operands. Nothing is fused, so that the backward pass
#: works out the very values that the forward pass did.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "neg": ir.IRBuilder.fneg,
    "reciprocal": lambda b, a: b.fdiv(_ONE, a),
    "exp": lambda b, a: b.fptrunc(_exp(b, a), FLOATS),
    "log": _log,
    "sqrt": lambda b, a: maths(b, "sqrt", a),
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "abs": lambda b, a: maths(b, "fabs", a),
    "floor": lambda b, a: maths(b, "floor", a),
    "maximum": lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x),
    "gt": _comparison(">"),
    "ge": _comparison(">="),
    "not": _comparison("=="),
    "where": _where,
    "side": _side,
    "round": lambda b, a: widen(b, narrow(b, a)),
}
