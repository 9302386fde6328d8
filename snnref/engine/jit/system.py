"""Instructions that Numba has no words for: atomics, indirect calls, floating-point control."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from snnref.engine.jit import host
from snnref.engine.jit.simd import I32, I64, call, intrinsic

_VOID, _BYTES = ir.VoidType(), ir.IntType(8).as_pointer()

#: Control words that round to nearest, trap nothing, and keep or flush subnormals.
KEEP, FLUSH = (0x1F80, 0x9FC0) if host.X86 else (0, 1 << 24)


@intrinsic
def swap_control(context: Any, word: Any) -> Any:
    """Set this thread's floating-point control word, and return the old one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if host.ARM:
            old = call(builder, "llvm.aarch64.get.fpcr", I64)
            call(builder, "llvm.aarch64.set.fpcr", _VOID, values[0])
            return old
        if not host.X86:  # other processors are left as they are
            return I64(0)
        slot = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", _VOID, builder.bitcast(slot, _BYTES))
        old = builder.zext(builder.load(slot), I64)
        builder.store(builder.trunc(values[0], I32), slot)
        call(builder, "llvm.x86.sse.ldmxcsr", _VOID, builder.bitcast(slot, _BYTES))
        return old

    return types.int64(types.int64), emit


@intrinsic
def increment(context: Any, words: Any, index: Any) -> Any:
    """Add one, and return the old value. Earlier stores, streaming ones too, are seen first."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if host.X86:
            call(builder, "llvm.x86.sse.sfence", _VOID)
        return builder.atomic_rmw("add", builder.gep(values[0], [values[1]]), I64(1), "seq_cst")

    return types.int64(words, types.int64), emit


@intrinsic
def observe(context: Any, words: Any, index: Any) -> Any:
    """Read a word that other threads increment, politely enough for a spin loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if host.X86:
            call(builder, "llvm.x86.sse2.pause", _VOID)
        return builder.load_atomic(builder.gep(values[0], [values[1]]), "acquire", 8)

    return types.int64(words, types.int64), emit


@intrinsic
def invoke(context: Any, function: Any, arguments: Any, bases: Any) -> Any:
    """Call a compiled kernel by its address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(_VOID, [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.void(types.int64, arguments, bases), emit


@intrinsic
def stack_floats(context: Any) -> Any:
    """Room for 64 floats, until the kernel returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.FloatType(), size=64)

    return types.CPointer(types.float32)(), emit


@intrinsic
def copy_bytes(context: Any, to: Any, to_byte: Any, source: Any, from_byte: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, v: Any) -> None:
        target, origin = (builder.gep(builder.bitcast(v[k], _BYTES), [v[k + 1]]) for k in (0, 2))
        cgutils.raw_memcpy(builder, target, origin, v[4], 1)

    return types.void(to, types.int64, source, types.int64, types.int64), emit
