"""Every check has a faulty codelet that trips it and a clean twin that does not."""

import pickle

import numpy as np
import pytest

from ipu_emulator import CodeletError, GraphError, run_vertex
from ipu_emulator.checks import OPTIONAL
from tests.emulator.support import precompile

#: class: the check, field, index and worker that the error must name
FAULTS = {
    "ReadPast": ("out-of-bounds", "x", 12, 0),
    "WriteBefore": ("out-of-bounds", "y", -1, 0),
    "FarIndex": ("out-of-bounds", "x", 1 << 20, 0),
    "DiscardedRead": ("out-of-bounds", "x", 12, 0),
    "Memset": ("out-of-bounds", "y", 12, 0),
    "InLibrary": ("out-of-bounds", "x", 12, 0),
    "StackIndex": ("out-of-bounds", "buffer", 11, 0),
    "StackPointer": ("out-of-bounds", "buffer", 4, 0),
    "StackScalar": ("out-of-bounds", "single", 1, 0),
    "StackCopy": ("out-of-bounds", "bits", 1, 0),
    "StackStruct": ("out-of-bounds", "point", 1, 0),
    "TableIndex": ("out-of-bounds", "table", 3, 0),
    "MemberArray": ("out-of-bounds", "scratch", 2, 0),
    "FromLane": ("out-of-bounds", "y", 12, 0),
    "LaneIndex": ("out-of-bounds", "vector", 2, 0),
    "InnerIndex": ("out-of-bounds", "grid[...]", 3, 0),
    "TablePointer": ("out-of-bounds", "table", None, 0),
    "Wrapped": ("out-of-bounds", "x", -1, 0),
    "Null": ("out-of-bounds", None, None, 0),
    "WriteInput": ("write-to-input", "x", 2, 0),
    "ReadOutput": ("unwritten-read", "y", 3, 0),
    "AddToScalar": ("unwritten-read", "total", 0, 0),
    "StackUnset": ("unwritten-read", "buffer", 1, 0),
    "LocalUnset": ("unwritten-read", "zero", None, 0),
    "EarlierPass": ("unwritten-read", "zero", None, 0),
    "EarlierArray": ("unwritten-read", "zeros", 0, 0),
    "CopyUnset": ("unwritten-read", "buffer", 11, 0),
    "CopyUnsetTwice": ("unwritten-read", "second", 11, 0),
    "SkipOutput": ("unwritten-output", "y", 11, 0),
    "SkipHalf": ("unwritten-output", "y", 0, 0),
    "WriteWrite": ("race", "y", 5, 5),
    "ReadAfterWrite": ("race", "y", 1, 4),
    "WriteAfterRead": ("race", "y", 3, 3),
    "SharedWord": ("race", "y", 1, 1),
    "SharedMember": ("race", "held", 0, 1),
    "SharedStatic": ("race", "calls", None, 1),
    "Misaligned": ("misaligned", "x", 2, 0),
    "Undeclared": ("misaligned", "x", 0, 0),
    "Lucky": ("misaligned", "x", 1, 0),
    "OneLane": ("misaligned", "x", 1, 0),
    "NoValue": ("unconnected", "factor", None, 0),
    "Divide": ("crash", None, None, 0),
    "Assert": ("crash", None, None, 0),
    "Recurse": ("crash", None, None, 0),
    "NoReturn": ("crash", None, None, 0),
    "False": ("crash", None, None, 0),
    "Hang": ("hang", None, None, 0),
}
ROWS = {"Rows<1,2>": None, "Rows<0,2>": (0, 2), "Rows<2,0>": 2, "Rows<-1,0>": -1}


@pytest.fixture(scope="module")
def source():
    twins = [f"{name}<{bad}>" for name in FAULTS for bad in ("true", "false")]
    return precompile("faults.cpp", [*twins, *ROWS])


