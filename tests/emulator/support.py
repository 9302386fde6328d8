"""The test codelets, each file compiled once for all the classes that its tests use."""

from pathlib import Path

import ipu_emulator as ipu
from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.cache import compile_vertices
from ipu_emulator.graph import Codelets

HERE = Path(__file__).parent


def precompile(file, names, mode=None):
    compile_vertices([Codelets.of(HERE / file)], names, mode or Mode())
    return HERE / file


def small_graph(**target):
    graph = ipu.Graph(ipu.Target(**{"tiles_per_ipu": 4, **target}))
    graph.add_codelets(HERE / "graphs.cpp", vertices=["Axpy<float>", "Sum", "RowSums", "Peek"])
    return graph


def variable(graph, name, shape, tiles=0, values=None):
    """A mapped float variable with host handles of its own name."""
    tensor = graph.add_variable("float", shape, name)
    graph.set_tile_mapping(tensor, tiles)
    graph.create_host_write(name, tensor)
    graph.create_host_read(name, tensor)
    if values is not None:
        graph.set_initial_value(tensor, values)
    return tensor
