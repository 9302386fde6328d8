import copy
import os
import subprocess
import sys

import numpy as np
import pytest

from snnref import UsageError, judge_step, preset
from snnref.engine import NumbaTrainer, cells, threads
from snnref.engine.jit import host
from snnref.spec.network import Conv, Dense, Loss, MaxPool, Network, Spiking, csnn, dsnn, named
from snnref.spec.trainer import FIRST_SCALE, AdamW, initial_parameters

LIF = Spiking(threshold=0.3)
SMALL = {"steps": 4, "classes": 3}


def spiking(name, threshold=0.3, **constants):
    return Spiking(preset(name), threshold=threshold, **constants)


NETWORKS = {
    "dense": dsnn((150,), 3, LIF, (130, 20), **SMALL),
    "one step, populations": dsnn((20,), 99, Spiking(threshold=0.05), (70,), steps=1, classes=3),
    "events, rate": dsnn((211,), 6, LIF, (70,), static=False, loss=Loss("rate"), **SMALL),
    "mse": dsnn((9,), 6, LIF, (), loss=Loss("mse", 0.8, 0.2), **SMALL),
    "self": dsnn((30,), 3, spiking("paper.rlif", bias=0.1, gain=0.7), (50,), **SMALL),
    "full": dsnn((30,), 3, spiking("paper.rcuba"), (70,), static=False, **SMALL),
    "full, static": dsnn((30,), 3, spiking("norse.LIFRecurrentCell"), (21,), **SMALL),
    "multi": dsnn((30,), 3, spiking(preset("sinabs.LIF", surrogate="atan"), 0.2), (21,), **SMALL),
    "set": dsnn(
        (30,),
        3,
        Spiking(preset("paper.lif", reset="set", detach_reset=False), threshold=0.3),
        (21,),
        **SMALL,
    ),
    "csnn": csnn((1, 17, 18), 3, LIF, (12, 50), **SMALL),
    "every order": Network(
        (3, 9, 8),
        (
            *(Conv(5, 3, 1, 1), spiking("paper.rlif_full", bias=0.2), MaxPool(2)),
            *(Conv(17, 2, 2, 1, bias=False), Conv(4, 1), LIF, spiking("paper.rlif")),
            *(Dense(7, bias=False), Dense(3), spiking("paper.cuba", 0.05)),
        ),
        static=False,
        **SMALL,
    ),
    "static chain": Network((2, 5), (Dense(20, bias=False), Dense(6), LIF), **SMALL),
}


def batch(network, size, density=0.3, seed=0):
    random = np.random.default_rng(seed)
    shape = (size, *network.input_shape)
    shape = shape if network.static else (network.steps, *shape)
    x = random.uniform(0, 2, shape) * (random.random(shape) < density)
    return x.astype(np.float32), random.integers(0, network.classes, size)


def trainer(network, numerics="fp32"):
    start = initial_parameters(network, 1)
    for name in start:
        start[name] = 2 * start[name] + np.float32(0.01)
    return NumbaTrainer(network, start, AdamW(weight_decay=0.5), numerics)


def assert_passes(judged, x, labels):
    judgement = judge_step(judged, x, labels)
    assert judgement.verdict == "pass", judgement


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("name", NETWORKS)
def test_each_layer_of_a_step_passes_the_judge(name, numerics):
    network = NETWORKS[name]
    judged = trainer(network, numerics)
    for size, density in ((7, 0.2), (7, 1.0), (3, 0.5)):  # events, dense, and between
        assert_passes(judged, *batch(network, size, density))


@pytest.mark.parametrize("threshold, fires", [(5.0, (0.001, 0.2)), (0.01, (0.4, 1))])
def test_a_pooled_convolution_sums_its_gradient_from_whichever_side_is_sparser(threshold, fires):
    layers = Conv(6, 3), Spiking(threshold=threshold), Conv(20, 3), MaxPool(2), Dense(3), LIF
    network = Network((1, 10, 10), layers, **SMALL)
    judged, (x, labels) = trainer(network), batch(network, 5, 1.0)
    assert_passes(judged, x, labels)
    assert fires[0] < judged.record(x, labels).layers[1]["spikes"].mean() < fires[1]


