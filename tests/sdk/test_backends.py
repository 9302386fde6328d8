"""The SDK backends as users meet them: checked, missing, and in `snnref doctor`."""

import os
import re

import numpy as np
import pytest

import snnref
from ipu_emulator import sdk
from ipu_emulator.sdk import installation
from ipu_impl import backends


def inputs(numerics):
    random = np.random.default_rng(0)
    shapes = {"x": (4, 3, 37), "d_spikes": (4, 3, 37), "beta": 37, "alpha": 37}
    arrays = {name: random.random(shape) for name, shape in shapes.items()}
    arrays["recurrent"] = random.normal(0, 0.1, (37, 37))
    return {k: v.astype(snnref.Numerics.named(numerics).dtype) for k, v in arrays.items()}


@pytest.mark.parametrize(
    ("name", "neuron", "numerics"),
    [("ipumodel", "paper.rcuba", "fp32"), ("ipu", "paper.cuba", "ipu-fp16")],
)
def test_the_recorded_layer_is_identical_to_the_emulators(double, name, neuron, numerics):
    arrays = inputs(numerics)
    if neuron == "paper.cuba":
        del arrays["recurrent"]
    found = getattr(backends, name)(neuron, numerics, **arrays)
    expected = backends.emulator(neuron, numerics, **arrays)
    assert 0 < expected["spikes"].mean() < 1 and expected["grad_beta"].any()
    assert {k: v.tobytes() for k, v in found.items()} == {
        k: v.tobytes() for k, v in expected.items()
    }


@pytest.mark.parametrize("storage", ["fp32", "fp16"])
def test_the_judge_passes_a_recurrent_layer(place, storage):
    numerics = f"ipu-{storage}" if place == "ipu" else storage
    arrays = inputs(numerics)
    outputs = getattr(backends, place)("paper.rcuba", numerics, **arrays)
    assert snnref.judge_trace("paper.rcuba", {**arrays, **outputs}, numerics).verdict == "pass"


@pytest.mark.parametrize("name", ["ipumodel", "ipu"])
def test_a_missing_sdk_is_an_error_that_says_how_to_get_it(no_sdk, cli, name):
    status, said = cli("check", name)
    assert status == 2 and "source <sdk>/enable" in said and "Traceback" not in said


def test_missing_hardware_is_an_error_and_never_the_model(double, cli, monkeypatch):
    monkeypatch.setenv("DOUBLE_IPUS", "0")
    status, said = cli("check", "ipu")
    assert status == 2 and "no device" in said


def test_the_sdk_is_found_through_cpath_and_reports_name_it(double, monkeypatch):
    monkeypatch.setenv("POPLAR_SDK_ENABLED", "/nowhere")
    monkeypatch.setenv("CPATH", os.pathsep.join(["", "/usr/include", f"{double}/include/"]))
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"a": "b"}')
    assert re.fullmatch(r'the emulator, .*test double.*\{"a": "b"\}', sdk.where("ipumodel"))


def test_a_missing_compiler_is_named(double, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(sdk.Unavailable, match="no-such-compiler.*Install g"):
        sdk.where("ipumodel")


def test_a_build_is_cached_until_its_source_changes(double, tmp_path, monkeypatch):
    monkeypatch.setenv("IPU_EMULATOR_CACHE", str(tmp_path))
    source = tmp_path / "tiny.cpp"
    source.write_text("int main() {}")
    first = installation.build(source, ["poplar"])
    built = first.stat().st_mtime_ns
    assert installation.build(source, ["poplar"]).stat().st_mtime_ns == built
    source.write_text("int main() { return undeclared; }")
    with pytest.raises(sdk.Unavailable, match="(?s)tiny.cpp did not build.*undeclared"):
        installation.build(source, ["poplar"])


def test_doctor_without_the_sdk(no_sdk, cli):
    status, said = cli("doctor")
    assert status == 0
    assert re.search(r"emulator +ok", said) and re.search(r"ipumodel +missing", said)
    assert "<sdk>/enable" in said and "snnref check emulator" in said
    assert "snnref check ipumodel" not in said
    assert cli("doctor", "--require", "emulator")[0] == 0
    status, said = cli("doctor", "--require", "ipumodel")
    assert status == 2 and "required, but missing: ipumodel" in said
    assert cli("doctor", "--require", "ipumodle")[0] == 2


def test_doctor_with_an_sdk_and_no_hardware(double, cli, monkeypatch):
    monkeypatch.setenv("DOUBLE_IPUS", "0")
    status, said = cli("doctor", "--require", "ipumodel")
    assert status == 0 and re.search(r"ipu +missing +Poplar finds no device", said)
    assert "snnref check ipumodel" in said and "make verify-sdk" in said
