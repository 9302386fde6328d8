"""A single sparse vertex passes if it is right, and each planted mistake is named."""

from pathlib import Path

import pytest

import snnref
from ipu_impl import vertex_backend
from snnref.sparse import SparseCheckFailed
from tests.ipu_impl.test_vertex import roles

SOURCE = Path(__file__).with_name("sparse_vertices.cpp")
JOBS = {
    "Choose": (roles("v=v upper=threshold lower=level list=indices ends=counts first=first"), {}),
    "Sort": (
        roles("v=v fired=indices near=near_indices numFired=count numNear=near_count"),
        {"threshold": 1, "level": 0.9, "capacity": lambda neurons: neurons},
    ),
    "SortBatch": (
        {
            **roles("v=v batch=batch"),
            "lists": ("indices", "near_indices"),
            "lengths": ("count", "near_count"),
        },
        {"threshold": 1, "level": 0.5, "capacity": lambda neurons: neurons},
    ),
    "Share": (
        roles("fired=spikes parts=part_indices lengths=part_counts pitch=part_capacity"),
        {"parts": 6},
    ),
    "Merge": (roles("parts=part_indices lengths=part_counts list=indices length=count"), {}),
    "Step<{type}>": (
        roles("rows=weights.T decay=beta list=indices ends=counts v=v drive=x"),
        {"threshold": 1, "gain": lambda beta: 1 - beta},
    ),
    "Back": (
        roles(
            "weights=weights delta=d_x lists=indices spikes=count listed=listed slots=grad_slots "
            "sums=+grad_weights neurons=neurons inputs=inputs capacity=capacity"
        ),
        {},
    ),
    "Surrogate": (
        {
            **roles("v=v arriving=d_slots list=indices end=listed gradient=+grad_v"),
            **roles("threshold=threshold slope=slope first=first"),
            "last": lambda first, neurons: first + neurons,
        },
        {},
    ),
}


def check(vertex, fault=0, changes=(), **settings):
    fields, usual = JOBS[vertex]
    kernel = vertex_backend(SOURCE, vertex, {**fields, "fault": fault, **dict(changes)})
    return snnref.check_sparse_kernel(kernel, "finkbeiner.lif", **{**usual, **settings})


@pytest.mark.parametrize(
    ("vertex", "numerics", "outputs"),
    [
        ("Choose", None, {"indices"}),
        ("Sort", None, {"indices"}),
        ("SortBatch", None, {"indices"}),
        ("Share", None, {"indices"}),
        ("Merge", None, {"indices"}),
        ("Step<{type}>", "fp32", {"x", "v"}),
        ("Step<{type}>", "fp16", {"x", "v"}),
        ("Step<{type}>", "ipu-fp16-stochastic", {"x", "v"}),
        ("Back", None, {"grad_slots", "grad_weights"}),
        ("Surrogate", None, {"grad_v"}),
    ],
)
def test_a_right_vertex_passes(vertex, numerics, outputs):
    assert set(check(vertex, numerics=numerics, examples=20).outputs) == outputs


@pytest.mark.parametrize(
    ("vertex", "fault", "words"),
    [
        ("Choose", 1, "(?s)was not fired.*would pass with tie='ge'"),
        ("Choose", 2, "indices: at sample"),
        ("Choose", 3, "are listed, with room for"),
        ("Choose", 4, "(?s)lower index was dropped.*would pass with survivors='any'"),
        ("Choose", 5, r"out of range \(less first"),
        ("Choose", 6, "not above the second threshold"),
        ("Choose", 7, "65535 is out of range"),
        ("Sort", 1, "listed twice"),
        ("Sort", 2, "out of range"),
        ("SortBatch", 1, "indices: at sample"),
        ("SortBatch", 2, "at sample"),
        ("Share", 1, "listed twice"),
        ("Merge", 1, "indices|counts"),
        ("Step<{type}>", 1, "x: at sample"),
        ("Step<{type}>", 2, "'long lists'.*x: at sample"),
        ("Step<{type}>", 3, "x: at sample"),
        ("Step<{type}>", 4, "(?s)v: at sample.*would pass with tie='ge'"),
        ("Step<{type}>", 5, "v: at sample"),
        ("Back", 1, r"grad_slots: at sample \d, slot"),
        ("Back", 2, r"grad_weights: at neuron \d, input"),
        ("Back", 3, "grad_weights"),
        ("Back", 4, "grad_slots: .* is nan"),
        ("Surrogate", 1, "grad_v: at sample"),
        ("Surrogate", 2, "grad_v: at sample"),
    ],
)
def test_a_mistake_is_named(vertex, fault, words):
    with pytest.raises(SparseCheckFailed, match=words):
        check(vertex, fault)


