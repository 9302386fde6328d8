"""Streams, branches, loops that depend on data, and vertices that work in place."""

import json

import numpy as np
import pytest

import ipu_emulator as ipu
from ipu_emulator import sdk
from tests.emulator.support import HERE, small_graph, variable
from tests.emulator.test_graphs import mixed_graph


def summing():
    """Each pass takes six values, transposed, and returns the sum of the first row."""
    graph = small_graph()
    x, total = variable(graph, "x", (2, 3)), variable(graph, "total", ())
    step = graph.add_compute_set()
    graph.add_vertex(step, "Sum", 1, {"x": x[0], "total": total})
    inward = graph.add_host_to_device_fifo("in", "float", 6)
    outward = graph.add_device_to_host_fifo("out", "float", 1)
    one = ipu.Sequence(ipu.Copy(inward, x.transpose()), ipu.Execute(step), ipu.Copy(total, outward))
    return graph, [ipu.Repeat(3, one)]


@pytest.mark.parametrize("serial", [False, True])
def test_an_array_is_a_ring_that_carries_on_between_runs(serial):
    graph, programs = ipu.deserialize(ipu.serialize(*summing())) if serial else summing()
    values, seen = np.arange(12, dtype="f4"), []
    with ipu.Engine(graph, programs) as engine:
        engine.connect_stream("in", values)
        engine.connect_stream("out", seen.append)
        engine.run()
        values += 1
        ring = np.zeros(2, "f4")
        engine.connect_stream("out", ring)
        engine.run()
        assert [step.runs for step in engine.profile().steps] == [3]
    assert seen == [6, 24, 6] and ring.tolist() == [27, 9]


def test_misuse_of_a_stream_is_named_and_the_engine_survives():
    graph, programs = summing()
    engine = ipu.Engine(graph, programs)
    engine.connect_stream("out", total := np.zeros(1, "f4"))
    with pytest.raises(ipu.GraphError, match="'in' is not connected"):
        engine.run()
    for end, message in [(np.zeros(7, "f4"), "multiple of 6"), (np.zeros(6), "array of float32")]:
        with pytest.raises(ipu.GraphError, match=message):
            engine.connect_stream("in", end)
    for function, message in [(lambda: [1], "shape"), (engine.run, "cannot run an engine")]:
        engine.connect_stream("in", function)
        with pytest.raises(ipu.GraphError, match=message):
            engine.run()
    engine.connect_stream("in", lambda: np.ones(6))
    engine.run()
    assert total == 3
    with pytest.raises(ipu.GraphError, match="needs a device-to-host stream"):
        ipu.Copy(graph.host_reads["x"], graph.streams["in"])
    with pytest.raises(sdk.Unsupported, match="only on the emulator"):
        sdk.Engine(graph, programs, "ipumodel")


@pytest.mark.parametrize("serial", [False, True])
def test_branches_and_loops_follow_the_data(serial):
    graph = small_graph()
    key = graph.add_variable("short", 1, "key")
    marks = graph.add_constant(np.int32([10, 20, 30]))
    for tensor in (key, marks):
        graph.set_tile_mapping(tensor, 2)
    keys = graph.add_host_to_device_fifo("keys", "short", 1)
    out = graph.add_device_to_host_fifo("out", "int", 1)
    a, b, other = (ipu.Copy(mark, out) for mark in marks)
    built = (
        graph,
        ipu.RepeatWhile(ipu.Copy(keys, key), key, ipu.Switch(key, {-2: a, 256: b}, other)),
    )
    seen = []
    with ipu.Engine(*(ipu.deserialize(ipu.serialize(*built)) if serial else built)) as engine:
        engine.connect_stream("keys", np.int16([256, -2, 7, -2, 0, 256]))
        engine.connect_stream("out", seen.append)
        engine.run()
    assert seen == [20, 10, 30, 10]


def test_a_loop_on_an_unwritten_flag_is_a_fault_and_not_a_hang():
    graph = small_graph()
    flag = graph.add_variable("bool", ())
    graph.set_tile_mapping(flag, 0)
    with pytest.raises(ipu.CodeletError, match="nothing has written") as caught:
        ipu.Engine(graph, ipu.RepeatWhile(ipu.Sequence(), flag, ipu.Sequence())).run()
    assert caught.value.check == "unwritten-read"


@pytest.mark.parametrize(
    ("name", "tile", "fault"),
    [("Peek", 0, None), ("Sum", 0, "after an Output .* replaced it"), ("Peek", 1, "another edge")],
)
def test_in_place_is_allowed_only_where_the_result_is_certain(name, tile, fault):
    graph = small_graph()
    a, step = variable(graph, "a", 2, values=[3, 4]), graph.add_compute_set()
    output = {"Peek": {"y": a[0], "index": 0}, "Sum": {"total": a[0]}}[name]
    graph.add_vertex(step, name, 0, {"x": a[:1], **output})
    if tile:
        graph.add_vertex(step, name, tile, {"x": a[:1], "y": a[1], "index": 0})
    with pytest.raises(ipu.GraphError, match="another edge"):
        ipu.Engine(graph, ipu.Execute(step))
    ipu.Engine(graph, ipu.Execute(step), allow=["conflict"]).run()
    if fault is None:
        ipu.Engine(graph, ipu.Execute(step), allow=["in-place"]).run()
        return
    with pytest.raises(ipu.CodeletError, match=fault) as caught:
        ipu.Engine(graph, ipu.Execute(step), allow=["in-place"]).run()
    assert caught.value.check == "conflict"


def test_the_first_releases_graph_and_profile_still_hold(monkeypatch):
    monkeypatch.chdir(HERE)
    graph, programs = ipu.deserialize((HERE / "version1.graph").read_text())
    stored = json.loads((HERE / "version1.profile.json").read_text())
    assert ipu.profile(graph, programs[0], count=False).to_dict() == stored
    totals = []
    for engine in (ipu.Engine(graph, programs), ipu.Engine(*mixed_graph())):
        engine.run(0)
        engine.run(1)
        totals.append([engine.read(name).tolist() for name in ("y", "sums", "totals")])
    assert totals[0] == totals[1]
