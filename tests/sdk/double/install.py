"""Lays out the emulator's C++ front end and the PopART double as an SDK, for the bridge to find."""

import shutil
import subprocess
from pathlib import Path

from ipu_emulator.compiler import toolchain
from ipu_emulator.host.compiler import Compiler
from ipu_emulator.host.prefix import objects, prefix
from ipu_emulator.sdk import installation

HERE = Path(__file__).resolve().parent
POPART_HEADERS = ("op", "opmanager", "opserialiser", "popx/opx", "popx/opxmanager")


def lay_out_headers(include):
    shutil.copytree(prefix() / "include", include, dirs_exist_ok=True)
    shutil.copy(HERE / "popart.hpp", include)
    for name in POPART_HEADERS:
        header = include / "popart" / f"{name}.hpp"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text("#include <popart.hpp>\n")


def install(package):
    """Build one package, once for each state of its sources. Returns the root."""
    compiler = installation.compiler()
    front_end = objects(Compiler(compiler[0]))
    sources = [toolchain.file_digest(path) for path in sorted(HERE.glob("*.*pp"))]
    root = toolchain.entry(f"double-{toolchain.digest(sources, front_end, compiler)}")
    library = root / "lib" / f"lib{package}.so"
    inputs = {
        "poplar": [HERE / "machine.cpp", *front_end, "-Wl,--allow-multiple-definition"],
        "popart": [HERE / "popart.cpp", library.with_name("libpoplar.so")],
    }
    with toolchain.workshop(root) as scratch:
        if not library.exists():
            if package == "poplar":
                lay_out_headers(root / "include")
            library.parent.mkdir(exist_ok=True)
            command = [*compiler, "-std=c++17", "-shared", "-fPIC", f"-I{root}/include"]
            subprocess.run([*command, *inputs[package], "-o", scratch / "library"], check=True)
            (scratch / "library").replace(library)
    return root
