"""Losses and accuracy against real snnTorch, and by hand where it has no answer."""

import math

import pytest

import ipu_impl as snn

torch = pytest.importorskip("torch")

POPULATION = {"population_code": True, "num_classes": 3}
WEIGHT = torch.tensor([1.0, 2.0, 0.5, 1.0, 1.0, 3.0])
TARGETS = torch.tensor([0, 2, 1, 1])


def recording():
    return torch.rand(7, 4, 6, generator=torch.Generator().manual_seed(0)).requires_grad_()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "name, options",
    [
        ("ce_count_loss", {}),
        ("ce_count_loss", POPULATION),
        ("ce_rate_loss", {}),
        ("ce_max_membrane_loss", {}),
        ("mse_count_loss", {"correct_rate": 0.8, "incorrect_rate": 0.2}),
        ("mse_count_loss", {"correct_rate": 0.8, "incorrect_rate": 0.2, **POPULATION}),
        ("mse_membrane_loss", {"on_target": 1.5, "off_target": 0.25}),
    ],
)
def test_losses_match_snntorch(name, options, reduction):
    real, results = pytest.importorskip("snntorch.functional"), []
    for library in (snn.functional, real):
        out = recording()
        loss = getattr(library, name)(**options, reduction=reduction)(out, TARGETS)
        results.append((loss, torch.autograd.grad(loss.sum(), out)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", ["ce_count_loss", "ce_rate_loss", "ce_max_membrane_loss"])
def test_weighted_losses_match_snntorch(name):
    libraries = (snn.functional, pytest.importorskip("snntorch.functional"))
    losses = [getattr(library, name)(weight=WEIGHT)(recording(), TARGETS) for library in libraries]
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("options", [{}, POPULATION])
def test_accuracy_matches_snntorch(options):
    real, spikes = pytest.importorskip("snntorch.functional"), recording().round()
    for targets in (TARGETS, TARGETS.flip(0), TARGETS * 0):
        expected = real.accuracy_rate(spikes, targets, **options)
        assert snn.functional.accuracy_rate(spikes, targets, **options) == expected


def test_the_rate_loss_scores_whole_populations():
    spikes = torch.tensor([[[0.0, 0, 1, 1, 0, 1]]])
    loss = snn.functional.ce_rate_loss(**POPULATION)(spikes, torch.tensor([1]))
    assert loss.item() == pytest.approx(math.log(1 + math.e**2 + math.e) - 2)


def test_squared_errors_are_weighted_by_each_samples_class():
    loss = snn.functional.mse_count_loss(reduction="none", weight=WEIGHT)
    assert loss(torch.zeros(1, 4, 6), TARGETS).sum(1).allclose(WEIGHT[TARGETS])


def test_targets_can_vary_in_time():
    loss = snn.functional.mse_membrane_loss(time_var_targets=True, off_target=-1)
    mem = torch.tensor([[[1.0, -1]], [[1, -1]]])
    assert loss(mem, torch.tensor([[0], [1]])).item() == 2


def test_half_spikes_are_counted_exactly():
    spikes = torch.ones(2049, 1, 2).half()
    spikes[0, 0, 0] = 0
    assert snn.functional.accuracy_rate(spikes, torch.tensor([1])) == 1


@pytest.mark.parametrize("classes", [False, 4])
def test_populations_must_be_equal(classes):
    with pytest.raises(ValueError, match="divides the 6 outputs"):
        snn.functional.ce_count_loss(True, classes)(recording(), TARGETS)


@pytest.mark.parametrize("targets", [TARGETS[:, None], TARGETS[:1]])
@pytest.mark.parametrize("name", snn.functional.__all__)
def test_targets_of_another_shape_are_never_broadcast(name, targets):
    function = getattr(snn.functional, name)
    with pytest.raises((ValueError, RuntimeError), match=r"target|Target"):
        (function() if isinstance(function, type) else function)(recording(), targets)


def spikes(seed):
    draw = torch.rand(7, 4, 6, generator=torch.Generator().manual_seed(seed))
    return (draw < 0.25).float().requires_grad_()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "name, options",
    [
        ("ce_temporal_loss", {}),
        ("ce_temporal_loss", {"inverse": "reciprocal", "weight": WEIGHT}),
        ("mse_temporal_loss", {"on_target": 1, "off_target": 5}),
        ("mse_temporal_loss", {"on_target": 0, "off_target": 6, "tolerance": 2}),
        ("mse_temporal_loss", {"target_is_time": True}),
    ],
)
def test_temporal_losses_match_snntorch(name, options, reduction):
    real = pytest.importorskip("snntorch.functional")
    times = torch.arange(24.0).view(4, 6) % 9 - 3
    for seed in range(5):
        results = []
        for library in (snn.functional.loss, real):
            out, targets = spikes(seed), times if "target_is_time" in options else TARGETS
            loss = getattr(library, name)(**options, reduction=reduction)(out, targets.clone())
            accuracy = (real if library is real else snn.functional).accuracy_temporal
            results.append(
                (loss, torch.autograd.grad(loss.sum(), out), float(accuracy(out, TARGETS)))
            )
        torch.testing.assert_close(*results)


def test_by_default_the_other_classes_should_fire_last():
    out, loss = torch.zeros(4, 1, 2), snn.functional.mse_temporal_loss(reduction="none")
    out[0, 0, 1] = 1
    assert loss(out, torch.tensor([1])).tolist() == [[0, 0]]
    assert loss(out, torch.tensor([0])).tolist() == [[9 / 16, 9 / 16]]


def test_each_neurons_later_spikes_are_its_own():
    out = torch.tensor([[1.0, 0], [0, 1], [1, 0], [0, 0], [1, 1]])[:, None].requires_grad_()
    loss = snn.functional.mse_temporal_loss(
        False, [0, 1], [1, -2], multi_spike=True, reduction="sum"
    )
    value = loss(out, torch.tensor([0]))
    value.backward()
    assert value.item() == pytest.approx(2 / 25)
    assert out.grad[:, 0].nonzero().tolist() == [[2, 0], [4, 1]] and out.grad.max() == 0


def test_graded_spikes_are_snntorchs():
    real = pytest.importorskip("snntorch")
    for factor in (None, 2.0):
        layers = []
        for library in (snn, real):
            torch.manual_seed(0)
            layers.append(library.GradedSpikes(4, factor))
        torch.testing.assert_close(*(layer.state_dict() for layer in layers))
        assert torch.equal(*(layer(recording()) for layer in layers))
