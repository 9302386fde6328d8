"""`snnref gen`, and `snnref verify` on the folder."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.cli import gen
from snnref.conformance.run import all_cases
from snnref.files.table import write_table
from snnref.files.traces import TraceFile
from snnref.models import model_of

SMALL = ("--examples", 1, "--steps", 6, "--batch", 2, "--neurons", 3)
GEN = ("gen", "run", "--neuron", "paper.rcuba", "--numerics", "fp16", *SMALL)
LIF = ("gen", "run", "--inputs", "x,beta,threshold", "--examples", 1)
VERSION_1 = Path(__file__).with_name("version1")


@pytest.fixture(autouse=True)
def few_cases(monkeypatch):
    """Files are the subject here, so every fifth case will do, with those that aim at ties."""

    def some(*arguments):
        cases = enumerate(all_cases(*arguments))
        return (case for k, case in cases if k % 5 == 0 or case.name == "exact")

    monkeypatch.setattr(gen, "all_cases", some)


def entries():
    return json.loads(Path("run/manifest.json").read_text())["cases"]


def answer(neuron="paper.rcuba", dtype=np.float16, order=(0, 1, 2)):
    """Play the chip, whose axes have this order. Returns the paths of its results."""
    paths, names = [], model_of(neuron).signature
    for entry in entries():
        inputs = TraceFile.read(Path("run", entry["inputs"]), names).arrays
        inputs = {
            k: a.transpose(np.argsort(order)) if a.ndim == 3 else a for k, a in inputs.items()
        }
        with np.errstate(all="ignore"):
            out = snnref.simulate(neuron, **inputs)
            out = {k: out[k].astype(dtype) for k in (*names.traces, "grad_x") if k in out}
        paths.append(Path("run", entry["result"]))
        if paths[-1].suffix == ".csv":
            write_table(paths[-1], {"x": inputs["x"], **out}, names)
        else:
            np.savez(paths[-1], **{name: array.transpose(order) for name, array in out.items()})
    return paths


@pytest.mark.parametrize("form", ["npz", "csv"])
def test_right_results_pass_and_wrong_ones_are_diagnosed(cli, form):
    assert cli(*GEN, "--format", form, "--scalars", "beta")[0] == 0
    answer()
    status, printed = cli("verify", "run")
    assert status == 0, printed
    answer(snnref.preset("paper.rcuba", reset_at="before_decay"))
    status, printed = cli("verify", "run")
    assert (status, "reset_at=before_decay" in printed) == (1, True)


def test_missing_and_stale_results_fail(cli):
    cli(*GEN)
    assert cli("verify", "run")[0] == 1
    results = answer()
    with np.load(results[1]) as stored:
        np.savez("echo.npz", **stored, x=np.zeros(stored["v"].shape))
    Path("echo.npz").replace(results[1])
    assert "is stale: its x" in cli("verify", "run")[1]
    results[1].unlink()
    assert f"{results[1]} is missing" in cli("verify", "run")[1]
    cli(*GEN, "--set", "beta=0.75")
    status, printed = cli("verify", "run")
    assert (status, "is stale, made from other inputs" in printed) == (1, True)


def test_an_edited_case_or_manifest_is_refused(cli):
    cli(*GEN)
    manifest = json.loads(Path("run/manifest.json").read_text())
    first = Path("run", manifest["cases"][0]["inputs"])
    np.savez(first, **{**TraceFile.read(first).arrays, "beta": np.zeros(3)})
    assert "has changed since" in cli("verify", "run")[1]
    manifest["cases"][0]["inputs"] = "../secret.npz"
    for content in (json.dumps(manifest), "{", "[]", '{"version": 9}'):
        Path("run/manifest.json").write_text(content)
        status, printed = cli("verify", "run")
        assert (status, "manifest.json" in printed) == (2, True)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_gen_leaves_other_peoples_folders_alone(cli, name):
    Path("run").mkdir()
    Path("run", name).write_text("{}")
    assert cli(*GEN)[0] == 2
    assert [path.name for path in Path("run").iterdir()] == [name]


def test_version_1_files_still_verify_and_replay(cli):
    status, printed = cli("verify", VERSION_1 / "run")
    assert status == 0, printed
    assert cli("verify", VERSION_1 / "run", "--set", "reset=none")[0] == 1
    status, printed = cli("verify", VERSION_1 / "case.npz")
    assert (status, "tie=ge" in printed) == (1, True)

    def kernel(x, beta, threshold, d_spikes, tie="gt"):
        neuron = snnref.preset("paper.lif", tie=tie)
        out = snnref.simulate(neuron, x=x, beta=beta, threshold=threshold, d_spikes=d_spikes)
        return {name: out[name].astype(x.dtype) for name in ("spikes", "v", "grad_x")}

    assert snnref.check(kernel, replay=VERSION_1 / "case.npz").cases == 1
    with pytest.raises(snnref.CheckFailed):
        snnref.check(
            lambda x, beta, threshold, d_spikes: kernel(x, beta, threshold, d_spikes, "ge"),
            replay=VERSION_1 / "case.npz",
        )


def test_cases_and_results_have_the_kernels_layout(cli):
    assert cli(*LIF, *SMALL, "--layout", "NTB")[0] == 0
    assert np.load(Path("run", entries()[0]["inputs"]))["x"].shape == (3, 6, 2)
    results = answer("paper.lif", np.float32, (2, 0, 1))
    status, printed = cli("verify", "run")
    assert status == 0, printed
    for path in results:
        np.savez(path, **{k: a.transpose(1, 2, 0) for k, a in np.load(path).items()})
    status, printed = cli("verify", "run")
    assert (status, "not [3, 6, 2] as layout NTB needs" in printed) == (1, True)
    assert cli("verify", "run", "--layout", "TBN")[0] == 0


def test_a_result_may_be_a_list_of_spikes_or_a_mapped_folder(cli):
    cli(*LIF, *SMALL)
    for path in answer("paper.lif", np.float32):
        out, folder = dict(np.load(path)), path.with_suffix("")
        path.unlink(), folder.mkdir()
        np.save(folder / "mem.npy", out["v"])
        np.savetxt(folder / "events.csv", np.argwhere(out["spikes"]), "%d", ",", header="t,b,n")
    status, printed = cli("verify", "run", "--map", "mem=v")
    assert (status, "judged spikes, v" in printed) == (0, True), printed


@pytest.mark.parametrize("required, status", [("v,ties", 0), ("grad_beta", 1)])
def test_what_gen_requires_must_be_judged(cli, required, status):
    cli(*LIF, *SMALL, "--require", required)
    answer("paper.lif", np.float32)
    found, printed = cli("verify", "run")
    assert (found, "grad_beta is required" in printed) == (status, bool(status)), printed


def test_cases_fit_multiples_and_ranges(cli):
    fit = ("--multiple-of", "neurons=8", "--ranges", "threshold=2:3", "--steps", 4, "--batch", 1)
    assert cli(*LIF, *fit)[0] == 0
    cases = [np.load(Path("run", entry["inputs"])) for entry in entries()]
    assert {case["x"].shape[2] % 8 for case in cases} == {0}
    assert all(2 <= case["threshold"].min() <= case["threshold"].max() <= 3 for case in cases)
    answer("paper.lif", np.float32)
    status, printed = cli("verify", "run")
    assert status == 0, printed


@pytest.mark.parametrize("strict", [(), ("--strict",)])
def test_only_strict_cases_are_in_fortran_order(cli, strict):
    cli(*LIF, *SMALL, *strict)
    orders = {np.load(Path("run", e["inputs"]))["x"].flags.c_contiguous for e in entries()}
    assert orders == {True, not strict}
    answer("paper.lif", np.float32)
    status, printed = cli("verify", "run")
    assert status == 0, printed


MODEL = """
import snnref
from snnref.cli import gen
from snnref.conformance.run import all_cases
from snnref.ops import detach, spike

@snnref.model(ranges={"beta": (0, 1), "Rho": (0, 1), "n": (0.5, 2)})
def adaptive(x, v, b, spikes, beta, Rho, n):
    b = Rho * b + spikes
    v = beta * v + x - n * detach(spikes)
    return {"v": v, "b": b, "spikes": spike(v - (n + b), tie=%r)}
"""


@pytest.mark.parametrize("form", ["npz", "csv"])
def test_a_models_folder_needs_no_source(cli, form):
    """Its names are also short for ``sample`` and ``neuron``, and one has a capital."""
    models = {}
    for tie in ("gt", "ge"):
        Path(f"{tie}_{form}.py").write_text(MODEL % tie)
        models[tie] = runpy.run_path(f"{tie}_{form}.py")["adaptive"]
    assert cli("gen", "run", "--neuron", f"gt_{form}.py:adaptive", *SMALL, "--format", form)[0] == 0
    Path(f"gt_{form}.py").unlink()
    for tie, wanted in (("gt", 0), ("ge", 1)):
        answer(models[tie], np.float32)
        status, printed = cli("verify", "run")
        assert status == wanted, printed
