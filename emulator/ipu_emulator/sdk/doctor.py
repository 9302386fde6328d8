"""Examinations for ``snnref doctor``. Each describes what works, or raises and says what to do."""

from __future__ import annotations

import importlib.metadata

from ipu_emulator import Copy, Engine, Graph, sdk
from ipu_emulator.compiler import toolchain
from ipu_emulator.sdk import installation


def emulator() -> str:
    graph = Graph()
    source, copy = graph.add_constant([7], type="int"), graph.add_variable("int", 1)
    graph.set_tile_mapping(source, 0)
    graph.set_tile_mapping(copy, 1)
    graph.create_host_read("copy", copy)
    with Engine(graph, Copy(source, copy)) as engine:
        engine.run()
        if engine.read("copy") != 7:
            raise RuntimeError(f"a copy went wrong. Delete {toolchain.cache_root()} and try again.")
    version = importlib.metadata.version("ziglang")
    return f"compiles with ziglang {version}, and runs; cache in {toolchain.cache_root()}"


def ipumodel() -> str:
    return f"{sdk.where('ipumodel')}; SDK in {installation.find('poplar')}"


def hardware() -> str:
    return sdk.where("ipu")
