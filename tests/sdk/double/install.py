"""Lays the double out as an SDK is, so that the product builds against it unchanged."""

import shutil
import subprocess
from pathlib import Path

from ipu_emulator.compiler import toolchain
from ipu_emulator.sdk import installation

HERE = Path(__file__).resolve().parent
HEADERS = {
    "poplar": "CSRFunctions DeviceManager Engine Graph IPUModel Program RandomSeed exceptions",
    "popart": "op opmanager opserialiser popx/opx popx/opxmanager",
}
SOURCES = {"poplar": ["graph.cpp", "engine.cpp"], "popart": ["popart.cpp"]}


def install(package):
    """Build one package of the double, once for each state of its sources. Returns the root."""
    sources = [toolchain.file_digest(path) for path in sorted(HERE.glob("*.*pp"))]
    key = toolchain.digest(sources, HEADERS, installation.compiler())
    root = toolchain.cache_root() / f"double-{key}"
    library = root / "lib" / f"lib{package}.so"
    with toolchain.workshop(root) as scratch:
        if not library.exists():
            for name in HEADERS[package].split():
                header = root / "include" / package / f"{name}.hpp"
                header.parent.mkdir(parents=True, exist_ok=True)
                header.write_text(f"#include <{package}.hpp>\n")
            shutil.copy(HERE / f"{package}.hpp", root / "include")
            library.parent.mkdir(exist_ok=True)
            files = [HERE / name for name in SOURCES[package]]
            files += [library.with_name("libpoplar.so")] if package == "popart" else []
            command = [*installation.compiler(), "-std=c++17", "-shared", "-fPIC", *files]
            subprocess.run([*command, "-o", scratch / "library"], check=True)
            (scratch / "library").replace(library)
    return root
