"""Races, for correctness only: no test here depends on how long anything takes."""

import os
import sys

import numpy as np
import pytest

from snnref import UsageError
from snnref.benchmarking import Entry, Workload, judging, race, workload
from snnref.engine import NumbaTrainer
from snnref.spec.network import dsnn
from tests.bench import kernels

LAYER = workload("layer").short()
TINY = Workload("tiny", 6, 20, dsnn((30,), hidden=(24,)), gains=(4, 4))


def once(task, *entries, **settings):
    return race(task, entries, **{"rounds": 1, "turn": 0, "threads": 1, **settings})


def test_everyone_is_judged_and_then_they_take_turns():
    calls = []

    def logged(name):
        def backend(x, beta, d_spikes):
            calls.append(name)
            return kernels.lif(x, beta, d_spikes)

        return Entry(backend, name)

    timings = once(LAYER, logged("a"), logged("b"), rounds=3)
    assert "".join(calls) == "ab" + "ab" + "ba" + "ab"
    assert [len(timing.rounds) for timing in timings.values()] == [3, 3]
    assert timings["a"].detail == "passed the judge"


@pytest.mark.parametrize(
    ("task", "backend", "status", "words"),
    [
        (LAYER, kernels.one_gradient_off, "wrong", "grad_x at step 3, sample 1, neuron 17"),
        (LAYER, kernels.forward_only, "wrong", "'grad_x'"),
        (LAYER, kernels.overwrites, "wrong", "overwrites x"),
        (LAYER, kernels.declines, "unsupported", "not today"),
        (LAYER, kernels.crashes, "wrong", "ZeroDivisionError"),
        (LAYER, kernels.lacks, "not installed", "a_framework_that_is_absent"),
        (LAYER, lambda x, beta: {}, "unsupported", "d_spikes"),
        (TINY, kernels.WrongLoss, "wrong", "loss"),
        (TINY, kernels.HalfOfLargeBatches, "wrong", "off its parts'"),
        (TINY, kernels.DimInput, "wrong", "off the judged engine's"),
        (TINY, kernels.NoUpdate, "wrong", "the update of"),
    ],
)
def test_what_does_not_pass_is_not_timed(task, backend, status, words):
    (timing,) = once(task, backend).values()
    assert (timing.status, timing.rounds) == (status, [])
    assert words in timing.detail


@pytest.mark.parametrize("backend", [NumbaTrainer, kernels.Unrecorded])
def test_the_right_twins_of_those_are_timed(backend):
    (timing,) = once(TINY, backend).values()
    assert timing.status == "timed", timing.detail


@pytest.mark.parametrize("isolate", [False, True])
def test_an_entry_that_goes_wrong_later_loses_its_times_and_nobody_elses(isolate):
    names = [f"{kernels.__file__}:{name}" for name in ("goes_stale", "crashes_later", "lif")]
    stale, crashed, right = once(LAYER, *names, rounds=3, isolate=isolate).values()
    assert (stale.status, stale.rounds, crashed.status, len(right.rounds)) == (
        "wrong",
        [],
        "wrong",
        3,
    )
    assert "while it was timed, fail: grad_x" in stale.detail and "ZeroDivision" in crashed.detail
    with pytest.raises(ValueError, match="has no time: wrong"):
        assert stale.seconds


def test_a_kernel_may_have_the_workloads_decay_built_in():
    def fixed(x, d_spikes):
        return kernels.lif(x, np.float32(0.9), d_spikes)

    assert race(LAYER, fixed, rounds=1, turn=0)["fixed"].status == "timed"


def test_a_very_large_layer_is_judged_on_some_samples_and_says_so(monkeypatch):
    monkeypatch.setattr(judging, "_JUDGED_ELEMENTS", 1000)
    timings = once(LAYER.resized(batch=4), kernels.lif, Entry(kernels.lif, "fp16", "fp16"))
    assert {x.detail for x in timings.values()} == {"passed the judge on one sample in 3"}


def test_a_missing_package_is_not_a_misspelt_backend(tmp_path, monkeypatch):
    (tmp_path / "needy.py").write_text("import a_framework_that_is_absent\n")
    monkeypatch.syspath_prepend(tmp_path)
    (timing,) = once(LAYER, "needy:layer", isolate=False).values()
    assert timing.status == "not installed" and "a_framework_that_is_absent" in timing.detail
    with pytest.raises(UsageError, match="cannot import neddy"):
        once(LAYER, "neddy:layer", isolate=False)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux only")
def test_a_process_of_its_own_measures_memory_and_contains_a_crash():
    names = [f"{kernels.__file__}:{name}" for name in ("hungry", "dies")]
    before = os.sched_getaffinity(0), dict(os.environ)
    hungry, dead = once(LAYER, Entry(names[0], keep_pages=True), names[1]).values()
    assert hungry.status == "timed" and hungry.step_bytes == pytest.approx(2**26, rel=0.1)
    assert hungry.peak_bytes > hungry.step_bytes
    assert (dead.status, dead.detail) == ("wrong", "its process ended with status 7")
    assert (os.sched_getaffinity(0), dict(os.environ)) == before


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: workload("dssn"), "did you mean 'dsnn'"),
        (lambda: workload("layer", batch=0), "batch is a whole number"),
        (lambda: workload("layer", step=3), "unknown size"),
        (lambda: workload("layer", steps=10**6), "elements a trace"),
        (lambda: once(LAYER, kernels.lif, kernels.lif), "two entries"),
        (lambda: once(LAYER, kernels.lif, rounds=0), "rounds"),
        (lambda: once(LAYER, kernels.lif, threads=10**5), "processors"),
        (lambda: workload("dsnn", neurons=5), "lone layer"),
        (lambda: once(LAYER, Entry(kernels.lif, form={"beta": 0.5})), "workload sets beta"),
        (lambda: once(LAYER, Entry("numba", form={"gradients": {"x"}})), "must be JSON"),
        (lambda: once(TINY, kernels.lif), "needs a Trainer"),
    ],
)
def test_bad_usage(call, words):
    with pytest.raises(UsageError, match=words):
        call()


@pytest.mark.parametrize(("name", "activity"), [("sparse5", 0.05), ("sparse1", 0.01)])
def test_every_sparse_layer_fires_at_the_stated_rate(name, activity):
    task = workload(name, batch=4)
    x, labels = task.examples()
    layers = NumbaTrainer(task.network, task.parameters()).record(x, labels).layers
    rates = [x.mean(), *(layer["spikes"].mean() for layer in layers if "spikes" in layer)]
    np.testing.assert_allclose(rates, [activity] * 4, rtol=0.2)


def test_multiply_adds():
    dense, images = workload("dsnn"), workload("csnn")
    assert dense.multiply_adds() == 128 * (784_000 * 2 + 10_000 * 25 * 3)
    forward = 12 * 25 * 24**2 + 64 * 12 * 25 * 8**2 + 1024 * 10
    assert images.multiply_adds(hoisted=False, training=False) == 128 * 25 * forward
