"""A function's local variables: which need watching, and which accesses are safe as they stand."""

from __future__ import annotations

import re
from typing import Iterator

from ipu_emulator.compiler.ir import NAME, Module, leading_type, operands

SCALARS = {
    "i1": 1,
    "i8": 1,
    "i16": 2,
    "i32": 4,
    "i64": 8,
    "half": 2,
    "float": 4,
    "double": 8,
    "ptr": 8,
}
GLOBAL = re.compile(rf"@{NAME} = (?:[\w()]+ )*?(global|constant) ")

_LOCAL = re.compile(rf"%{NAME}")
_ALLOCA = re.compile(rf"  (%{NAME}) = alloca (.*), align \d+$")
_ADDRESS = re.compile(rf"  (%{NAME}) = getelementptr (?:inbounds |nuw |nusw )*(.*)")
_DECLARED = re.compile(rf"    #dbg_declare\(ptr (%{NAME}), (!\d+)")
_DIRECT = re.compile(rf"  (?:%{NAME} = load|store) (.*), ptr (%{NAME}), align \d+$")


def size_of(kind: str) -> int | str:
    """The bytes in a type: a number if that is easy, or else a constant expression."""
    several = re.fullmatch(r"[<[](\d+) x (.*)[]>]", kind)
    each = size_of(several[2]) if several else SCALARS.get(kind)
    if isinstance(each, int):
        return each * (int(several[1]) if several else 1)
    return f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"


def global_name(module: Module, name: str) -> str:
    variable = module.record(module.debug(module.globals.get(name, "")).get("var", ""))
    return variable.get("name", "a constant")


def _is_member(address: list[str]) -> bool:
    return len(address) == 4 and address[2] == "i32 0"


def _has_array(module: Module, kind: str) -> bool:
    return "[" in kind or any(
        _has_array(module, re.sub(r", \[\d x i8\] }>$", "", module.types.get(name, "")))
        for name in _LOCAL.findall(kind)
    )