def test_a_declared_freedom_is_allowed():
    assert check("Choose", 4, survivors="any")
    with pytest.raises(SparseCheckFailed, match="would pass with numerics='fp16,accumulator=fp16"):
        check("Step<{type}>", 3, numerics="fp16")
    assert check("Step<{type}>", 3, numerics="ipu-fp16,accumulator=fp16")


def test_counts_may_be_named_one_by_one():
    assert check("Choose", 0, {"ends": ("count", "listed")})
    with pytest.raises(SparseCheckFailed):
        check("Choose", 0, {"ends": ("listed", "count")})


def test_cases_are_made_to_fit():
    seen = []

    def last(first, neurons, capacity):
        seen.append((neurons % 8, capacity))
        return first + neurons

    check("Surrogate", 0, {"last": last}, multiple_of={"neurons": 8}, capacity=20)
    assert set(seen) == {(0, 20)}


def test_an_output_that_the_host_must_clear_needs_allow():
    fields = roles("list=indices length=count dense=spikes")
    with pytest.raises(SparseCheckFailed, match="leaves Output dense"):
        snnref.check_sparse_kernel(vertex_backend(SOURCE, "Scatter", fields))
    kernel = vertex_backend(SOURCE, "Scatter", fields, allow=["unwritten-output"])
    assert snnref.check_sparse_kernel(kernel)
    with pytest.raises(snnref.UsageError, match="use snnref.check_sparse_kernel"):
        snnref.check(kernel)
    with pytest.raises(snnref.UsageError, match="not the name of a check"):
        vertex_backend(SOURCE, "Scatter", fields, allow=["unwriten"])


@pytest.mark.parametrize(
    ("vertex", "changes", "settings", "words"),
    [
        ("Back", {"delta": "dx"}, {}, "did you mean 'd_x'"),
        ("Back", {"delta": "v"}, {}, "needs fields for indices, weights, d_x"),
        ("Back", {"slots": "+grad_slots"}, {}, "must be InOut"),
        ("Back", {"delta": "x"}, {}, "input for 'x', which is a result"),
        ("Back", {"inputs": lambda width: width}, {}, "argument of a function 'width'"),
        ("Back", {}, {"capacty": 2}, "did you mean 'capacity'"),
        ("Back", {}, {"neurons": 0}, "neurons is a whole number"),
        ("Back", {}, {"numerics": "fp16"}, "computes in fp32"),
        ("Choose", {"lower": "beta"}, {}, "pass level="),
        ("Choose", {"upper": "beta"}, {}, "pass threshold="),
        ("Choose", {"v": ("indices", "near_indices")}, {}, "a tuple names an output's lists"),
        ("Choose", {"ends": ("count", "indices")}, {}, "a tuple names an output's lists"),
        ("Choose", {"ends": ("count", "count")}, {}, "gives 'count' twice"),
        ("Step<{type}>", {"decay": "bias"}, {}, "pass beta="),
    ],
)
def test_a_bad_map_or_setting_is_refused(vertex, changes, settings, words):
    with pytest.raises(snnref.UsageError, match=words):
        check(vertex, 0, changes, **settings)
