"""A folder in the cache that is laid out as the SDK is, and the library behind its headers."""

from __future__ import annotations

import functools
import shlex
import shutil
import sys
from pathlib import Path

from ipu_emulator.compiler import toolchain
from ipu_emulator.errors import CompileError
from ipu_emulator.host.compiler import SHIMS, Compiler

HERE = Path(__file__).resolve().parent
LIBRARIES = ("poplar", "poputil", "popops", "poplin", "poprand", "popnn", "popfloat", "pva")

#: The SDK's headers that exist here. One that a program includes and never uses may be empty.
_HEADERS = {
    "poplar": "ArrayRef CSRFunctions CodeletFileType CycleCount DataStream DebugContext Device "
    "DeviceManager Engine Executable Graph GraphElements HalfFloat IPUModel IeeeHalf Interval "
    "OptionFlags ProfileValue Program RandomSeed SerializationFormat StreamCallback StringRef "
    "SyncType Target TargetType Tensor TensorCloneMethod Type VariableMappingMethod exceptions",
    "poputil": "Broadcast DebugInfo TileMapping Util VertexTemplates exceptions",
    "popops": "AllTrue Cast DynamicSlice ElementWise ElementWiseUtil Encoding Expr Fill Loop "
    "Operation OperationDef Reduce ScaledAdd SortOrder TopK Zero codelets",
    "poplin": "MatMul codelets",
    "poprand": "RandomGen codelets",
    "popnn": "Loss NonLinearity NonLinearityDef Rnn codelets",
    "pva": "pva",
}
_CMAKE = """get_filename_component(_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_name %s)
  if(NOT TARGET ${_name})
    add_library(${_name} STATIC IMPORTED)
    set_target_properties(${_name} PROPERTIES
      IMPORTED_LOCATION "${_prefix}/lib/lib${_name}.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_prefix}/include")
  endif()
endforeach()
"""


def _python(module: str) -> list[str]:
    """A command that finds this package wherever it is run, and nothing in the current folder."""
    path = "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv.pop(1)]"
    code = f"{path}; from {module} import main; sys.exit(main())"
    return [sys.executable, "-c", code, str(toolchain.PACKAGE.parent)]


@functools.lru_cache(maxsize=None)
def _sources() -> str:
    files = [*sorted(HERE.rglob("*.?pp")), Path(__file__)]
    return toolchain.digest([toolchain.file_digest(path) for path in files])


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, errors="surrogateescape")
    return path


def _lay_out(root: Path) -> None:
    shutil.copytree(HERE / "include", root / "include", copy_function=shutil.copyfile)
    for folder, names in _HEADERS.items():
        ours = {"poplar": ["engine"], "pva": ["report"]}.get(folder, ["poplibs"])
        lines = [f"#include <ipu_emulator/{name}.hpp>\n" for name in ours]
        lines += ["#include <iomanip>\n"] * (folder == "pva")
        for name in names.split():
            _write(root / "include" / folder / f"{name}.hpp", "".join(lines))
    for name in LIBRARIES:  # for a build to find; the driver links the real one in their place
        _write(root / "lib" / f"lib{name}.a", "!<arch>\n")
        _write(root / "lib/cmake" / name / f"{name}-config.cmake", _CMAKE % " ".join(LIBRARIES))
    _write(root / "bin" / SHIMS, "")
    for name, tool in {"g++": "c++", "c++": "c++", "popc": "popc"}.items():
        command = shlex.join([*_python("ipu_emulator.cli"), tool])
        _write(root / "bin" / name, f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)


def prefix() -> Path:
    """Has ``include``, ``lib`` with CMake's files, and ``bin`` with ``g++`` and ``popc``."""
    root = toolchain.entry(f"host-{toolchain.digest(_sources(), _python(''))}") / "poplar"
    if not root.exists():
        with toolchain.workshop(root.parent) as scratch:
            if not root.exists():  # another process may have made it while this one waited
                _lay_out(scratch / root.name)
                (scratch / root.name).replace(root)
    return root


def objects(compiler: Compiler) -> list[Path]:
    """What a program links with in place of Poplar and PopLibs."""

    def compile(source: Path, product: Path) -> None:
        flags = ["-std=c++17", "-O1", "-g0", "-fPIC", "-w", "-I", str(HERE / "include")]
        status, said = compiler.run([*flags, "-c", source, "-o", product], product.parent)
        if status:
            raise CompileError(
                f"the host library does not build, and needs C++17:\n{said[-4000:]}\n"
                "IPU_EMULATOR_CXX=bundled selects a compiler that has it."
            )

    def library(product: Path) -> None:
        print("ipu-emulator: building the host library, once", file=sys.stderr)
        compile(HERE / "library" / "all.cpp", product)

    def command(product: Path) -> None:
        words = b", ".join(map(toolchain.c_string, _python("ipu_emulator.host.server")))
        source = product.with_suffix(".cpp")
        source.write_bytes(
            b'extern "C" const char *const ipu_emulator_command[] = {%s, 0};' % words
        )
        compile(source, product)

    folder = toolchain.entry(f"host-{toolchain.digest(_sources(), compiler.identity())}")
    launcher = folder / f"{toolchain.digest(_python(''))}.o"
    return [toolchain.product(folder / "poplar.o", library), toolchain.product(launcher, command)]
