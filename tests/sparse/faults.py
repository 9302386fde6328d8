"""Seeded faults. Each names the case that shows it, and words that the failure must contain.

``IN_LISTS`` alter the lists of the oracle as it runs, so that all that follows is consistent with
them and only the judge of lists can object. ``IN_CODELETS`` alter one line of the C++.
"""

import dataclasses
import functools
from unittest import mock

import numpy as np

import ipu_codelets
from ipu_impl.sparse import SparseIpuTrainer
from snnref.cases.sparse import SparseCase
from snnref.conformance.sparse import run_trainer
from snnref.oracle import sparse as oracle
from snnref.sparse import SpikeLists, simulate_sparse

LOWEST, RANDOM = "spikes overflow, lowest", "spikes overflow, random"
choose = oracle.Pass.choose


def edit(change):
    """A fault that changes one step's finished lists in place."""

    def faulty(self, z, near, keys):
        lists = choose(self, z, near, keys)
        change(self, lists.indices[0], lists.counts[0], lists.dropped[0])
        return lists

    return faulty


@edit
def duplicate(self, indices, counts, dropped):
    indices[:, 1] = indices[:, 0]


@edit
def stale_slot(self, indices, counts, dropped):
    if len(self.states) > 2:
        indices[counts[:, 1] == 1, 0] = self.previous[counts[:, 1] == 1]
    self.previous = indices[:, 0].copy()


def stale_list(self, z, near, keys):
    if z.any() or not hasattr(self, "previous"):
        self.previous = choose(self, z, near, keys)
    return self.previous


@edit
def one_based(self, indices, counts, dropped):
    indices += 1


@edit
def eight_bits(self, indices, counts, dropped):
    indices &= 255


@edit
def count_is_group_size(self, indices, counts, dropped):
    counts[:, 1] -= counts[:, 0]


@edit
def count_ignores_capacity(self, indices, counts, dropped):
    counts += dropped[:, :1]


@edit
def spike_count_short(self, indices, counts, dropped):
    counts[:, 0] -= counts[:, 0] > 0


@edit
def all_count_as_spikes(self, indices, counts, dropped):
    counts[:, 0] = counts[:, 1]


@edit
def silent_overflow(self, indices, counts, dropped):
    dropped[:] = 0


@edit
def gradient_only_admittedly_dropped(self, indices, counts, dropped):
    dropped[:, 1] += counts[:, 1] - counts[:, 0]
    counts[:, 1] = counts[:, 0]


def no_gradient_only(self, z, near, keys):
    return choose(self, z, near & False, keys)


def padded_with_anyone(self, z, near, keys):
    return choose(self, z, near | True, keys)


def second_threshold_on_a_tie(self, z, near, keys):
    return choose(self, z, near | (self.states[-1].h == -1), keys)


def gradient_only_crowd_spikes_out(self, z, near, keys):
    first = SpikeLists.from_dense(near[None], self.layer.capacity).spikes()[0]
    return choose(self, z * first, near & first, keys)


def output_capped(self, z, near, keys):
    return choose(self, z, near & (self.layer.hidden | (self.states[-1].h > 0.5)), keys)


IN_LISTS = {
    "duplicate index": (duplicate, "plain", "listed twice"),
    "stale index": (stale_slot, "bursts", "indices: at step"),
    "stale list": (stale_list, "bursts", "listed that was not fired"),
    "index out of range": (one_based, "all fire", "17 is out of range"),
    "index of 8 bits": (eight_bits, "wide", "layer 0 indices"),
    "second count is the group's size": (count_is_group_size, "plain", "out of order or range"),
    "count ignores the capacity": (count_ignores_capacity, LOWEST, "out of order or range"),
    "spike count one short": (spike_count_short, "plain", "spike is listed as gradient-only"),
    "gradient-only count as spikes": (all_count_as_spikes, "plain", "not fired"),
    "silent overflow": (silent_overflow, LOWEST, "dropped, but the count is 0"),
    "gradient-only left out": (no_gradient_only, "plain", "gradient-only neurons are listed"),
    "gradient-only dropped with room left": (
        gradient_only_admittedly_dropped,
        "plain",
        "with room",
    ),
    "spare slots padded": (padded_with_anyone, "plain", "not above the second threshold"),
    "second threshold on a tie": (second_threshold_on_a_tie, "ties", "v = -1, not above"),
    "gradient-only crowd spikes out": (gradient_only_crowd_spikes_out, LOWEST, "spikes are listed"),
    "output layer thresholded": (output_capped, "plain", "layer 2 counts"),
    "random is lowest": (lambda s, z, near, keys: choose(s, z, near, None), RANDOM, "not random"),
    "lowest is random": (lambda s, z, near, keys: choose(s, z, near, 1), LOWEST, "a lower index"),
}


def with_lists(fault):
    def backend(network, sparsity, parameters, x, d_spikes, updates):
        def members(lists, group):  # as a kernel would read them, without NumPy's bounds checks
            clipped = np.minimum(lists.indices, lists.size - 1)
            return sound(dataclasses.replace(lists, indices=clipped), group)

        sound = SpikeLists._members
        with mock.patch.object(oracle.Pass, "choose", fault):  # noqa: SIM117
            with mock.patch.object(SpikeLists, "_members", members):
                return simulate_sparse(network, sparsity, parameters, x, d_spikes, updates=updates)

    return backend


LISTS, LAYER = "sparse_lists.cpp", "sparse_layer.cpp"
IN_CODELETS = {
    "duplicate index": (
        (LISTS, "__builtin_ctz(bits)", "__builtin_ctz(packed[word] >> shift)"),
        "plain",
        "listed twice",
    ),
    "stale index": (
        (LISTS, "slots[used++] = static_cast<Index>(neuron);", "++used, slots[0] = neuron;"),
        "plain",
        "layer 0 indices",
    ),
    "index out of range": (
        (LISTS, "word * kMarked + __builtin", "word * 2 * kMarked + __builtin"),
        "all fire",
        "CodeletError|out of range",
    ),
    "wrong count": (
        (LISTS, "row[1] = static_cast<Index>(used);", "row[1] = static_cast<Index>(sent);"),
        "plain",
        "gradient-only neurons are listed",
    ),
    "gradient-only entries get no gradient": (
        (LAYER, "list.within(list.spikes, list.listed, first, first + width, take);", ""),
        "plain",
        "d_spikes: at step",
    ),
}


def with_codelet(change, folder):
    source, old, new = change
    text = (ipu_codelets.FOLDER / source).read_text()
    assert text.count(old) == 1, f"{source} must hold {old!r} exactly once"
    for header in ipu_codelets.FOLDER.glob("*.hpp"):
        (folder / header.name).write_text(header.read_text())
    (folder / source).write_text(text.replace(old, new))
    factory = functools.partial(SparseIpuTrainer, altered={source: folder / source})

    def backend(network, sparsity, parameters, x, d_spikes, updates, numerics):
        case = SparseCase(network, sparsity, parameters, x.spikes(), d_spikes, updates)
        return run_trainer(factory, case, numerics)[0]

    return backend
