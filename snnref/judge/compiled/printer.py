"""A program as LLVM's text. Each operation is IEEE's own: nothing is fused or reordered."""

from __future__ import annotations

import functools
import operator
import struct
from typing import Sequence

import numpy as np

from snnref.judge.compiled.program import Loop, Program
from snnref.judge.compiled.staged import BITS, TRUTH, Staged

#: How a run ends: at the last step, where no proof is left, or with an assumption broken.
FINISHED, LOST, GIVEN_UP = range(3)
#: The types of trace that are read as they are.
READABLE = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}

_REAL = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARE = {"less": "olt", "less_equal": "ole", "greater": "ogt", "greater_equal": "oge"}
_INSTRUCTIONS = {
    **{(op, "double"): code for op, code in _REAL.items()},
    **{(op, "double"): f"fcmp {code}" for op, code in _COMPARE.items()},
    ("equal", "double"): "fcmp oeq",
    ("not_equal", "double"): "fcmp une",
    ("negative", "double"): "fneg",
    ("subtract", "i64"): "sub",
    ("left_shift", "i64"): "shl",
    ("not_equal", "i64"): "icmp ne",
    **{(op, kind): op for op in ("and", "or", "xor") for kind in ("i1", "i64")},
}
_INTRINSICS = {"absolute": "fabs", "floor": "floor", "ceil": "ceil", "rint": "rint", "sqrt": "sqrt"}
_LIBRARY = ("exp", "log", "tanh")
_AHEAD = 2  # steps: the processor cannot foresee a jump to the next step's row


def _element(value: Staged) -> str:
    return "i1" if value.dtype == TRUTH else "i64" if value.dtype == BITS else "double"


