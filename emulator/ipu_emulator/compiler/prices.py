"""What an instruction of optimised LLVM IR would cost a worker of a Mk2 tile.

A worker has two pipelines. The main one does integers, loads, stores and branches; the auxiliary
one does floating point, on 64 bits at a time. docs/emulator-profile.md has the table in words.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ipu_emulator.compiler.ir import NAME, leading_type, operands


class Price(NamedTuple):
    """Issue slots of each pipeline."""

    main: int = 0
    auxiliary: int = 0


_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 32, "i64": 32}  # a tile's size_t is 32 bits
_FLAGS = re.compile(
    r"(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|nneg|nuw|nsw|exact|disjoint|samesign"
    r"|volatile|atomic) )*"
)
_INSTRUCTION = re.compile(rf"  (?:%{NAME} = )?(?:\w*tail )?(\w+) ?(.*)")
_CALL = re.compile(rf"(<\d+ x \w+>|\w+) (?:\(.*\) )?[@%]({NAME})\((.*)\)")

#: Addresses are part of a load or store, and the other operations here only rename registers.
_FREE = {"phi", "alloca", "getelementptr", "bitcast", "freeze", "unreachable", "extractvalue"}
_FREE |= {"insertvalue", "ptrtoint", "inttoptr", "trunc", "zext", "sext"}
_SILENT = re.compile(r"llvm\.(?:lifetime|assume|dbg|experimental\.noalias|invariant|prefetch)")
_ONE_INSTRUCTION = {"fabs", "copysign", "minnum", "maxnum", "floor", "ceil", "trunc", "round"}
_ONE_INSTRUCTION |= {"rint", "nearbyint", "roundeven", "is"}
#: For each float, from PopLibs' own estimates of its elementwise vertices.
_FUNCTIONS = {"fdiv": 3, "exp": 3, "exp2": 3, "sqrt": 5, "log": 6, "log2": 6, "tanh": 6}
_INTEGER_DIVISION, _LIBRARY_CALL = 260, 60


def _shape(kind: str) -> tuple[int, str]:
    vector = re.fullmatch(r"<(\d+) x (\w+)>", kind)
    return (int(vector[1]), vector[2]) if vector else (1, kind)


def _bits(kind: str) -> int:
    lanes, element = _shape(kind)
    return lanes * (_BITS.get(element) or int(element[1:] if element[1:].isdigit() else 64))


def _registers(kind: str) -> int:
    return -(-_bits(kind) // 64)


def _is_auxiliary(kind: str) -> bool:
    return kind.startswith("<") or kind in ("half", "float", "double")


def _plain(kind: str, instructions: int = 1) -> Price:
    if _is_auxiliary(kind):
        return Price(auxiliary=instructions * _registers(kind))
    return Price(main=instructions)


def _access(op: str, rest: str) -> Price:
    kind, aligned = leading_type(rest), re.search(r", align (\d+)", rest)
    width = 8 * min(int(aligned[1]) if aligned else 4, 8)
    pieces = -(-_bits(kind) // width)
    # A tile stores whole words: anything narrower is loaded, merged and stored.
    return Price(pieces * (3 if op == "store" and min(_bits(kind), width) < 32 else 1))


def _call(rest: str, own: set[str]) -> Price:
    found = _CALL.search(rest)
    if not found or found[2] in own or not re.search(rf"@{re.escape(found[2])}\(", rest):
        return Price(2)  # the callee counts itself
    kind, callee, arguments = found.groups()
    if _SILENT.match(callee):
        return Price()
    if callee.startswith("llvm.mem"):
        length = operands(arguments)[2].split()[-1]
        return Price(-(-int(length) // 4) if length.isdigit() else 4)
    name = callee.split(".")[1] if callee.startswith("llvm.") else re.sub("f$", "", callee)
    if name in _FUNCTIONS:
        return Price(auxiliary=_FUNCTIONS[name] * _shape(kind)[0])
    if name in _ONE_INSTRUCTION or (callee.startswith("llvm.") and not _is_auxiliary(kind)):
        return _plain(kind)
    if name in ("fma", "fmuladd"):
        return _plain(kind, 2)
    if name.startswith("__ipu_"):
        return Price(auxiliary=1)
    return Price(_LIBRARY_CALL * _shape(kind)[0])


def price(line: str, own: set[str]) -> Price:
    """``line`` has no metadata, and ``own`` names the functions that the module defines."""
    found = _INSTRUCTION.match(line)
    if not found or found[1] in _FREE:
        return Price()
    op, rest = found[1], _FLAGS.sub("", found[2], count=1)
    if op in ("icmp", "fcmp"):
        rest = rest.partition(" ")[2]
    kind = leading_type(rest)
    if op in ("load", "store"):
        return _access(op, rest)
    if op == "call":
        return _call(rest, own)
    if op == "br":
        return Price(int(kind == "i1"))
    if op in ("ret", "switch"):
        return Price(1 if op == "ret" else 3)
    if op == "fdiv":
        return Price(auxiliary=_FUNCTIONS[op] * _shape(kind)[0])
    if op == "frem":
        return Price(_LIBRARY_CALL * _shape(kind)[0])
    if op in ("udiv", "sdiv", "urem", "srem"):
        return Price(_INTEGER_DIVISION if operands(rest)[1].startswith("%") else 4)
    if op in ("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui"):
        return Price(auxiliary=max(_registers(kind), _registers(rest.rpartition(" to ")[2])))
    if op in ("extractelement", "insertelement"):  # a pair of floats is two registers
        return Price(auxiliary=int(_bits(_shape(kind)[1]) < 32))
    if op == "select":  # a vector is masked, and then merged with the other unless that is zero
        choices = operands(rest)[1:]
        masked = kind == "i1" or any(choice.endswith("zeroinitializer") for choice in choices)
        return _plain(leading_type(choices[0]), 1 if masked else 3)
    return _plain(kind)