@pytest.mark.exhaustive
@pytest.mark.skipif(not host.AVX512, reason="the other tests already use the narrow tiles here")
def test_the_tiles_of_a_processor_with_fewer_registers_pass_too():
    script = (
        "from tests.engine.test_trainer import *; assert not host.AVX512; net = NETWORKS['dense']\n"
        "for density in 0.2, 1: assert_passes(trainer(net), *batch(net, 7, density))"
    )
    chosen = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env={**os.environ, **chosen}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_tapes_of_fp16_take_half_the_memory(monkeypatch):
    taken, plain = [], cells.Cells.__init__

    def measured(self, program, *arguments, **options):
        before = program._top
        plain(self, program, *arguments, **options)
        taken.append((program._top - before) / (self.steps * self.rows * self.width))

    monkeypatch.setattr(cells.Cells, "__init__", measured)
    network = dsnn((9,), 3, LIF, (64,), steps=2000, classes=3, static=False)
    for numerics, size in (("fp32", 4), ("fp16", 2)):
        taken.clear()
        trainer(network, numerics).step(*batch(network, 1))
        assert taken and taken == pytest.approx([size] * len(taken), rel=0.02)


def test_a_batch_of_many_blocks_with_the_switches_compiled_in():
    network = dsnn((20,), 3, LIF, (600,), steps=5, classes=3)
    assert_passes(trainer(network), *batch(network, 361))


def test_a_row_longer_than_a_list_can_index():
    network = dsnn((70_000,), 3, Spiking(threshold=9), (), steps=2, classes=3, static=False)
    assert_passes(trainer(network), *batch(network, 3, 0.01))


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["dense", "full", "csnn"])
def test_resuming_on_other_threads_gives_the_same_bits(name, numerics):
    network = NETWORKS[name]
    first, second = trainer(network, numerics), trainer(network, numerics)
    first.step(*batch(network, 40))
    second.load_state(first.state())
    third = copy.deepcopy(first)
    for count, each in ((1, first), (2, second), (5, third)):
        with threads(count):
            for seed in (1, 2):
                each.step(*batch(network, 40, seed=seed))
    assert same(first.state(), second.state()) and same(first.state(), third.state())


def test_an_overflow_skips_the_update_and_halves_the_scale():
    network = dsnn((9,), 30, LIF, (8,), loss=Loss("mse"), steps=30, classes=3)
    half = trainer(network, "fp16")
    before, (x, labels) = half.parameters(), batch(network, 1)
    half.loss_scale = 32 * FIRST_SCALE
    assert not half.step(x, labels).applied
    assert same(half.parameters(), before) and half.updates == 0
    assert half.loss_scale == 16 * FIRST_SCALE
    assert any(half.step(x, labels).applied for _ in range(15))
    assert all(np.isfinite(value).all() for value in half.state().values())


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
def test_it_learns(numerics):
    network = named("40-64-4", steps=8, classes=4)
    learner = NumbaTrainer(network, initial_parameters(network), AdamW(lr=5e-3), numerics)
    random = np.random.default_rng(0)
    centres = random.random((4, 40)) < 0.3
    for _ in range(60):
        labels = random.integers(0, 4, 32)
        x = centres[labels] ^ (random.random((32, 40)) < 0.1)
        step = learner.step(x, labels)
    assert (step.counts.argmax(1) == labels).mean() > 0.9


def test_the_input_may_have_any_dtype_or_strides():
    network = NETWORKS["csnn"]
    x, runner = batch(network, 5)[0].round(), trainer(network)
    want = runner.infer(x)
    assert want.any()
    for form in (
        x.astype("f2"),
        x.astype(">f4"),
        x.astype("u1"),
        np.asfortranarray(x),
        x.reshape(5, -1),
    ):
        assert np.array_equal(runner.infer(form), want)


def test_bad_input_is_named_and_changes_nothing():
    network = NETWORKS["mse"]
    runner, (x, labels) = trainer(network), batch(network, 4)
    state = runner.state()
    changed = {**state, "parameter/0.weight": state["parameter/0.weight"] + 1}
    for message, call in {
        "x must have shape .batch, 9.": lambda: runner.step(x[:, :8], labels),
        "x must have shape": lambda: runner.infer(x[:0]),
        "labels must be 4 whole": lambda: runner.step(x, labels / 2),
        "labels must be from 0 to 2": lambda: runner.step(x, labels + 3),
        "version 2": lambda: runner.load_state({**changed, "version": 2}),
        "square/0.bias is .1.": lambda: runner.load_state({**changed, "square/0.bias": [0]}),
        "0.bias is missing": lambda: runner.start_from({"0.weight": state["mean/0.weight"]}),
    }.items():
        with pytest.raises(UsageError, match=message):
            call()
    assert same(runner.state(), state)
