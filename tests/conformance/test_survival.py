"""The command line outlives its kernel, and its kernel never outlives it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from snnref.conformance import isolated

pytestmark = pytest.mark.skipif(os.name != "posix", reason="kernels run in the same process here")
SMALL = ("--numerics", "fp32", "--steps", "2", "--batch", "1", "--neurons", "3", "--examples", "0")


@pytest.fixture(autouse=True)
def no_shrinking(monkeypatch):
    monkeypatch.setattr(isolated, "_RETRIES", 0)


def kernel_that(body):
    Path("k.py").write_text(
        "import ctypes, os, sys, time\n"
        "def run(x, beta):\n"
        "    spikes = x * 0\n"
        f"    {body}\n"
        "    return {'spikes': spikes}\n"
    )
    return "k.py:run"


@pytest.mark.parametrize(
    "body, words",
    [
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "exit status 0"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("time.sleep(60)", "did not return in time"),
        ("ctypes.memset(x.ctypes.data + x.nbytes, 0, 4)", "wrote past an end of its input x"),
        pytest.param(
            "ctypes.memset(spikes.ctypes.data + spikes.nbytes, 1, 4)",
            "past the end of a buffer",
            marks=pytest.mark.skipif(not isolated._checking_allocator(), reason="needs glibc 2.34"),
        ),
    ],
)
def test_a_kernel_that_breaks_its_process_fails_with_its_case_saved(cli, body, words):
    Path("old.json").write_text('{"verdict": "pass"}')
    timeout = "0.5" if "sleep" in body else "60"
    status, printed = cli(
        "check", kernel_that(body), *SMALL, "--timeout", timeout, "--json", "old.json"
    )
    assert status == 1 and words in printed and "case 'ordinary'" in printed, printed
    assert list(Path("snnref-failures").glob("ordinary-*.npz"))
    assert '"verdict": "fail"' in Path("old.json").read_text()


@pytest.mark.parametrize("body", ["raise MemoryError", "raise PermissionError(13, 'read-only')"])
def test_trouble_in_the_machine_is_no_verdict_and_leaves_no_report(cli, body):
    Path("old.json").write_text('{"verdict": "pass"}')
    status, printed = cli("check", kernel_that(body), *SMALL, "--json", "old.json")
    assert status == 2 and "no verdict" in printed
    assert not Path("old.json").exists()


def test_a_report_never_replaces_the_kernel(cli):
    assert cli("check", kernel_that("pass"), "--html", "k.py")[0] == 2
    assert "def run" in Path("k.py").read_text()


def test_a_kernel_that_changes_directory_moves_no_report(cli):
    Path("elsewhere").mkdir()
    kernel = kernel_that(f"os.chdir({str(Path('elsewhere').absolute())!r})")
    assert cli("check", kernel, *SMALL, "--json", "out.json")[0] == 1
    assert Path("out.json").exists() and not list(Path("elsewhere").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the worker in /proc")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_no_worker_outlives_the_command(scratch, ending):
    kernel = kernel_that("print(os.getpid(), flush=True); time.sleep(60)")
    command = [sys.executable, "-m", "snnref", "check", kernel, *SMALL]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        worker = Path("/proc", running.stdout.readline().decode().strip(), "cmdline")
        running.send_signal(getattr(signal, ending))
    deadline = time.monotonic() + 20
    while worker.exists() and worker.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.05)
