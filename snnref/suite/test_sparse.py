"""Sparse networks. These tests exist only for backends that have a sparse trainer of their name."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Iterator

import numpy as np
import pytest

from snnref.cases.sparse import SparseCase, named_case
from snnref.cases.sparse_properties import differences
from snnref.conformance.sparse import NAMES, SparseSubject, check_sparse, run_trainer
from snnref.judge import Judgement
from snnref.judge.network import judge_sparse_step
from snnref.spec import Neuron, Unavailable, Unsupported
from snnref.spec.network import LOSSES, Loss
from snnref.suite.session import Target
from snnref.trainer import registry

_DENSE_CASES_FOR_ONE = 20  # a sparse case is a whole network


class _OnlyWhereTheyApply:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        known = registry.installed()

        def applies(item: Any) -> bool:
            target = item.callspec.params["target"]
            on_host = target.subject.name == "numba" and item.originalname == "test_sparse_ipus"
            return (
                target.subject.name in known
                and getattr(target.setup.neuron, "count", "") == "one"
                and not on_host
            )

        ours = {item for item in items if getattr(item, "obj", None) in _TESTS}
        items[:] = [item for item in items if item not in ours or applies(item)]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not metafunc.config.pluginmanager.has_plugin(__name__):
        metafunc.config.pluginmanager.register(_OnlyWhereTheyApply(), __name__)


@contextlib.contextmanager
def _skipping_what_is_declined() -> Iterator[None]:
    try:
        yield
    except (Unsupported, Unavailable) as reason:
        pytest.skip(f"the backend declined: {reason}")


def _neuron(target: Target) -> Neuron:
    assert isinstance(target.setup.neuron, Neuron)
    return target.setup.neuron


def _case(target: Target, name: str) -> SparseCase:
    return named_case(name, _neuron(target), target.setup.numerics, target.seed)


def _require(judgement: Judgement) -> None:
    __tracebackhide__ = True
    if judgement.violations:
        raise AssertionError(str(judgement))


@pytest.mark.parametrize("case", NAMES)
def test_sparse_case(target: Target, case: str) -> None:
    setup, subject = target.setup, SparseSubject(target.subject.name)
    with _skipping_what_is_declined():
        _require(subject.judge(case, _neuron(target), setup.numerics, target.seed))


def test_sparse_drawn_and_conclusive(target: Target) -> None:
    name, setup = target.subject.name, target.setup
    with _skipping_what_is_declined():
        _require(SparseSubject(name).judge("one step", _neuron(target), setup.numerics))
    drawn = [f"drawn {k}" for k in range(-(-target.examples // _DENSE_CASES_FOR_ONE))]
    check_sparse(name, _neuron(target), setup.numerics, seed=target.seed, cases=["plain", *drawn])


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_training(target: Target, loss: str) -> None:
    """The second step starts from moments that are not zero, and has a smaller batch."""
    case, factory = _case(target, "annealed"), registry.load(target.subject.name)
    network = dataclasses.replace(case.network, loss=Loss(loss))
    arguments = (network, case.parameters, None, target.setup.numerics, case.sparsity)
    with _skipping_what_is_declined(), contextlib.closing(
        factory(*arguments, checks=True)
    ) as trainer:
        for batch in (3, 2):
            _require(judge_sparse_step(trainer, case.x[:, :batch], np.arange(batch)))


@pytest.mark.parametrize("ipus", [2, 16])
def test_sparse_ipus(target: Target, ipus: int) -> None:
    """At the same neurons a tile, the number of IPUs changes no result."""
    numerics, factory = target.setup.numerics, registry.load(target.subject.name)
    if numerics.rounding == "stochastic":
        pytest.skip("each tile has random bits of its own")
    with _skipping_what_is_declined():
        one, many = (
            run_trainer(factory, _case(target, "plain"), numerics, ipus=n, neurons_per_tile=2)[0]
            for n in (1, ipus)
        )
    _require(Judgement(tuple(differences(many, one, "one IPU"))))


_TESTS = (
    test_sparse_case,
    test_sparse_drawn_and_conclusive,
    test_sparse_training,
    test_sparse_ipus,
)
