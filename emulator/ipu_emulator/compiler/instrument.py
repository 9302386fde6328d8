"""Put a call to the runtime's checks before every load and store in the source."""

from __future__ import annotations

import os
import re
from typing import Container

from ipu_emulator.compiler import frames, loops
from ipu_emulator.compiler.ir import (
    ACCESS,
    CALL,
    NAME,
    Function,
    Module,
    bare,
    is_external,
    leading_type,
    operands,
)
from ipu_emulator.compiler.toolchain import PACKAGE

LINE_BITS = 20  # a site is a line number, below the position of its file in the list, from one

_HOOKS = (
    *(f"void @__ipu_{kind}{size}(ptr, i32)" for kind in ("load", "store") for size in (2, 4)),
    *(f"void @__ipu_{kind}(ptr, i64, i64, i32)" for kind in ("load", "store", "copy_from")),
    "void @__ipu_copied(ptr, ptr, i64, i32)",
    "void @__ipu_index(i64, i64, ptr, i1 zeroext, i32)",
    "void @__ipu_aligned(ptr, i64, i1 zeroext, i32)",
    "void @__ipu_zero_divisor(i32)",
    "void @__ipu_unset(ptr, i32)",
    "void @__ipu_unreachable()",
    "ptr @__ipu_array(ptr, i64, i64, i1 zeroext, ptr)",
    "void @__ipu_renew(ptr)",
    "i64 @__ipu_enter()",
    "void @__ipu_leave(i64)",
    *loops.HOOKS,
)
_DIVISOR = """define internal void @__ipu_divisor(i1 zeroext %zero, i32 %site) alwaysinline {
  br i1 %zero, label %fault, label %fine
fault:
  call void @__ipu_zero_divisor(i32 %site)
  br label %fine
fine:
  ret void
}"""
#: The optimiser knows the size only of globals, and of locals with no slot. Where no global can
#: change, an aligned read that it finds to be inside one, as in std::min(a, b), needs no check.
_REFERENCE = """define internal void @__ipu_reference(ptr %pointer, i32 %site) alwaysinline {
  %room = call i64 @llvm.objectsize.i64.p0(ptr %pointer, i1 true, i1 true, i1 false)
  %fits = icmp uge i64 %room, 4
  %address = ptrtoint ptr %pointer to i2
  %aligned = icmp eq i2 %address, 0
  %known = and i1 %fits, %aligned
  br i1 %known, label %fine, label %unknown
unknown:
  call void @__ipu_load4(ptr %pointer, i32 %site)
  br label %fine
fine:
  ret void
}"""
#: Promises that would let the optimiser assume that the codelet is correct.
_PROMISES = re.compile(
    r"\b(?:(?<=getelementptr )(?:inbounds )?(?:nusw )?(?:nuw )?|(?<![%@.!])(?:nonnull|noundef|nsw) "
    r"|dereferenceable(?:_or_null)?\(\d+\) )"
)
_DIVISION = re.compile(rf"  %{NAME} = [su](?:div|rem) (?:exact )?(i\d+) \S+, (\S+)$")
_LANE = re.compile(
    rf"  (?P<result>%vec[\w.]+) = (?P<action>insert|extract)element "
    rf"<(?P<lanes>\d+) x (?P<element>\w+)> (?P<vector>%{NAME}|.*?), .*?(?P<index>i\d+ \S+)$"
)
#: Library functions that return a value through a pointer: the argument and its size.
_RESULTS = {
    "frexp": [(1, 4)],
    "frexpf": [(1, 4)],
    "modf": [(1, 8)],
    "modff": [(1, 4)],
    "remquo": [(2, 4)],
    "remquof": [(2, 4)],
    "sincos": [(1, 8), (2, 8)],
    "sincosf": [(1, 4), (2, 4)],
}
_API = str(PACKAGE / "include" / "poplar" / "Vertex.hpp")
_ENTRY = str(PACKAGE / "runtime" / "entry.hpp")


def _pointer(argument: str) -> str:
    """A call's argument without its type and attributes."""
    return re.split(r" (?=[%@]|getelementptr|inttoptr|null)", argument, maxsplit=1)[1]