class Frame:
    """Arrays, and scalars that are used as arrays, are moved to slots that the runtime watches.

    Scalars that are only ever loaded and stored get a flag that says whether they have a value.
    """

    def __init__(self, module: Module, lines: list[str], code: list[str]) -> None:
        self.module = module
        self.locals = {m[1]: operands(m[2]) for m in map(_ALLOCA.match, code) if m}
        self.addresses = {m[1]: operands(m[2]) for m in map(_ADDRESS.match, code) if m}
        self.names: dict[str, str] = {}
        self.moved = {n for n, p in self.locals.items() if len(p) > 1 or _has_array(module, p[0])}
        self.flagged: set[str] = set()
        self._survey(lines, code)

    def _survey(self, lines: list[str], code: list[str]) -> None:
        unset: set[str] = set()  # declared in this block, and not yet stored to
        escaped: set[str] = set()
        for line, text in zip(lines, code):
            if declared := _DECLARED.match(line):
                self.names[declared[1]] = self.module.record(declared[2]).get("name", "")
                if self._starts_unset(declared):
                    unset.add(declared[1])
                continue
            if " = alloca " in text:
                continue
            if not text:
                self.flagged |= unset
                unset.clear()
            direct = _DIRECT.match(text)
            if direct and direct[2] in unset:
                unset.remove(direct[2])
                self.flagged |= set() if text.startswith("  store") else {direct[2]}
            if direct and self._overruns(direct[2], size_of(leading_type(direct[1]))):
                self.moved.add(direct[2])
            for name in _LOCAL.findall(direct[1] if direct else text.split(" = ", 1)[-1]):
                if (local := self.owner(name)) in self.locals:
                    escaped.add(local)
                    if self._used_as_array(name, text, direct[2] if direct else None):
                        self.moved.add(local)
        scalars = {name for name, parts in self.locals.items() if parts[0] in SCALARS}
        self.flagged = (self.flagged & scalars) - escaped - self.moved

    def _starts_unset(self, declared: re.Match[str]) -> bool:
        """Arguments and the compiler's own variables are stored before they are declared."""
        return "arg" not in self.module.record(declared[2]) and not declared[1].startswith("%__")

    def owner(self, pointer: str) -> str:
        """The object that ``pointer`` is a member of, at any depth; or else the pointer itself."""
        while _is_member(self.addresses.get(pointer, [])):
            pointer = self.addresses[pointer][1][4:]
        return pointer

    def _overruns(self, name: str, size: int | str) -> bool:
        room = size_of(self.locals[name][0]) if name in self.locals else None
        return isinstance(room, int) and isinstance(size, int) and size > room

    def _used_as_array(self, name: str, text: str, stored_in: str | None) -> bool:
        if stored_in:
            return stored_in in self.locals
        if address := _ADDRESS.match(text):
            return not _is_member(self.addresses[address[1]])
        if bulk := re.search(r"@llvm\.mem.*, i64 (\S+), i1 ", text):
            return not bulk[1].isdigit() or self._overruns(name, int(bulk[1]))
        return f"ptr noundef {name}" in text

    def declare(self, code: str) -> list[str] | None:
        """What to put in place of an ``alloca``, if anything."""
        found = _ALLOCA.match(code)
        name = found[1] if found else ""
        if name in self.flagged:
            flag = self._derived(name, "set")
            return [code, f"  {flag} = alloca i1", f"  store i1 false, ptr {flag}"]
        if name not in self.moved:
            return None
        kind, *count = self.locals[name]
        original, size = self._derived(name, "original"), self._derived(name, "size")
        element = re.sub(r"^(?:\[\d+ x )+|\]+$", "", kind)
        label = self.module.string(self.names.get(name) or "a temporary")
        plain = element in SCALARS and name in self.names
        return [
            code.replace(name, original, 1),
            f"  {size} = mul {count[0] if count else 'i64 1'}, {size_of(kind)}",
            f"  {name} = call ptr @__ipu_array(ptr {original}, i64 {size}, "
            f"i64 {self._element_size(element)}, i1 zeroext {int(plain)}, ptr {label})",
        ]

    def renew(self, line: str) -> list[str]:
        """Code for a declaration: in a loop, a variable keeps nothing of the pass before."""
        declared = _DECLARED.match(line)
        if not declared or not self._starts_unset(declared):
            return []
        if declared[1] in self.flagged:
            return [
                f"  store i1 false, ptr {self._derived(declared[1], 'set')}",
                # An allowed read of it must not let the optimiser assume anything.
                f"  store {self.locals[declared[1]][0]} zeroinitializer, ptr {declared[1]}",
            ]
        return [f"  call void @__ipu_renew(ptr {declared[1]})"] * (declared[1] in self.moved)

    def renews_array(self, line: str) -> bool:
        declared = _DECLARED.match(line)
        return bool(declared and declared[1] in self.moved)

    def _element_size(self, element: str) -> int | str:
        wrapped = re.fullmatch(r"{ \[\d+ x (\w+)\] }", self.module.types.get(element, ""))
        return size_of(wrapped[1] if wrapped else element)  # std::array wraps its elements

    @staticmethod
    def _derived(name: str, what: str) -> str:
        return '%"ipu.{}.{}"'.format(what, name[1:].strip('"'))

    def track_value(self, pointer: str, write: bool, site: int, fresh: str) -> list[str]:
        """Code that sets or tests a scalar's flag."""
        if pointer not in self.flagged:
            return []
        flag, label = self._derived(pointer, "set"), self.module.string(self.names[pointer])
        if write:
            return [f"  store i1 true, ptr {flag}"]
        self.module.added[_REQUIRE] = None
        return [
            f"  {fresh} = load i1, ptr {flag}",
            f"  call void @__ipu.require(i1 {fresh}, ptr {label}, i32 {site})",
        ]

    def finish(self, lines: list[str]) -> list[str]:
        """Give the slots back wherever the function returns."""
        if not self.moved:
            return lines
        leave = "  call void @__ipu_leave(i64 %ipu.slots)\n"
        body = [leave + line if line.startswith("  ret ") else line for line in lines[1:]]
        return [lines[0], "  %ipu.slots = call i64 @__ipu_enter()", *body]

    def is_safe(self, pointer: str) -> bool:
        """Whether ``pointer`` is a local that needs no watching, or a member of one."""
        local = self.owner(pointer)
        return local in self.locals and local not in self.moved

    def subscripts(self, pointer: str) -> Iterator[tuple[str, int, str]]:
        """The index, extent and name of an array that has no slot to itself, if ``pointer`` is
        an element of one: a global, a member, or a row of a larger array."""
        parts = self.addresses.get(pointer, [])
        extent = re.match(r"\[(\d+) x ", parts[0]) if len(parts) == 4 else None
        if not extent or int(extent[1]) < 2 or not pointer.startswith("%arrayidx"):
            return
        base, rows = parts[1][4:], ""
        while base.startswith("%arrayidx") and base in self.addresses:
            base, rows = self.addresses[base][1][4:], rows + "[...]"
        if base.startswith("@"):
            name = global_name(self.module, base[1:])
        elif _is_member(self.addresses.get(base, [])) and "__" not in base:
            name = re.sub(r"^%|(?<=\D)\d+$", "", base)
        elif rows and base in self.names:
            name = self.names[base]
        else:
            return
        yield parts[3], int(extent[1]), name + rows


_REQUIRE = """define internal void @__ipu.require(i1 %set, ptr %name, i32 %site) alwaysinline {
  br i1 %set, label %fine, label %unset
unset:
  call void @__ipu_unset(ptr %name, i32 %site)
  br label %fine
fine:
  ret void
}"""
