"""The judge of a step passes a correct trainer, and blames each seeded fault where it is."""

import numpy as np
import pytest

from snnref.judge.network import judge_step
from snnref.spec import UsageError
from snnref.training import Dense, Network
from tests.training.faulty import FAULTS, FP16_FAULTS, Plain
from tests.training.networks import LIF, NETWORKS, batch_for, lively, overflowing

WIDE = Network((2000,), (Dense(6), LIF), steps=2, classes=3)


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_correct_trainer_passes_and_ends_one_step_further(name, numerics):
    network = NETWORKS[name]
    trainer, twin = (Plain(network, lively(network), None, numerics) for _ in range(2))
    for seed in range(2):
        judgement = judge_step(trainer, *batch_for(network, seed))
        assert judgement, judgement
        twin.step(*batch_for(network, seed))
    assert trainer.updates == 2
    assert all(np.array_equal(value, twin.state()[key]) for key, value in trainer.state().items())
    recorded = trainer.record(*batch_for(network)).layers
    arrays = {f"{k}.{key}" for k, layer in enumerate(recorded) for key in layer} - {"0.grad_x"}
    assert arrays < judgement.outputs.keys()


@pytest.mark.parametrize(
    ("fault", "numerics"),
    [
        *((fault, "fp32") for fault in FAULTS),
        *((fault, "fp16") for fault in {**FAULTS, **FP16_FAULTS}),
    ],
)
def test_a_seeded_fault_is_blamed_first(fault, numerics):
    name, blamed = {**FAULTS, **FP16_FAULTS}[fault]
    network = NETWORKS.get(name, WIDE)
    trainer = Plain(network, lively(network), None, numerics, fault)
    trainer.step(*batch_for(network, 1))
    x, labels = batch_for(network)
    judgement = judge_step(trainer, x, labels)
    assert judgement.verdict == "fail"
    assert judgement.violations[0].output == blamed
    assert str(judgement).startswith(f"fail: {blamed}: ")


@pytest.mark.parametrize(
    ("fault", "blamed"),
    [
        ("", None),
        ("overflow applied", "applied"),
        ("skipped step still decays", "parameter/0.weight"),
    ],
)
def test_an_overflowed_step_must_change_nothing(fault, blamed):
    trainer, batch = overflowing(lambda *arguments: Plain(*arguments, fault=fault), "fp16")
    judgement = judge_step(trainer, *batch)
    assert [v.output for v in judgement.violations[:1]] == ([blamed] if blamed else [])
    assert judgement.outputs["0.grad_weight"].overflowed
    assert trainer.updates == (fault == "overflow applied")


def test_bad_arguments_are_refused_before_any_step():
    network = NETWORKS["dense"]
    trainer, (x, labels) = Plain(network, lively(network)), batch_for(network)
    for arguments, words in [
        ((object(), x, labels), "takes a dense Trainer"),
        ((trainer, x * np.nan, labels), "NaN"),
        ((trainer, x[:, 1:], labels), "x must have shape"),
        ((trainer, x, labels + 3), "labels must be from 0 to 2"),
    ]:
        with pytest.raises(UsageError, match=words):
            judge_step(*arguments)
    assert trainer.updates == 0