class Instrumenter:
    """Instruments one module. ``files`` lists the user's sources, as the sites number them."""

    def __init__(self, module: Module, libraries: tuple[str, ...], stateful: bool) -> None:
        self.module = module
        self.stateful = stateful  # whether it has a global that can change
        self.callees = loops.Callees(self._api_name, self._is_apart)
        self.files: list[str] = []
        self.wide = False  # whether anything needs more than a word's alignment
        self._libraries = libraries
        self._numbers: dict[str, int] = {}

    def site(self, line: str) -> int:
        """Zero inside a library, where the user's most recent call is the line to blame."""
        place = self.module.debug(line)
        scope = place.get("scope", "")
        if scope not in self._numbers:
            file = os.path.normpath(self.module.file_of(place))
            if scope and file not in self.files and not file.startswith(self._libraries):
                self.files.append(file)
            self._numbers[scope] = self.files.index(file) + 1 if file in self.files else 0
        number, row = self._numbers[scope], int(place.get("line", 0))
        return number << LINE_BITS | row if number and 0 < row < 1 << LINE_BITS else 0

    def _is_ours(self, function: Function) -> bool:
        """The API touches only its own pointers, unless it assigns."""
        record = self.module.debug(function.header)
        file = os.path.normpath(self.module.file_of(record))
        return file in (_API, _ENTRY) and not record.get("name", "").partition("<")[0].endswith("=")

    def _api_name(self, callee: str) -> str:
        function = self.module.functions.get(callee)
        if not function or not self._is_ours(function):
            return ""
        stops = any("@__ipu_bad_row(" in line for line in function.body)
        return "" if stops else self.module.debug(function.header).get("name", "")

    def _is_apart(self, callee: str) -> bool:
        return callee in self.module.declarations or not self.stateful

    def run(self) -> None:
        module = self.module
        for function in module.functions.values():
            if not self._is_ours(function):
                function.body = _Body(self, function).instrumented()
            function.header = _PROMISES.sub("", function.header)
            function.body = _PROMISES.sub("", "\n".join(function.body)).split("\n")
        for hook in _HOOKS:
            module.added[f"declare {hook} nounwind nonlazybind"] = None
        module.added["@__ipu_site = external global i32"] = None
        self._list_globals()

    def _list_globals(self) -> None:
        rows = []
        for name, line in self.module.globals.items():
            found = frames.GLOBAL.match(line)
            if found and not name.startswith("llvm.") and not is_external(line):
                # Leave a gap after each, so that an overrun does not land in the next.
                self.module.globals[name] = re.sub(r", align \d\d?\b(?!.*\")", ", align 256", line)
                label = self.module.string(frames.global_name(self.module, name))
                size = frames.size_of(leading_type(line[found.end() :]))
                rows.append(
                    f"{{ptr @{name}, i64 {size}, i64 {int(found[1] == 'global')}, ptr {label}}}"
                )
        rows = [*sorted(rows, key=lambda row: "@.str" in row), "zeroinitializer"]
        record = "{ptr, i64, i64, ptr}"
        table = ", ".join(f"{record} {row}" for row in rows)
        self.module.added[f"@__ipu_globals = constant [{len(rows)} x {record}] [{table}]"] = None


