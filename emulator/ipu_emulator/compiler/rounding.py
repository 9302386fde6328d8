"""Make every rounding to half explicit, so that it can follow the IPU's rules."""

from __future__ import annotations

import re

from ipu_emulator.compiler.ir import NAME, Module, bare, operands

_FLAGS = r"(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|nneg) )*"
_HALF = r"half|<\d+ x half>"
_ARITHMETIC = re.compile(rf"  (%{NAME}) = (fadd|fsub|fmul|fdiv|frem) {_FLAGS}({_HALF}) (.*)")
_CONVERSION = re.compile(rf"  (%{NAME}) = (fptrunc|sitofp|uitofp) {_FLAGS}(.*) to ({_HALF})$")
_FUSED = re.compile(rf"  (%{NAME}) = call {_FLAGS}(.*) @llvm\.fmuladd\.\w+\((.*)\)")

#: What each mode does to the float ``%x`` before or instead of the processor's own rounding.
_SCALAR = {
    "inf": "%r = fptrunc float %x to half",
    "saturate": """%above = fcmp ogt float %x, 65504.0
        %low = select i1 %above, float 65504.0, float %x
        %below = fcmp olt float %low, -65504.0
        %clipped = select i1 %below, float -65504.0, float %low
        %r = fptrunc float %clipped to half""",
    "nan": """%above = fcmp oge float %x, 65520.0
        %below = fcmp ole float %x, -65520.0
        %outside = or i1 %above, %below
        %marked = select i1 %outside, float 0x7FF8000000000000, float %x
        %r = fptrunc float %marked to half""",
    "runtime": """%bits = call i16 @__ipu_round(float %x)
        %r = bitcast i16 %bits to half""",
}


def _define(module: Module, name: str, result: str, argument: str, body: str) -> str:
    head = f"define internal {result} {name}({argument} %x) alwaysinline nounwind"
    module.added[f"{head} {{\n{body}\nret {result} %r\n}}"] = None
    return name


def _rounder(module: Module, mode: str, source: str) -> str:
    """The function that rounds a float, a double or a vector of either."""
    name = "@__ipu.round." + re.sub(r"\W", "", source)
    vector = re.fullmatch(r"<(\d+) x (\w+)>", source)
    if source == "float":
        module.added[
            "declare i16 @__ipu_round(float) nounwind memory(inaccessiblemem: readwrite)"
        ] = None
        return _define(module, name, "half", source, _SCALAR[mode])
    if not vector:
        module.added["declare float @__ipu_narrow(double) nounwind memory(none)"] = None
        widen = "bitcast" if source == "double" else "fptrunc"
        body = f"""%wide = {widen} {source} %x to double
            %odd = call float @__ipu_narrow(double %wide)
            %r = call half {_rounder(module, mode, "float")}(float %odd)"""
        return _define(module, name, "half", source, body)
    lanes, element = int(vector[1]), vector[2]
    result, lines, whole = f"<{lanes} x half>", [], "poison"
    for k in range(lanes):
        grown = "%r" if k == lanes - 1 else f"%v{k}"
        lines += [
            f"%x{k} = extractelement {source} %x, i32 {k}",
            f"%h{k} = call half {_rounder(module, mode, element)}({element} %x{k})",
            f"{grown} = insertelement {result} {whole}, half %h{k}, i32 {k}",
        ]
        whole = grown
    return _define(module, name, result, source, "\n".join(lines))


def _unfuse(line: str, fresh: str) -> list[str]:
    """Undo ``#pragma STDC FP_CONTRACT``: the IPU has no fused multiply-add."""
    fused = _FUSED.match(line) if "@llvm.fmuladd." in line else None
    if not fused:
        return [re.sub(r"( = f(?:add|sub|mul)) contract ", r"\1 ", line)]
    a, b, c = (operand[len(fused[2]) :] for operand in operands(fused[3]))
    return [f"  {fresh} = fmul {fused[2]}{a},{b}", f"  {fused[1]} = fadd {fused[2]} {fresh},{c}"]


def _explicit(module: Module, mode: str, line: str, fresh: str) -> list[str]:
    arithmetic, conversion = _ARITHMETIC.match(bare(line)), _CONVERSION.match(bare(line))
    if arithmetic:
        # float has more than twice half's precision, so rounding twice equals rounding once.
        result, operation, narrow, pair = arithmetic.groups()
        wide, (a, b) = narrow.replace("half", "float"), operands(pair)
        steps = [
            f"  {fresh}a = fpext {narrow} {a} to {wide}",
            f"  {fresh}b = fpext {narrow} {b} to {wide}",
            f"  {fresh} = {operation} {wide} {fresh}a, {fresh}b",
        ]
    elif conversion:
        result, operation, value, narrow = conversion.groups()
        wide = narrow.replace("half", "float")
        steps = [f"  {fresh} = {operation} {value} to {wide}"]
        if operation == "fptrunc":
            wide = value[: value.index(">") + 1] if value[0] == "<" else value.split()[0]
            steps = [f"  {fresh} = bitcast {value} to {wide}"]
    else:
        return [line]
    return [*steps, f"  {result} = call {narrow} {_rounder(module, mode, wide)}({wide} {fresh})"]


def round_halves(module: Module, mode: str) -> None:
    """``mode`` is an overflow rule for rounding to nearest, or ``"runtime"`` for any profile."""
    for function in module.functions.values():
        lines = function.body
        if any("fmuladd" in line or " contract " in line for line in lines):
            lines = [new for k, old in enumerate(lines) for new in _unfuse(old, f"%ipu.p{k}")]
        function.body = []
        for k, line in enumerate(lines):
            function.body += (
                _explicit(module, mode, line, f"%ipu.h{k}") if "half" in line else [line]
            )
