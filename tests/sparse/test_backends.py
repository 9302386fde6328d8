"""A part of the sparse suite, and what the suite cannot ask of every backend."""

import contextlib
import copy
import dataclasses
import subprocess
import sys
import warnings

import numpy as np
import pytest

from snnref.conformance.sparse import NAMES
from snnref.engine import threads
from snnref.sparse import (
    Sparsity,
    SpikeLists,
    SpikeOverflow,
    check_sparse,
    judge_sparse_step,
    simulate_sparse,
    sparse_trainer,
)
from snnref.spec import UsageError
from snnref.spec.network import Loss
from snnref.trainer import AdamW, initial_parameters
from tests.sparse.support import case_of, events, network_of, same

BACKENDS = ["numba", "emulator"]
CROWDED = "spikes overflow, random"


def trainer_of(backend, case, numerics="fp32", **fields):
    sparsity = dataclasses.replace(case.sparsity, **fields)
    return sparse_trainer(
        backend, case.network, case.parameters, None, numerics, sparsity, checks=True
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "neuron, numerics, cases",
    [
        ("paper.rcuba", "fp16", NAMES),
        ("finkbeiner.lif", "fp32", NAMES),
        ("paper.rlif", "fp16", ["delay", CROWDED, "equals dense"]),
        ("norse.LIFRecurrentCell", "fp32", ["plain", "one layer"]),
        ("spikingjelly.LIFNode", "fp16", ["plain", "ties"]),
    ],
)
def test_conformance(backend, neuron, numerics, cases):
    assert check_sparse(backend, neuron, numerics, cases=[*cases, "drawn 0"])


def test_stochastic_rounding_conforms():
    assert check_sparse("emulator", "paper.rcuba", "ipu-fp16-stochastic", cases=["plain"])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind, numerics", [("count", "fp16"), ("rate", "fp32"), ("mse", "fp16")])
def test_whole_steps_are_legal(backend, kind, numerics):
    case = case_of("plain", "paper.rlif", numerics)
    network = network_of((24, 19, 6), "paper.rlif", 8, classes=3, loss=Loss(kind, 0.8, 0.1))
    parameters = {name: 4 * value for name, value in initial_parameters(network).items()}
    trainer = trainer_of(backend, case._replace(network=network, parameters=parameters), numerics)
    for batch in (2, 3, 1):
        judgement = judge_sparse_step(trainer, case.x[:, :batch], np.arange(batch))
        assert not judgement.violations, judgement
        assert all(judgement.outputs[k].sharp for k in ("loss", "parameter/0.weight"))
    assert trainer.updates == 3


