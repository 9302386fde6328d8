"""The chip presets against the real implementations, run live, and against known values."""

import functools
import importlib
import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.models import chips
from tests.chips.support import needs, unless

pytestmark = pytest.mark.usefixtures("scratch")
LAVA = os.environ.get("SNNREF_LAVA_PYTHON", "")


@unless(LAVA, "needs SNNREF_LAVA_PYTHON, a Python 3.10 with lava-nc: see docs/chips.md")
def test_lava_passes_every_case(cli):
    inputs = ",".join(chips.loihi.signature.inputs)
    assert not cli("gen", "run", "--neuron", "loihi.lif", "--inputs", inputs, "--examples", 0)[0]
    script = Path(__file__).with_name("lava_results.py")
    subprocess.run([LAVA, "-I", script, "run"], check=True)
    status, said = cli("verify", "run")
    assert status == 0 and "no value ran past" not in said and "no exact tie" not in said


def xylosim(
    version, x, w_in, w_in2, w_rec, w_rec2, dash_syn, dash_syn2, dash_mem, threshold,
    shift_in: int, shift_rec: int, bias=None,
):  # fmt: skip
    module, size = importlib.import_module(f"xylosim.{version}"), x.shape[2]

    def synapses(*matrices):
        return [
            [module.XyloSynapse(n, k, w) for k, row in enumerate(rows) for n, w in enumerate(row)]
            for rows in zip(*(matrix.tolist() for matrix in matrices))
        ]

    into, around = synapses(w_in, w_in2), synapses(w_rec, w_rec2)
    biases = {"has_bias": True, "bias": bias, "bias_out": []} if version == "v2" else {}
    layer = module.XyloLayer(
        synapses_in=into, synapses_rec=around, synapses_out=[[]] * size, aliases=[[]] * size,
        threshold=threshold, threshold_out=[], dash_mem=dash_mem, dash_mem_out=[],
        dash_syns=np.stack([dash_syn, dash_syn2], 1), dash_syns_out=[],
        weight_shift_inp=shift_in, weight_shift_rec=shift_rec, weight_shift_out=0, name="",
        **biases,
    )  # fmt: skip
    found = []
    for sample in x.swapaxes(0, 1).tolist():
        layer.reset_all()
        layer.evolve(sample)
        states = layer.rec_v_mem, layer.rec_i_syn, layer.rec_i_syn2
        found.append([layer.rec_recurrent_spikes, *map(np.transpose, states)])
    return dict(zip(("spikes", "v", "i", "i2"), np.transpose(found, (1, 2, 0, 3))))


@needs("xylosim")
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_xylosim_passes_every_case(version):
    kernel = functools.partial(xylosim, version)
    result = snnref.check(kernel, f"xylo.{version}_layer", examples=0, steps=16, batch=3, neurons=5)
    assert result.outputs["spikes"].ties


@needs("ghdl", "cocotb", "spikerplus", "torch")
@pytest.mark.parametrize(("reset", "theirs"), [("subtract", "subtractive"), ("set", "fixed")])
def test_spikers_generated_vhdl_passes(reset, theirs, scratch, monkeypatch):
    from tests.chips.spiker_driver import start, step

    package = types.ModuleType("spikerplus")  # its own __init__ needs a training stack
    package.__path__ = importlib.util.find_spec("spikerplus").submodule_search_locations
    monkeypatch.setitem(sys.modules, "spikerplus", package)
    importlib.import_module("spikerplus.vhdl").LIFneuron(6, 5, 5, 2, theirs).write_file_all("vhdl")
    design = snnref.from_cocotb(
        start, step, sources=sorted(scratch.glob("vhdl/*.vhd")), top=f"neuron_{theirs}"
    )
    model = chips.spiker(bits=6, weight_bits=5)
    result = snnref.check(
        design, model, shift=2, reset=reset, examples=0, steps=12, batch=1, neurons=4
    )
    assert result.outputs["spikes"].ties and "no value ran past the top" not in str(result)


@pytest.mark.parametrize("name", chips.PRESETS)
def test_the_oracle_and_the_judge_agree(name):
    model = snnref.preset(name)
    setup = Setup.of(model, snnref.Numerics("int"), model.signature.inputs)
    inputs = hard_case(setup, "starting-state").inputs
    outputs = snnref.simulate(model, **inputs)
    assert snnref.judge_trace(model, {**inputs, **outputs})
    assert snnref.judge_trace(model, {**inputs, "spikes": outputs["spikes"]})


def one_neuron(name, output, **inputs):
    arrays = {k: np.reshape(v, (-1, 1, 1)) if isinstance(v, list) else v for k, v in inputs.items()}
    return snnref.simulate(name, **arrays)[output].ravel().tolist()


def test_values_that_were_worked_out_by_hand():
    loihi = {"du": 0, "dv": 2048, "vth": 131071}
    # The current loses 1 in 4096 even with du = 0, and both decays round towards zero.
    assert one_neuron("loihi.lif", "u", x=[-1, 0], **loihi) == [-64, -63]
    assert one_neuron("loihi.lif", "v", x=[0], v0=-5, **loihi) == [-2]
    assert one_neuron("loihi.lif", "u", x=[2**17, 64], **loihi) == [2**23, -(2**23) + 2048]
    xylo = {"x2": 0, "dash_syn": 1, "dash_syn2": 0, "dash_mem": 15, "threshold": 30000}
    assert one_neuron("xylo.v1", "i", x=[100, 0, 0], **xylo) == [50, 25, 13]
    assert one_neuron("xylo.v2", "v", x=[0, 0, 0], v0=2, **xylo) == [1, 0, 0]
    odin = {"leak": 5, "threshold": 4095, "x": [-8, 7, 7, 7], "tick": [0, 1, 1, 0]}
    assert one_neuron("tinyodin.lif", "v", **odin) == [-8, -3, 0, 7]
    # It fires on the sum, which the leak then takes below the threshold.
    assert one_neuron("reckon.lif", "v", x=[800], alpha=0x7000, threshold=750) == [-50]
    assert one_neuron("reckon.lif", "v", x=[32000], alpha=0x8800, threshold=32767) == [-31536]
