"""`verify` and `identify` with a graph, and graphs that cannot be read."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import snnref
from tests.graphs.witness import DT, network, only, run, spikes

FLAGS = ("--graph", "net.nir", "--dt", DT, "--numerics", "fp32")
STATES = (".spikes", ".v", ".i")


@pytest.fixture(autouse=True)
def graph(nir, scratch):
    nir.write("net.nir", network())
    return network()


def saved(graph, *recorded, steps=30, **how):
    trace = only(run(graph, spikes(steps), **how), *(recorded or STATES))
    np.savez("trace.npz", **trace)
    return trace


def test_a_pass_says_what_it_left_open(cli, graph):
    saved(graph, "a.spikes")
    status, text = cli("verify", "trace.npz", *FLAGS)
    assert status == 0 and "pass (spikes only)" in text and "loop -> a" in text
    assert "nothing was recorded at or after them: b" in text
    np.savez("trace.npz", x=spikes())
    assert cli("verify", "trace.npz", *FLAGS)[0] == cli("identify", "trace.npz", *FLAGS)[0] == 3


def test_a_failure_names_its_node_first_and_reports_show_them_all(cli, graph):
    jsonschema = pytest.importorskip("jsonschema")
    saved(graph, **{"b.reset": "subtract"})
    status, text = cli("verify", "trace.npz", *FLAGS, "--json", "r.json", "--html", "r.html")
    assert status == 1 and text.startswith("fail: node b (LIF) of trace.npz")
    assert "fits net.nir with b.reset=subtract" in text
    report = json.loads(Path("r.json").read_text())
    schema = Path(snnref.__file__).parent / "report" / "schema.json"
    jsonschema.validate(report, json.loads(schema.read_text()))
    (result,) = report["results"]
    verdicts = {node["name"]: node["verdict"] for node in result["nodes"]}
    assert (verdicts["a"], verdicts["b"], verdicts["fc1"]) == ("pass", "fail", "")
    assert result["failure"]["output"] == "b.v"
    page = Path("r.html").read_text("utf-8")
    assert '<tr class="fail"><td>b</td><td>LIF</td>' in page and "<img" in page
    assert cli("verify", "trace.npz", *FLAGS, "--set", "b.reset=subtract")[0] == 0


@pytest.mark.parametrize(
    ("how", "recorded"),
    [
        ({}, STATES),
        ({"decay": "exact", "start": "v_reset", "delay": "input"}, STATES),
        ({"reset": "subtract", "reset_at": "after_input"}, (".spikes",)),
    ],
    ids=str,
)
def test_identify_finds_conventions(cli, graph, how, recorded):
    saved(graph, *recorded, steps=20, **how)
    status, text = cli("identify", "trace.npz", *FLAGS, "--json", "fits.json")
    assert status == 0 and "tie=ge" in text.splitlines()[-1]
    assert json.loads(Path("fits.json").read_text())["fits"][0]["conventions"] == how


def test_a_chips_weights_and_bias_are_identified(cli, graph):
    """The chip has whole weights, a scaled threshold, and a constant current for the bias."""
    fc1, loop, a = (graph.nodes[name] for name in ("fc1", "loop", "a"))
    scale = 127 / float(max(abs(fc1.weight).max(), abs(loop.weight).max()))
    a.v_leak += a.r * a.w_in * (fc1.bias + loop.bias)
    for node in (fc1, loop):
        node.weight, node.bias = np.trunc(node.weight * scale * (1 + 1e-7)) / scale, 0 * node.bias
    saved(graph, "a.spikes", "a.v", steps=20)
    first = cli("identify", "trace.npz", *FLAGS)[1].splitlines()[0]
    assert set(first.partition(" with ")[2].split(", ")) == {
        "weights=int8_truncated",
        "bias_at=membrane",
    }


def test_a_misreading_is_named_and_noise_is_not(cli, graph):
    graph.nodes["loop"].weight = graph.nodes["loop"].weight.T
    trace = saved(graph, "a.spikes", "a.v", "a.i", steps=12)
    assert "the weight of node loop (Affine) is transposed" in cli("verify", "trace.npz", *FLAGS)[1]
    trace["a.v"][1] += 0.01
    np.savez("trace.npz", **{name: array[:4] for name, array in trace.items()})
    status, text = cli("identify", "trace.npz", *FLAGS)
    assert status == 1 and "no known convention" in text and "a.v: at step 1" in text


def test_other_files_and_layouts(cli, nir, graph):
    trace = saved(graph)
    np.savez("btn.npz", **{k.replace("a.v", "mem"): v.swapaxes(0, 1) for k, v in trace.items()})
    assert cli("verify", "btn.npz", *FLAGS, "--map", "mem=a.v", "--layout", "BTN")[0] == 0
    table = np.hstack([trace[name][:, 0] for name in ("x", "a.v", "a.spikes")])
    for digits, status in ((9, 0), (4, 3)):
        np.savetxt("t.csv", table, f"%.{digits}g", ",")
        assert cli("verify", "t.csv", *FLAGS, "--columns", "x:4,a.v:6,a.spikes:6")[0] == status

    def data(name, dtype=None):
        return nir.TimeGriddedData(trace[name].swapaxes(0, 1).astype(dtype or np.float32), DT)

    own = {"v": data("a.v"), "spikes": data("a.spikes", bool).to_event(200)}
    nodes = {"input": nir.NIRNodeData({"spikes": data("x")}), "a": nir.NIRNodeData(own)}
    nir.write_data("data.h5", nir.NIRGraphData(nodes))
    assert cli("verify", "data.h5", *FLAGS)[0] == 0
    assert "has a step of 0.001" in cli("verify", "data.h5", *FLAGS, "--dt", 5e-4)[1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--graph", "net.nir", "--numerics", "fp32"), "give dt"),
        (("--graph", "net.nir", "--dt", DT), "give --numerics"),
        (("--dt", DT, "--neuron", "paper.lif"), "of a --graph"),
        ((*FLAGS, "--dt", "0"), "positive"),
        ((*FLAGS, "--dt", "0.0003"), "node late (Delay): a delay of 0.001 is 3.33"),
        ((*FLAGS, "--numerics", "int"), "floating-point"),
        ((*FLAGS, "--neuron", "paper.lif"), "not both"),
        ((*FLAGS, "--set", "rest=subtract"), "did you mean 'reset'"),
        ((*FLAGS, "--set", "c.reset=subtract"), "unknown neuron node 'c'"),
        ((*FLAGS, "--set", "a:b.delay=1"), "unknown edge"),
        ((*FLAGS, "--graph", "trace.npz"), "no NIR file"),
        ((*FLAGS, "--graph", "absent.nir"), "No such file"),
        ((*FLAGS, "--json", "net.nir"), "overwrite"),
        ((*FLAGS, "--map", "a.v=_", "--map", "b.v=a.v"), "a.v has shape [30, 2, 5]"),
    ],
)
def test_bad_usage(cli, graph, flags, words):
    saved(graph)
    status, text = cli("verify", "trace.npz", *flags)
    assert status == 2 and words in text


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ("nodes/b/type", "Izhikevich", "node b is a Izhikevich, which is not supported"),
        ("nodes/b/type", "Threshold", "node b is a Threshold"),
        ("nodes/b/r", np.ones(3), "node b (LIF) is malformed"),
        ("nodes/b/tau", np.zeros(5), "node b (LIF): its tau must be positive"),
        ("nodes/fc1/bias", np.full(6, np.nan), "node fc1 (Affine): its bias must hold finite"),
        ("nodes/fc2/weight", np.ones((5, 7)), "node fc2 (Affine) takes [7]"),
        ("nodes/fc1/weight", h5py.ExternalLink("other.h5", "w"), "links are not followed"),
        ("edges", [["input", "fc9"]], "input -> fc9"),
        ("edges", [["input", "fc1"]], "no path leads from an Input to node a"),
    ],
)
def test_a_bad_graph_names_the_node(place, value, words):
    with h5py.File("net.nir", "a") as file:
        del file["node"][place]
        file["node"][place] = value
    with pytest.raises(snnref.UsageError) as raised:
        snnref.from_nir("net.nir", DT)
    assert words in str(raised.value)
