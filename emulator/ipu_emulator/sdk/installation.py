"""Finding the SDK, and building C++ against it with the system's compiler.

The SDK's libraries use libstdc++, so the emulator's own compiler, which has libc++, cannot serve.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from ipu_emulator.compiler import toolchain

FOLDER = Path(__file__).resolve().parent
_HEADERS = {"poplar": "poplar/Engine.hpp", "popart": "popart/op.hpp"}
_ADVICE = (
    "Get Graphcore's Poplar SDK 3.x (https://downloads.graphcore.ai, or the graphcore/pytorch "
    "Docker image) and run `source <sdk>/enable`. The `emulator` backend needs no SDK."
)


class Unavailable(RuntimeError):
    """The SDK, a compiler or a device is missing or unusable. The message says what to do."""


def find(package: str) -> Path:
    """The folder with the ``include`` and ``lib`` of ``"poplar"`` or ``"popart"``.

    The SDK's ``enable`` script names them in ``POPLAR_SDK_ENABLED`` and ``CPATH``.
    """
    includes = filter(None, os.environ.get("CPATH", "").split(os.pathsep))
    named = filter(None, [os.environ.get("POPLAR_SDK_ENABLED")])
    roots = [*map(Path, named), *(Path(os.path.abspath(folder)).parent for folder in includes)]
    parts = (f"include/{_HEADERS[package]}", f"lib/lib{package}.so")
    for root in roots:
        if all(os.path.isfile(root / part) for part in parts):
            return root.resolve()
    raise Unavailable(
        f"the Poplar SDK's {package} was not found: no folder of POPLAR_SDK_ENABLED or CPATH has "
        f"{' and '.join(parts)}. {_ADVICE}"
    )


def compiler() -> list[str]:
    """``$CXX``, or the first of g++, c++ and clang++."""
    chosen = os.environ.get("CXX", "").strip()
    try:
        commands = [shlex.split(chosen)] if chosen else [["g++"], ["c++"], ["clang++"]]
    except ValueError:
        commands = []
    for name, *flags in commands:
        if found := shutil.which(name):
            return [os.path.abspath(found), *flags]
    what = f"CXX={chosen} is not a program" if chosen else "no C++ compiler is on the PATH"
    raise Unavailable(f"{what}, and the SDK bridge needs one. Install g++, or set CXX.")


def _stamp(path: Path) -> tuple[str, int, int]:
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


def build(source: Path, packages: Sequence[str], flags: Sequence[str] = ()) -> Path:
    """Compile a file that includes the bridge, once for each source, SDK and compiler."""
    roots = {package: find(package) for package in packages}
    program, *rest = compiler()
    command = [program, *rest, "-std=c++17", *flags, str(source), f"-I{FOLDER}"]
    for package, root in roots.items():
        command += ["-isystem", f"{root}/include", f"-L{root}/lib", f"-l{package}"]
        command += ["-Xlinker", "-rpath", "-Xlinker", f"{root}/lib"]
    libraries = [root / "lib" / f"lib{package}.so" for package, root in roots.items()]
    texts = [toolchain.file_digest(path) for path in (source, FOLDER / "bridge.hpp")]
    key = toolchain.digest(command, texts, [_stamp(path) for path in (Path(program), *libraries)])
    path = toolchain.entry(f"sdk-{key}") / source.stem
    return toolchain.product(path, lambda draft: _compile([*command, "-o", str(draft)], source))


def _compile(command: list[str], source: Path) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=toolchain.TIME_LIMIT,
        )
        if done.returncode == 0 and os.path.isfile(command[-1]):
            return
        said = done.stdout.decode(errors="replace")[:4000]
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    raise Unavailable(
        f"{source.name} did not build against the Poplar SDK. It is written for SDK 3.x and needs "
        f"a C++17 compiler (set CXX).\n$ {shlex.join(command)}\n{said}"
    )
