"""The oracle's networks against torch's layers, autograd and optimiser, and snnTorch's losses."""

import dataclasses

import numpy as np
import pytest

from snnref.oracle import network_parts as parts
from snnref.oracle.network import simulate_network
from snnref.spec import UsageError
from snnref.training import AdamW, Conv, Dense, Loss, MaxPool
from tests.training.networks import NETWORKS, batch_for, lively

torch = pytest.importorskip("torch")
F = torch.nn.functional


def spike(excess, neuron):
    """A step, with the gradient of the smooth function whose derivative is the surrogate."""
    k = neuron.slope
    smooth = {
        "fast_sigmoid": excess / (1 + k * excess.abs()),
        "sigmoid": torch.sigmoid(k * excess),
    }[neuron.surrogate]
    hard = excess >= 0 if neuron.tie == "ge" else excess > 0
    return hard.double() + (smooth - smooth.detach())


def neurons(layer, x, recurrent):
    neuron, spikes = layer.neuron, []
    i = h = z = torch.zeros_like(x[0].flatten(1))
    for current in x.flatten(2):
        i = current + (layer.alpha * i if neuron.current else 0)
        if recurrent is not None:
            i = i + (z @ recurrent.T if recurrent.dim() == 2 else z * recurrent)
        resetting, drive = z.detach() if neuron.detach_reset else z, layer.gain * i + layer.bias
        if neuron.reset == "set":
            h = layer.beta * (h + resetting * (layer.v_reset - h)) + drive
        else:
            h = layer.beta * h + drive - layer.threshold * resetting
        z = spike(h - layer.threshold, neuron)
        spikes.append(z)
    return torch.stack(spikes).reshape(x.shape)


def torch_loss(network, parameters, x, labels):
    x = x.expand(network.steps, *x.shape) if network.static else x
    for k, layer in enumerate(network.layers):
        weight, bias = parameters.get(f"{k}.weight"), parameters.get(f"{k}.bias")
        if isinstance(layer, Dense):
            x = F.linear(x.flatten(2), weight, bias)
        elif isinstance(layer, Conv):
            x = torch.stack(
                [F.conv2d(step, weight, bias, layer.stride, layer.padding) for step in x]
            )
        elif isinstance(layer, MaxPool):
            x = torch.stack([F.max_pool2d(step, layer.size) for step in x])
        else:
            x = neurons(layer, x, parameters.get(f"{k}.recurrent"))
    votes = x.unflatten(2, (network.classes, -1)).sum(3)
    if network.loss.kind == "count":
        return F.cross_entropy(votes.sum(0), labels), votes
    if network.loss.kind == "rate":
        return sum(F.cross_entropy(step, labels) for step in votes) / network.steps, votes
    right, wrong = network.targets
    targets = torch.where(F.one_hot(labels, network.classes).bool(), right, wrong).double()
    return F.mse_loss(votes.sum(0), targets) / network.steps, votes


@pytest.mark.parametrize("name", NETWORKS)
def test_loss_and_gradients_are_autograds(name):
    network = NETWORKS[name]
    parameters, (x, labels) = lively(network), batch_for(network)
    leaves = {k: torch.tensor(v).double().requires_grad_() for k, v in parameters.items()}
    loss, votes = torch_loss(network, leaves, torch.tensor(x).double(), torch.tensor(labels))
    loss.backward()

    ours = simulate_network(network, parameters, x, labels)
    assert ours.loss == pytest.approx(loss.item(), rel=1e-13)
    assert ours.counts.tolist() == votes.sum(0).tolist()
    assert ours.gradients.keys() == leaves.keys()
    for key, leaf in leaves.items():
        assert leaf.grad.abs().max() > 1e-6
        np.testing.assert_allclose(ours.gradients[key], leaf.grad, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("kind", ["count", "mse"])
def test_population_losses_are_snntorchs(kind):
    functional = pytest.importorskip("snntorch.functional")
    network = dataclasses.replace(NETWORKS["dense"], loss=Loss(kind, 1.0, 0.5))
    code = {"population_code": True, "num_classes": network.classes}
    theirs = (
        functional.mse_count_loss(1.0, 0.5, **code)
        if kind == "mse"
        else functional.ce_count_loss(**code)
    )
    spikes, labels = np.random.default_rng(0).random((6, 5, 6)) < 0.4, np.array([0, 2, 1, 1, 0])
    leaf = torch.tensor(spikes).float().requires_grad_()
    expected = theirs(leaf, torch.tensor(labels))
    expected.backward()
    value, gradient = parts.loss(network, spikes.astype(float), labels)
    assert value == pytest.approx(expected.item(), rel=1e-6)
    np.testing.assert_allclose(gradient, leaf.grad, rtol=1e-5, atol=1e-7)


def test_adamw_is_torchs():
    generator, settings = np.random.default_rng(0), AdamW(0.02, 0.8, 0.95, 1e-3, 0.3)
    state = (generator.normal(size=7), np.zeros(7), np.zeros(7))
    leaf = torch.tensor(state[0], requires_grad=True)
    optimizer = torch.optim.AdamW([leaf], 0.02, (0.8, 0.95), 1e-3, 0.3)
    for update in range(1, 9):
        gradient = generator.normal(size=7) * 0.01
        leaf.grad = torch.tensor(gradient)
        optimizer.step()
        state = parts.adamw(settings, update, gradient, *state)
        np.testing.assert_allclose(state[0], leaf.detach(), rtol=1e-12)


def test_misshapen_parameters_are_named():
    network = NETWORKS["dense"]
    parameters = lively(network)
    with pytest.raises(UsageError, match=r"2.bias is \[1\], not \[6\]"):
        simulate_network(network, {**parameters, "2.bias": [0.0]}, *batch_for(network))
    del parameters["0.bias"]
    with pytest.raises(UsageError, match="0.bias is missing"):
        simulate_network(network, parameters, *batch_for(network))
