"""A failing sparse case is shrunk, saved, and can be run again."""

import json
from pathlib import Path

import numpy as np
import pytest

from snnref.cases.sparse import HARD
from snnref.cases.sparse_shrink import simplifications
from snnref.files.npz import read_npz, write_npz
from snnref.files.saved_sparse import Saved, load_sparse_case, save_sparse_case
from snnref.judge import Violation
from snnref.sparse import SparseCheckFailed, check_sparse, judge_sparse, simulate_sparse
from snnref.spec import Numerics, Unsupported, UsageError
from tests.sparse import faults
from tests.sparse.support import case_of, same

VERSION1 = Path(__file__).with_name("version1.npz")


def failure_of(backend, *arguments, **settings):
    with pytest.raises(SparseCheckFailed) as failure:
        check_sparse(backend, *arguments, **settings)
    return failure.value


def doubled(output):
    def backend(network, sparsity, parameters, x, d_spikes, updates):
        traces = simulate_sparse(network, sparsity, parameters, x, d_spikes, updates=updates)
        return [{**trace, output: 2 * trace[output]} for trace in traces]

    return backend


@pytest.mark.parametrize("output", ["x", "d_spikes", "grad_weight", "grad_recurrent"])
def test_a_wrong_product_shrinks_to_a_few_neurons(output):
    failure = failure_of(doubled(output), "paper.rcuba", "fp16")
    case = load_sparse_case(failure.saved).case
    assert len(case.sizes) == 2 and max(case.sizes) <= 3 and case.x.size <= 6
    assert "Shrunk from a 24-19-14-5 network" in str(failure) and str(failure.saved) in str(failure)
    assert read_npz(failure.saved)[0][f"layer 0/{output}"].any()
    again = failure_of(doubled(output), "paper.rcuba", "fp16", replay=failure.saved)
    assert again.judgement.violations[0].output == f"layer 0 {output}"
    assert not check_sparse(simulate_sparse, replay=failure.saved).violations


@pytest.mark.parametrize("name", faults.IN_LISTS)
def test_a_saved_fault_in_the_lists_fails_again_until_it_is_mended(name):
    fault, case, _ = faults.IN_LISTS[name]
    failure = failure_of(faults.with_lists(fault), cases=[case])
    smaller = load_sparse_case(failure.saved).case.x.size < case_of(case).x.size
    assert smaller == (failure.judgement.violations[0].rule != "bias")
    assert failure_of(faults.with_lists(fault), replay=failure.saved).judgement.violations
    assert not check_sparse("numba", replay=failure.saved).violations


def test_shrinking_keeps_to_the_exception_that_was_found():
    def backend(network):
        raise KeyError if network.steps > 2 else IndexError

    failure = failure_of(backend)
    assert "IndexError" not in str(failure) and len(load_sparse_case(failure.saved).case.x) == 3


def test_a_broken_property_is_saved_whole():
    def off_by_one_place(network, sparsity, parameters, x, d_spikes):
        traces = simulate_sparse(network, sparsity, parameters, x, d_spikes)
        traces[0]["grad_bias"] *= 1 + 2.0**-23
        return traces

    failure = failure_of(off_by_one_place, "paper.lif", cases=["equals dense"])
    assert "the dense network has" in str(failure) and "Shrunk" not in str(failure)
    again = failure_of(off_by_one_place, "paper.lif", replay=failure.saved)
    assert "the dense network has" in str(again)
    assert check_sparse(simulate_sparse, replay=failure.saved)


@pytest.mark.parametrize("neuron", ["paper.rlif", "paper.rcuba"])
@pytest.mark.parametrize("name", ["delay", "annealed", "capped input", "one step"])
def test_every_simplification_is_a_valid_case(name, neuron):
    violation = Violation("bound", "layer 0 x", (0, 0, 2))
    for _, case in simplifications(case_of(name, neuron, "fp16"), violation):
        traces = simulate_sparse(*case[:5], updates=case.updates)
        assert not judge_sparse(*case[:5], traces, "fp16", updates=case.updates).violations
        assert all((v == v.astype(np.float16)).all() for v in case.parameters.values())


@pytest.mark.parametrize("numerics", ["ipu-fp16", "bf16", "fp64"])
@pytest.mark.parametrize("name", HARD)
def test_a_case_comes_back_as_it_was_saved(name, numerics, tmp_path):
    case = case_of(name, "paper.rlif", numerics)
    saved = Saved(name, case, Numerics.named(numerics))
    path = save_sparse_case(tmp_path, saved, [{"v": "text", "a/b": np.ones(1)}, None])
    found = load_sparse_case(path)
    assert found._replace(case=None) == saved._replace(case=None)
    assert found.case[:2] == case[:2] and found.case.updates == case.updates
    assert same(found.case.parameters, case.parameters)
    for ours, theirs in zip(found.case[3:5], case[3:5]):
        assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    json.dumps(read_npz(path)[1], allow_nan=False)


def test_version_1_opens():
    assert failure_of(doubled("grad_recurrent"), replay=VERSION1).saved == VERSION1
    assert not check_sparse("emulator", "paper.rcuba", "fp16", replay=VERSION1).violations


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda arrays, meta: meta.update(sparse_case=99), "version is 99, and this snnref reads"),
        (lambda arrays, meta: meta.pop("sparse_case"), "not a saved case of check_sparse"),
        (lambda arrays, meta: meta.pop("sparsity"), "'sparsity' is missing"),
        (lambda arrays, meta: meta.update(layers=[]), "and a layer"),
        (lambda arrays, meta: meta.update(layers=3), "no valid sparse case"),
        (lambda arrays, meta: meta.update(updates=-1), "updates is a whole number"),
        (lambda arrays, meta: meta.update(equals="anything"), "no property 'anything'"),
        (lambda arrays, meta: arrays.pop("parameter/0.bias"), "0.bias is missing"),
        (lambda arrays, meta: arrays.update(x=arrays["x"] + 0.5), "must be 0 or 1"),
        (lambda arrays, meta: arrays["d_spikes"].fill(np.nan), "d_spikes holds NaN"),
    ],
)
def test_a_damaged_file_blames_no_backend(spoil, words, tmp_path):
    arrays, meta = read_npz(VERSION1)
    spoil(arrays, meta)
    write_npz(tmp_path / "case.npz", arrays, meta)
    with pytest.raises(UsageError, match=words):
        check_sparse(simulate_sparse, replay=tmp_path / "case.npz")


def test_a_replay_is_never_of_something_else():
    def declining(x):
        raise Unsupported("too small")

    assert "no case was judged: too small" in str(failure_of(declining, replay=VERSION1))
    with pytest.raises(UsageError, match="is a case of paper.rcuba"):
        check_sparse(simulate_sparse, "paper.lif", replay=VERSION1)
    with pytest.raises(UsageError, match="is a case in fp16"):
        check_sparse(simulate_sparse, numerics="fp32", replay=VERSION1)


def test_a_folder_that_cannot_be_written_does_not_hide_the_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    failure = failure_of(doubled("x"), save_to=tmp_path / "file" / "folder")
    assert "layer 0 x" in str(failure) and failure.saved.is_file()
