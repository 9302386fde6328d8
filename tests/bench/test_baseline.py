import json

import pytest

from snnref.benchmarking import baseline
from snnref.spec import UsageError
from tests.conformance import kernels

TEST = f"""
import runpy
from snnref.benchmarking import Entry

lif = runpy.run_path({kernels.__file__!r})["lif"]

def test_speed(snn_benchmark):
    rival = Entry(lif, "rival")
    snn_benchmark(lif, against=[rival], steps=4, batch=2, neurons=16, rounds=1)
"""


def test_a_baseline_is_saved_and_a_fall_from_it_fails(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    pytester.makepyfile(test_own=TEST)
    assert pytester.runpytest_subprocess("--snn-save-baseline=speed.json").ret == 0
    path = pytester.path / "speed.json"
    assert set(baseline.read(path)["test_own.py::test_speed"]) == {"rival"}
    baseline.save(path, "test_own.py::test_speed", {"rival": 1e9})
    result = pytester.runpytest_subprocess("--snn-baseline=speed.json")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*the speed-up over rival fell from 1e+09*"])


def test_only_a_fall_beyond_the_tolerance_or_a_lost_rival_counts():
    assert baseline.regressions({"a": 2.0}, {"a": 1.6, "b": 0.1}, 0.25) == []
    assert len(baseline.regressions({"a": 2.0, "b": 1.0}, {"a": 1.4}, 0.25)) == 2


@pytest.mark.parametrize(
    "content", [[], {"version": 2}, {"version": 1, "speedups": {"t": {"a": "nan"}}}]
)
def test_a_damaged_baseline_is_named(tmp_path, content):
    (tmp_path / "b.json").write_text(json.dumps(content))
    with pytest.raises(UsageError, match=r"b\.json"):
        baseline.read(tmp_path / "b.json")
