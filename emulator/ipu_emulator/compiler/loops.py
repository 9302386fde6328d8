"""Find the loops whose accesses can all be checked at once, before the first pass.

A loop is *simple* if it counts up to a fixed bound with no other way out, holds no other loop, and
makes each of its stores in every pass, at an address that is fixed or moves with the counter. A
value is *fixed* if it is the same in every pass. runtime/proofs.hpp then tests each such access
over its whole walk, and if all are legal, a copy of the loop runs without their checks.
"""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from typing import Callable, Iterator

from ipu_emulator.compiler.frames import Frame, size_of
from ipu_emulator.compiler.ir import ACCESS, CALL, NAME, leading_type, operands

#: Counters, bounds and indices are held below this, so that no sum of two wraps round.
_SMALL = 2**30
_MOST_LINES = 400
_MOST_WALKS = 16
_WALK = "{ptr, i16, i16, i8, i8}"

HOOKS = ("zeroext i1 @__ipu_prove(ptr, i32, i32, i32)", "zeroext i1 @__ipu_steady(ptr)")
#: For the first block of a function that has a simple loop.
TABLE = f"  %ipu.walks = alloca [{_MOST_WALKS} x {_WALK}]"

_LOCAL = re.compile(rf"%({NAME})")
_LABEL = re.compile(rf"({NAME}):")
_TARGET = re.compile(rf"label %({NAME})")
_RESULT = re.compile(rf"  (%{NAME}) = (\w+) (?:(?:nsw|nuw|nneg|inbounds|nusw|exact) )*(.*)")
_TEST = re.compile(r"[su]lt (i32|i64) (\S+), (\S+)$")
_ARITHMETIC = re.compile(r"(i\d+) (\S+), (\S+)$")
_WIDENING = re.compile(r"(i\d+) (\S+) to i\d+$")
_UNFOLLOWED = re.compile(
    r"  (?:ret|switch|unreachable|indirectbr|fence)\b"
    r"|.* = (?:alloca|atomicrmw|cmpxchg|insertelement|va_arg) "
)