class _Body:
    def __init__(self, owner: Instrumenter, function: Function) -> None:
        self.owner = owner
        self.module = owner.module
        self.lines = function.body
        self.code = [bare(line) for line in function.body]
        self.frame = frames.Frame(owner.module, self.lines, self.code)
        # clang reads or writes one lane of a vector in memory by loading all of it.
        self.lanes = {m["vector"] for m in map(_LANE.match, self.code) if m}
        self.whole: dict[str, tuple[str, int]] = {}  # such loads, with pointer and alignment
        self.updated: set[str] = set()  # their values with the lane replaced
        self.out: list[str] = []
        self.site = 0
        self.proved = False  # whether this line's access has been checked before its loop

    def instrumented(self) -> list[str]:
        simple = list(loops.simple_loops(self.lines, self.code, self.frame, self.owner.callees))
        position = 0
        for loop in simple:
            self._add(range(position, loop.start - 2))  # up to the branch into the loop
            self.out += loop.proof()
            first = len(self.out)
            self._add(range(loop.start, loop.end), loop.proved)
            self.out[first:] = loop.copy(self.out[first:])
            position = loop.start
        self._add(range(position, len(self.lines)))
        self.out[1:1] = [loops.TABLE] * bool(simple)
        return self.frame.finish(self.out)

    def _add(self, positions: range, proved: Container[int] = ()) -> None:
        for position in positions:
            line, code = self.lines[position], self.code[position]
            replaced = self.frame.declare(code) if " = alloca " in code else None
            if replaced is None and code.startswith("  ") and not code.startswith("    "):
                self.site, self.proved = self.owner.site(line), position in proved
                self._before(code, " !llvm.loop " in line)
            self.out += replaced or [*self.frame.renew(line), line]

    def _fresh(self) -> str:
        return f"%ipu.{len(self.out)}"

    def _call(self, hook: str, *arguments: str) -> None:
        self.out.append(f"  call void @__ipu_{hook}({', '.join(arguments)}, i32 {self.site})")

    def _mark(self) -> None:
        if self.site:
            self.out.append(f"  store volatile i32 {self.site}, ptr @__ipu_site")

    def _before(self, code: str, repeats: bool) -> None:
        if access := ACCESS.match(code):
            self._access(access[1], operands(access[2]), int(access[3]))
        elif call := CALL.match(code):
            self._mark()
            self._library(call[1], call[2])
        elif lane := _LANE.match(code):
            self._lane(lane)
        elif (division := _DIVISION.match(code)) and division[2][0] in "%0":
            zero = self._fresh()
            self.out.append(f"  {zero} = icmp eq {division[1]} {division[2]}, 0")
            self.module.added[_DIVISOR] = None
            self._call("divisor", f"i1 zeroext {zero}")
        elif code == "  unreachable":
            self._mark()
            self.out.append("  call void @__ipu_unreachable()")
        elif " = atomicrmw " in code or " = cmpxchg " in code:
            pointer, value = operands(code[code.index(" ptr ") + 5 :])[:2]
            for write in (False, True):
                self._check(write, pointer, frames.size_of(leading_type(value)), 1)
        elif repeats:
            self._mark()

    def _lane(self, lane: re.Match[str]) -> None:
        write, index = lane["action"] == "insert", lane["index"]
        if " %" in index and index.startswith("i32 "):
            wide = self._fresh()
            self.out.append(f"  {wide} = sext {index} to i64")
            self._index(f"i64 {wide}", int(lane["lanes"]), "vector", write)
        if lane["vector"] in self.whole:
            pointer, alignment = self.whole[lane["vector"]]
            self.owner.wide |= alignment > 4
            self._call("aligned", f"ptr {pointer}", f"i64 {alignment}", f"i1 zeroext {int(write)}")
            address, size = self._fresh(), frames.SCALARS[lane["element"]]
            self.out.append(
                f"  {address} = getelementptr {lane['element']}, ptr {pointer}, {index}"
            )
            self._check(write, address, size, min(size, alignment))
            self.updated.update([lane["result"]] if write else [])

    def _index(self, index: str, extent: int, name: str, write: bool) -> None:
        label = f"ptr {self.module.string(name)}"
        self._call("index", index, f"i64 {extent}", label, f"i1 zeroext {int(write)}")

    def _access(self, result: str | None, parts: list[str], alignment: int) -> None:
        kind = leading_type(parts[0])
        pointer = re.sub(r" (?:unordered|monotonic|acquire|release|seq_cst)$", "", parts[1][4:])
        self.out += self.frame.track_value(pointer, result is None, self.site, self._fresh())
        if result and result in self.lanes and not self.frame.is_safe(pointer):
            self.whole[result] = pointer, min(alignment, 8)
        elif result or parts[0][len(kind) + 1 :] not in self.updated:
            self._check(result is None, pointer, frames.size_of(kind), alignment)

    def _check(
        self, write: bool, pointer: str, size: int | str, alignment: int, hook: str = ""
    ) -> None:
        if self.frame.is_safe(pointer):
            return
        for subscript in self.frame.subscripts(pointer):
            self._index(*subscript, write)
        # The host may promise more alignment than the access needs; the IPU never needs over 8.
        alignment = min(alignment, size & -size or 1, 8) if isinstance(size, int) else 1
        self.owner.wide |= alignment > 4
        kind = "store" if write else "load"
        if self.proved:
            return
        if size in (2, 4) and alignment == size and not hook:
            self._call(self._element_hook(f"{kind}{size}", pointer), f"ptr {pointer}")
        else:
            self._call(hook or kind, f"ptr {pointer}", f"i64 {size}", f"i64 {alignment}")

    def _element_hook(self, name: str, pointer: str) -> str:
        if name != "load4" or pointer in self.frame.addresses or self.owner.stateful:
            return name
        self.module.added[_REFERENCE] = None
        return "reference"

    def _library(self, callee: str, text: str) -> None:
        bulk = re.match(r"(?:llvm\.)?mem(cpy|move|set|cmp)\b", callee)
        if not bulk and callee not in _RESULTS and " byval(" not in text:
            return
        arguments = operands(text)
        if bulk:
            length = arguments[2].split()[-1]
            size: int | str = int(length) if length.isdigit() else length
            if bulk[1] != "set":
                self._range(False, arguments[1], size)
            self._range(bulk[1] != "cmp", arguments[0], size)
            if bulk[1] in ("cpy", "move"):
                ends = [_pointer(argument) for argument in arguments[:2]]
                if not any(map(self.frame.is_safe, ends)):
                    self._call("copied", *(f"ptr {end}" for end in ends), f"i64 {size}")
        for position, size in _RESULTS.get(callee, ()):
            self._range(True, arguments[position], size)
        for argument in arguments:
            if copied := re.search(r" byval\((.*?)\) ", argument):
                self._range(False, argument.replace(copied[0], " "), frames.size_of(copied[1]))

    def _range(self, write: bool, argument: str, size: int | str) -> None:
        promised = re.search(r" align (\d+) ", argument)
        alignment = int(promised[1]) if promised else 1
        self._check(write, _pointer(argument), size, alignment, "store" if write else "copy_from")
