"""From a Numba function to the address of machine code that a program can call."""

from __future__ import annotations

import inspect
import os
import threading
from typing import Any, Callable

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types

from snnref.engine.jit import cache, host
from snnref.engine.jit.simd import I64, intrinsic
from snnref.spec import Unavailable

#: The words of one call: the kernel's address, then its arguments.
CALL_WORDS = 24
#: A pointer argument is a buffer's number above this bit, and a byte offset below it.
BUFFER_SHIFT = 48

_WORDS = types.CPointer(types.int64)
_TYPES = {
    "int": types.int64,
    "Floats": types.CPointer(types.float32),
    "Shorts": types.CPointer(types.uint16),
    "Words": _WORDS,
}

_OPTIONS: Any = {"error_model": "numpy", "_nrt": False}  # no zero checks, no reference counts

_engines: list[Any] = []  # programs hold bare addresses, so code is never unloaded
#: What is at each address, for profiles.
NAMES: dict[int, str] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compilation in progress
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper of kernels. It is always inlined, so constant switches fold away."""
    bare: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True}
    return numba.njit(function, forceinline=True, **bare, **_OPTIONS)


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(host.TRIPLE).create_target_machine(
        cpu=host.CPU, features=host.FEATURES, opt=3, jit=True
    )


class Kernel:
    """A function of integers and pointers, annotated ``int``, ``Floats``, ``Shorts`` or ``Words``.

    Calling it runs nothing: it returns the call as data, for a :class:`Program`. Arguments
    that are arrays broadcast, and give one call an element.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self._types = [_TYPES[parameter.annotation] for parameter in parameters]
        self._name = f"{function.__name__}_{cache.source_digest(function.__module__)}"
        self.body = inline(function)
        self._loaded: dict[int | None, int] = {}

    def __call__(self, *arguments: Any, specialise: bool = False) -> np.ndarray:
        """With ``specialise``, the first argument is compiled in. The results are the same."""
        if len(arguments) != len(self._types):
            raise TypeError(f"{self._name} takes {len(self._types)} arguments")
        words = [self.address(int(arguments[0]) if specialise else None), *arguments]
        varying = [(k, word) for k, word in enumerate(words) if isinstance(word, np.ndarray)]
        for k, _ in varying:
            words[k] = 0
        calls = np.array([words + [0] * (CALL_WORDS - len(words))], np.int64)
        if varying:
            calls = calls.repeat(len(varying[0][1]), 0)
            for k, column in varying:
                calls[:, k] = column
        return calls

    def address(self, first: int | None = None) -> int:
        """Where ``void f(int64 *arguments, int64 *buffers)`` is, compiled if need be."""
        if first not in self._loaded:
            with _lock:
                if first not in self._loaded:
                    self._loaded[first] = self._load(first)
                    NAMES[self._loaded[first]] = self._name.rpartition("_")[0].lstrip("_")
        return self._loaded[first]

    def _load(self, first: int | None) -> int:
        name = self._name if first is None else f"{self._name}_{first:x}"
        code = cache.read(name)
        if code is None:
            code = _machine().emit_object(self.module(first, name))
            cache.write(name, code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address(name))

    def module(self, first: int | None, name: str) -> Any:
        """The optimised LLVM module, whose one function is called ``name``."""
        if getattr(numba.config, "DISABLE_JIT", False):
            raise Unavailable("the Numba engine cannot be interpreted: unset NUMBA_DISABLE_JIT")
        body, unpack = self.body, _unpacker(self._types, first)

        def entry(arguments: Any, buffers: Any) -> None:
            body(*unpack(arguments, buffers))

        signature = types.void(_WORDS, _WORDS)
        compiled = numba.cfunc(signature, **_OPTIONS)(entry)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        module.get_function(compiled.native_name).name = name
        return module


def resolve(builder: Any, buffers: Any, word: Any) -> Any:
    """The address that a pointer argument stands for, as an integer."""
    base = builder.gep(buffers, [builder.lshr(word, I64(BUFFER_SHIFT))])
    return builder.add(builder.load(base), builder.and_(word, I64((1 << BUFFER_SHIFT) - 1)))


def _unpacker(kinds: list[Any], first: int | None) -> Any:
    """An intrinsic that reads a call's words as a tuple of typed arguments."""
    result = types.BaseTuple.from_types(kinds)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments, buffers = values
        words = [builder.load(builder.gep(arguments, [I64(k)])) for k in range(len(kinds))]
        if first is not None:
            words[0] = I64(first)
        for k, kind in enumerate(kinds):
            if isinstance(kind, types.CPointer):
                pointer = resolve(builder, buffers, words[k])
                words[k] = builder.inttoptr(pointer, context.get_value_type(kind))
        return context.make_tuple(builder, result, words)

    return intrinsic(lambda context, arguments, buffers: (result(arguments, buffers), emit))
