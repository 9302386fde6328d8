"""Correct codelets, some of them odd, run with every check on and give the right answers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ipu_emulator import GraphError, describe_vertex, run_vertex
from tests.emulator.support import precompile

SCALE = "demo::Scale<half,demo::Op::MULTIPLY,true,2>"


@pytest.fixture(scope="module")
def source():
    plain = "Scalars Jagged State FirstTime Peel Neighbours Lanes Library Tail Print"
    return precompile("api.cpp", [SCALE, *plain.split()])


def test_fields_come_from_the_compiled_class(source):
    kind = describe_vertex(source, SCALE)
    assert kind.multi
    assert [(f.name, f.direction, f.rank, f.type, f.layout) for f in kind.fields.values()] == [
        ("x", "input", 1, "half", "SHORT_SPAN"),
        ("y", "output", 1, "half", "ONE_PTR"),
        ("operand", "state", 0, "half", ""),
    ]
    assert [kind.fields[name].alignment for name in "xy"] == [8, 4]


@pytest.mark.parametrize("shape", [(0,), (1,), (37,), (5, 3)])
def test_templates_and_inheritance(source, shape):
    x = np.random.default_rng(0).normal(size=shape).astype("f2").T
    y = np.full(x.shape, 9.0)
    out = run_vertex(source, SCALE, {"x": x, "y": y, "operand": 0.3})
    assert list(out) == ["y"] and out["y"].dtype == np.float16
    assert_array_equal(out["y"], -(x * np.float16(0.3)))
    assert (y == 9).all()


def test_short_span_has_a_limit(source):
    x = np.zeros(2048, "f2")
    with pytest.raises(GraphError, match="at most 2047"):
        run_vertex(source, SCALE, {"x": x, "y": x, "operand": 1})


def test_scalar_edges(source):
    given = {"a": 1.5, "sum": np.empty(1, "f4"), "count": 4, "positive": False}
    out = run_vertex(source, "Scalars", given)
    assert {k: v.tolist() for k, v in out.items()} == {"sum": [3], "count": 5, "positive": True}
    with pytest.raises(GraphError, match="'a' takes one element"):
        run_vertex(source, "Scalars", {**given, "a": [1, 2]})


@pytest.mark.parametrize("rows", [[[1, 2, 3], [], [4]], [], np.ones((1500, 2), int)])
def test_two_dimensional_edges(source, rows):
    given = {"rows": rows, "doubled": rows, "sums": np.empty(len(rows), "i4")}
    out = run_vertex(source, "Jagged", given)
    assert out["sums"].tolist() == [sum(row) for row in rows]
    assert [row.tolist() for row in out["doubled"]] == [[2 * v for v in row] for row in rows]


def test_plain_state(source):
    given = {"weights": [1, 2, 3], "picks": [2, 0], "offsets": [0.5, 0.25], "op": 1, "flag": True}
    assert run_vertex(source, "State", {**given, "y": [0, 0]})["y"].tolist() == [1103.5, 1101.25]


def test_a_conditional_first_write_is_no_false_alarm(source):
    assert run_vertex(source, "FirstTime", {"x": [1, 2, 3], "total": 0})["total"] == 6


def test_alignment_found_at_run_time(source):
    assert run_vertex(source, "Peel", {"y": [0] * 6})["y"].tolist() == [1] * 6


def test_reading_beside_a_written_half_is_no_race(source):
    out = run_vertex(source, "Neighbours", {"pairs": [1, 2], "y": [0] * 6})
    assert out["pairs"].tolist() == [7.5, 2] and out["y"].tolist() == [2] * 6


def test_vector_types_and_intrinsics(source):
    x = np.array([-300, -2, 0.5, 3, 0, 1, -1, 4], "f2")
    out = run_vertex(source, "Lanes", {"x": x, "y": x, "signs": x})
    assert out["y"].tolist() == [65504, 4, 1, 9, 1, 1, 1, 16]
    assert_array_equal(out["signs"], -1 * (x < 0))


def test_a_partly_filled_buffer_may_be_loaded_as_a_vector(source):
    assert run_vertex(source, "Tail", {"x": [1, 2, 3], "last": 0})["last"] == 6


def test_the_standard_library_and_fresh_statics(source):
    for _ in range(2):
        out = run_vertex(source, "Library", {"x": [8, 1, 3], "exponents": [0] * 3, "y": 0})
        assert out["exponents"].tolist() == [1, 2, 4]
        assert out["y"] == 2.5 + 6 + 0 + 1 + 1


def test_printf_reaches_python(source, capsys):
    assert run_vertex(source, "Print", {"x": 2.5}) == {}
    assert capsys.readouterr().out == "worker 0 has 2.5\nworker 5 has 2.5\n"
