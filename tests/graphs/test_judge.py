"""The oracle and the judge, on graphs that a separate runner ran."""

import itertools

import numpy as np
import pytest

import snnref
from tests.graphs import witness
from tests.graphs.witness import DT, KINDS, network, only, run, spikes, wired

STATES = (".spikes", ".v", ".i")
CONVENTIONS = [
    {"reset": "subtract"},
    {"reset": "subtract", "count": "multi"},
    {"reset_at": "after_input"},
    {"report": "pre"},
    {"decay": "exact"},
    {"drive": "exact"},
    {"order": "v_first"},
    {"start": "v_leak"},
    {"start": "v_reset"},
    {"delay": "input"},
    {"feedback": "zero"},
    {"b.reset": "subtract"},
]


def judged(graph, trace, numerics="fp32", dt=DT, **how):
    return snnref.judge_trace(snnref.from_nir(graph, dt, **how), trace, numerics)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_neuron(kind):
    graph, x = network(kind, KINDS[KINDS.index(kind) - 1]), spikes(25)
    wide, found = run(graph, x, np.float64), snnref.simulate(graph, x=x, dt=DT)
    assert set(found) == {*only(wide, *STATES, "output.y")} - {"x"}
    for name, array in found.items():
        np.testing.assert_allclose(array, wide[name], 1e-11, 1e-12, err_msg=name)
    trace = run(graph, x)
    assert judged(graph, wide, "fp64") and judged(graph, only(trace, *STATES))
    assert judged(graph, only(trace, "output.y"))
    assert judged(graph, trace, "fp64").verdict == "fail"


@pytest.mark.parametrize("how", CONVENTIONS, ids=str)
def test_a_convention_passes_only_if_it_is_declared(how):
    graph = network()
    trace = only(run(graph, spikes(20), **how), *STATES)
    assert judged(graph, trace, **how)
    first = judged(graph, trace).violations[0].output
    assert first.startswith("b." if "b.reset" in how else "a.")


@pytest.mark.parametrize("seed", range(8))
def test_no_false_alarm_whatever_is_recorded(seed):
    rng = np.random.default_rng(seed)
    graph = network(*rng.choice(KINDS, 2), seed)
    how = {k: v for each in rng.choice(CONVENTIONS[:-1], 2) for k, v in each.items()}
    dtype = (np.float32, np.float16)[seed % 2]
    trace = run(graph, rng.normal(0.3, 0.5, (20, 2, 4)).astype(dtype), dtype, **how)
    kept = {k: v for k, v in trace.items() if k == "x" or rng.random() < 0.3}
    numerics = "fp32" if dtype is np.float32 else "fp16"
    assert not judged(graph, kept, numerics, **how).violations


@pytest.mark.parametrize(
    ("node", "field", "recorded", "blamed"),
    [
        ("fc1", "weight", STATES, "a.i"),
        ("fc1", "weight", (".y",), "fc1.y"),
        ("loop", "bias", STATES, "a.i"),
        ("a", "tau_mem", STATES, "a.v"),
        ("a", "v_reset", (".v",), "a.v"),
        ("scale", "scale", STATES, "b.v"),
        ("a", "r", ("fc2.y",), "fc2.y"),
    ],
)
def test_a_failure_names_the_first_record_that_is_wrong(node, field, recorded, blamed):
    wrong = network()
    vars(wrong.nodes[node])[field] *= np.float32(1.2 if recorded == ("fc2.y",) else 1.001)
    found = judged(network(), only(run(wrong, spikes(20)), *recorded))
    assert found.violations[0].output == blamed
    if recorded == STATES:
        assert {each.output[0] for each in found.violations} == {blamed[0]}


def test_a_wrong_record_is_blamed_before_what_it_misleads():
    rng = np.random.default_rng(0)
    nodes = {"w": witness.affine(rng, 5, 4), "a": witness.neurons("LIF", 5, rng)}
    nodes.update(ab=witness.affine(rng, 5, 5), b=witness.neurons("LIF", 5, rng))
    graph = wired(
        {**nodes, "ba": witness.affine(rng, 5, 5, -0.3)}, "input w a ab b ba a", "b output"
    )
    trace = only(run(graph, spikes()), *STATES)
    assert judged(graph, trace) and judged(graph, only(trace, "b.spikes"))
    trace["b.spikes"][10, 0, 0] = 1 - trace["b.spikes"][10, 0, 0]
    assert [each.output[0] for each in judged(graph, trace).violations] == ["b", "b", "a"]


def whole_numbers(nir):
    ones = np.ones(5, np.float32)
    weights = np.random.default_rng(0).integers(-1, 3, (2, 5, 5)).astype(np.float32)
    nodes = {"w": nir.Linear(weights[0, :, :4]), "a": nir.IF(ones, 3 * ones)}
    nodes.update(u=nir.Linear(weights[1]), b=nir.IF(ones, 2 * ones))
    return wired(nodes, "input w a u b output")


@pytest.mark.parametrize("recorded", [STATES, (".spikes",), ("b.spikes",), (".v",)], ids=str)
def test_exact_ties_are_decided(nir, recorded):
    graph = whole_numbers(nir)
    for tie, declared in itertools.product(("gt", "ge"), repeat=2):
        trace = only(run(graph, spikes(15), dt=1, tie=tie), *recorded)
        verdict = judged(graph, trace, dt=1, tie=declared).verdict
        assert verdict == ("pass" if tie == declared else "fail")


