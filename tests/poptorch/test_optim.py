import copy

import pytest
import torch

from ipu_impl import poptorch
from ipu_impl.poptorch import optim
from tests.poptorch.models import Net, assert_same_weights, batch, by_hand, options


def trained(make, steps=3):
    net = Net()
    optimizer = make(net.parameters())
    model = poptorch.trainingModel(net, optimizer=optimizer)
    for _ in range(steps):
        model(*batch())
    return model, optimizer


def moved(make, steps=1):
    return trained(make, steps)[0].fc.weight - Net().fc.weight


@pytest.mark.parametrize("family", [optim, torch.optim])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ],
)
def test_updates_are_torchs(family, name, settings):
    model, _ = trained(lambda p: getattr(family, name)(p, 0.05, **settings))
    for kind in (getattr(torch.optim, name), getattr(optim, name)):  # ours step on the CPU too
        twin = Net()
        optimizer = kind(twin.parameters(), 0.05, **settings)
        for _ in range(3):
            by_hand(twin, optimizer, *batch())
        assert_same_weights(model, twin)


def test_where_popart_differs_from_torch():
    plain = moved(lambda p: optim.SGD(p, 1))
    torch.testing.assert_close(moved(lambda p: optim.SGD(p, 1, 0.9, 0.75)), plain / 4)
    torch.testing.assert_close(moved(lambda p: optim.SGD(p, 1, loss_scaling=1024)), plain)
    tensorflow = moved(lambda p: optim.RMSprop(p, 1, alpha=0.5, use_tf_variant=True))
    torch.testing.assert_close(tensorflow, plain / (0.5 + plain**2 / 2).sqrt())
    clipped = trained(lambda p: optim.SGD(p, 1, max_grad_norm=0.125), 1)[0]
    steps = [(a - b).flatten() for a, b in zip(clipped.parameters(), Net().parameters())]
    assert torch.cat(steps).norm().item() == pytest.approx(0.125, rel=1e-5)


def test_lamb_steps_in_proportion_to_the_weight():
    step, twin = moved(lambda p: optim.LAMB(p, 0.25)), Net()
    torch.testing.assert_close(step.norm(), twin.fc.weight.norm() / 4)
    by_hand(twin, optim.LAMB(twin.parameters(), 0.25), *batch())
    torch.testing.assert_close(twin.fc.weight - Net().fc.weight, step)


def test_a_scheduler_needs_set_optimizer():
    model, optimizer = trained(lambda p: optim.SGD(p, 0.0))
    optimizer.param_groups[0]["lr"] = 0.1
    model(*batch())
    assert_same_weights(model, Net())
    model.setOptimizer(optimizer)
    model(*batch())
    assert_same_weights(model, trained(lambda p: optim.SGD(p, 0.1), 1)[0])


@pytest.mark.parametrize("family", [optim, torch.optim])
def test_constants_cannot_change_after_compilation(family):
    model, _ = trained(lambda p: family.SGD(p, 0.1, weight_decay=0.1))
    model.setOptimizer(family.SGD(model.parameters(), 0.2, weight_decay=0.2))
    with pytest.raises(poptorch.Error, match="momentum was compiled as 0"):
        model.setOptimizer(family.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.1))
    with pytest.raises(poptorch.Error, match="type was compiled as sgd"):
        model.setOptimizer(family.Adam(model.parameters()))


def test_optimizers_that_poptorch_refuses():
    with pytest.raises(AssertionError, match="Unsupported optimizer"):
        trained(torch.optim.Adagrad)
    with pytest.raises(ValueError, match="amsgrad"):
        trained(lambda p: optim.Adam(p, amsgrad=True))
    with pytest.raises(poptorch.Error, match="not a parameter of this model"):
        trained(lambda p: optim.Adam(Net().parameters()))
    with pytest.raises(TypeError, match="takes params"):
        optim.Adam(Net().parameters(), momentum=0.9)


def test_a_custom_step_is_not_run_and_frozen_weights_stay(caplog):
    class Idle(torch.optim.SGD):
        def step(self):
            raise AssertionError

    net = Net()
    net.fc.bias.requires_grad_(False)
    poptorch.trainingModel(net, optimizer=Idle(net.parameters(), 0.1))(*batch())
    assert "never runs the code of Idle" in caplog.text
    assert torch.equal(net.fc.bias, Net().fc.bias)
    assert not torch.equal(net.fc.weight, Net().fc.weight)


