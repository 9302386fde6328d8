"""The importer suite, and our networks in other frameworks."""

import json
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.adapters import nir_importers
from snnref.cases.graphs import GRAPH_CASES
from snnref.cli.importers import markdown
from snnref.conformance.importers import try_importer
from snnref.diagnosis.graph import diagnose_graph
from snnref.spec.network import Conv, Dense, MaxPool, Network, Spiking
from snnref.trainer import initial_parameters
from tests.graphs.witness import spikes

MANUAL = (Path(__file__).parents[2] / "docs" / "nir.md").read_text("utf-8")
CASES = {case.name: case for case in GRAPH_CASES}
OWN = """
from tests.graphs.witness import run

def right(graph, x, dt):
    return run(graph, x, dt=dt)["output.y"]

def mixed(graph, x, dt):
    if "scale" in graph.nodes:
        raise NotImplementedError("no Scale")
    graph.nodes["lif"].v_reset[:] = 0
    return run(graph, x, dt=dt, start="v_leak")["output.y"]

def silent(graph, x, dt):
    return None
"""


def importer(name):
    try:
        nir_importers.version(name)
    except snnref.Unavailable as reason:
        pytest.skip(str(reason))
    return nir_importers.IMPORTERS[name][0]


def test_the_four_verdicts(cli):
    Path("own.py").write_text(OWN)
    names = ("LIF", "LIF, v_leak ≠ 0", "Scale, then LIF", "LIF, v_reset ≠ 0")
    only = [part for name in names for part in ("--only", name)]
    assert cli("importers", "own.py:mixed", *only, "--json", "out.json")[0] == 1
    found = json.loads(Path("out.json").read_text())["importers"]["own.py:mixed"]
    assert [(each["verdict"], each["cause"]) for each in found.values()] == [
        ("equal", ""),
        ("other convention", "start=v_leak"),
        ("refused", "NotImplementedError: no Scale"),
        ("silently wrong", "v_reset is ignored"),
    ]
    assert cli("importers", "own.py:right", "--only", "Delay, then LIF", "--only", "CubaLI")[0] == 0
    assert cli("importers", "own.py:mixed", "--only", "Scale, then LIF")[0] == 3
    assert cli("importers", "own.py:silent", "--only", "LIF")[0] == 1
    assert cli("importers", "snntroch")[0] == cli("importers", "--only", "ALIF")[0] == 2


def test_every_spiking_graph_of_the_suite_fires_now_and_then():
    for case in GRAPH_CASES:
        graph = snnref.from_nir(case.build(), case.dt)
        y = snnref.simulate(graph, x=spikes(60, shape=graph.shapes["input"][1]))["output.y"]
        fires = graph.nodes[graph.neurons[-1]].fires
        assert (0.02 < y.mean() < 0.7) if fires else y.any(), case.name
        assert f"| {case.name} |" in MANUAL


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("snntorch", "LIF, tau per neuron"),
        ("norse", "LIF, v_reset ≠ 0"),
        ("spikingjelly", "recurrent CubaLIF"),
        ("sinabs", "CubaLIF"),
    ],
)
def test_real_importers_do_what_the_manual_says(name, case):
    outcome = try_importer(importer(name), CASES[case], snnref.Numerics())
    cell = markdown({name: {case: outcome}}).splitlines()[-1].split(" | ")[1].rstrip(" |")
    row = next(line for line in MANUAL.splitlines() if line.startswith(f"| {case} |"))
    assert row.strip(" |").split(" | ")[1 + list(nir_importers.IMPORTERS).index(name)] == cell


def exported(layers, shape=(4,), **more):
    network = Network(shape, layers, steps=30, classes=3, static=False)
    parameters = {k: 2 * v + 0.1 for k, v in initial_parameters(network).items()}
    return network, parameters, snnref.to_nir(network, parameters, **more)


@pytest.mark.parametrize(
    "first",
    [
        Spiking(),
        Spiking("paper.rcuba", gain=0.5, bias=0.05),
        Spiking("paper.rlif"),
        Spiking("spikingjelly.IFNode", beta=1, v_reset=0.2),
        Spiking("sinabs.LIF"),
        Spiking(snnref.Neuron(reset="set", report="post")),
    ],
    ids=lambda layer: repr(layer.neuron)[:60],
)
def test_an_export_is_the_network(first, tmp_path):
    layers = (Dense(6), first, Dense(3, bias=False), Spiking())
    _, parameters, _ = exported(layers, path=tmp_path / "net.nir")
    x = spikes(30)
    found, weights = snnref.simulate(tmp_path / "net.nir", x=x), parameters["0.weight"]
    own = {**first.constants, "recurrent": parameters.get("1.recurrent")}
    drive = x @ weights.T.astype(float) + parameters["0.bias"]
    hidden = snnref.simulate(first.neuron, x=drive, **own)["spikes"]
    drive = hidden @ parameters["2.weight"].T.astype(float)
    last = snnref.simulate("paper.lif", x=drive, beta=0.9, threshold=1)["spikes"]
    assert last.any() and np.array_equal(found["layer1.spikes"], hidden)
    assert np.array_equal(found["output.y"], last)


def test_what_nir_cannot_hold_is_refused():
    with pytest.raises(snnref.UsageError, match="layer 1 is a max-pool"):
        exported((Conv(2, 3), MaxPool(), Spiking(), Dense(3), Spiking()), (1, 6, 6))
    with pytest.raises(snnref.UsageError, match="layer 1 does not decay"):
        exported((Dense(3), Spiking("paper.cuba", alpha=1)))


@pytest.mark.parametrize("neuron", ["norse.LIFBoxCell", "paper.lif"])
def test_an_export_passes_in_another_framework_or_the_difference_is_named(neuron):
    run = importer("spikingjelly")
    layers = (Conv(2, 3, 2, 1), Spiking(neuron), Dense(3), Spiking(neuron))
    graph, x = exported(layers, (1, 4, 4))[2], spikes(30, shape=(1, 4, 4))
    trace = {"x": x, "output.y": run(graph, x, 1e-4)}
    (fit, *_) = diagnose_graph(
        snnref.from_nir(graph), trace, snnref.Numerics(), undecided=False
    ).fits
    named = {"reset=set", "reset_at=before_decay"} if neuron == "paper.lif" else set()
    assert {change.words for change in fit} == named


def test_train_exports_its_network(cli):
    flags = ("--steps", 4, "--epochs", 1, "--nir")
    status, text = cli("train", "csnn", *flags, "net.nir")
    assert status == 2 and "max-pool" in text
    text = cli("train", "16-10", *flags, "net.nir")[1]
    assert "NIR cannot say reset=subtract" in text
    assert snnref.from_nir("net.nir").shapes["output"] == ((10,), (10,))
