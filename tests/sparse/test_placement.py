import dataclasses
import functools

import numpy as np
import pytest

import ipu_emulator as ipu
from ipu_impl.sparse import SparseIpuTrainer, profile
from ipu_impl.sparse.graph import Training
from ipu_impl.sparse.placement import Job, place
from snnref.conformance.sparse import run_trainer
from snnref.sparse import Sparsity, judge_sparse
from snnref.spec import Numerics, UsageError
from tests.sparse.support import case_of, events, network_of, same

AUTHORS = (2312, 978, 978, 976, 10)


def ipus_of(spot, target):
    return sorted(set((spot.tiles // target.tiles_per_ipu).tolist()))


@pytest.mark.parametrize("ipus", [1, 16])
def test_the_authors_layers_get_two_neurons_a_tile_and_three_layers_an_ipu(ipus):
    network, target = network_of((2312, *AUTHORS[1:4] * ipus, 10), steps=100), ipu.Target(ipus)
    places = place(Job(network, Sparsity(0.05), 48, 32, target=target))[1:]
    assert {spot.width for spot in places} == {2}
    assert [ipus_of(spot, target) for spot in places[:-1]] == [[k // 3] for k in range(3 * ipus)]


def test_a_layer_that_one_ipu_cannot_hold_is_split():
    job = Job(network_of((8000, 10000, 10), steps=10), Sparsity(0.01), 8, 80)
    with pytest.raises(UsageError, match="needs 2,5.. tiles, but 1 IPU.* add IPUs"):
        place(job)
    target = ipu.Target(2)
    assert ipus_of(place(dataclasses.replace(job, target=target))[1], target) == [0, 1]


def test_a_wide_input_gets_one_neuron_a_tile():
    places = place(Job(network_of((32768, 100, 11), steps=10), Sparsity(0.1), 8, 96))
    assert [spot.width for spot in places[1:]] == [1, 2]


@pytest.mark.parametrize(
    "sizes, settings, words",
    [
        ((60000, 4), {}, "cannot hold 1 of layer 0's neurons"),
        ((9000, 40), {"neurons_per_tile": 8}, "cannot hold 8 of"),
        ((9, 3000), {"neurons_per_tile": 2}, "needs 1,500 tiles"),
        ((9, 3), {"ipus": 17}, "1 to 16 IPUs"),
        ((9, 3), {"neurons_per_tile": 0}, "neurons_per_tile is a whole number"),
    ],
)
def test_what_does_not_fit_is_refused(sizes, settings, words):
    with pytest.raises(UsageError, match=words):
        profile(network_of(sizes), Sparsity(input_capacity=4), 2, **settings)


def test_whatever_is_placed_fits_the_tiles():
    generator, placed, squeezed = np.random.default_rng(0), 0, 0
    for trial in range(40):
        neuron = ("paper.lif", "paper.rcuba", "paper.rlif")[trial % 3]
        network = network_of(generator.integers(2, 200, 4).tolist(), neuron, 1 + trial % 9)
        target = ipu.Target(1 + trial % 4, int(generator.integers(8, 80)), 6, 1 << 15)
        sparsity, batch = Sparsity(generator.uniform(0.01, 0.5)), 2 + trial % 5 * 2
        job = Job(network, sparsity, batch, 2, ("float", "half")[trial % 2], trial % 7 == 0, target)
        try:
            training = Training(job)
        except UsageError:
            continue
        memory = ipu.profile(training.graph, ipu.Sequence(*training.programs)).memory_per_tile
        assert memory.max() <= target.bytes_per_tile
        placed += 1
        squeezed += memory.max() > 0.7 * target.bytes_per_tile
    assert placed >= 15 and squeezed >= 5


@pytest.mark.parametrize("numerics, delay", [("fp32", False), ("fp16", True)])
def test_the_number_of_ipus_changes_no_bit_even_when_layers_are_split(numerics, delay):
    network, states = network_of((12, 81, 70, 4), "paper.rcuba", 5), []
    generator = np.random.default_rng(0)
    parameters = {k: generator.normal(0, 0.3, v) for k, v in network.parameter_shapes.items()}
    sparsity = Sparsity(0.2, 0.5, overflow="count", delay=delay)
    for target in (ipu.Target(), ipu.Target(3), ipu.Target(16, 5)):
        arguments = (network, parameters, None, numerics, sparsity)
        trainer = SparseIpuTrainer(*arguments, neurons_per_tile=2, target=target, checks=True)
        losses = [trainer.step(events(network, 3, seed=k), [0, 1, 2]).loss for k in range(2)]
        states.append({**trainer.state(), "losses": losses, "dropped": trainer.overflow.table})
    assert len(ipus_of(trainer.places[1], target)) == 9 and states[0]["mean/0.weight"].any()
    assert same(states[0], states[1]) and same(states[0], states[2])


@pytest.mark.parametrize("width, numerics", [(1, "fp16"), (3, "fp16"), (16, "fp32"), (37, "fp16")])
def test_any_number_of_neurons_a_tile_conforms(width, numerics):
    case = case_of("wide", "paper.rlif" if width == 3 else "paper.rcuba", numerics)
    factory = functools.partial(SparseIpuTrainer, neurons_per_tile=width)
    assert judge_sparse(*case[:5], *run_trainer(factory, case, Numerics.named(numerics)))


def test_only_lists_and_their_gradients_cross_between_ipus():
    network, batch, slots = network_of((64, 200, 200, 4), steps=10), 8, 10
    sparsity = Sparsity(0.05, input_capacity=4, delay=True)
    assert profile(network, sparsity, batch).inter_ipu_bytes == 0
    crossing = profile(network, sparsity, batch, ipus=2, part="forward").inter_ipu_bytes
    assert crossing == 11 * batch * 2 * (2 + slots)  # a list for each tick and sample
    whole = profile(network, sparsity, batch, ipus=2)
    assert 3 * crossing < whole.inter_ipu_bytes < 12 * crossing < whole.on_chip_bytes


def test_forward_exchange_at_one_percent_is_a_twentieth_of_dense():
    sparsity = Sparsity(0.01, input_capacity=22, delay=True)
    moved = profile(network_of(AUTHORS, steps=10), sparsity, 48, part="forward").exchanged_bytes
    dense = sum(10 * 48 * 4 * inputs * size // 2 for inputs, size in zip(AUTHORS, AUTHORS[1:]))
    assert 0 < 20 * moved < dense
