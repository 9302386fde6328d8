import dataclasses
import pickle

import numpy as np
import pytest

from snnref.cases.sparse_properties import FORWARD, MASKED, PLAIN, property_case
from snnref.sparse import SparseCheckFailed, check_sparse, judge_sparse, simulate_sparse
from snnref.spec import Numerics, Unsupported, UsageError, preset
from tests.sparse import faults
from tests.sparse.support import case_of

FORMATS = ["fp32", "fp16"]


def test_the_oracle_passes():
    judgement = check_sparse(simulate_sparse, "paper.rcuba", "fp64", examples=3)
    assert {"indices", "d_spikes", "grad_weight", "grad_recurrent"} <= set(judgement.outputs)


@pytest.mark.parametrize("numerics", FORMATS)
@pytest.mark.parametrize("name", faults.IN_LISTS)
def test_a_fault_in_the_lists_is_caught_and_named(name, numerics):
    fault, case, words = faults.IN_LISTS[name]
    assert check_sparse(faults.with_lists(faults.choose), numerics=numerics, cases=[case])
    with pytest.raises(SparseCheckFailed, match=words):
        check_sparse(faults.with_lists(fault), numerics=numerics, cases=[case])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", faults.IN_CODELETS)
def test_a_fault_in_a_codelet_is_caught_and_named(name, tmp_path):
    change, case, words = faults.IN_CODELETS[name]
    backend = faults.with_codelet(change, tmp_path)
    for numerics in ("ipu-fp32", "ipu-fp16"):
        with pytest.raises(SparseCheckFailed, match=words):
            check_sparse(backend, numerics=numerics, cases=[case])


@pytest.mark.parametrize("numerics", FORMATS)
@pytest.mark.parametrize("neuron", ["paper.rcuba", "paper.rlif"])
def test_every_output_is_told_from_zeros_and_from_a_tenth_more(neuron, numerics):
    case = case_of("plain", neuron, numerics)
    traces = simulate_sparse(*case[:5])
    assert judge_sparse(*case[:5], traces, numerics)
    for name in set(traces[1]) - {"indices", "counts", "dropped"}:
        for factor in (0, 1.1):
            wrong = [traces[0], {**traces[1], name: traces[1][name] * factor}, traces[2]]
            blamed = [one.output for one in judge_sparse(*case[:5], wrong, numerics).violations]
            assert f"layer 1 {name}" in blamed


@pytest.mark.parametrize(
    "change, case, words",
    [
        ({"delay": False}, "delay", "layer 0 x: at step 0"),
        ({"anneal_from": None}, "annealed", "layer 0 counts"),
        ({"max_activity": 1.0}, "plain", "layer 0 indices: is uint16"),
    ],
)
def test_an_ignored_setting_is_caught(change, case, words):
    def backend(network, sparsity, parameters, x, updates):
        ignoring = dataclasses.replace(sparsity, **change)
        return simulate_sparse(network, ignoring, parameters, x, updates=updates)

    with pytest.raises(SparseCheckFailed, match=words):
        check_sparse(backend, cases=[case])


def test_order_within_a_group_and_spare_slots_are_free():
    case, generator = case_of("plain", "paper.rcuba"), np.random.default_rng(0)
    traces = simulate_sparse(*case[:5])
    for trace in traces:
        trace["indices"] = trace["indices"].astype(np.int32)
        for at in np.ndindex(trace["counts"].shape[:2]):
            spikes, near, spare = np.split(trace["indices"][at], trace["counts"][at])
            generator.shuffle(spikes)
            generator.shuffle(near)
            spare[:] = -1
    assert judge_sparse(*case[:5], traces)


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda traces: traces[1:], "a list of 3 dicts"),
        (lambda traces: [None] * 3, "not a dict"),
        (lambda traces: [{**t, "mem": t["v"]} for t in traces], "mem: is no output"),
        (lambda traces: [{k: t[k] for k in t if k != "v"} for t in traces], "v: is missing"),
        (lambda traces: [{**t, "indices": t["indices"] * 1.0} for t in traces], "integers"),
        (lambda traces: [{**t, "x": t["x"] * np.nan} for t in traces], "x: at step 0.* is nan"),
        (lambda traces: [{**t, "d_spikes": t["v"] * np.nan} for t in traces], "d_spikes: .* nan"),
        (lambda traces: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_malformed_result_fails_clearly(spoil, words):
    def backend(network, sparsity, parameters, x, d_spikes):
        return spoil(simulate_sparse(network, sparsity, parameters, x, d_spikes))

    with pytest.raises(SparseCheckFailed, match=words) as failure:
        check_sparse(backend, cases=["plain"])
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_a_run_that_judged_nothing_never_passes():
    def backend(x):
        raise Unsupported("too small")

    with pytest.raises(SparseCheckFailed, match="no case was judged: too small"):
        check_sparse(backend, cases=["plain"])
    with pytest.raises(UsageError, match="did you mean 'parameters'"):
        check_sparse(lambda params: None)
    with pytest.raises(UsageError, match="unknown sparse backend"):
        check_sparse("cuda")


@pytest.mark.parametrize("name", [FORWARD, MASKED, PLAIN])
def test_a_property_needs_its_condition(name):
    case, expected = property_case(name, preset("paper.rlif_full"), Numerics("fp16"))

    def equal(sparsity):
        traces = simulate_sparse(case.network, sparsity, *case[2:5])
        return all(np.array_equal(t[k], e[k]) for t, e in zip(traces, expected) for k in e)

    assert equal(case.sparsity)
    assert not equal(
        dataclasses.replace(case.sparsity, max_activity=case.sparsity.max_activity / 2)
    )
