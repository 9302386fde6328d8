"""A Numba type for 16 floats, which LLVM spreads over whatever registers the processor has.

Kernels written on it are vectorised by construction. They do not depend on LLVM's loop
vectoriser, which gives up on reverse loops, on possible aliasing and on run-time switches.
A number that meets a vector becomes a vector of fp32.
"""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from snnref.engine.jit import host

LANES = 16

#: Names for annotations. A kernel's signature is read from them.
Vector = Any
Floats = Any
Shorts = Any
Words = Any

intrinsic: Any = extending.intrinsic  # its stubs do not know that callers omit the context

I32, I64 = ir.IntType(32), ir.IntType(64)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
DOUBLES, WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(I64, LANES)


class Lanes(types.Type):
    """The Numba type of a vector in registers."""

    def __init__(self, element: ir.Type) -> None:
        self.llvm = ir.VectorType(element, LANES)
        super().__init__(f"{element}x{LANES}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


vector = Lanes(ir.FloatType())
mask = Lanes(ir.IntType(1))


def constant(like: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(like, [value] * like.count)


def call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def maths(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    bits = 64 if isinstance(kind.element, ir.DoubleType) else 32
    return call(builder, f"llvm.{name}.v{kind.count}f{bits}", kind, *values)


def broadcast(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, constant(ir.VectorType(I32, count), 0))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's form of ``emit(builder, *vectors)``, which also takes numbers for vectors."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, Lanes)
            else broadcast(builder, context.cast(builder, value, kind, types.float32), LANES)
            for kind, value in zip(signature.args, values)
        ]
        return emit(builder, *vectors)

    return lower


def _binary(symbol: Any, emit: Callable[..., Any], result: Lanes = vector) -> None:
    @type_callable(symbol)
    def typing(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            return result if vector in (a, b) else None

        return typer

    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(symbol, *pair)(_lowering(emit))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _binary(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _code))
for _name, _code in {"gt": ">", "ge": ">=", "lt": "<", "eq": "=="}.items():
    _binary(getattr(operator, _name), _comparison(_code), mask)


def elementwise(emit: Callable[..., Any]) -> Any:
    """Make ``emit(builder, a)`` callable on a vector from Numba code."""
    return intrinsic(lambda context, a: (vector(a), _lowering(emit)))


splat = elementwise(lambda builder, a: a)
negative = elementwise(lambda builder, a: builder.fneg(a))
magnitude = elementwise(lambda builder, a: maths(builder, "fabs", a))
sqrt = elementwise(lambda builder, a: maths(builder, "sqrt", a))
rint = elementwise(lambda builder, a: maths(builder, "rint", a))


@intrinsic
def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, with one rounding where the processor can."""
    return vector(a, b, c), _lowering(lambda builder, *values: maths(builder, "fmuladd", *values))


@intrinsic
def where(context: Any, condition: Any, a: Any, b: Any) -> Any:
    return vector(condition, a, b), _lowering(ir.IRBuilder.select)


def wide_exp(builder: Any, a: Any, sign: float = 1.0) -> Any:
    """exp(sign·a) in fp64, good to 3e-10, of floats that are no larger than 700."""
    power = builder.fmul(builder.fpext(a, DOUBLES), constant(DOUBLES, sign * math.log2(math.e)))
    shifter = constant(DOUBLES, 1.5 * 2**52 + 1023)  # leaves the biased exponent in the low bits
    shifted = builder.fadd(power, shifter)
    fraction = builder.fsub(power, builder.fsub(shifted, shifter))
    series = [math.log(2) ** n / math.factorial(n) for n in range(9)]
    scale = builder.shl(builder.bitcast(shifted, WORDS), constant(WORDS, 52))
    return builder.fmul(polynomial(builder, series, fraction), builder.bitcast(scale, DOUBLES))


def polynomial(builder: Any, coefficients: list[float], a: Any) -> Any:
    """The constant term comes first."""
    total = constant(a.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = maths(builder, "fmuladd", total, a, constant(a.type, coefficient))
    return total


@elementwise
def exp_minus(builder: Any, a: Any) -> Any:
    """exp(−a) for a ≥ 0, worked in fp64 and so good to 0.51 ulp, subnormal results included."""
    limit = constant(FLOATS, 200.0)
    a = builder.select(builder.fcmp_ordered(">", a, limit), limit, a)
    return builder.fptrunc(wide_exp(builder, a, -1.0), FLOATS)


def address(builder: Any, pointer: Any, index: Any, kind: ir.VectorType) -> Any:
    """A pointer to the vector that starts at element ``index``."""
    elements = builder.bitcast(pointer, kind.element.as_pointer())
    return builder.bitcast(builder.gep(elements, [index]), kind.as_pointer())


@intrinsic
def load(context: Any, pointer: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(builder, values[0], values[1], FLOATS), align=1)

    return vector(pointer, types.int64), emit


@intrinsic
def load_bytes(context: Any, pointer: Any, index: Any) -> Any:
    """Like ``load``, with ``pointer`` and ``index`` taken to be of unsigned bytes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = address(builder, values[0], values[1], ir.VectorType(ir.IntType(8), LANES))
        return builder.uitofp(builder.load(source, align=1), FLOATS)

    return vector(pointer, types.int64), emit


def write(builder: Any, pointer: Any, index: Any, value: Any, streaming: bool) -> None:
    target = address(builder, pointer, index, value.type)
    stored = builder.store(value, target, align=32 if streaming else 1)
    if streaming:
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def storer(streaming: bool, convert: Callable[..., Any] = lambda builder, value: value) -> Any:
    """``store(pointer, index, vector)``. Streaming bypasses the caches, and needs alignment."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        write(builder, values[0], values[1], convert(builder, values[2]), streaming)

    return intrinsic(lambda context, to, at, value: (types.void(to, types.int64, value), emit))


store, stream = storer(False), storer(True)


@intrinsic
def offset(context: Any, pointer: Any, index: Any) -> Any:
    """``pointer + index``, as in C."""
    return pointer(pointer, types.int64), lambda c, builder, s, v: builder.gep(v[0], [v[1]])


def fetch(builder: Any, pointer: Any) -> None:
    target = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    call(builder, "llvm.prefetch.p0i8", ir.VoidType(), target, I32(0), I32(3), I32(1))


@intrinsic
def prefetch(context: Any, pointer: Any, index: Any) -> Any:
    """Start to fetch an element. Any address is allowed."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        fetch(builder, builder.gep(values[0], [values[1]]))

    return types.void(pointer, types.int64), emit


@intrinsic
def append_nonzero(context: Any, indices: Any, count: Any, value: Any, first: Any) -> Any:
    """Append ``first`` + k to a list of shorts for each lane k that is not zero, with no branch.

    Returns the list's new length. Up to 16 elements beyond it are overwritten.
    """
    byte, eight = ir.IntType(8), ir.VectorType(ir.IntType(16), 8)
    places = [[k for k in range(8) if bits >> k & 1] for bits in range(256)]
    table = ir.ArrayType(eight, 256)([eight(row + [0] * (8 - len(row))) for row in places])

    def compress(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        indices, count, value, first = values
        words = ir.VectorType(I32, LANES)
        lanes = builder.add(
            broadcast(builder, builder.trunc(first, I32), LANES), words(list(range(LANES)))
        )
        chosen = builder.fcmp_unordered("!=", value, constant(FLOATS, 0.0))
        found = call(builder, "llvm.x86.avx512.mask.compress.v16i32", words, lanes, lanes, chosen)
        write(
            builder,
            indices,
            count,
            builder.trunc(found, ir.VectorType(eight.element, LANES)),
            False,
        )
        bits = builder.zext(builder.bitcast(chosen, ir.IntType(LANES)), I64)
        return builder.add(count, builder.ctpop(bits))

    def look_up(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        indices, count, value, first = values
        rows = cgutils.global_constant(builder, builder.module.get_unique_name("places"), table)
        base = broadcast(builder, builder.trunc(first, eight.element), 8)
        for half in (0, 8):
            order = ir.VectorType(I32, 8)(list(range(half, half + 8)))
            part = builder.shuffle_vector(value, value, order)
            set_lanes = builder.fcmp_unordered("!=", part, constant(part.type, 0.0))
            bits = builder.zext(builder.bitcast(set_lanes, byte), I64)
            found = builder.load(builder.gep(rows, [I64(0), bits]))
            found = builder.add(found, builder.add(base, constant(eight, half)))
            write(builder, indices, count, found, False)
            count = builder.add(count, builder.ctpop(bits))
        return count

    emit = compress if host.AVX512 else look_up
    return types.int64(indices, types.int64, value, types.int64), emit