def test_a_wrong_update_is_caught(monkeypatch):
    case = case_of("plain")
    trainer = trainer_of("numba", case)
    sound = trainer._adamw()
    monkeypatch.setattr(trainer, "_adamw", lambda: [*sound[:6], 1.01 * sound[6], sound[7]])
    assert "parameter/0.weight" in str(judge_sparse_step(trainer, case.x, [0, 1, 2]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_all_three_keep_the_same_random_survivors(backend):
    case = case_of(CROWDED)
    trainer = trainer_of(backend, case)
    trainer.updates = 3
    ours, oracle = trainer.trace(case.x)[0], simulate_sparse(*case[:4], updates=3)[0]
    assert ours["dropped"].any((0, 1)).all()
    assert np.array_equal(*(SpikeLists.of(trace, 22).listed() for trace in (ours, oracle)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_overflow_is_counted_and_can_be_an_error(backend):
    case, labels = case_of(CROWDED), np.arange(7) % 4
    hidden = simulate_sparse(*case[:4])[0]
    trainer = trainer_of(backend, case, overflow="error")
    before = trainer.state()
    with pytest.raises(
        SpikeOverflow, match=f"layer 0 dropped {hidden['dropped'][..., 0].sum():,} of"
    ):
        trainer.step(case.x, labels)
    assert same(trainer.state(), before)
    assert trainer.overflow.table[1, :2].tolist() == [
        hidden["spikes"].sum(),
        hidden["dropped"][..., 0].sum(),
    ]

    quiet = trainer_of(backend, case, overflow="strict", max_activity=0.95, second_threshold=-99)
    with pytest.raises(SpikeOverflow, match="gradient-only"):
        quiet.infer(case.x[:, :1] & False)

    trainer = trainer_of(backend, case, overflow="warn")
    with pytest.warns(RuntimeWarning, match="raise max_activity") as caught:
        trainer.step(case.x, labels)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        trainer.infer(case.x)
    assert trainer.inference_overflow.dropped_spikes


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_resumed_or_copied_trainer_goes_on_to_the_bit(backend):
    case, labels = case_of("plain", "paper.rcuba", "fp16"), [0, 1, 2]
    first, resumed = (trainer_of(backend, case, "fp16", anneal_from=-3) for _ in range(2))
    first.step(case.x[:, :1], labels[:1])
    first.step(np.ones_like(case.x), labels)  # a larger batch and longer lists than before
    resumed.load_state(first.state())
    copied = copy.deepcopy(first)
    for trainer in (first, resumed, copied):
        with contextlib.closing(trainer):
            assert trainer.step(case.x[:, :2], labels[:2]).applied
    assert same(first.state(), resumed.state()) and same(first.state(), copied.state())


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_overflowed_gradient_skips_the_update(backend):
    case = case_of("plain", "snntorch-ipu.Leaky", "fp16")
    case = case._replace(network=dataclasses.replace(case.network, loss=Loss("mse")))
    case.parameters["2.weight"] *= 1000
    trainer = trainer_of(backend, case, "fp16")
    trainer.loss_scale = 2.0**15
    assert not trainer.step(case.x, [0, 1, 2]).applied
    assert same(trainer.parameters(), case.parameters) and trainer.loss_scale == 2.0**14


def test_inference_in_several_parts_is_that_of_the_whole_batch():
    case = case_of(CROWDED)
    trainer = trainer_of("emulator", case)
    trainer.infer(case.x[:, :2])
    assert np.array_equal(trainer.infer(case.x), simulate_sparse(*case[:4])[-1]["spikes"].sum(0))


def test_the_number_of_threads_changes_nothing():
    case, states = case_of("wide", "paper.rcuba"), []
    for count in (1, 3):
        with threads(count):
            trainer = trainer_of("numba", case)
            trainer.step(events(case.network, 5), [0, 1, 0, 1, 1])
        states.append(trainer.state())
    assert same(*states)


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_learns(backend):
    network, labels = network_of((20, 40, 4), steps=10), np.arange(12) % 4
    x = events(network, 12, 0.6) & (np.arange(20) // 5 == labels[:, None])
    arguments = (
        initial_parameters(network),
        AdamW(lr=0.02),
        "fp32",
        Sparsity(0.2, overflow="count"),
    )
    trainer = sparse_trainer(backend, network, *arguments, checks=True)
    for _ in range(25):
        trainer.step(x, labels)
    assert (trainer.infer(x).argmax(1) == labels).all() and trainer.overflow.dropped_spikes


def test_numba_has_no_ipus():
    with pytest.raises(UsageError, match="need emulator"):
        sparse_trainer("numba", network_of((2, 2)), {}, ipus=2)


def test_the_suite_has_sparse_tests_only_for_sparse_backends(tmp_path):
    (tmp_path / "mine.py").write_text("def lif(x, beta): ...")
    command = [sys.executable, "-m", "pytest", "-v", "--pyargs", "snnref.suite.test_sparse"]
    command += ["--snn-backend=emulator", "--snn-backend=mine.py:lif", "--snn-examples=1"]
    command += ["--snn-neuron=paper.lif", "--snn-numerics=fp16", "-k", "not case or silent"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f" 7 passed, {len(NAMES) - 1} deselected" in done.stdout, done.stdout
    assert "[mine" not in done.stdout
