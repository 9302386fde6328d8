import math

import numpy as np
import pytest

from snnref.sparse import Sparsity, SpikeLists, simulate_sparse
from snnref.spec import UsageError
from snnref.spec.network import Conv, Dense, Network, Spiking, dsnn
from snnref.spec.sparse import input_lists, sparse_layers
from snnref.spec.sparse_lists import Overflow, list_keys
from tests.sparse.support import case_of, network_of


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("capacity", [None, 1, 4, 13, 20])
def test_spikes_come_first_and_every_loss_is_counted(capacity, random):
    spikes, near = np.random.default_rng(0).random((2, 7, 5, 13)) < 0.35
    lists = SpikeLists.from_dense(spikes, capacity, near, list_keys(1, 7, 5) if random else None)
    assert lists.flaw() is None and lists.shape == spikes.shape
    sent, listed = lists.spikes(), lists.listed()
    assert not (sent & ~spikes).any() and not (listed & ~sent & ~(near & ~spikes)).any()
    assert (sent.sum(2) == np.minimum(spikes.sum(2), lists.capacity)).all()
    assert (listed.sum(2) == np.minimum((spikes | near).sum(2), lists.capacity)).all()
    assert (lists.dropped[..., 0] == (spikes & ~sent).sum(2)).all()
    assert (lists.dropped[..., 1] == (near & ~spikes & ~listed).sum(2)).all()
    assert lists.dropped.any() == (capacity in (1, 4))


def test_the_lowest_indices_survive():
    lists = SpikeLists.from_dense([[[0, 1, 1, 0, 1, 1]]], 3)
    assert lists.indices.tolist() == [[[1, 2, 4]]] and lists.dropped.tolist() == [[[1, 0]]]


def test_every_subset_of_random_survivors_is_equally_likely():
    ones = np.ones((100, 100, 5), bool)
    kept = SpikeLists.from_dense(ones, 2, keys=list_keys(7, 100, 100)).spikes()
    _, counts = np.unique(kept.reshape(-1, 5), axis=0, return_counts=True)
    assert len(counts) == 10
    assert ((counts - 1000) ** 2 / 1000).sum() < 33  # chi-squared of 9 degrees, at 1e-4


def test_each_seed_update_and_layer_has_its_own_survivors():
    keys = [Sparsity(seed=s).key(u, k) for s in range(4) for u in range(4) for k in range(-1, 3)]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    "activity, size, capacity",
    [(0.05, 978, 48), (0.1, 256, 24), (0.58, 100, 58), (0.01, 10, 2), (0.5, 1, 1), (1, 7, 7)],
)
def test_capacity(activity, size, capacity):
    assert Sparsity(activity).capacity(size) == capacity


def test_the_output_layer_is_never_capped():
    layers = sparse_layers(network_of((5, 40, 40)), Sparsity(0.1))
    assert [layer.capacity for layer in layers] == [4, 40]


def test_annealing_halves_the_distance_after_each_update():
    sparsity = Sparsity(second_threshold=0.5, anneal_from=-7.5)
    assert [sparsity.level(n) for n in (0, 1, 2, 10**6)] == [-7.5, -3.5, -1.5, 0.5]


def test_lists_in_any_order_are_taken_as_input_and_keep_their_tally():
    network, indices = network_of((6, 2), steps=1), np.array([[[5, 0, 3, 99]]])
    given = SpikeLists(indices, np.array([[[3, 3]]]), np.array([[[4, 0]]]), 6)
    lists = input_lists(network, Sparsity(input_capacity=2, survivors="lowest"), given)
    assert lists.indices.tolist() == [[[0, 3]]] and lists.dropped.tolist() == [[[5, 0]]]
    tally = Overflow.of([(lists.counts, lists.dropped)])
    assert str(tally) == "the input dropped 5 of 7 spikes"
    assert tally.as_json()["dropped_share"] == 5 / 7


@pytest.mark.parametrize(
    "fields",
    [
        {"max_activity": 0},
        {"max_activity": 1.5},
        {"max_activity": "0.1"},
        {"second_threshold": math.nan},
        {"second_threshold": -math.inf, "anneal_from": 0},
        {"anneal_rate": 1},
        {"survivors": "highest"},
        {"overflow": "ignore"},
        {"seed": -1},
        {"input_capacity": 0},
        {"delay": "yes"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(fields):
    with pytest.raises(UsageError, match=next(iter(fields))):
        Sparsity(**fields)


@pytest.mark.parametrize(
    "network, words",
    [
        (dsnn(), "static images"),
        (Network((1, 4, 4), (Conv(1, 3), Dense(10), Spiking()), static=False), "layer 0 is Conv"),
        (network_of((3, 2), "sinabs.LIF"), "count='multi'"),
        (network_of((65536, 2)), "at most 65,535"),
        (dsnn((3,), spiking=Spiking(threshold=0.5), static=False), "above the threshold"),
    ],
)
def test_a_network_that_lists_cannot_carry_is_refused(network, words):
    with pytest.raises(UsageError, match=words):
        sparse_layers(network, Sparsity())


def test_bad_input_is_refused():
    network, sparsity, parameters, x, d_spikes, _ = case_of("plain")
    twice = SpikeLists.from_dense(np.ones_like(x))
    twice.indices[2, 1, 3] = 0
    for arguments, words in (
        ((x * 2.0,), "must be 0 or 1, not 2"),
        ((np.where(x, np.nan, 0),), "must be 0 or 1, not nan"),
        ((x[1:],), "x must have shape"),
        ((twice,), "step 2, sample 1, 0 is listed twice"),
        ((x, d_spikes[:, :1]), "d_spikes must have shape"),
    ):
        with pytest.raises(UsageError, match=words):
            simulate_sparse(network, sparsity, parameters, *arguments)