def test_too_little_is_inconclusive(nir):
    graph, x = network(), spikes(30)
    assert "records no node" in str(judged(graph, {"x": x}))
    assert "one step" in str(judged(network("LI", "LI"), run(network("LI", "LI"), x[:1])))
    quiet = whole_numbers(nir)
    assert "known to have fired" in str(judged(quiet, run(quiet, 0 * x, dt=1), dt=1))
    quiet.nodes["b"].v_threshold *= 1000
    assert "all zeros" in str(judged(quiet, only(run(quiet, x, dt=1), "b.spikes"), dt=1))
    rng = np.random.default_rng(0)
    still = wired({"i": witness.neurons("I", 4, rng)}, "input i output", outputs=(4,))
    assert "sharply" in str(judged(still, run(still, 0 * x)))
    # With thresholds that are met to within a rounding, no hidden spike is certain.
    ties = whole_numbers(nir)
    ties.nodes["w"].weight *= np.float32(0.1)
    ties.nodes["a"].v_threshold *= np.float32(0.1)
    trace = only(run(ties, spikes(100), dt=1), "b.spikes")
    found = judged(ties, trace, dt=1)
    assert found.verdict == "inconclusive" and "record a.spikes" in str(found)


def test_spikes_that_follow_from_the_last_step_are_heard_at_once():
    graph, x = network(), spikes()
    prompt = snnref.simulate(graph, x=x, dt=DT)["a.spikes"]
    late = snnref.simulate(graph, x=x, dt=DT, compare="previous")
    assert prompt.any() and np.array_equal(late["a.spikes"][1:], prompt[:-1])
    for recorded in (STATES, ("b.spikes",)):
        assert judged(graph, only({"x": x, **late}, *recorded), compare="previous")


def test_long_delays_across_windows(nir):
    rng = np.random.default_rng(0)
    nodes = {"d": nir.Delay(np.arange(3000) % 30 * DT), "a": witness.neurons("LIF", 3000, rng)}
    graph = wired(nodes, "input d a output", inputs=(3000,), outputs=(3000,))
    x = spikes(33, 1, (3000,))
    how = {"input:d.delay": 2}
    trace = {"x": x, **snnref.simulate(snnref.from_nir(graph, DT, **how), x=x)}
    assert judged(graph, trace, **how) and judged(graph, trace).verdict == "fail"


WINDOWS = [
    (2, {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}),
    (2, {"stride": 1, "padding": "same", "dilation": 1, "groups": 1}),
    (1, {"stride": 3, "padding": "valid", "dilation": 2, "groups": 4}),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("axes", "how"), WINDOWS)
def test_convolutions_and_pools_are_torchs(nir, axes, how):
    torch = pytest.importorskip("torch")
    rng, sides, functional = np.random.default_rng(0), (9, 8)[:axes], torch.nn.functional
    weight = rng.normal(size=(4, 4 // how["groups"], *(3, 2)[:axes])).astype(np.float32)
    bias, x = rng.normal(size=4).astype(np.float32), rng.random((3, 2, 4, *sides), np.float32)
    nodes = {"conv": getattr(nir, f"Conv{axes}d")(None, weight, bias=bias, **how)}
    given = map(torch.tensor, (x.reshape(6, 4, *sides), weight, bias))
    y = {"conv": getattr(functional, f"conv{axes}d")(*given, **how)}
    if axes == 2:
        nodes.update(sum=nir.SumPool2d(*np.array([[2, 3], [1, 2], [1, 0]])))
        y["sum"] = functional.avg_pool2d(y["conv"], (2, 3), (1, 2), (1, 0), divisor_override=1)
        nodes.update(mean=nir.AvgPool2d(*np.array([[3, 3], [2, 2], [1, 1]])))
        y["mean"] = functional.avg_pool2d(y["sum"], 3, 2, 1)
    nodes["flat"], y["flat"] = nir.Flatten(None, 0, -1), list(y.values())[-1].flatten(1)
    path = " ".join(["input", *nodes, "output"])
    graph = wired(nodes, path, inputs=(4, *sides), outputs=y["flat"].shape[1:])
    trace = {"x": x, **{f"{k}.y": v.numpy().reshape(3, 2, *v.shape[1:]) for k, v in y.items()}}
    found = snnref.simulate(graph, x=x, dt=1)["output.y"]
    np.testing.assert_allclose(found, trace["flat.y"], 1e-4, 1e-5)
    assert judged(graph, trace) and judged(graph, only(trace, "flat.y"))
    trace["conv.y"] = trace["conv.y"] * np.float32(1.001)
    assert judged(graph, trace).violations[0].output == "conv.y"


def test_nested_graphs_and_two_inputs(nir, tmp_path):
    rng = np.random.default_rng(0)
    nodes = {"lif": witness.neurons("LIF", 4, rng), "w": witness.affine(rng, 4, 4, -0.3)}
    inner = wired(nodes, "input lif w lif output", outputs=(4,))
    outer = wired(
        {"rnn": inner, "other": nir.Input(np.array([4]))},
        *("input rnn output", "other rnn.input"),
        outputs=(4,),
    )
    a, b = spikes(seed=1), spikes(seed=2)
    plain = run(inner, a + b)
    trace = {"input.x": a, "other.x": b, "rnn.lif.v": plain["lif.v"], "output.y": plain["output.y"]}
    nir.write(tmp_path / "nested.nir", outer)
    assert judged(outer, trace) and judged(tmp_path / "nested.nir", trace)
    assert judged(outer, {**trace, "other.x": a}).violations[0].output.startswith("rnn.lif.")
