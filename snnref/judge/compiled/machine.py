"""Compiling a program, and running it on one block."""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from snnref.judge.ball import Array
from snnref.judge.block import Block
from snnref.judge.compiled.printer import FINISHED, READABLE, Printer
from snnref.judge.compiled.program import Program

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5, *[ctypes.c_int64] * 3)
_LINE = 64  # bytes
#: The numbers on a tape that stays in the cache, and the fewest lanes that read a trace quickly.
_TAPE, _LEAST_LANES = 1 << 16, 128


@functools.lru_cache(maxsize=None)
def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on some systems, and then assumes the baseline
        return ""


def vector_width() -> int:
    return 8 if "+avx512f" in _features().split(",") else 4


@functools.lru_cache(maxsize=16)
def _compiled(text: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_features(), opt=2, jit=True
    )
    module = llvm.parse_assembly(text)
    module.verify()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    function: Any = _SIGNATURE(engine.get_function_address("replay"))
    function.engine = engine  # which owns the code
    return function


class Outcome(NamedTuple):
    """How a run ended, [steps + 1, counters], and each slot as [slots, samples, neurons]."""

    ending: int
    counts: Array
    slots: Array


class Scratch(threading.local):
    """Each thread's tape, kept from block to block because fresh pages are slow to touch."""

    tape = np.empty(0)


def _aligned(size: int) -> Array:
    room = np.empty(size + _LINE // 8)
    return room[-room.ctypes.data % _LINE // 8 :][:size]


class Kernel:
    """A program that was staged on the samples from ``first`` on."""

    def __init__(self, program: Program, first: int) -> None:
        self.program, self.first, self.width = program, first, vector_width()
        self.types = [_read_as(array.dtype) for array in program.traces]
        self.function = _compiled(Printer(program, self.types, self.width).text())

    def run(self, block: Block, scratch: Scratch) -> Outcome:
        program, width, lanes = self.program, self.width, block.lanes[0] * block.lanes[1]
        vectors = -(-lanes // width)
        traces = [
            _rows(array[block.at(slice(None))], dtype, vectors * width)
            for array, dtype in zip(program.traces, self.types)
        ]
        own = slice(block.samples.start - self.first, block.samples.stop - self.first)
        starts = np.zeros((len(program.slots), vectors * width))
        for row, start in zip(starts, program.slots):
            row[:lanes] = start[0, own].ravel()
        slots = _aligned(starts.size).reshape(vectors, len(starts), width)
        slots[...] = starts.reshape(len(starts), vectors, width).swapaxes(0, 1)
        # A proof runs out for a block as a whole, but bounds can go in parts whose tapes are small.
        part = vectors
        if program.hopeful and program.columns:
            part = min(
                vectors, max(_TAPE // (block.steps * program.columns), _LEAST_LANES) // width
            )
        if scratch.tape.size < (block.steps + 1) * part * program.columns * width:
            scratch.tape = _aligned((block.steps + 1) * part * program.columns * width)
        counts = np.zeros((block.steps + 1, program.counters), np.int64)
        addresses = np.array([array.ctypes.data for array in traces], np.int64)
        strides = np.array([array.strides[0] for array in traces], np.int64)
        onward = np.array([part * width * array.itemsize for array in traces], np.int64)
        for first in range(0, vectors, part):
            count = min(part, vectors - first)
            step = count * program.columns * width
            scratch.tape[block.steps * step :][:step] = 0
            used = (1 << min(lanes - (first + count - 1) * width, width)) - 1
            arrays = (addresses, strides, slots[first:], scratch.tape, counts)
            ending = self.function(*(a.ctypes.data for a in arrays), block.steps, count, used)
            if ending != FINISHED:
                break
            addresses += onward
        found = slots.swapaxes(0, 1).reshape(starts.shape)[:, :lanes]
        return Outcome(ending, counts, found.reshape(len(starts), *block.lanes))


def _read_as(dtype: np.dtype) -> np.dtype:
    if dtype in READABLE:
        return dtype
    return np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)


def _rows(values: Array, dtype: np.dtype, length: int) -> Array:
    """[steps, ``length``], each row contiguous. A copy, unless the trace is so already."""
    steps, lanes = len(values), values[0].size
    if values.dtype == dtype and lanes == length and values[0].flags.c_contiguous:
        return values.reshape(steps, lanes)
    rows = np.zeros((steps, length), dtype)
    rows[:, :lanes] = values.reshape(steps, lanes)
    return rows
