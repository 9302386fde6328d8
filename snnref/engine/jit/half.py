"""fp16 in memory, which Numba lacks: by instruction where there is one, else by integer steps."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from snnref.engine.jit import host, simd
from snnref.engine.jit.simd import FLOATS, I32, LANES, constant, intrinsic

_HALVES = ir.VectorType(ir.HalfType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_INTS = ir.VectorType(I32, LANES)
_REBIAS = (127 - 15) << 23


def _int(value: int) -> ir.Constant:
    return constant(_INTS, value)


def widen(b: Any, shorts: Any) -> Any:
    if host.CONVERTS_HALF:
        return b.fpext(b.bitcast(shorts, _HALVES), FLOATS)
    bits = b.zext(shorts, _INTS)
    size = b.and_(bits, _int(0x7FFF))
    normal = b.add(b.shl(size, _int(13)), _int(_REBIAS))
    subnormal = b.bitcast(b.fmul(b.sitofp(size, FLOATS), constant(FLOATS, 2.0**-24)), _INTS)
    wide = b.select(b.icmp_signed("<", size, _int(0x400)), subnormal, normal)
    wide = b.select(b.icmp_signed("<", size, _int(0x7C00)), wide, b.add(normal, _int(_REBIAS)))
    return b.bitcast(b.or_(wide, b.shl(b.xor(bits, size), _int(16))), FLOATS)


def narrow(b: Any, floats: Any) -> Any:
    if host.CONVERTS_HALF:
        return b.bitcast(b.fptrunc(floats, _HALVES), _SHORTS)
    bits = b.bitcast(floats, _INTS)
    size = b.and_(bits, _int(0x7FFFFFFF))
    odd = b.and_(b.lshr(size, _int(13)), _int(1))  # ties go to even
    normal = b.lshr(b.add(b.add(size, _int(0xFFF - _REBIAS)), odd), _int(13))
    # The last place of 0.5 is worth 2^-24, so adding it rounds as fp16's subnormals do.
    aligned = b.fadd(b.bitcast(size, FLOATS), constant(FLOATS, 0.5))
    subnormal = b.sub(b.bitcast(aligned, _INTS), _int(0x3F000000))
    short = b.select(b.icmp_signed("<", size, _int(0x38800000)), subnormal, normal)
    short = b.select(b.icmp_signed("<", size, _int(0x47800000)), short, _int(0x7C00))
    short = b.select(b.icmp_signed(">", size, _int(0x7F800000)), _int(0x7E00), short)
    return b.trunc(b.or_(short, b.lshr(b.xor(bits, size), _int(16))), _SHORTS)


@intrinsic
def load_half(context: Any, pointer: Any, index: Any) -> Any:
    """Like ``load``, with ``pointer`` and ``index`` taken to be of fp16."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = simd.address(builder, values[0], values[1], _SHORTS)
        return widen(builder, builder.load(source, align=1))

    return simd.vector(pointer, types.int64), emit


store_half, stream_half = simd.storer(False, narrow), simd.storer(True, narrow)
to_half = simd.elementwise(lambda builder, a: widen(builder, narrow(builder, a)))
