"""One stage as a kernel: LLVM code for a loop over steps, samples and vectors of neurons.

It is printed through llvmlite, Numba's code generator, and not as Python for Numba to translate.
So it compiles in hundredths of a second, and none of a model's names is ever part of any code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
from typing import Any, Iterator, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from snnref.engine.generated.operations import OPERATIONS
from snnref.engine.jit import half, host, simd
from snnref.engine.jit.compiler import Kernel, resolve
from snnref.engine.jit.simd import FLOATS, I64, LANES
from snnref.tracing.graph import Node, ordered

_BYTES = ir.IntType(8).as_pointer()
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class Access(NamedTuple):
    """How a place is reached.

    Attributes:
        packed: whether it holds fp16.
        far: whether it is in main memory, and so is fetched a step ahead, or streamed out.
        uniform: whether it has one value for the layer.
    """

    place: str
    packed: bool = False
    far: bool = False
    uniform: bool = False


class Loop(Kernel):
    """Takes the first step, how many, their direction, the rows, the width, and a table's address.

    The table has three words for each of ``accesses``: a pointer argument, and the bytes from one
    step and from one row to the next. All reads of a vector come before its writes.
    """

    def __init__(
        self, accesses: tuple[Access, ...], writes: tuple[tuple[str, Node], ...], rounds: bool
    ) -> None:
        self.accesses, self._writes, self._rounds = accesses, dict(writes), rounds
        self._text = str(self._printed())
        self._name = f"generated_{hashlib.sha256(self._text.encode()).hexdigest()[:32]}"
        self._types, self._loaded = [I64] * 6, {}

    def module(self, first: int | None, name: str) -> Any:
        module = llvm.parse_assembly(self._text)
        module.get_function("stage").name = name
        return module

    def _printed(self) -> ir.Module:
        module, words = ir.Module(), I64.as_pointer()
        module.triple = host.TRIPLE
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [words, words]), "stage")
        function.attributes.add("nounwind")
        b, (arguments, buffers) = ir.IRBuilder(function.append_basic_block()), function.args

        def word(source: Any, k: int) -> Any:
            return b.load(b.gep(source, [I64(k)]))

        first, steps, direction, rows, width, table = (word(arguments, k) for k in range(6))
        table = b.inttoptr(table, words)
        starts, ahead, strides, uniform = {}, {}, {}, {}
        for k, access in enumerate(self.accesses):
            starts[access] = b.inttoptr(resolve(b, buffers, word(table, 3 * k)), _BYTES)
            strides[access] = word(table, 3 * k + 1), word(table, 3 * k + 2)
            ahead[access] = b.mul(strides[access][0], direction)
            if access.uniform:
                value = b.load(b.bitcast(starts[access], FLOATS.element.as_pointer()))
                uniform[access.place] = simd.broadcast(b, value, LANES)
        with _counting(b, steps) as step, _counting(b, rows) as row:
            t = b.add(first, b.mul(step, direction))
            lines = {
                access: b.gep(starts[access], [b.add(b.mul(t, by_step), b.mul(row, by_row))])
                for access, (by_step, by_row) in strides.items()
            }
            with _counting(b, width, LANES) as n:
                self._vector(b, lines, ahead, uniform, n)
        b.ret_void()
        return module

    def _vector(self, b: Any, lines: Any, ahead: Any, uniform: dict[str, Any], n: Any) -> None:
        accesses = {access.place: access for access in self.accesses}

        def read(access: Access) -> Any:
            source = simd.address(b, lines[access], n, _SHORTS if access.packed else FLOATS)
            if access.far:
                simd.fetch(b, b.gep(b.bitcast(source, _BYTES), [ahead[access]]))
            value = b.load(source, align=1)
            return half.widen(b, value) if access.packed else value

        values: dict[Node, Any] = {}
        for current in ordered(self._writes.values()):
            operands = [values[arg] for arg in current.args]
            if current.op == "leaf":
                values[current] = uniform.get(current.detail) or read(accesses[current.detail])
            elif current.op == "constant":
                values[current] = simd.constant(FLOATS, current.detail)
            elif current.op == "round" and not self._rounds:
                values[current] = operands[0]
            else:
                values[current] = OPERATIONS[current.op](b, *operands)
        for place, value in self._writes.items():
            access = accesses[place]
            # Narrowing is the rounding, so the two share their work.
            source = value.args[0] if access.packed and value.op == "round" else value
            stored = half.narrow(b, values[source]) if access.packed else values[source]
            simd.write(b, lines[access], n, stored, streaming=access.far)


loop = functools.lru_cache(maxsize=None)(Loop)  # as its code is never unloaded


@contextlib.contextmanager
def _counting(b: Any, end: Any, stride: int = 1) -> Iterator[Any]:
    """A loop from zero up to ``end``, which is positive."""
    before, body = b.block, b.append_basic_block()
    b.branch(body)
    b.position_at_end(body)
    index = b.phi(I64)
    index.add_incoming(I64(0), before)
    yield index
    following, after = b.add(index, I64(stride)), b.append_basic_block()
    index.add_incoming(following, b.block)
    b.cbranch(b.icmp_signed("<", following, end), body, after)
    b.position_at_end(after)
