"""The sparse graph through the SDK bridge: on its test double, and on a real SDK if present."""

import contextlib

import ipu_emulator as ipu
from ipu_impl.sparse import SparseIpuTrainer
from snnref.sparse import judge_sparse_step
from tests.sdk.conftest import double, no_sdk, place  # noqa: F401
from tests.sparse.support import case_of, same


def test_a_step_on_several_ipus(place):  # noqa: F811
    case, states = case_of("annealed", "paper.rcuba", "fp16"), []
    target = ipu.Target() if place == "ipu" else ipu.Target(2, 4)
    arguments = (case.network, case.parameters, None, "fp16", case.sparsity)
    for where in ("emulator", place):
        trainer = SparseIpuTrainer(*arguments, target=target, place=where, checks=True)
        with contextlib.closing(trainer):
            assert not judge_sparse_step(trainer, case.x, [0, 1, 2]).violations
        states.append(trainer.state())
    assert states[1]["updates"] == 1
    assert "test double" not in trainer.where or same(*states)
