"""Just enough of LLVM's textual IR to edit what clang's front end writes."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from typing import Iterable, Iterator

NAME = r'(?:"[^"]*"|[-\w.$]+)'
ACCESS = re.compile(rf"  (?:(%{NAME}) = load|store) (?:atomic )?(?:volatile )?(.*), align (\d+)$")
CALL = re.compile(rf"  (?:%{NAME} = )?(?:\w*tail )?call .*?[@%]({NAME})\((.*)\)(?: #\d+)?$")
_SYMBOL = re.compile(rf"@({NAME})")
_STRING = re.compile(r'\bc"[^"]*"')
_ATTACHED = re.compile(r",? ![\w.]+ !\d+")
_KEPT = re.compile(r",? !(?!tbaa |llvm\.loop )[\w.]+ !\d+")
_PAIR = re.compile(r'(\w+): ("[^"]*"|[^,()]+)')
_DEBUG = re.compile(r" !dbg !(\d+)")
_LINKAGE = re.compile(
    r"\b(?:(?:private|internal|available_externally|linkonce_odr|linkonce|weak_odr|weak|common"
    r"|dso_local|hidden|protected) )+"
)


def unescape(text: str) -> str:
    raw = re.sub(rb"\\([0-9A-F]{2}|\\)", _byte, os.fsencode(text))
    return os.fsdecode(raw)


def _byte(match: re.Match[bytes]) -> bytes:
    return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])


def operands(text: str) -> list[str]:
    """Split at the commas that are outside all brackets and quotes."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(r'"[^"]*"|[][(){}<>,]', text):
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
        depth += (token[0] in "[({<") - (token[0] in "])}>")
    return [*parts, text[start:].strip()]


def leading_type(text: str) -> str:
    """The type that a typed operand begins with."""
    depth = 0
    for token in re.finditer(r'"[^"]*"|[][{}<> ,]', text):
        if token[0] in " ," and depth == 0:
            return text[: token.start()]
        depth += (token[0] in "[{<") - (token[0] in "]}>")
    return text


def bare(line: str) -> str:
    """An instruction without its metadata."""
    return _ATTACHED.sub("", line)


@dataclasses.dataclass
class Function:
    header: str
    body: list[str]


class Module:
    """One translation unit. Metadata is parsed only when it is asked for."""

    def __init__(self, text: str) -> None:
        self.preamble: list[str] = []
        self.types: dict[str, str] = {}
        self.globals: dict[str, str] = {}
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.added: dict[str, None] = {}  # definitions and declarations of ours, in order
        self._metadata: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self.record = functools.lru_cache(maxsize=None)(self._record)
        lines = iter(text.split("\n"))
        for line in lines:
            if line.startswith("!"):
                number, _, self._metadata[number] = line.partition(" = ")
            elif line.startswith("define "):
                body = list(iter(lines.__next__, "}"))
                self.functions[symbol(line)] = Function(line, body)
            elif line.startswith("declare "):
                self.declarations[symbol(line)] = line
            elif line.startswith("@"):
                self.globals[symbol(line)] = line
            elif line.startswith(("%", "target ", "attributes ")):
                self.preamble.append(line)
                name, _, definition = line.partition(" = type ")
                self.types[name] = definition

    def _record(self, reference: str) -> dict[str, str]:
        """The members of a debug record such as ``!12``; its kind is under ``""``."""
        text = self._metadata.get(reference, "")
        pairs = {key: value.strip('"') for key, value in _PAIR.findall(text)}
        return {"": text.partition("(")[0].rpartition("!")[2], **pairs}

    def items(self, reference: str | None) -> list[str]:
        """The members of a metadata tuple."""
        return re.findall(r"!\d+|null", self._metadata.get(reference or "", ""))

    def debug(self, line: str) -> dict[str, str]:
        """The debug record attached to an instruction, function or global."""
        found = _DEBUG.search(line)
        return self.record(f"!{found[1]}" if found else "")

    def file_of(self, record: dict[str, str]) -> str:
        while "file" not in record and "scope" in record:
            record = self.record(record["scope"])
        file = self.record(record.get("file", ""))
        return unescape(os.path.join(file.get("directory", ""), file.get("filename", "")))

    def string(self, text: str) -> str:
        """A pointer to a constant copy of ``text``."""
        if text not in self._strings:
            self._strings[text] = name = f"@__ipu.text{len(self._strings)}"
            data = text.encode() + b"\0"
            spelled = "".join(f"\\{byte:02X}" for byte in data)
            self.added[f'{name} = private constant [{len(data)} x i8] c"{spelled}"'] = None
        return self._strings[text]

    def redirect(self, old: str, new: str) -> None:
        """Call the external function ``new`` wherever ``old`` is used."""
        rename = functools.partial(re.compile(rf"@{old}(?![-\w.$])").sub, f"@{new}")
        self.declarations[new] = rename(self.declarations.pop(old))
        for name, line in self.globals.items():
            self.globals[name] = line if _STRING.search(line) else rename(line)
        for function in self.functions.values():
            function.body = rename("\n".join(function.body)).split("\n")

    def keep_only(self, roots: Iterable[str]) -> None:
        """Drop what ``roots`` cannot reach, and hide the rest from other libraries."""
        exported = set(roots)
        pending, reached = [*exported, "llvm.global_ctors"], set()
        while pending:
            name = pending.pop()
            if name not in reached:
                reached.add(name)
                function = self.functions.get(name)
                text = "\n".join(function.body) if function else self.globals.get(name, "")
                pending += _SYMBOL.findall(_STRING.sub("", text))
        self.declarations = {n: d for n, d in self.declarations.items() if n in reached}
        self.functions = {n: f for n, f in self.functions.items() if n in reached}
        self.globals = {n: g for n, g in self.globals.items() if n in reached}
        for name, function in self.functions.items():
            if name not in exported:
                function.header = _internal(function.header, "define ")
        for name, line in self.globals.items():
            if not name.startswith("llvm.") and not is_external(line):
                self.globals[name] = _internal(line, f"@{name} = ")

    def _lines(self) -> Iterator[str]:
        yield from self.preamble
        yield from self.globals.values()
        yield from self.declarations.values()
        yield from self.added
        for function in self.functions.values():
            yield function.header
            yield from (line for line in function.body if not line.startswith("    #dbg_"))
            yield "}"

    def _unless_debug(self, item: re.Match[str]) -> str:
        return "" if self.record(item[1])[""] == "DILocation" else item[0]

    def text(self, hints: bool) -> str:
        """The module without debug records, and with alias and loop hints only if asked."""
        code = (_KEPT if hints else _ATTACHED).sub("", "\n".join(self._lines()))
        pending, kept = re.findall(r" !(?:tbaa|llvm\.loop) (!\d+)", code), {}
        while pending:
            reference = pending.pop()
            if reference not in kept:
                kept[reference] = re.sub(r", (!\d+)", self._unless_debug, self._metadata[reference])
                pending += re.findall(r"!\d+", kept[reference])
        return "\n".join([code, *(f"{name} = {value}" for name, value in kept.items()), ""])


def symbol(line: str) -> str:
    """The first function or global that a line names."""
    found = _SYMBOL.search(line)
    return found[1] if found else ""


def is_external(line: str) -> bool:
    return re.match(rf"@{NAME} = extern(?:al|_weak) ", line) is not None


def _internal(line: str, prefix: str) -> str:
    rest = line[len(prefix) :]
    linkage = _LINKAGE.match(rest)
    rest = rest[linkage.end() :] if linkage else rest
    head, quote, tail = rest.rpartition('"')
    tail = re.sub(r",? comdat(?:\([^)]*\))?", "", tail)
    return f"{prefix}internal {head}{quote}{tail}"
