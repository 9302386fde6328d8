import json

import pytest

pytest.importorskip("pytest_benchmark")

USERS_TESTS = """
from snnref.benchmarking import Entry
from tests.bench import kernels

SIZES = dict(steps=6, batch=2, neurons=32, rounds=2, threads=1)

def test_right(snn_benchmark):
    timings = snn_benchmark(kernels.lif, against=[Entry(numba_backend, "numba")], **SIZES)
    with open("samples.txt", "w") as stream:
        print(timings["lif"].seconds, len(timings["lif"].samples), file=stream)

def test_wrong(snn_benchmark):
    snn_benchmark(kernels.one_gradient_off, against=[], **SIZES)

def test_declined(snn_benchmark):
    snn_benchmark(kernels.declines, against=[], **SIZES)

from snnref.engine import numba_backend
"""


@pytest.fixture
def users_tests(pytester):
    import snnref.benchmarking.fixture  # noqa: F401  (pytester would unload it, and Numba with it)
    from tests.bench import kernels  # noqa: F401

    pytester.makepyfile(USERS_TESTS)
    return pytester


def test_the_report_holds_the_races_own_times(users_tests):
    result = users_tests.runpytest("--benchmark-only", "--benchmark-json=out.json")
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*one_gradient_off was not timed on layer: fail: grad_x*"])
    (report,) = json.loads((users_tests.path / "out.json").read_text())["benchmarks"]
    best, count = map(float, (users_tests.path / "samples.txt").read_text().split())
    assert (report["stats"]["min"], report["stats"]["rounds"]) == (pytest.approx(best), count)
    assert report["group"] == "layer" and list(report["extra_info"]["speedup"]) == ["numba"]


def test_disabled_it_still_judges(users_tests):
    users_tests.runpytest("--benchmark-disable").assert_outcomes(passed=1, failed=1, skipped=1)
    assert (users_tests.path / "samples.txt").read_text().split()[1] == "1"


def test_our_own_suite_in_its_short_form(users_tests, pytestconfig):
    suite = pytestconfig.rootpath / "bench" / "test_workloads.py"
    result = users_tests.runpytest(suite, "--benchmark-disable", "-k", "layer and fp16")
    result.assert_outcomes(passed=1)
