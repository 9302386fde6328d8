"""The fixture as a user meets it. pytest runs in a subprocess, since C modules cannot reload."""

import platformdirs
import pytest

pytest.importorskip("pytest_benchmark")

CACHES = platformdirs.user_cache_dir()  # pytester moves the home, and so the engine's kernels

USERS_TESTS = """
import pytest

from snnref.benchmarking import Entry
from tests.bench import kernels

SIZES = dict(steps=6, batch=2, neurons=32, rounds=2, threads=1)

def test_user_right(snn_benchmark, benchmark):
    timing = snn_benchmark(kernels.lif, against=[Entry(kernels.lif, "rival")], **SIZES)["lif"]
    assert benchmark.group == "layer" and list(benchmark.extra_info["speedup"]) == ["rival"]
    if benchmark.enabled:
        assert benchmark.stats.stats.data == pytest.approx(timing.samples)
    else:
        assert len(timing.samples) == 1

def test_user_wrong(snn_benchmark):
    snn_benchmark(kernels.one_gradient_off, against=[], **SIZES)

def test_user_declined(snn_benchmark):
    snn_benchmark(kernels.declines, against=[], **SIZES)
"""


@pytest.fixture
def run(pytester, pytestconfig, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", CACHES)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn timing off
    tests = pytester.makepyfile(test_mine=USERS_TESTS)
    return lambda *options: pytester.runpytest_subprocess(tests, "--tb=line", *options)


def test_the_report_holds_the_races_own_times(run):
    result = run("--benchmark-only")
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*one_gradient_off was not timed on layer: fail: grad_x*"])
    result.stdout.fnmatch_lines(["*benchmark 'layer': 1 tests*"])


@pytest.mark.exhaustive
def test_disabled_it_still_judges_a_users_tests_and_ours(run, pytester):
    suite = pytester.makepyfile(test_ours="from bench.test_workloads import test_step")
    result = run(suite, "--benchmark-disable", "-k", "test_user or (layer and fp16)")
    result.assert_outcomes(passed=2, failed=1, skipped=1)