class Printer:
    """Prints ``replay(traces, strides, slots, tape, counts, steps, vectors, last)``.

    ``slots`` is [vectors, slots, width], ``tape`` is [steps + 1, vectors, columns, width] and
    ``counts`` is [steps + 1, counters], to which it adds; row 0 is the step before the first.
    ``strides`` are in bytes, and ``last`` has a bit for each lane that the last vector uses.
    """

    def __init__(self, program: Program, types: Sequence[np.dtype], width: int) -> None:
        self.program, self.types, self.width = program, types, width
        self.real = f"<{width} x double>"
        self.lines: list[str] = []
        self.names: dict[int, str] = {}

    def text(self) -> str:
        real, lines = self.real, self.lines
        for name in _INTRINSICS.values():
            lines.append(f"declare {real} @llvm.{name}.v{self.width}f64({real})")
        lines += [f"declare double @{name}(double)" for name in _LIBRARY]
        lines += [
            "declare i64 @llvm.ctpop.i64(i64)",
            "declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)",
            f"define i64 @replay(i8** noalias %traces, i64* noalias %strides, {real}* noalias "
            f"%slots, {real}* noalias %tape, i64* noalias %counts, i64 %steps, i64 %vectors, "
            "i64 %last) {",
        ]
        loops = [x for x in self.program.loops if x.slots or x.tape or x.counters or x.assumed]
        lines.append("br label %enter0")
        for number, loop in enumerate(loops):
            self._loop(number, loop)
        for label, ending in (
            (f"enter{len(loops)}", FINISHED),
            ("lost", LOST),
            ("given_up", GIVEN_UP),
        ):
            lines += [f"{label}:", f"ret i64 {ending}"]
        return "\n".join([*lines, "}"])

    def _put(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _loop(self, n: int, loop: Loop) -> None:
        put, lines, self.names = self._put, self.lines, {}
        lines += [f"enter{n}:", f"br label %step{n}", f"step{n}:"]
        done = put(f"phi i64 [0, %enter{n}], [%done{n}, %more{n}]")
        lines.append(f"%done{n} = add i64 {done}, 1")
        orders = {"forward": f"add i64 {done}, 0", "reverse": f"sub i64 %steps, %done{n}"}
        self.step = put(orders.get(loop.order, "add i64 -1, 0"))
        coming = put(f"add i64 {self.step}, {-_AHEAD if loop.order == 'reverse' else _AHEAD}")
        self.rows = [
            (self._row(k, self.step), self._row(k, coming)) for k in range(len(self.types))
        ]
        counted = dict(loop.counters)
        always = self.program.lift(True)
        counted[-1] = ~functools.reduce(operator.and_, loop.assumed.values(), always)
        counted[-2] = always if loop.alive is None else loop.alive

        lines += [f"br label %lanes{n}", f"lanes{n}:"]
        self.vector = put(f"phi i64 [0, %step{n}], [%vector{n}, %lanes{n}]")
        sums = {k: f"%sum{n}.{k + 2}" for k in counted}
        before = {k: put(f"phi i64 [0, %step{n}], [{sums[k]}, %lanes{n}]") for k in counted}
        lines.append(f"%vector{n} = add i64 {self.vector}, 1")
        ending = put(f"icmp eq i64 %vector{n}, %vectors")
        used = put(f"select i1 {ending}, i64 %last, i64 -1")
        for column, value in loop.tape.items():
            self._store(self._name(value), self._on_tape(column, 0))
        for k, condition in counted.items():
            bits = put(f"bitcast {self._typed(condition)} to i{self.width}")
            bits = put(f"and i64 {put(f'zext i{self.width} {bits} to i64')}, {used}")
            found = put(f"call i64 @llvm.ctpop.i64(i64 {bits})")
            lines.append(f"{sums[k]} = add i64 {before[k]}, {found}")
        for slot, name in [(slot, self._name(value)) for slot, value in loop.slots.items()]:
            self._store(name, self._in_slot(slot))
        lines += [f"br i1 {ending}, label %counted{n}, label %lanes{n}", f"counted{n}:"]

        row = put(f"mul i64 {put(f'add i64 {self.step}, 1')}, {self.program.counters}")
        for k in loop.counters:
            at = put(f"getelementptr i64, i64* %counts, i64 {put(f'add i64 {row}, {k}')}")
            total = put(f"add i64 {put(f'load i64, i64* {at}')}, {sums[k]}")
            lines.append(f"store i64 {total}, i64* {at}")
        broken, lost = put(f"icmp ne i64 {sums[-1]}, 0"), put(f"icmp eq i64 {sums[-2]}, 0")
        final = put(f"icmp eq i64 %done{n}, {1 if loop.order == 'once' else '%steps'}")
        lines += [f"br i1 {broken}, label %given_up, label %held{n}", f"held{n}:"]
        lines += [f"br i1 {final}, label %enter{n + 1}, label %more{n}", f"more{n}:"]
        lines.append(f"br i1 {lost}, label %lost, label %step{n}")

    def _row(self, k: int, step: str) -> str:
        put = self._put
        start = put(f"load i8*, i8** {put(f'getelementptr i8*, i8** %traces, i64 {k}')}")
        stride = put(f"load i64, i64* {put(f'getelementptr i64, i64* %strides, i64 {k}')}")
        row = put(f"getelementptr i8, i8* {start}, i64 {put(f'mul i64 {step}, {stride}')}")
        return put(f"bitcast i8* {row} to <{self.width} x {READABLE[self.types[k]]}>*")

    def _at(self, array: str, row: str, length: int, column: int) -> str:
        index = self._put(f"add i64 {self._put(f'mul i64 {row}, {length}')}, {column}")
        return self._put(f"getelementptr {self.real}, {self.real}* {array}, i64 {index}")

    def _in_slot(self, slot: int) -> str:
        return self._at("%slots", self.vector, len(self.program.slots), slot)

    def _on_tape(self, column: int, later: int) -> str:
        row = self._put(f"mul i64 {self._put(f'add i64 {self.step}, {later}')}, %vectors")
        row = self._put(f"add i64 {row}, {self.vector}")
        return self._at("%tape", row, self.program.columns, column)

    def _store(self, name: str, address: str) -> None:
        self.lines.append(f"store {self.real} {name}, {self.real}* {address}, align 8")

    def _type(self, value: Staged) -> str:
        return f"<{self.width} x {_element(value)}>"

    def _typed(self, value: Staged) -> str:
        return f"{self._type(value)} {self._name(value)}"

    def _name(self, value: Staged) -> str:
        waiting = [value]  # not by recursion, as a model's graph may be deep
        while waiting:
            missing = [a for a in waiting[-1].args if a.number not in self.names]
            if missing:
                waiting += reversed(missing)
                continue
            ready = waiting.pop()
            if ready.number not in self.names:
                self.names[ready.number] = self._instruction(ready)
        return self.names[value.number]

    def _instruction(self, value: Staged) -> str:
        op, put, real = value.op, self._put, self.real
        if not value.args:
            return self._leaf(value)
        first, typed = value.args[0], [self._typed(a) for a in value.args]
        if op == "typed":
            return self._name(first)
        if op == "select":
            return put(f"select {', '.join(typed)}")
        if op == "view":
            return put(f"bitcast {typed[0]} to {self._type(value)}")
        if op in _INTRINSICS:
            return put(f"call {real} @llvm.{_INTRINSICS[op]}.v{self.width}f64({typed[0]})")
        if op in _LIBRARY:
            found = "undef"
            for lane in range(self.width):
                operand = put(f"extractelement {typed[0]}, i32 {lane}")
                result = put(f"call double @{op}(double {operand})")
                found = put(f"insertelement {real} {found}, double {result}, i32 {lane}")
            return found
        operands = ", ".join(map(self._name, value.args))
        return put(f"{_INSTRUCTIONS[op, _element(first)]} {self._type(first)} {operands}")

    def _leaf(self, value: Staged) -> str:
        op, detail, put, real = value.op, value.detail, self._put, self.real
        if op == "constant":
            kind = _element(value)
            number = f"0x{struct.pack('>d', detail).hex()}" if kind == "double" else int(detail)
            return f"<{', '.join([f'{kind} {number}'] * self.width)}>"
        if op == "trace":
            stored = f"<{self.width} x {READABLE[self.types[detail]]}>"
            at, coming = (
                put(f"getelementptr {stored}, {stored}* {row}, i64 {self.vector}")
                for row in self.rows[detail]
            )
            coming = put(f"bitcast {stored}* {coming} to i8*")
            self.lines.append(f"call void @llvm.prefetch.p0i8(i8* {coming}, i32 0, i32 2, i32 1)")
            loaded = put(f"load {stored}, {stored}* {at}, align 1")
            return loaded if stored == real else put(f"fpext {stored} {loaded} to {real}")
        address = self._in_slot(detail) if op == "slot" else self._on_tape(*detail)
        return put(f"load {real}, {real}* {address}, align 8")