def test_training_resumes_from_state_dicts():
    model, optimizer = trained(lambda p: optim.Adam(p, 0.1), 2)
    net = copy.deepcopy(model.model)
    resumed = optim.Adam(net.parameters(), 0.1)
    resumed.load_state_dict(optimizer.state_dict())
    poptorch.trainingModel(net, optimizer=resumed)(*batch())
    assert_same_weights(net, trained(lambda p: optim.Adam(p, 0.1), 3)[0])
    with pytest.raises(RuntimeError, match="poptorch.optim"):
        resumed.load_state_dict(torch.optim.Adam(net.parameters()).state_dict())


def test_a_checkpoint_brings_its_settings_to_a_live_model():
    model, optimizer = trained(lambda p: optim.SGD(p, 0.5, 0.9), 1)
    saved, kept = trained(lambda p: optim.SGD(p, 0.1, 0.9), 1)
    assert set(kept.state_dict()["ipu_state"]) == {"Accl___fc.weight", "Accl___fc.bias"}
    model.load_state_dict(saved.state_dict())
    optimizer.load_state_dict(kept.state_dict())
    for each in (model, saved):
        each(*batch())
    assert_same_weights(model, saved)


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW])
@pytest.mark.parametrize(("edit", "rate"), [(None, 0.25), (0.125, 0.125)])
def test_a_checkpoint_holds_the_rate_that_the_device_had(kind, edit, rate):
    model, optimizer = trained(lambda p: kind(p, 0.25), 1)
    optimizer.param_groups[0]["lr"] = 0.5  # a scheduler's step, which was never sent
    net, saved = copy.deepcopy(model.model), optimizer.state_dict()
    resumed = kind(net.parameters(), 1.0)
    resumed.load_state_dict(saved)
    if edit:
        resumed.param_groups[0]["lr"] = edit
    again = poptorch.trainingModel(net, optimizer=resumed)
    for sent in (rate, resumed.param_groups[0]["lr"]):
        optimizer.param_groups[0]["lr"] = sent
        model.setOptimizer(optimizer)
        for each in (model, again):
            each(*batch())
        assert_same_weights(model, again)
        assert resumed.state_dict()["ipu_param"] == optimizer.state_dict()["ipu_param"]
        again.setOptimizer(resumed)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.RMSprop, optim.LAMB])
def test_saved_state_is_floats_that_each_step_changes(kind):
    model, optimizer = trained(lambda p: kind(p, 0.1), 1)
    before = optimizer.state_dict()
    model(*batch())
    after = optimizer.state_dict()["ipu_state"]
    assert not any(torch.equal(value, after[name]) for name, value in before["ipu_state"].items())
    assert {t.dtype for t in (*after.values(), *before["ipu_param"].values())} == {torch.float32}


def test_state_in_the_first_format_still_loads():
    net = Net()
    optimizer = optim.SGD(net.parameters(), 1.0, 0.5)
    state = {"fc.bias": {"velocity": torch.tensor([2.0, 4.0])}}
    first = {"ipu_state": state, "ipu_param": {"stand_in_version": 1}}
    optimizer.load_state_dict({**optimizer.state_dict(), **first})
    poptorch.trainingModel(net, optimizer=optimizer)(*batch())
    plain = trained(lambda p: optim.SGD(p, 1.0), 1)[0]
    torch.testing.assert_close(plain.fc.bias - net.fc.bias, torch.tensor([1.0, 2.0]))


def test_a_half_accumulator_keeps_a_running_mean_and_so_does_not_overflow():
    net = Net(lambda net, x, y: poptorch.identity_loss(net.fc.bias * x[0, 0], "sum"))
    optimizer = optim.SGD(net.parameters(), 2**-15, accum_type=torch.half)
    poptorch.trainingModel(net, options(accumulation=4), optimizer)(torch.full((4, 1), 2.0**15))
    torch.testing.assert_close(net.fc.bias, Net().fc.bias - 1)


@pytest.mark.parametrize("stochastic", [False, True])
def test_half_weights_take_small_steps_only_with_stochastic_rounding(stochastic):
    net = Net(lambda net, x, y: poptorch.identity_loss(net.many.float(), "sum"))
    net.many = torch.nn.Parameter(torch.full((4000,), 1.5, dtype=torch.half))
    chosen = options()
    chosen.Precision.enableStochasticRounding(stochastic)
    poptorch.trainingModel(net, chosen, optim.SGD(net.parameters(), 2**-12))(*batch())
    ulps = (1.5 - net.many.detach().double()) * 2**10
    assert set(ulps.tolist()) == ({0, 1} if stochastic else {0})
    assert ulps.mean().item() == pytest.approx(0.25 * stochastic, abs=0.03)
