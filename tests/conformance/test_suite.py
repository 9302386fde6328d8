"""The installable suite and its plugin, in pytest runs of their own."""

import subprocess
import sys

import pytest

from tests.conformance import kernels

SMALL = ("--snn-numerics", "fp16", "--snn-examples", "2", "--snn-steps", "4", "--snn-batch", "2")


def suite(pytester, name, *more):
    backend = f"--snn-backend={kernels.__file__}:{name}"
    return pytester.runpytest_subprocess("--pyargs", "snnref.suite", backend, *SMALL, *more)


def test_the_plugin_imports_only_pytest():
    code = (
        "import sys, pytest; a = {*sys.modules}; import snnref.plugin; print(*{*sys.modules} - a)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) - {"__future__"} == {"snnref", "snnref.plugin"}


@pytest.mark.exhaustive
def test_a_correct_kernel_passes_under_xdist(pytester):
    result = suite(pytester, "lif", "-n", "2")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] > 20
    result.stdout.fnmatch_lines(["snnref: *lif runs on: Python function*"])


def test_a_fault_fails_with_its_diagnosis(pytester):
    result = suite(pytester, "eager", "-k", "first-step-ties")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*fits paper.lif with tie=ge*"])


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.exhaustive
def test_known_failures_are_expected_and_stale_ones_warn(pytester, workers):
    pytester.makefile(".txt", known="fp16-first-*-ties  # fires at a tie\n\nsilence]\nnonsense")
    result = suite(
        pytester,
        "eager",
        "-k",
        "first-step-ties or silence",
        "-n",
        workers,
        "--snn-known-failures=known.txt",
    )
    assert (result.ret, result.parseoutcomes()["xfailed"]) == (0, 1)
    result.stdout.fnmatch_lines(["*'silence]' no longer fails*", "*'nonsense' matches no test*"])
    assert "-ties' " not in result.stdout.str()


def test_declining_everything_is_no_pass(pytester):
    assert suite(pytester, "declines").ret == 1


@pytest.mark.exhaustive
def test_a_good_backend_does_not_hide_one_that_declines_everything(pytester):
    declining = f"--snn-backend={kernels.__file__}:declines"
    result = suite(pytester, "lif", declining, "-k", "conclusive")
    assert (result.ret, result.parseoutcomes()) == (
        1,
        {**result.parseoutcomes(), "passed": 1, "failed": 1},
    )


def test_a_kernel_that_exits_fails_its_test(pytester):
    result = suite(pytester, "exits", "-k", "silence")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*ended its process with exit status 0*"])


def test_an_unavailable_backend_is_an_error(pytester):
    pytester.makepyfile(
        chip="""
        import snnref

        def absent():
            raise snnref.Unavailable("plug the chip in")

        run = snnref.backend(where=absent)(lambda x, beta: {})
        """
    )
    result = pytester.runpytest_subprocess("--pyargs", "snnref.suite", "--snn-backend=chip:run")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*plug the chip in*"])
