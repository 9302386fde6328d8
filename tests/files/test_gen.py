"""`snnref gen`, and `snnref verify` on the folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.files.table import write_table
from snnref.files.traces import TraceFile

GEN = (
    "gen",
    "run",
    "--neuron",
    "paper.rcuba",
    "--numerics",
    "fp16",
    "--examples",
    "1",
    "--neurons",
    "3",
)


def answer(neuron="paper.rcuba"):
    """Play the chip. Returns the paths of its results."""
    paths = []
    for entry in json.loads(Path("run/manifest.json").read_text())["cases"]:
        inputs = TraceFile.read(Path("run", entry["inputs"])).arrays
        out = snnref.simulate(neuron, **inputs)
        out = {name: out[name].astype(np.float16) for name in ("spikes", "v", "i", "grad_x")}
        paths.append(Path("run", entry["result"]))
        if paths[-1].suffix == ".csv":
            write_table(paths[-1], {"x": inputs["x"], **out})
        else:
            np.savez(paths[-1], **out)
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