def fields(name):
    x = np.arange(12, dtype="f2" if name in ("SkipHalf", "SharedWord", "Misaligned") else "f4")
    return {"x": x, "y": np.zeros_like(x), "n": 12, **({"total": 0} if "Add" in name else {})}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_named_and_its_twin_passes(source, name):
    with pytest.raises(CodeletError) as caught:
        run_vertex(source, f"{name}<true>", fields(name), timeout=0.3)
    error = caught.value
    assert (error.check, error.field, error.index, error.worker) == FAULTS[name]
    assert (error.vertex, error.tile) == (f"{name}<true>", 0)
    assert f"{name}<true> on tile 0, worker {error.worker}" in str(error)
    if error.field:
        assert error.field + ("" if error.index is None else f"[{error.index}]") in str(error)
    lines = enumerate(source.read_text().split("\n"), 1)
    marked = [f"{source}:{number}" for number, line in lines if line.endswith(f"// {name}")]
    assert [error.location] == (marked or [None])

    clean = fields(name)
    np.testing.assert_array_equal(run_vertex(source, f"{name}<false>", clean)["y"], clean["x"])


@pytest.mark.parametrize("name", [name for name in FAULTS if FAULTS[name][0] in OPTIONAL])
def test_allow_turns_off_the_named_check_and_no_other(source, name):
    check = FAULTS[name][0]
    with pytest.raises(CodeletError) as caught:
        run_vertex(source, f"{name}<true>", fields(name), allow=set(OPTIONAL) - {check})
    assert (caught.value.check, caught.value.field) == FAULTS[name][:2]
    if check == "out-of-bounds" and name not in ("ReadPast", "WriteBefore", "Memset", "FromLane"):
        return  # these stray outside the room that is left around a field
    assert run_vertex(source, f"{name}<true>", fields(name), allow=OPTIONAL)["y"].shape == (12,)


def test_an_output_that_may_stay_unwritten_is_never_a_plausible_value(source):
    y = run_vertex(source, "SkipOutput<true>", fields(""), allow=["unwritten-output"])["y"]
    assert y[:11].tolist() == list(range(11)) and np.isnan(y[11])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allow": ["unwritten"]}, "'unwritten' is not the name of a check.*unwritten-output"),
        ({"allow": "hang"}, "'hang' cannot be turned off"),
        ({"allow": True}, "a list of the names"),
        ({"checks": {"out-of-bounds"}}, "True or False.*allow="),
        ({"checks": "race"}, "True or False"),
    ],
)
def test_checks_are_named_exactly(source, options, message):
    with pytest.raises(GraphError, match=message):
        run_vertex(source, "ReadPast<false>", fields(""), **options)


@pytest.mark.parametrize("name", ROWS)
def test_rows_are_checked_in_both_dimensions(source, name):
    given = {"rows": [[1, 2], [3, 4, 5]], "y": 0}
    if ROWS[name] is None:
        assert run_vertex(source, name, given)["y"] == 5
        return
    with pytest.raises(CodeletError, match="out-of-bounds") as caught:
        run_vertex(source, name, given)
    assert (caught.value.field, caught.value.index) == ("rows", ROWS[name])


def test_an_error_quotes_the_line_and_crosses_processes(source):
    with pytest.raises(CodeletError) as caught:
        run_vertex(source, "ReadPast<true>", fields(""))
    assert "y[i] = x[i + Bad];" in str(caught.value)
    assert vars(pickle.loads(pickle.dumps(caught.value))) == vars(caught.value)


@pytest.mark.parametrize(
    ("change", "check", "field"),
    [
        ({"x": None}, "unconnected", "x"),
        ({"n": None}, "unconnected", "n"),
        ({"z": 1}, "unknown-field", "z"),
        ({"x": np.zeros(12)}, "type", "x"),
        ({"x": np.arange(12)}, "type", "x"),
        ({"x": "text"}, "type", "x"),
        ({"n": -1}, "type", "n"),
        ({"n": 1.5}, "type", "n"),
        ({"n": [1, 2]}, "type", "n"),
        ({"x": np.zeros(200_000, "f4")}, "memory", None),
    ],
)
def test_bad_arguments(source, change, check, field):
    given = {k: v for k, v in {**fields(""), **change}.items() if v is not None}
    with pytest.raises(CodeletError) as caught:
        run_vertex(source, "ReadPast<false>", given)
    assert (caught.value.check, caught.value.field) == (check, field)
