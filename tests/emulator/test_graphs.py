"""Whole graphs: exchange, programs, the static checks and the serial form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ipu_emulator as ipu
from tests.emulator.support import small_graph, variable

X = np.arange(24, dtype="f4").reshape(4, 6)


def mixed_graph():
    """Contiguous, scattered, misaligned, remote and shared edges, on two IPUs."""
    graph = small_graph(num_ipus=2)
    x = graph.add_constant(X, "x")
    graph.map_linearly(x, grain=4)
    y = variable(graph, "y", (4, 6), [7, 6, 5, 4], 0)
    sums, totals = variable(graph, "sums", 6, 1), variable(graph, "totals", (2, 4), 2)
    add, reduce = graph.add_compute_set("add"), graph.add_compute_set("reduce")
    cuts = [0, 5, 5, 24]
    fields = {
        "x": x.flatten().split(cuts),
        "y": y.transpose().flatten().split(cuts),
        "a": [1, 5, 2],
    }
    graph.add_vertices(add, "Axpy<float>", [0, 1, 7], fields)
    for k in range(6):
        graph.add_vertex(reduce, "Sum", k, {"x": y[:, k], "total": sums[k]})
    outputs = totals.flatten().split().grouped([4, 4])
    fields = {"rows": x, "totals": outputs, "weights": [[1] * 4, [0, 1, 2, 3]], "calls": [0, 10]}
    graph.add_vertices(reduce, "RowSums", [3, 4], fields)
    return graph, [ipu.Repeat(3, ipu.Execute(add)), ipu.Sequence(ipu.Execute(reduce))]


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("serial", [False, True])
def test_programs_run_and_keep_their_state(checks, serial):
    graph, programs = mixed_graph()
    if serial:
        graph, programs = ipu.deserialize(ipu.serialize(graph, programs))
    step = (X.ravel() * np.repeat([1, 2], [5, 19])).reshape(6, 4).T
    with ipu.Engine(graph, programs, checks=checks) as engine:
        for runs in (1, 2):
            engine.run(0)
            engine.run(1)
            assert_array_equal(engine.read("y"), 3 * runs * step)
            assert_array_equal(engine.read("sums"), 3 * runs * step.sum(0))
            rows = X.sum(1)
            assert_array_equal(engine.read("totals") - runs, [rows, 10 + rows * np.arange(4)])
    with pytest.raises(ipu.GraphError, match="closed"):
        engine.run()


def test_the_serial_form_is_stable_and_keeps_odd_names():
    graph, programs = mixed_graph()
    variable(graph, 'a "b"\n%20 é', 1)
    text = ipu.serialize(graph, programs)
    again = ipu.deserialize(text)
    assert ipu.serialize(*again) == text
    assert 'a "b"\n%20 é' in again[0].host_reads


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ipu-graph 1", "ipu-graph 2", "expected 'ipu-graph 1'"),
        ("\nprograms 2 1 3", "", "cut short"),
        ("programs 2 1 3", "programs 2 1", "ends too soon"),
        ("programs 2 1 3", "programs 2 1 -1", "not a count"),
        ("programs 2 1 3", "programs 2 1 3 3", "too many"),
        ("execute 0", "execute 9", "line"),
        ("execute 0", "launch 0", "no such record"),
    ],
)
def test_damaged_serial_forms_are_refused(old, new, message):
    text = ipu.serialize(*mixed_graph())
    assert old in text
    with pytest.raises(ipu.GraphError, match=message):
        ipu.deserialize(text.replace(old, new))


def sums(graph, *edges):
    step = graph.add_compute_set("step")
    for tile, (x, total) in enumerate(edges):
        graph.add_vertex(step, "Sum", tile, {"x": x, "total": total})
    return ipu.Execute(step)


def constant(graph):
    tensor = graph.add_constant(np.float32([1, 2]), "c")
    graph.set_tile_mapping(tensor, 0)
    return tensor


def mapped(graph, type, count):
    tensor = graph.add_variable(type, 4, "b")
    graph.set_tile_mapping(tensor[:count], 1)
    return tensor


#: A program that is faulty when its last argument is true, its check, and words of the message.
STATIC = [
    (
        lambda g, a, bad: sums(g, (a[:2], a[4]), (a[:2], a[5 - bad])),
        "conflict",
        r"a\[4\] is written twice.*total\[0\] of Sum on tile 0.*tile 1",
    ),
    (
        lambda g, a, bad: sums(g, (a[:2], a[4]), (a[2 : 4 + bad], a[5])),
        "conflict",
        r"a\[4\] is written, and read.*input x\[2\] of Sum on tile 1",
    ),
    (lambda g, a, bad: ipu.Copy(a[:3], a[3 - bad : 6 - bad]), "conflict", r"a\[2\] and also reads"),
    (
        lambda g, a, bad: ipu.Copy(a[:2], ipu.concat([a[3:4], a[4 - bad : 5 - bad]])),
        "conflict",
        "twice",
    ),
    (
        lambda g, a, bad: ipu.Copy(a[:2], a[3].broadcast_to(2) if bad else a[3:5]),
        "conflict",
        "broadcast",
    ),
    (
        lambda g, a, bad: sums(g, (a, constant(g)[1]) if bad else (constant(g), a[0])),
        "constant",
        r"c\[1\]",
    ),
    (lambda g, a, bad: ipu.Copy(*(constant(g), a[:2])[:: 1 - 2 * bad]), "constant", r"c\[0\]"),
    (lambda g, a, bad: sums(g, (mapped(g, "float", 4 - bad), a[0])), "unmapped", r"b\[3\]"),
    (lambda g, a, bad: sums(g, (mapped(g, "int" if bad else "float", 4), a[0])), "type", "to int"),
    (lambda g, a, bad: sums(g, (1.0 if bad else a[1:], a[0])), "type", "takes a tensor"),
    (lambda g, a, bad: sums(g, ([a[1:]] if bad else a[1:], a[0])), "type", "not two-dim"),
]


@pytest.mark.parametrize(("build", "check", "message"), STATIC)
def test_static_checks(build, check, message):
    clean, faulty = small_graph(), small_graph()
    ipu.Engine(clean, build(clean, variable(clean, "a", 6), False)).run()
    program = build(faulty, variable(faulty, "a", 6), True)
    with pytest.raises(ipu.GraphError, match=message) as caught:
        ipu.Engine(faulty, program)
    assert caught.value.check == check


def test_state_needs_a_value_when_nothing_checks_its_use():
    graph = small_graph()
    a, step = variable(graph, "a", 2), graph.add_compute_set()
    graph.add_vertex(step, "Peek", 0, {"x": a[:1], "y": a[1]})
    with pytest.raises(ipu.GraphError, match="'index' is given no value"):
        ipu.Engine(graph, ipu.Execute(step), checks=False)


def test_a_full_tile_is_refused_with_its_largest_tensors():
    graph = small_graph(bytes_per_tile=1000)
    variable(graph, "small", 50, 2)
    large = variable(graph, "large", 200, 2)
    ipu.Engine(graph, ipu.Sequence())
    variable(graph, "straw", 1, 2)
    with pytest.raises(ipu.TileMemoryError, match=r"tile 2 needs 1,004.*large \(800\), small") as e:
        ipu.Engine(graph, ipu.Sequence())
    assert e.value.tile == 2
    graph.set_tile_mapping(large[100:], 3)  # the later mapping wins
    assert ipu.profile(graph, ipu.Sequence()).memory_per_tile.tolist() == [0, 0, 604, 400]


def test_exchange_buffers_count_towards_a_tile():
    graph = small_graph(bytes_per_tile=1000)
    x, total = variable(graph, "x", (2, 200), [1, 2]), variable(graph, "total", ())
    with pytest.raises(ipu.TileMemoryError, match="tile 0.*exchange buffers 1,600"):
        ipu.Engine(graph, sums(graph, (x, total)))


def test_checks_poison_variables_that_have_no_value():
    graph = small_graph()
    variable(graph, "a", 3)
    assert np.isnan(ipu.Engine(graph, ipu.Sequence()).read("a")).all()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda e: e.run(2),
        lambda e: e.read("nothing"),
        lambda e: e.write("y", np.zeros(23)),
        lambda e: e.write("y", ["text"] * 24),
        lambda e: e.read("y", np.zeros(25, "f4")),
        lambda e: ipu.Engine(e.graph, mixed_graph()[1]),
        lambda e: ipu.Engine(e.graph, [], timeout=0),
    ],
)
def test_engine_misuse_is_refused(misuse):
    with pytest.raises(ipu.GraphError):
        misuse(ipu.Engine(*mixed_graph()))
