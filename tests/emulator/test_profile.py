"""The profile's counts, against figures worked by hand and a count element by element."""

import json

import numpy as np
import pytest

import ipu_emulator as ipu
from bench import cycles
from ipu_emulator.profiling.steps import COMPUTE_SET_CYCLES, about
from tests.emulator.support import small_graph, variable


def broadcast():
    """100 floats on tile 0 of two IPUs of four tiles, summed on tiles 0, 1, 1, 4 and 5."""
    graph = small_graph(num_ipus=2)
    x, totals = variable(graph, "x", 100), variable(graph, "totals", 5, [0, 1, 1, 4, 4])
    step = graph.add_compute_set("sum")
    fields = {"x": x, "total": totals.split()}
    graph.add_vertices(step, "Sum", [0, 1, 1, 4, 5], fields, cycles=[10, 60, 60, 20, 30])
    return graph, ipu.Repeat(3, ipu.Execute(step))


def test_figures_worked_by_hand():
    profile = ipu.profile(*broadcast())
    assert profile.inter_ipu_bytes == 3 * 400
    assert profile.on_chip_bytes == 3 * (400 + 400 + 4)
    assert profile.memory["variables"].tolist() == [404, 8, 0, 0, 8, 0, 0, 0]
    assert profile.memory["exchange_buffers"].tolist() == [0, 400, 0, 0, 400, 404, 0, 0]
    assert profile.tile_cycles.tolist() == [30, 180, 0, 0, 60, 90, 0, 0]
    assert profile.balance == 120 / (60 * 8)
    assert profile.estimated_cycles == 3 * ((190 + 100 + 60) + 60 + (190 + 1))


@pytest.mark.parametrize("seed", range(5))
def test_exchange_matches_a_count_by_element(seed):
    rng = np.random.default_rng(seed)
    graph = small_graph(num_ipus=3)
    home, goal = rng.integers(12, size=(2, 40))
    x, y = variable(graph, "x", 40, home), variable(graph, "y", 40, goal)
    tiles, (begins, ends) = rng.integers(12, size=9), np.sort(rng.integers(41, size=(2, 9)), axis=0)
    step = graph.add_compute_set()
    totals = variable(graph, "totals", 9, tiles).split()
    graph.add_vertices(step, "Sum", tiles, {"x": x.regions(begins, ends), "total": totals})
    copy = ipu.Copy(x[:20].broadcast_to((2, 20)), y)
    fetched = {(e, t) for t, a, b in zip(tiles, begins, ends) for e in range(a, b)}
    copied = [(k % 20, goal[k]) for k in range(40)]
    steps = ipu.profile(graph, ipu.Sequence(ipu.Execute(step), copy)).steps
    for counted, moves in zip(steps, (fetched, copied)):
        far = len({(e, t // 4) for e, t in moves if home[e] // 4 != t // 4})
        assert counted.inter_ipu_bytes == 4 * far
        assert counted.on_chip_bytes == 4 * (sum(home[e] != t for e, t in moves) - far)


def test_json_repeats_exactly_and_the_picture_is_saved(tmp_path):
    profile = ipu.Engine(*broadcast()).profile()
    assert profile.to_json(tmp_path / "p.json") == ipu.profile(*broadcast()).to_json()
    saved = json.loads((tmp_path / "p.json").read_text())
    assert (saved["version"], saved["where"], saved["steps"][0]["name"]) == (1, "emulator", "sum")
    profile.plot(tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.iterdir())) == 2


def test_estimates_are_near_the_published_counts():
    """The rotation ran as assembly, which its authors found to be 30% faster than their C++."""
    for case in cycles.HARDWARE:
        expected = case.cycles * (1.3 if case.vertex == "Rotation" else 1)
        assert cycles.estimate(case) == pytest.approx(expected, rel=0.05)


COUNTED = """
#include <poplar/Vertex.hpp>
#include <print.h>
struct Spin : poplar::Vertex {
  poplar::Input<int> turns;
  poplar::InOut<float> x;
  bool compute() {
    float value = *x;
    for (int k = 0; k < *turns; ++k)
      value = 1 / (value + 1);
    *x = value;
    printf("spun");
#ifdef __IPU__
    asm volatile("f32v2add $a0:1, $a0:1, $a2:3");
#endif
    return *turns >= 0;
  }
};
"""


@pytest.fixture(scope="module")
def spin(tmp_path_factory):
    """Two vertices on one tile, one on another, and one with an estimate of its own on a third."""
    path = tmp_path_factory.mktemp("counted") / "spin.cpp"
    path.write_text(COUNTED)
    graph, tiles = ipu.Graph(ipu.Target(tiles_per_ipu=4)), [0, 0, 1, 2]
    graph.add_codelets(path)
    turns, x = graph.add_variable("int", 4), graph.add_variable("float", 4)
    for handle, tensor in (("turns", turns), ("x", x)):
        graph.set_tile_mapping(tensor, tiles)
        graph.create_host_write(handle, tensor)
    graph.create_host_read("x", x)
    step = graph.add_compute_set("spin")
    graph.add_vertices(step, "Spin", tiles, {"turns": turns.split(), "x": x.split()}, [0, 0, 0, 7])
    return graph, ipu.Repeat(10**9, ipu.Execute(step))


def test_counts_follow_the_engines_values_and_leave_them_alone(spin, capsys):
    with ipu.Engine(*spin) as engine:
        engine.write("x", np.ones(4))
        found = []
        for turns in (100, 200):
            engine.write("turns", [turns, 1, turns, turns])
            found.append(engine.profile().tile_cycles // 10**9)
        assert engine.read("x").tolist() == [1] * 4 and not capsys.readouterr().out
        assert engine.profile(count=False).tile_cycles.tolist() == [0, 0, 7 * 10**9, 0]
    # A turn is an addition and a division, 4 slots. Two vertices on a tile run side by side.
    assert (found[1] - found[0]).tolist() == [100 * 4 * 6, 100 * 4 * 6, 0, 0]
    assert found[0][1] > COMPUTE_SET_CYCLES + 100 * 4 * 6 and found[0][2] == 7


def test_a_run_that_cannot_be_counted_is_named(spin):
    with ipu.Engine(*spin) as engine, pytest.warns(UserWarning, match="'spin'.*returned false"):
        engine.write("turns", [-1] * 4)
        assert engine.profile().steps[0].operations is None


def test_an_estimate_is_printed_to_two_digits():
    assert [about(n) for n in (0, 7, 449, 630_622)] == ["0", "7", "450", "630,000"]
