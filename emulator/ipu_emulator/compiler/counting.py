"""Make a vertex count its own instructions as it runs, at a tile's prices.

The code is optimised first, but not vectorised or unrolled: its vectors are those in the source.
Each basic block then adds its price to its worker's tally, which lies after the vertex's fields.
"""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Iterator, Sequence

from ipu_emulator.compiler import toolchain
from ipu_emulator.compiler.ir import NAME, Module, bare, operands
from ipu_emulator.compiler.prices import price
from ipu_emulator.compiler.reflect import VertexType
from ipu_emulator.errors import CompileError

#: Each has a tally of two 64-bit integers: its operations, and the issue slots that they take.
MOST_WORKERS = 8

_OPTIMISE = ["-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops", "-w", "-g0"]
_OPTIMISE += ["-S", "-emit-llvm", "-fPIC", "-fno-sanitize=all", "-fno-discard-value-names"]
_LABEL = re.compile(rf"({NAME}):")
_BULK = re.compile(r"call void @llvm\.mem\w+\.[\w.]+\((.*)\)")

_SHARED = """\
@__ipu.spare = internal global [2 x i64] zeroinitializer
@__ipu.tally = internal global ptr @__ipu.spare
define internal void @__ipu.count(<2 x i64> %more) alwaysinline nounwind {
  %tally = load ptr, ptr @__ipu.tally
  %before = load <2 x i64>, ptr %tally, align 8
  %after = add <2 x i64> %before, %more
  store <2 x i64> %after, ptr %tally, align 8
  ret void
}
define internal void @__ipu.moved(i64 %bytes) alwaysinline nounwind {
  %slots = lshr i64 %bytes, 2
  %one = insertelement <2 x i64> poison, i64 %slots, i32 0
  %both = insertelement <2 x i64> %one, i64 %slots, i32 1
  call void @__ipu.count(<2 x i64> %both)
  ret void
}"""

_ENTRY = """\
define zeroext i1 @{entry}(ptr %vertex, i32 %first, i32 %end) nounwind {{
start:
  %tallies = getelementptr i8, ptr %vertex, i64 {offset}
  br label %each
each:
  %worker = phi i32 [%first, %start], [%next, %each]
  %tally = getelementptr [2 x i64], ptr %tallies, i32 %worker
  store ptr %tally, ptr @__ipu.tally
  %next = add i32 %worker, 1
  %fine = call zeroext i1 @{entry}.counted(ptr %vertex, i32 %worker, i32 %next)
  %more = icmp ne i32 %next, %end
  %again = and i1 %fine, %more
  br i1 %again, label %each, label %done
done:
  ret i1 %fine
}}"""


def _blocks(body: list[str]) -> Iterator[list[str]]:
    block: list[str] = []
    for line in body:
        if _LABEL.match(line) and block:
            yield block
            block = []
        block += [line] if line else []
    yield block


def _repeats_itself(block: list[str]) -> bool:
    """A tile repeats such a loop in hardware, with nothing to count, compare or branch."""
    label = _LABEL.match(block[0])
    if not label or not re.search(rf"label %{re.escape(label[1])}(?:,|$)", bare(block[-1])):
        return False
    test = re.match(rf"  br i1 (%{NAME}),", block[-1])
    if not test or not any(line.startswith(f"  {test[1]} = icmp ") for line in block):
        return False
    return not any(" call " in line and "@llvm." not in line for line in block)


def _counted(block: list[str], own: set[str]) -> list[str]:
    prices = [price(bare(line), own) for line in block]
    main, auxiliary = (sum(pipeline) for pipeline in zip(*prices))
    if _repeats_itself(block):
        main = max(main - 3, 1)
    start = next(k for k, line in enumerate(block) if line[0] == " " and " = phi " not in line)
    tally = f"<i64 {main + auxiliary}, i64 {max(main, auxiliary)}>"  # the two issue together
    lines = [*block[:start], f"  call void @__ipu.count(<2 x i64> {tally})"]
    for line in block[start:]:
        bulk = _BULK.search(bare(line))
        length = operands(bulk[1])[2].split() if bulk else [""]
        if length[0] == "i64" and length[-1].startswith("%"):
            lines.append(f"  call void @__ipu.moved(i64 {length[-1]})")
        lines.append(line)
    return lines


def with_counters(
    module: Module, types: Sequence[VertexType], scratch: Path
) -> tuple[Module, tuple[VertexType, ...]]:
    """The optimised module that counts, and its classes with room for the tallies at their ends."""
    (scratch / "plain.ll").write_text(module.text(hints=True), encoding="ascii")
    succeeded, said = toolchain.zig(["cc", *_OPTIMISE, "plain.ll", "-o", "fast.ll"], scratch)
    if not succeeded:
        raise CompileError(f"could not optimise the code:\n{said[-4000:]}", check="compile")
    module = Module((scratch / "fast.ll").read_text(encoding="ascii"))
    own = set(module.functions)
    for function in module.functions.values():
        function.body = [line for block in _blocks(function.body) for line in _counted(block, own)]
    # The optimiser's findings about memory no longer hold, as every function now writes a tally.
    module.preamble = [re.sub(r"memory\([^)]*\)", "nounwind", line) for line in module.preamble]
    module.added[_SHARED] = None
    grown = []
    for k, kind in enumerate(types):
        entry, offset = f"__ipu_entry{k}", -(-kind.size // 64) * 64
        function = module.functions[entry]
        function.header = function.header.replace(f"@{entry}(", f"@{entry}.counted(")
        module.added[_ENTRY.format(entry=entry, offset=offset)] = None
        grown.append(dataclasses.replace(kind, size=offset + 16 * MOST_WORKERS))
    return module, tuple(grown)
