"""A model goes wherever a ``Neuron`` goes, also with a matrix, whole numbers and two inputs."""

import inspect
import json

import hypothesis
import numpy as np
import pytest

import snnref
from snnref.models import library
from tests.models import resting

pytestmark = pytest.mark.usefixtures("scratch")
NEURON = f"{resting.__file__}:resting"
INPUTS = list(inspect.signature(resting.kernel).parameters)
SIZES = {"steps": 3, "batch": 2, "neurons": 4}
FLAGS = [text for axis, size in SIZES.items() for text in (f"--{axis}", size)]


def test_the_list_has_every_model(cli, monkeypatch):
    monkeypatch.setattr("snnref.conformance.registry.installed", dict)
    assert set(library()) <= set(cli("list")[1].replace(",", " ").split())
    status, printed = cli("list", "--verbose")
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert status == 0 and set(library()) <= set(rows)
    assert rows["sinabs.IAF"] == ["v", "spike_threshold", "min_v_mem"]


@pytest.mark.parametrize(
    "fault, output", [("transposed", "v"), ("deaf", "v"), ("oversleeps", "timer")]
)
def test_a_failing_case_is_shrunk_and_replays_without_its_model(fault, output):
    with pytest.raises(snnref.CheckFailed) as failed:
        snnref.check(getattr(resting, fault), resting.resting)
    failure = failed.value.result.failure
    assert failure.violation.output == output and failure.shrunk.case.inputs["x"].size <= 24
    with pytest.raises(snnref.CheckFailed):
        snnref.check(getattr(resting, fault), replay=failure.saved)
    assert snnref.check(resting.kernel, replay=failure.saved).verdict == "pass"


def test_the_reports_show_a_failure(cli, scratch):
    reports = "--html", "page.html", "--json", "result.json"
    backend = f"{resting.__file__}:oversleeps"
    status, _ = cli("check", backend, "--neuron", NEURON, "--numerics", "fp32", *reports)
    page = (scratch / "page.html").read_text("utf-8")
    assert status == 1 and "resting" in page and "timer at step" in page and "<img" in page
    assert '"timer"' in json.dumps(json.loads((scratch / "result.json").read_text("utf-8")))


def test_gen_and_verify(cli, scratch):
    options = "--neuron", NEURON, "--inputs", ",".join(INPUTS), "--examples", 0, *FLAGS
    assert cli("gen", "out", *options)[0] == 0
    (scratch / "out/results").mkdir(exist_ok=True)

    def answer(kernel, paths):
        for path in paths:
            with np.load(path) as case:
                found = kernel(*(case[name] for name in INPUTS))
            np.savez(scratch / "out/results" / path.name, **found)
        return cli("verify", "out", "--html", "page.html")

    cases = sorted((scratch / "out/cases").iterdir())
    status, printed = answer(resting.kernel, cases)
    assert status == 0, printed
    assert "not returned: grad_beta" in (scratch / "page.html").read_text("utf-8")
    assert answer(resting.transposed, cases[:8])[0] == 1


def test_the_suite(pytester):
    backends = (f"--snn-backend={resting.__file__}:{kernel}" for kernel in ("kernel", "deaf"))
    some = f"--snn-neuron={NEURON}", "--snn-numerics=fp32", "-k", "ordinary"
    result = pytester.runpytest_subprocess("--pyargs", "snnref.suite", *backends, *some)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED*deaf*"])


@hypothesis.settings(max_examples=8, deadline=None, derandomize=True, database=None)
@hypothesis.given(snnref.strategies.inputs(resting.resting, names=INPUTS, largest=(6, 2, 8)))
def test_the_strategies(inputs):
    assert list(inputs["rest"]) == list(np.rint(inputs["rest"]))
    trace = {**inputs, **resting.kernel(**inputs)}
    assert not snnref.judge_trace(resting.resting, trace).violations
