"""The C++ compiler that builds host programs: the system's g++, or else the bundled clang."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Sequence

from ipu_emulator.compiler import toolchain
from ipu_emulator.errors import CompileError

SHIMS = ".ipu-emulator"  # a folder with a file of this name holds our own stand-in for g++
#: zig's defaults that are not g++'s, and errors of clang's that g++ only warns of.
_LIKE_GCC = (
    "-fno-sanitize=all",
    "-UNDEBUG",
    "-Wno-c++11-narrowing",
    "-Wno-nullability-completeness",
)


@dataclasses.dataclass(frozen=True)
class Compiler:
    """``program`` is the path of a g++ or a clang++, or ``None`` for the bundled clang."""

    program: str | None

    @classmethod
    def find(cls) -> Compiler:
        """g++ is preferred, since the system's other C++ libraries were built with its library."""
        chosen = os.environ.get("IPU_EMULATOR_CXX")
        if chosen == "bundled":
            return cls(None)
        folders = [f for f in os.get_exec_path() if not os.path.exists(os.path.join(f, SHIMS))]
        found = shutil.which(chosen or "g++", path=os.pathsep.join(folders))
        if chosen and not found:
            raise CompileError(f"IPU_EMULATOR_CXX is a compiler or 'bundled', and not {chosen!r}")
        return cls(found and os.path.abspath(found))

    def identity(self) -> str:
        status = os.stat(self.program or toolchain.zig_folder() / "zig")
        return toolchain.digest(self.program, status.st_size, status.st_mtime_ns)

    def run(self, arguments: Sequence[str | Path], scratch: Path) -> tuple[int, str]:
        """Returns the exit status and the diagnostics. Standard output is passed on."""
        environment = {**os.environ, "LC_ALL": "C"}  # the driver reads the diagnostics
        if self.program:
            command = [self.program, *arguments]
        else:
            command = [toolchain.zig_folder() / "zig", "c++", "-target", toolchain.host()[0]]
            command += [*_LIKE_GCC, *arguments, "-idirafter", "/usr/include"]
            environment["ZIG_GLOBAL_CACHE_DIR"] = str(self._standard_library())
            environment["ZIG_LOCAL_CACHE_DIR"] = str(scratch / "z")
        done = subprocess.run(list(map(str, command)), env=environment, stderr=subprocess.PIPE)
        return done.returncode, done.stderr.decode(errors="replace")

    def _standard_library(self) -> Path:
        folder = toolchain.entry(f"libc++-{self.identity()}")
        if not folder.exists():
            print("ipu-emulator: the first link builds libc++, in a minute or two", file=sys.stderr)
            folder.mkdir(exist_ok=True)
        return folder