class _NotSimple(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Callees:
    """What is known of the module's functions, by name.

    Attributes:
        api: the source's name for one that only reads an edge's pointer and size, or else ``""``.
        apart: whether one reaches no memory of its caller's unless it is given a pointer.
    """

    api: Callable[[str], str]
    apart: Callable[[str], bool]


@dataclasses.dataclass(frozen=True)
class _Value:
    """One that can be worked out for the first pass, before the loop starts.

    Attributes:
        stride: what it grows by for each unit of the counter; 0 if it is fixed.
        code: its instruction, or ``""`` if it comes from outside the loop.
        small: an operand, with its type, that must be under ``_SMALL`` for the stride to hold.
        steady: the pointer that it is loaded from, if that is not a local.
    """

    stride: int = 0
    code: str = ""
    small: str = ""
    steady: str = ""


class Loop:
    """A simple loop, in ``lines[start:end]``. ``proved`` has the positions of the accesses."""

    def __init__(
        self, code: list[str], start: int, end: int, frame: Frame, callees: Callees
    ) -> None:
        self.start, self.end = start, end
        self._code, self._frame, self._callees = code, frame, callees
        self._inside = code[start:end]
        self._labels = {m[1]: k for k in range(start, end) if (m := _LABEL.match(code[k]))}
        self._results = {m[1]: m for m in map(_RESULT.match, self._inside) if m}
        self._values: dict[str, _Value] = {}
        self._walks: dict[tuple[str, int], tuple[str, bool, bool]] = {}
        self._loose = False  # whether some read is left to its own check
        self.proved: set[int] = set()
        self._find_shape()
        self._find_counter()
        for position in range(start, end):
            self._follow(position)
        strides = [self._stride(value) for value in (self._index, self._bound, self._step)]
        if strides != [1, 0, 0] or not 0 < len(self._walks) <= _MOST_WALKS:
            raise _NotSimple

    def _find_shape(self) -> None:
        """The first block tests the counter, and all later branches lead forward, to the last."""
        branches = [k for k in range(self.start, self.end) if self._code[k].startswith("  br ")]
        self._tested = branches[0]
        test = re.match(r"  br i1 (\S+), label %(\S+), label %(\S+)$", self._code[self._tested])
        compare = self._results.get(test[1]) if test else None
        found = _TEST.match(compare[3]) if compare and compare[2] == "icmp" else None
        if not test or not found or test[2] not in self._labels or test[3] in self._labels:
            raise _NotSimple
        self._type, self._index, self._bound = found.groups()
        self._skipped: set[int] = set()  # the lines that some pass may leave out
        for position in branches[:-1]:
            targets = (
                [test[2]] if position == self._tested else _TARGET.findall(self._code[position])
            )
            for landing in (self._labels.get(target, -1) for target in targets):
                if landing < position:
                    raise _NotSimple
                self._skipped.update(range(position + 1, landing))
        if not self._code[self.end - 1].startswith("  br label "):
            raise _NotSimple

    def _find_counter(self) -> None:
        """The loop ends by adding to a local, which it stores nowhere else."""
        stores = [m for m in map(ACCESS.match, self._inside) if m and not m[1]]
        self._stored = Counter(self._frame.owner(operands(m[2])[1][4:]) for m in stores)
        last = re.match(r"  store i(?:32|64) (\S+), ptr (\S+), ", self._code[self.end - 2])
        total = self._results.get(last[1]) if last else None
        terms = _ARITHMETIC.match(total[3]) if total and total[2] == "add" else None
        loaded = self._results.get(terms[2]) if terms else None
        if not last or not terms or not loaded or loaded[2] != "load":
            raise _NotSimple
        self._counter, self._step_type, self._step = last[2], terms[1], terms[3]
        if (
            not loaded[3].startswith(f"{terms[1]}, ptr {self._counter},")
            or self._frame.locals.get(self._counter) != [terms[1]]
            or not self._frame.is_safe(self._counter)
            or self._stored[self._counter] != 1
        ):
            raise _NotSimple

    def _stride(self, value: str) -> int | None:
        """``None`` for a value that is not followed."""
        if value not in self._results:
            return 0
        return self._values[value].stride if value in self._values else None

    def _follow(self, position: int) -> None:
        code, value = self._code[position], None
        if _UNFOLLOWED.match(code) or self._frame.renews_array(code):
            raise _NotSimple
        result = _RESULT.match(code)
        if access := ACCESS.match(code):
            value = self._access(position, not access[1], operands(access[2]), int(access[3]))
        elif call := CALL.match(code):
            value = self._call(code, call[1], operands(call[2]))
        elif re.match(r"  (?:\S+ = )?(?:\w*tail )?(?:call|invoke|callbr) ", code):
            raise _NotSimple
        elif result:
            value = self._computed(result[2], result[3])
        if value and result and position not in self._skipped:
            self._values[result[1]] = dataclasses.replace(value, code=code)

    def _access(
        self, position: int, write: bool, parts: list[str], alignment: int
    ) -> _Value | None:
        kind, pointer = leading_type(parts[0]), parts[1][4:]
        stride, size = self._stride(pointer), size_of(kind)
        if self._frame.is_safe(pointer):
            if pointer == self._counter:
                return _Value(1) if kind == self._step_type else None
            fixed = stride == 0 and not self._stored[self._frame.owner(pointer)]
            return _Value() if fixed else None
        sure = position not in self._skipped and (position > self._tested or stride == 0)
        plain = size in (2, 4, 8) and int(size) <= alignment and _LOCAL.fullmatch(pointer)
        if sure and plain and stride is not None and self._is_whole(position):
            key = self._spelled(pointer), int(size)
            _, reads, writes = self._walks.get(key, ("", False, False))
            if stride % int(size) or stride >= 2**15:
                raise _NotSimple
            self._walks[key] = pointer, reads or not (write or writes), writes or write
            self.proved.add(position)
        elif write:
            raise _NotSimple
        else:
            self._loose = True
        return _Value(steady=pointer) if plain and stride == 0 and kind == "i32" else None

    def _is_whole(self, position: int) -> bool:
        """clang reads one lane of a vector by loading all of it."""
        found = _RESULT.match(self._code[position])
        taken = (m[3] for m in self._results.values() if m[2] == "extractelement")
        return not found or not any(f"> {found[1]}," in text for text in taken)

    def _call(self, code: str, callee: str, arguments: list[str]) -> _Value | None:
        name = self._callees.api(callee) if f"@{callee}(" in code else ""
        if not name:
            given = any(re.search(r"\bptr\b", argument) for argument in arguments)
            if given or f"@{callee}(" not in code or not self._callees.apart(callee):
                raise _NotSimple
            return None
        values = [argument.rpartition(" ")[2] for argument in arguments]
        if any(self._stored[self._frame.owner(value)] for value in values):
            return None  # a local copy of an edge, which the loop changes
        strides = [self._stride(value) for value in values]
        if name.startswith("operator[]"):
            element = re.search(r"dereferenceable\((\d+)\) ptr @", code)
            kind = arguments[-1].split()[0]
            if not element or len(values) != 2 or kind not in ("i32", "i64"):
                return None
            if strides == [0, 1]:
                return _Value(int(element[1]), small=f"{kind} {values[1]}")
        return _Value() if set(strides) == {0} else None

    def _computed(self, operation: str, text: str) -> _Value | None:
        if operation == "getelementptr":
            return self._address(operands(text))
        if operation in ("sext", "zext", "trunc") and (cast := _WIDENING.match(text)):
            if self._stride(cast[2]) == 1 and operation != "trunc":
                return _Value(1, small=f"{cast[1]} {cast[2]}")
            return _Value() if self._stride(cast[2]) == 0 else None
        if operation in ("add", "sub", "mul") and (terms := _ARITHMETIC.match(text)):
            strides = self._stride(terms[2]), self._stride(terms[3])
            if (operation, *strides) in (("add", 0, 1), ("add", 1, 0), ("sub", 1, 0)):
                return _Value(1)
            return _Value() if strides == (0, 0) else None
        return None

    def _address(self, parts: list[str]) -> _Value | None:
        base, *indices = (self._stride(part.partition(" ")[2]) for part in parts[1:])
        if base is not None and set(indices) <= {0}:
            return _Value(base)
        if base != 0 or indices not in ([1], [0, 1]) or not parts[-1].startswith("i64 "):
            return None
        size = size_of(parts[0] if len(indices) == 1 else re.sub(r"^\[\d+ x |\]$", "", parts[0]))
        return _Value(size) if isinstance(size, int) and size else None

    def _spelled(self, value: str) -> str:
        """The whole expression, which is the same for two values that are sure to be equal."""
        if value not in self._values:
            return value
        text = self._values[value].code.partition(" = ")[2]
        return f"({_LOCAL.sub(lambda found: self._spelled(found[0]), text)})"

    def _renamed(self, text: str, names: set[str], prefix: str) -> str:
        def new(name: str) -> str:
            return '"ipu.{}{}.{}"'.format(prefix, self.start, name.strip('"'))

        if (label := _LABEL.match(text)) and label[1] in names:
            return f"{new(label[1])}:"
        return _LOCAL.sub(lambda m: f"%{new(m[1])}" if m[1] in names else m[0], text)

    def copy(self, lines: list[str]) -> list[str]:
        """The loop's lines, as instrumented a second time, under names of their own."""
        text = "\n".join(lines)
        names = {*self._labels, *re.findall(rf"(?m)^  %({NAME}) = ", text)}
        kept = (line for line in text.split("\n") if not line.startswith("    #dbg_"))
        return [self._renamed(line, names, "copy") for line in kept]

    def proof(self) -> list[str]:
        """Code in place of the branch into the loop, which goes on to the loop or to its copy."""
        head = next(iter(self._labels))
        out: list[str] = []
        done: set[str] = set()

        def emit(instruction: str) -> str:
            out.append(f"  %ipu.k{len(out)} = {instruction}")
            return f"%ipu.k{len(out) - 1}"

        def require(condition: str) -> None:
            result, label = emit(condition), f"ipu.k{len(out)}"
            out.extend([f"  br i1 {result}, label %{label}, label %{head}", f"{label}:"])

        def compute(name: str) -> str:
            if name in self._values and name not in done:
                done.add(name)
                value = self._values[name]
                for operand in _LOCAL.finditer(value.code.partition(" = ")[2]):
                    compute(operand[0])
                if value.small:
                    require(f"icmp ult {value.small}, {_SMALL}")
                if value.steady:
                    require(f"call zeroext i1 @__ipu_steady(ptr {value.steady})")
                out.append(value.code)
            return name

        def narrow(kind: str, value: str) -> str:
            return emit(f"trunc i64 {value} to i32") if kind == "i64" else value

        index, bound = compute(self._index), compute(self._bound)
        require(f"icmp ult {self._type} {bound}, {_SMALL}")
        require(f"icmp ult {self._type} {index}, {bound}")  # all below happens in the first pass
        distance = narrow(self._type, emit(f"sub {self._type} {bound}, {index}"))
        less = emit(f"sub {self._step_type} {compute(self._step)}, 1")
        require(f"icmp ult {self._step_type} {less}, {_SMALL}")
        step = narrow(self._step_type, self._step)
        for k, ((_, size), (pointer, reads, writes)) in enumerate(self._walks.items()):
            # A read with a check of its own must not take a write for done before it is.
            reads |= self._loose
            rest = f"i16 {size}, i16 {self._stride(pointer)}, i8 {int(reads)}, i8 {int(writes)}"
            walk = emit(f"insertvalue {_WALK} {{ptr null, {rest}}}, ptr {compute(pointer)}, 0")
            place = emit(f"getelementptr {_WALK}, ptr %ipu.walks, i64 {k}")
            out.append(f"  store {_WALK} {walk}, ptr {place}")
        arguments = f"ptr %ipu.walks, i32 {len(self._walks)}, i32 {distance}, i32 {step}"
        require(f"call zeroext i1 @__ipu_prove({arguments})")
        names = {name[1:] for name in done} | set(re.findall(r"%(ipu\.k\d+)", "\n".join(out)))
        entry = self._renamed(f"  br label %{head}", {head}, "copy")
        return [*(self._renamed(line, names, "proof") for line in out), entry]


def simple_loops(
    lines: list[str], code: list[str], frame: Frame, callees: Callees
) -> Iterator[Loop]:
    """clang writes a loop's blocks in one stretch, which ends with the branch back to its first."""
    ends = [k for k, line in enumerate(lines) if " !llvm.loop " in line]
    if not ends:
        return
    labels = {m[1]: k for k, m in enumerate(map(_LABEL.match, code)) if m}
    mentions = Counter(_TARGET.findall("\n".join(code)))
    for end in ends:
        head = _TARGET.findall(code[end])[0]
        start = labels[head]
        if not 0 < end - start <= _MOST_LINES or code[start - 2] != f"  br label %{head}":
            continue
        inside = Counter(_TARGET.findall("\n".join(code[start - 2 : end + 1])))
        if all(mentions[name] == inside[name] for name, k in labels.items() if start <= k <= end):
            try:
                yield Loop(code, start, end + 1, frame, callees)
            except _NotSimple:
                continue
