"""The tuned vertices: their builds agree, they are lean, and the released ones still run."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import ipu_codelets
import ipu_emulator as ipu
from bench import cycles
from ipu_impl import backends
from ipu_impl.call import Call
from ipu_impl.layer import build
from ipu_impl.running import Options, Runner, suited
from snnref.spec import Neuron, preset
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES
from tests.ipu_impl.support import any_neuron, assert_legal, draw

on_a_host = backends.make_backend("emulator", tile_code=False, specialised=False)


def assert_same(ours, theirs):
    assert ours.keys() <= theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


@pytest.mark.parametrize("seed", range(12))
def test_a_host_computes_the_bits_that_a_tile_does(seed):
    rng = np.random.default_rng(seed)
    neuron = Neuron(**{field: own[rng.integers(len(own))] for field, own in CHOICES.items()})
    inputs = draw(neuron, "ipu-fp16", (4, 3, 35))
    assert_same(on_a_host(neuron, "ipu-fp16", **inputs), any_neuron(neuron, "ipu-fp16", **inputs))


@pytest.mark.parametrize(
    "neuron, numerics", [("sinabs.LIF", "ipu-fp16"), ("paper.rcuba", "ipu-fp32")]
)
def test_compiling_the_switches_in_changes_no_value(neuron, numerics):
    inputs = draw(neuron, numerics, (4, 3, 35))
    ours = assert_legal(neuron, numerics, inputs, backends.emulator)
    assert_same(ours, any_neuron(neuron, numerics, **inputs))


@pytest.mark.parametrize("name", ["paper.cuba", "norse.LIFRecurrentCell"])
def test_any_few_inputs_and_outputs_give_what_all_do_with_no_empty_edge(name):
    neuron, shape, rng = preset(name), (3, 2, 7), np.random.default_rng(0)
    inputs, neutral = draw(neuron, "ipu-fp16", shape), names.signature_of(neuron).neutral
    for output in names.outputs_of(neuron):
        given = {k: v for k, v in inputs.items() if k in ("x", "recurrent") or rng.random() < 0.6}
        call = Call.of(neuron, shape, "half", {k: v.shape for k, v in given.items()}, [output])
        whole = {k: given.get(k, np.full_like(v, neutral(k))) for k, v in inputs.items()}
        ours = Runner(suited(call, Options()), Options(checks=True))(**given)
        assert_same(ours, on_a_host(neuron, "ipu-fp16", **whole))
        for part in itertools.chain(*(step.vertices for step in build(call).graph.compute_sets)):
            for edge in part.fields.values():
                assert not isinstance(edge, ipu.Tensor) or edge.size
                assert not isinstance(edge, ipu.Regions) or (edge.ends > edge.begins).all()


def test_a_new_shape_needs_no_new_compile():
    def sources(shape):
        built = build(Call.of(Neuron(), shape, "half", {"x": shape, "d_v": shape}, ["grad_x"]))
        return built.graph.codelets

    assert sources((1, 1, 1)) == sources((3, 5, 7)) == sources((5000, 2, 96))


@pytest.mark.parametrize("dtype", cycles.FEWER_AT_LEAST)
def test_the_tuned_vertices_count_fewer_operations(dtype):
    before, after = (count(dtype)[:, 0].sum() for count in (cycles.released, cycles.tuned))
    assert before >= cycles.FEWER_AT_LEAST[dtype] * after


@pytest.mark.parametrize("name", ["paper.rlif", "paper.rcuba"])
def test_a_graph_that_the_first_release_stored_still_runs(name, monkeypatch):
    text = (Path(__file__).with_name("version1") / f"{name}.graph").read_text()
    monkeypatch.chdir(ipu_codelets.FOLDER)
    graph, programs = ipu.deserialize(text.replace("CODELETS/", ""))

    def stored(neuron, numerics, **inputs):
        with ipu.Engine(graph, programs) as engine:
            for handle, values in inputs.items():
                engine.write(handle, values)
            engine.run()
            return {output: engine.read(output) for output in names.outputs_of(neuron)}

    assert_legal(name, "ipu-fp16", draw(name, "ipu-fp16", (3, 2, 5)), stored)
