"""The bridge against the emulator. Tests that take `place` also run on a real SDK."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ipu_emulator as ipu
from ipu_emulator import sdk
from ipu_emulator.graph.target import DTYPES

VERTICES = Path(__file__).with_name("vertices.cpp")
CLASSES = ["Everything<float>", "Everything<half>", "Narrow"]


def new_graph(target=None, source=VERTICES):
    graph = ipu.Graph(target)
    graph.add_codelets(source, ["-DOFFSET=3"], CLASSES)
    return graph


def mapped(graph, dtype, shape, name):
    tensor = graph.add_variable(dtype, shape, name)
    graph.map_linearly(tensor, grain=4)
    return tensor


def every_record(target=None, source=VERTICES):
    """A graph with every view, field, element type and program of the serial form."""
    graph, step = new_graph(target, source), ipu.Sequence()
    tiles = [0, graph.target.num_tiles - 1]
    for dtype in ("float", "half"):
        x = mapped(graph, dtype, (2, 3, 4), f"x of {dtype} 100%")
        total = graph.add_variable(dtype, (2, 4), "total")
        graph.set_tile_mapping(total, tiles)
        graph.set_initial_value(total, 1)
        graph.set_initial_value(total[1, :2], [2, 3])
        table = graph.add_constant(np.arange(6).reshape(2, 3), "table", dtype)
        graph.set_tile_mapping(table, tiles[::-1])
        fields = {
            "one": x[:, 1, 2].split(),
            "row": ipu.concat([x[:, 0, ::2], table[:, :1].broadcast_to((2, 2))], 1).split(),
            "nothing": x.flatten()[:0],
            "rows": x.transpose(2, 0, 1).regions([0, 5, 9], [5, 7, 13]).grouped([1, 2]),
            "singles": table.regions(np.arange(6), np.arange(1, 7)).grouped([3, 3]),
            "total": total.split(),
            "bias": [0.5, -1.5],
            "sign": [1, -1],
            "twice": [False, True],
            "pair": [[40000, 39999], [2, 7]],
            "weights": [[1, 2, 3], [-1, 0, 2]],
        }
        compute_set = graph.add_compute_set(f"all of {dtype}")
        graph.add_vertices(compute_set, f"Everything<{dtype}>", tiles, fields, cycles=[10, 700])
        step.add(ipu.Execute(compute_set))
        graph.create_host_write(f"x {dtype}", x.transpose(1, 2, 0))
        graph.create_host_read(f"total {dtype}", total.transpose())
    copies = ipu.Sequence()
    for name, dtype in DTYPES.items():
        constant = graph.add_constant(np.array([-3, 0, 100]).astype(dtype), name, name)
        graph.set_tile_mapping(constant, tiles[1])
        copy = mapped(graph, name, (2, 3), name)
        graph.set_initial_value(copy[1], np.array([7, -1, 0]).astype(dtype))
        copies.add(ipu.Copy(constant, copy[0]))
        graph.create_host_read(name, copy)
    graph.create_host_write("empty", x[:0])
    graph.create_host_read("empty", x[:0])
    return graph, [ipu.Sequence(copies, ipu.Repeat(2, step)), step]


def exercise(engine):
    with engine:
        for handle, tensor in engine.graph.host_writes.items():
            engine.write(handle, np.arange(tensor.size) % 5 - 2)
        engine.run()
        engine.run(1)
        return {handle: engine.read(handle) for handle in engine.graph.host_reads}


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        assert found[name].tobytes() == array.tobytes(), name


def recording(folder):
    return ipu.deserialize((folder / "recording").read_text())


def placement(graph):
    parts = [part for step in graph.compute_sets for part in step.vertices]
    return [(p.name, *pair) for p in parts for pair in zip(p.tiles.tolist(), p.cycles.tolist())]


def narrowing(count=64):
    graph = new_graph()
    x, y = graph.add_variable("float", count, "x"), graph.add_variable("half", count, "y")
    for tensor in (x, y):
        graph.set_tile_mapping(tensor, 5)
    step = graph.add_compute_set()
    graph.add_vertex(step, "Narrow", 5, {"x": x, "y": y}, cycles=count)
    graph.create_host_write("x", x)
    graph.create_host_read("y", y)
    return graph, ipu.Execute(step)


def narrow(engine, x):
    engine.write("x", np.broadcast_to(x, 64))
    engine.run()
    return engine.read("y")


def test_every_record_gives_the_emulators_results(place):
    graph, programs = every_record()
    expected = exercise(ipu.Engine(graph, programs))
    assert len(np.unique(expected["total half"])) > 4
    assert_identical(exercise(sdk.Engine(graph, programs, place)), expected)


def test_sixteen_ipus_keep_their_tiles_estimates_and_exchange(double, tmp_path):
    graph, programs = every_record(ipu.Target(num_ipus=16, tiles_per_ipu=4))
    found = exercise(sdk.Engine(graph, programs, "ipumodel"))
    assert_identical(found, exercise(ipu.Engine(graph, programs)))
    replayed, steps = recording(tmp_path)
    assert replayed.target == graph.target
    assert placement(replayed) == placement(graph)
    ours, theirs = ipu.profile(graph, programs[0]), ipu.profile(replayed, steps[1])
    assert theirs.inter_ipu_bytes == ours.inter_ipu_bytes > 0


def test_a_small_target_keeps_its_ipus_on_larger_hardware(double, tmp_path, monkeypatch):
    graph, programs = every_record(ipu.Target(num_ipus=3, tiles_per_ipu=2))
    with pytest.raises(sdk.Unavailable, match=r"no device of 4 IPU.*gc-monitor"):
        sdk.Engine(graph, programs, "ipu")
    monkeypatch.setenv("DOUBLE_IPUS", "4")
    sdk.Engine(graph, programs, "ipu").close()
    assert {tile for _, tile, _ in placement(recording(tmp_path)[0])} == {0, 2 * 1472 + 1}


def test_a_path_with_spaces_and_accents_reaches_poplar(double, tmp_path):
    source = tmp_path / "mes données 100%" / "vertices.cpp"
    source.parent.mkdir()
    shutil.copy(VERTICES, source)
    graph = ipu.Graph()
    graph.add_codelets(source, ["-DOFFSET=3"])
    x, y = mapped(graph, "float", 4, "x"), mapped(graph, "half", 4, "y")
    graph.add_vertex(graph.add_compute_set(), "Narrow", 0, {"x": x, "y": y})
    sdk.Engine(graph, ipu.Execute(graph.compute_sets[0]), "ipumodel").close()
    assert recording(tmp_path)[0].codelets[0].path == source


def test_flags_that_only_clang_knows_are_marked_for_popc(double, tmp_path):
    (tmp_path / "offset.h").write_text("#define OFFSET 3")
    graph, program = narrowing()
    graph.codelets.clear()
    graph.add_codelets(VERTICES, ["-I", ".", "-include", f"{tmp_path}/offset.h", "-std=c++17"])
    sdk.Engine(graph, program, "ipumodel").close()
    marked = f"-O3 -I . -X -include -X {tmp_path}/offset.h -X -std=c++17"
    assert " ".join(recording(tmp_path)[0].codelets[0].flags) == marked


def test_hardware_overflows_as_asked(hardware):
    with sdk.Engine(*narrowing(), "ipu") as engine:
        assert (narrow(engine, 1e6) == 65504).all()
    with sdk.Engine(*narrowing(), "ipu", floating_point="ipu-fp16-nan") as engine:
        assert np.isnan(narrow(engine, 1e6)).all()


def test_stochastic_rounding_follows_its_seed(hardware):
    def draw(seed):
        numerics = {"floating_point": "ipu-fp16-stochastic", "seed": seed}
        with sdk.Engine(*narrowing(), "ipu", **numerics) as engine:
            return narrow(engine, 2049).tolist()

    first = draw(1)
    assert set(first) == {2048, 2050}
    assert draw(1) == first != draw(2)


@pytest.mark.parametrize(("where", "numerics"), [("ipumodel", "ipu"), ("ipu", "ieee")])
def test_a_place_declines_numerics_that_it_lacks(where, numerics):
    with pytest.raises(sdk.Unsupported):
        sdk.Engine(*narrowing(), where, floating_point=numerics)


def test_only_shared_engines_take_turns_on_an_ipu(double):
    first, second = (sdk.Engine(*narrowing(), "ipu", shared=True) for _ in range(2))
    with first, second:
        assert [narrow(e, k)[0] for k, e in enumerate((first, second, first))] == [0, 1, 2]
        with sdk.Engine(*narrowing(), "ipu"), pytest.raises(sdk.Unavailable, match="in use"):
            narrow(first, 3)
        assert narrow(second, 4)[0] == 4


def test_static_faults_are_found_before_poplar_sees_the_graph(double, tmp_path):
    with pytest.raises(ipu.TileMemoryError):
        sdk.Engine(*narrowing(200_000), "ipumodel")
    assert not (tmp_path / "recording").exists()


def test_poplars_own_errors_arrive_as_exceptions(double):
    graph = ipu.Graph(ipu.Target(bytes_per_tile=2**24))
    graph.set_tile_mapping(graph.add_variable("float", 200_000), 0)
    with pytest.raises(ipu.TileMemoryError, match="^Poplar"):
        sdk.Engine(graph, ipu.Sequence(), "ipumodel")
    with pytest.raises(ipu.CodeletError, match="number of workers"):
        sdk.Engine(ipu.Graph(ipu.Target(workers=4)), ipu.Sequence(), "ipumodel")


def test_bad_use_is_an_error_and_python_survives_a_crash(double):
    graph, program = narrowing()
    faulty = graph.add_compute_set()
    x, y = graph.host_writes["x"], graph.host_reads["y"]
    graph.add_vertex(faulty, "Narrow", 5, {"x": x, "y": y[:2]})
    with sdk.Engine(graph, [program, ipu.Execute(faulty)], "ipumodel") as engine:
        for misuse in (
            lambda: engine.write("y", 1),
            lambda: engine.write("x", [1, 2]),
            lambda: engine.read("y", out=np.zeros(3)),
            lambda: engine.run(2),
        ):
            with pytest.raises(ipu.GraphError):
                misuse()
        assert np.isinf(narrow(engine, 1e6)).all()
        assert np.isinf(engine.read("y", out=np.zeros((8, 8)))).all()
        with pytest.raises(ipu.CodeletError, match="ended with status 1 during run"):
            engine.run(1)
        with pytest.raises(ipu.GraphError, match="closed"):
            engine.run()
