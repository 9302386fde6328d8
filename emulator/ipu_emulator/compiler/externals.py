"""What a codelet may call outside itself. A tile has no heap and no operating system."""

from __future__ import annotations

import re

from ipu_emulator.compiler.ir import Module, is_external
from ipu_emulator.errors import CompileError

_MATHS = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log "
    "log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder remquo rint "
    "round roundeven scalbn sin sincos sinh sqrt tan tanh tgamma trunc"
)
_LIBRARY = {name + suffix for name in _MATHS.split() for suffix in ("", "f", "l")}
_LIBRARY |= {"abs", "labs", "llabs", "div", "ldiv", "strlen", "strcmp", "strncmp", "fflush"}
_LIBRARY |= {"memcpy", "memmove", "memset", "memcmp", "memchr", "wmemchr", "stdout"}
_REPLACED = {
    "printf": "__ipu_printf",
    "puts": "__ipu_puts",
    "putchar": "__ipu_putchar",
    "__assert_fail": "__ipu_assert",
}
_STOPS = ("abort", "exit", "_Exit", "__assert_rtn", "__cxa_pure_virtual")
_HEAP = re.compile(r"_Zn[wa]|_Zd[la]|(?:m|c|re|aligned_)alloc$|free$")
_ASSEMBLY = re.compile(r' asm (?:\w+ )*"(?!(?:\s|\\0[9A]|nop)*")')  # nop is the host's too


def _source_name(mangled: str) -> str:
    """The qualified name inside a C++ symbol, near enough for a message."""
    found, words = re.match(r"_ZN?K?(?:St)?(?=\d)", mangled), []
    rest = mangled[found.end() :] if found else ""
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        words.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(words) or mangled


def _refuse(module: Module, needle: re.Pattern[str], problem: str) -> CompileError:
    lines = (line for function in module.functions.values() for line in function.body)
    place = module.debug(next((line for line in lines if needle.search(line)), ""))
    location = f"{module.file_of(place)}:{place['line']}" if "line" in place else None
    prefix = f"{location}: " if location else ""
    return CompileError(f"{prefix}error: {problem}", check="compile", location=location)


def link(module: Module) -> None:
    """Refuse what cannot run, and send printing and stopping to the emulator."""
    for function in module.functions.values():
        if any(" asm " in line and _ASSEMBLY.search(line) for line in function.body):
            raise _refuse(module, _ASSEMBLY, "the emulator cannot run assembly code")
    outside = [name for name, line in module.globals.items() if is_external(line)]
    for name in [*module.declarations, *outside]:
        stops = name in _STOPS or "verbose_abort" in name
        if name in _REPLACED or stops:
            module.redirect(name, _REPLACED.get(name, "__ipu_abort"))
        elif name not in _LIBRARY and not name.startswith(("llvm.", "__ipu_")):
            problem = (
                "a codelet cannot allocate memory: a tile has no heap"
                if _HEAP.match(name)
                else f"{_source_name(name)} is not defined in the codelet or available on a tile. "
                "If another source file defines it, pass the flag -include OTHER.cpp"
            )
            raise _refuse(module, re.compile(f"@{re.escape(name)}\\b"), problem)
