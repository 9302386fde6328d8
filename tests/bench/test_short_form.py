"""Every workload, small: each contender is judged, and no time is looked at."""

import importlib.util
import itertools
import sys

import pytest

from bench import field, results, tuned
from snnref.benchmarking import WORKLOADS, race, workload
from snnref.training import Recipe


def test_our_backends_pass_every_workload(bench):
    status, printed = bench("run", "--against=emulator", "--json=run.json", "--parts=races")
    assert status == 0, printed
    (run,) = results.read("run.json")
    assert list(run.races) == list(WORKLOADS)
    for timings in run.races.values():
        assert {timings[name].detail for name in ("numba", "emulator")} == {"passed the judge"}
        assert timings["floor"].status == "timed"
    assert "its times mean nothing" in printed
    assert bench("run", "--from=run.json")[1] in printed


@pytest.mark.parametrize(
    ("peer", "name"),
    [
        (field.TUTORIAL, "csnn"),
        *itertools.product((field.HOISTED, field.JELLY), ("csnn", "layer", "sparse5")),
    ],
)
def test_the_eager_peers_do_the_same_work(peer, name):
    if not importlib.util.find_spec(field.PACKAGES[peer]):
        pytest.skip(f"{field.PACKAGES[peer]} is not installed")
    task = workload(name).short()
    timing = race(task, [field.peer(peer, task)], rounds=1, turn=0, threads=1, isolate=False)[peer]
    assert timing.status == "timed", timing.detail


def test_the_command_line_finds_a_peer_in_its_best_form():
    pytest.importorskip("snntorch")
    network = workload("sparse5").network
    trainer = Recipe(network, tuned.name_of(field.HOISTED)).trainer()
    assert trainer.order == field.BEST["sparse"][field.HOISTED]["order"] != "steps"


def test_the_forms_in_use_are_among_those_that_are_tried():
    for task in WORKLOADS.values():
        for peer in field.peers(task):
            assert field.peer(peer, task).form in field.forms(peer, task)


def test_a_peer_that_is_not_installed_is_reported(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.delitem(sys.modules, "bench.peers.jax_peer", raising=False)
    status, printed = bench("run", "layer", "--against=jax", "--parts", "races", "growth")
    assert status == 0 and "| jax | not installed |" in printed
    assert "time at ten times the batch" in printed


def test_a_wrong_contender_fails_the_run_and_is_not_saved(bench, scratch):
    options = ("layer", "--against=tests.bench.kernels:one_gradient_off", "--parts=races")
    status, printed = bench("run", *options)
    assert status == 1 and "wrong: fail: grad_x" in printed
    assert bench("save", *options, "--history=h.json")[0] == 1
    assert not (scratch / "h.json").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "dssn"), "did you mean 'dsnn'"),
        (("run", "layer", "--against=nobody"), "unknown backend 'nobody'"),
        (("run", "--data=nowhere"), "nowhere"),
        (("forms", "--against=numba"), "not one of the peers"),
        (("save", "--history=h.json", "--json=h.json"), "would replace the history"),
        (("paper", "batch", "--backend=nobody"), "unknown training backend"),
        (("paper", "batch", "--device=cuda"), "peers that use torch"),
    ],
)
def test_bad_usage(bench, arguments, words):
    status, printed = bench(*arguments)
    assert status == 2 and words in printed
