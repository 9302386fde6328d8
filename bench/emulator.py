"""What the emulator costs: a LIF layer against one plain C++ loop, and the time to compile.

Run as ``python -m bench.emulator``. Each is the least processor time of several interleaved runs.
The results are compared with the plain loop's before anything is timed.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import numpy as np

import ipu_emulator as ipu
from ipu_emulator.compiler import toolchain
from ipu_emulator.execution import worker
from ipu_emulator.host.prefix import prefix

STEPS, BATCH, NEURONS, BETA = 25, 128, 1000, 0.9

PLAIN = """
extern "C" void lif(const float *__restrict x, float *__restrict v, float *__restrict spikes,
                    long steps, long size, float beta) {
  for (long t = 0; t < steps; ++t, x += size, spikes += size)
    for (long i = 0; i < size; ++i) {
      const float h = beta * v[i] + x[i] - (v[i] > 1 ? 1.0f : 0.0f);
      v[i] = h;
      spikes[i] = h > 1 ? 1.0f : 0.0f;
    }
}
"""
CODELET = """
#include <poplar/Vertex.hpp>
using namespace poplar;
struct Lif : MultiVertex {
  Input<Vector<float>> x;
  InOut<Vector<float>> v;
  Output<Vector<float>> spikes;
  const float beta;
  void compute(unsigned worker) {
    // Workers take whole groups of 8 neurons, and any steps that the edges hold.
    const unsigned size = v.size(), share = (size + 8 * numWorkers() - 1) / (8 * numWorkers()) * 8;
    const unsigned begin = std::min(size, worker * share), count = std::min(size - begin, share);
    const float decay = beta;
    float *__restrict state = &v[begin];
    for (unsigned row = 0; row < x.size(); row += size) {
      const float *__restrict in = &x[row + begin];
      float *__restrict out = &spikes[row + begin];
      for (unsigned i = 0; i < count; ++i) {
        const float before = state[i], h = decay * before + in[i] - (before > 1 ? 1.0f : 0.0f);
        state[i] = h;
        out[i] = h > 1 ? 1.0f : 0.0f;
      }
    }
  }
};
"""
FIRST_CALL = """
import os, sys, time, ipu_emulator
start, used = time.perf_counter(), sum(os.times()[:4])
ipu_emulator.run_vertex(sys.argv[1], "Lif", {"x": [2], "v": [0], "spikes": [0], "beta": 1})
print(time.perf_counter() - start, sum(os.times()[:4]) - used)
"""


def layer(source: Path, by_step: bool) -> tuple[ipu.Graph, ipu.Program]:
    """The layer on all 1,472 tiles: a compute set a step, or one for the whole sequence."""
    graph, size = ipu.Graph(), BATCH * NEURONS
    graph.add_codelets(source)
    tiles = np.arange(graph.target.num_tiles)
    cuts = np.append(tiles, len(tiles)) * size // len(tiles)
    v = graph.add_variable("float", size, "v")
    graph.set_tile_mapping(v.split(cuts), tiles)
    graph.set_initial_value(v, 0)
    x, spikes = (graph.add_variable("float", STEPS * size, name) for name in ("x", "spikes"))
    if by_step:
        parts = [t * size + cuts for t in range(STEPS)]
        host = [x, spikes]
    else:
        parts = [cuts * STEPS]
        blocks = list(zip(parts[0], parts[0][1:]))
        host = [ipu.concat([t[a:b].reshape(STEPS, -1) for a, b in blocks], 1) for t in (x, spikes)]
    graph.create_host_write("x", host[0])
    graph.create_host_read("spikes", host[1])
    program = ipu.Sequence()
    for part in parts:
        edges = {"x": x.split(part), "spikes": spikes.split(part)}
        for regions in edges.values():
            graph.set_tile_mapping(regions, tiles)
        step = graph.add_compute_set()
        graph.add_vertices(step, "Lif", tiles, {**edges, "v": v.split(cuts), "beta": BETA})
        program.add(ipu.Execute(step))
    return graph, program


def plain_loop(folder: Path, x: np.ndarray) -> tuple[Callable[[], None], np.ndarray]:
    (folder / "plain.cpp").write_text(PLAIN)
    lif = ctypes.CDLL(str(toolchain.shared_library(folder / "plain.cpp", ["-O3"], folder))).lif
    lif.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_long, ctypes.c_long, ctypes.c_float]
    v, spikes = np.zeros_like(x[0]), np.empty_like(x)
    return lambda: lif(*(a.ctypes.data for a in (x, v, spikes)), STEPS, len(v), BETA), spikes


def worker_time() -> float:
    """The processor seconds of the worker process, which Linux adds up when it next waits."""
    time.sleep(0.005)
    statistics = Path(f"/proc/{worker._pool.worker.process.pid}/schedstat").read_text()
    return int(statistics.split()[0]) / 1e9


def least_times(calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    times = dict.fromkeys(calls, float("inf"))
    for _ in range(repeats):
        for name, call in calls.items():
            before = worker_time()
            for _ in range(2):  # the second finds its data in the processor's cache
                start = time.thread_time()
                call()
                own = time.thread_time() - start
            times[name] = min(times[name], own + (worker_time() - before) / 2)
    return times


def first_call(source: Path, cache: Path, edit: int) -> list[float]:
    """Seconds on the clock, and of processor time."""
    source.write_text(f"{CODELET}// {edit}\n")
    environment = {**os.environ, "IPU_EMULATOR_CACHE": str(cache)}
    command = [sys.executable, "-c", FIRST_CALL, str(source)]
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def rebuilds(folder: Path) -> dict[str, float]:
    """Processor seconds to build the example program. g++ alone only compiles it, with no link."""
    source, product = Path(__file__).parents[1] / "examples/host/lif.cpp", folder / "program"
    commands = {
        "g++ -c": ["g++", "-c", f"-I{prefix() / 'include'}"],
        "ipu-emulator c++": [sys.executable, "-m", "ipu_emulator", "c++", "-lpoplar", "-lpopops"],
    }
    times = dict.fromkeys(commands, float("inf"))
    for _ in range(5):
        for name, command in commands.items():
            used = sum(os.times()[:4])
            subprocess.run([*command, str(source), "-o", str(product)], check=True)
            times[name] = min(times[name], sum(os.times()[:4]) - used)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        builds = rebuilds(folder) if shutil.which("g++") else {}
        source = folder / "lif.cpp"
        empty = min(first_call(source, folder / f"cache{k}", 0) for k in range(3))
        new = min(first_call(source, folder / "cache0", k) for k in range(1, 4))
        os.environ["IPU_EMULATOR_CACHE"] = str(folder / "cache0")

        x = np.random.default_rng(0).uniform(0, 0.5, (STEPS, BATCH * NEURONS)).astype("f4")
        plain, expected = plain_loop(folder, x)
        plain()
        calls: dict[str, Callable[[], object]] = {"one plain C++ loop": plain}
        for checks in (False, True):
            for by_step in (False, True):
                engine = ipu.Engine(*layer(source, by_step), checks=checks)
                engine.write("x", x)
                engine.run()
                np.testing.assert_array_equal(engine.read("spikes").ravel(), expected.ravel())
                form = "a compute set a step" if by_step else "one compute set"
                calls[f"{'all checks' if checks else 'no checks'}, {form}"] = engine.run
        times = least_times(calls, 10)
        nothing = ipu.Engine(ipu.Graph(), ipu.Sequence())
        others = {
            "build and load that graph of 36,800 vertices": lambda: ipu.Engine(
                *layer(source, True)
            ),
            "run an empty program": nothing.run,
        }
        overheads = least_times(others, 10)

    print(f"LIF, {BATCH} x {NEURONS:,} neurons, {STEPS} steps, fp32, on 1,472 emulated tiles")
    for label, seconds in times.items():
        print(f"  {label:46}{seconds * 1e3:9.2f} ms {seconds / times['one plain C++ loop']:6.1f}x")
    for label, seconds in overheads.items():
        print(f"  {label:46}{seconds * 1e3:9.2f} ms")
    for label, (clock, used) in (("A new codelet", new), ("From an empty cache", empty)):
        print(f"{label}: the first call takes {clock:.2f} s ({used:.2f} s of processor time)")
    for label, used in builds.items():
        print(f"A small program, by {label:18}{used:6.2f} s {used / builds['g++ -c']:6.2f}x")


if __name__ == "__main__":
    main()
