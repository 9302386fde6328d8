"""C++ that the g++ of Poplar's first years took, and that today's compilers refuse."""

from __future__ import annotations

import os
import re

NOTE = "ipu-emulator: this is C++ that only an older g++ takes, so it is read as that did"
_CAPTURE = "non-local lambda expression cannot have a capture-default"
_AUTO = ("'auto' not allowed in function prototype", "use of 'auto' in parameter declaration")
_MARKER = re.compile(rb'# (\d+) "(.*)"')


def is_old(diagnostics: str) -> bool:
    return any(f"error: {problem}" in diagnostics for problem in (_CAPTURE, *_AUTO))


def flags(clang: bool) -> list[str]:
    """They allow ``auto`` parameters, and keep newer warnings from stopping the build."""
    return ["-std=gnu++20" if clang else "-fconcepts", "-w"]


def repair(preprocessed: bytes, diagnostics: str) -> bytes:
    """Drop the ``&`` or ``=`` from each global lambda, which has nothing to capture anyway."""
    found = re.findall(rf"(?m)^(.*?):(\d+):\d+: error: {_CAPTURE}", diagnostics)
    places = {(os.fsencode(file), int(number)) for file, number in found}
    lines, file, number = preprocessed.split(b"\n"), b"", 1
    for k, line in enumerate(lines):
        if marker := _MARKER.match(line):
            file, number = marker[2], int(marker[1])
            continue
        if (file, number) in places:
            lines[k] = re.sub(rb"\[\s*[&=]\s*\]", b"[]", line, count=1)
        number += 1
    return b"\n".join(lines)
