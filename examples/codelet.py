"""Run a codelet alone, see a race reported, then spread it over an IPU and profile it.

Usage: python examples/codelet.py [TILE_MAP.png]
"""

import sys
from pathlib import Path

import numpy as np

import ipu_emulator as ipu

source = Path(__file__).with_suffix(".cpp")

x = np.array([1, 2, 3, 40_000], np.float16)
fields = {"x": x, "factor": 2.0, "y": np.empty_like(x)}
print("half saturates:", ipu.run_vertex(source, "Scale<half>", fields)["y"].tolist())

try:
    ipu.run_vertex(source, "Scale<half,1>", fields)
except ipu.CodeletError as error:
    print(error)

graph = ipu.Graph(ipu.Target(num_ipus=1))
graph.add_codelets(source)
tiles = np.arange(1000)
a = graph.add_variable("half", (1000, 64), "a")
b = graph.add_variable("half", (1000, 64), "b")
graph.set_tile_mapping(a, tiles)
graph.set_tile_mapping(b, tiles + 472)
step = graph.add_compute_set("scale")
edges = {"x": a.split(), "y": b.split(), "factor": 2.0}
graph.add_vertices(step, "Scale<half>", tiles, edges)
graph.create_host_write("a", a)
graph.create_host_read("a", a)

with ipu.Engine(graph, ipu.Repeat(3, ipu.Sequence(ipu.Execute(step), ipu.Copy(b, a)))) as engine:
    engine.write("a", np.ones(a.shape))
    engine.run()
    print("doubled three times:", np.unique(engine.read("a")).tolist())
    profile = engine.profile()
print(f"{profile.on_chip_bytes:,} bytes exchanged, {profile.printed_cycles} cycles (estimate)")
if len(sys.argv) > 1:
    profile.plot(sys.argv[1])
