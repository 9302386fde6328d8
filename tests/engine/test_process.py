"""The engine as a guest in someone else's process, and on other machines."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from snnref.engine import NumbaTrainer, numba_backend, threads
from snnref.engine.jit import cache, compiler, host
from snnref.engine.jit.program import Matrix, Program
from snnref.engine.kernels.copies import clear
from snnref.spec.network import named
from snnref.spec.trainer import initial_parameters

X = np.random.default_rng(0).random((20, 16, 512), np.float32)


def work(_=None):
    """A layer and a training step, both large enough to be threaded."""
    network = named("512-64-10", steps=20, static=False)
    with threads(3):
        trainer = NumbaTrainer(network, initial_parameters(network))
        trainer.step(X, np.arange(16) % 10)
        layer = numba_backend(x=X, beta=0.9, d_spikes=X)
    return layer["grad_beta"].tobytes() + trainer.parameters()["0.weight"].tobytes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_after_a_fork_while_another_thread_is_in_the_engine():
    want = work()
    with ThreadPoolExecutor(1) as other:
        busy = other.map(work, range(10))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(work, range(4)).get(60) == [want] * 4
        assert set(busy) == {want}


def test_several_threads_may_call_it_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(16))) == {work()}


def test_settings_are_left_as_they_were_found():
    before = np.geterr(), dict(os.environ), numba.config.NUMBA_NUM_THREADS
    work()
    assert (np.geterr(), dict(os.environ), numba.config.NUMBA_NUM_THREADS) == before
    assert np.float32(2.0**-126) * np.float32(0.5) > 0


def test_beside_torch_neither_changes_the_other():
    torch = pytest.importorskip("torch")
    x, tiny = np.float32([2.0**-126, 0]).reshape(2, 1, 1), np.float32(2.0**-126)
    count, want = torch.get_num_threads(), work()
    assert torch.ones(300, 300).mm(torch.ones(300, 300)).min() == 300
    if not torch.set_flush_denormal(True):
        pytest.skip("torch cannot flush subnormals on this processor")
    try:
        v = numba_backend(x=x, beta=0.5)["v"]
        assert work() == want
        flushed = tiny * np.float32(0.5)
    finally:
        torch.set_flush_denormal(False)
    assert flushed == 0 and v[1, 0, 0] == 2.0**-127
    assert torch.get_num_threads() == count


def cleared(function):
    """Run a fresh copy of the kernel that clears an array, as a new process would."""
    array, program = np.ones(32, np.float32), Program()
    program.stage([[compiler.Kernel(function)(Matrix.of(array).start, 16)]])
    program.run({})
    return array.tolist() == [0] * 16 + [1] * 16


def test_the_cache_is_used_and_survives_damage_edits_and_a_missing_folder(tmp_path, monkeypatch):
    from snnref.engine.kernels.copies import _clear

    program = Program()
    program.stage([[clear(Matrix(), 0)]])
    program.run({})  # so that only the fresh copies compile below
    compiled, module = [], compiler.Kernel.module
    monkeypatch.setattr(compiler.Kernel, "module", lambda *a: compiled.append(a) or module(*a))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    function = _clear.body.py_func
    assert cleared(function) and cleared(function) and len(compiled) == 1
    (path,) = tmp_path.rglob("*.bin")
    path.write_bytes(path.read_bytes()[:-100])
    assert cleared(function) and cleared(function) and len(compiled) == 2
    monkeypatch.setattr(cache, "_FINGERPRINT", "edited")
    assert cleared(function) and len(compiled) == 3
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(path / "under a file"))
    assert cleared(function) and len(compiled) == 4


def test_any_source_file_or_processor_feature_changes_the_fingerprint(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "jit" / "cache.py"))
    seen = set()
    for source, features in (("a", "+avx"), ("b", "+avx"), ("b", "-avx")):
        (tmp_path / "kernels" / "callee.py").write_text(source)
        monkeypatch.setattr(host, "FEATURES", features)
        seen.add(cache._fingerprint())
    assert len(seen) == 3


CONVERSIONS = """
import sys
import numpy as np
from snnref.engine.jit import host
from snnref.engine.jit.program import Matrix, Program
from snnref.engine.kernels.copies import copy

def convert(source, dtype):
    target, program = np.empty(source.shape, dtype), Program(flush=True)
    program.stage([[copy(Matrix.of(source), Matrix.of(target), 1, len(source))]])
    program.run({})
    want, nan = source.astype(dtype), np.isnan(source)
    assert np.isnan(target[nan]).all() and target[~nan].tobytes() == want[~nan].tobytes()

np.seterr(all="ignore")
halves = np.arange(1 << 16).astype("u2").view("f2")
convert(halves, "f4")
# Every fp16 value and every tie between two, over all of fp32's range, with their neighbours.
floats = (np.arange(1 << 20, dtype="u4")[:, None] << 12) + np.array([0, 1, 4095], "u4")
convert(floats.ravel().view("f4"), "f2")
print(host.CONVERTS_HALF, "torch" in sys.modules)
"""


@pytest.mark.parametrize("baseline", [False, True])
def test_fp16_conversions_match_numpy_with_and_without_instructions(baseline):
    if baseline and not host.X86:
        pytest.skip("the baseline of this processor converts fp16")
    chosen = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""} if baseline else {}
    command = [sys.executable, "-c", CONVERSIONS]
    done = subprocess.run(command, env={**os.environ, **chosen}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [str(host.CONVERTS_HALF and not baseline), "False"]
