"""The stand-in with spiking layers, and the choice between it and PopTorch."""

import copy
import importlib
import sys

import pytest
import torch
from torch import nn

import ipu_impl as snn
from examples import tutorial
from ipu_impl import poptorch, running
from tests.poptorch.models import Net, assert_same_weights, by_hand, options


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_tutorial_learns(capsys):
    short = ["--epochs", "1", "--samples", "480", "--batch-size", "32", "--hidden", "100"]
    assert tutorial.main(short) > 0.5  # chance is 0.1
    assert "Accuracy:" in capsys.readouterr().out


class Hidden(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 4), snn.Leaky(0.9, init_hidden=True, learn_beta=True))

    def forward(self, x, labels):
        snn.utils.reset(self.net)
        spikes = torch.stack([self.net(x) for _ in range(3)])
        return spikes, snn.functional.ce_count_loss()(spikes, labels)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_hidden_state_and_an_unwrapped_loss_train_as_in_torch():
    torch.manual_seed(0)
    net, x, labels = Hidden(), torch.randn(8, 3) * 3, torch.arange(8) % 4
    twin, start = copy.deepcopy(net), net.net[1].beta.item()
    poptorch.trainingModel(net, options(iterations=2))(x, labels)
    for part in zip(x.chunk(2), labels.chunk(2)):
        by_hand(twin, torch.optim.SGD(twin.parameters(), 0.01), *part)
    assert_same_weights(net, twin)
    assert net.net[1].beta != start


def test_inference_mode_changes_nothing():
    net, x, labels = Hidden().eval(), torch.randn(8, 3) * 3, torch.arange(8) % 4
    model = poptorch.inferenceModel(net)
    with torch.inference_mode():
        inside = model(x.clone(), labels)[0]
    assert torch.equal(inside, model(x, labels)[0]) and torch.equal(inside, net(x, labels)[0])


def test_spikes_cannot_be_read_on_the_host_either():
    class Peeking(snn.Leaky):
        def forward(self, x):
            return super().forward(x)[0].sum().item()

    with pytest.raises(poptorch.Error, match="on the host"):
        poptorch.inferenceModel(Peeking(0.9))(torch.ones(2, 2))


def sample():
    torch.manual_seed(0)
    return 3 * torch.randn(6, 3), torch.arange(6) % 2


def spiking(*layers, loss=None):
    """A linear layer and then these, for three steps, with no reset at the start."""

    def forward(net, x, labels):
        spikes = torch.stack([net.layers(net.fc(x)) for _ in range(3)])
        return spikes, (loss or snn.functional.ce_count_loss())(spikes, labels)

    net = Net(forward)
    net.layers = nn.Sequential(*layers)
    return net


def assert_trains_as_in_torch(net):
    twin, start = copy.deepcopy(net), net.fc.weight.clone()
    poptorch.trainingModel(net)(*sample())
    by_hand(twin, torch.optim.SGD(twin.parameters(), 0.01), *sample())
    assert_same_weights(net, twin)
    assert not torch.equal(net.fc.weight, start)


@pytest.mark.parametrize("between", [nn.Dropout(0.0), nn.MaxPool1d(1), nn.AdaptiveAvgPool1d(2)])
def test_layers_before_an_operation_that_loses_requires_grad_still_train(between):
    assert_trains_as_in_torch(spiking(between, snn.Leaky(0.9, init_hidden=True)))


@pytest.mark.parametrize("name", snn.functional.loss.__all__)
def test_every_loss_trains_with_weights_that_are_on_the_host(name):
    loss = getattr(snn.functional, name)(weight=torch.tensor([1.0, 3.0]))
    assert_trains_as_in_torch(spiking(snn.Leaky(0.9, init_hidden=True), loss=loss))


def test_layers_may_be_given_one_tensor_of_decays():
    beta = torch.tensor([0.5, 0.9])
    net = spiking(*(snn.Leaky(beta, 0.5, init_hidden=True) for _ in range(2)))
    assert_trains_as_in_torch(net)
    beta.fill_(0.25)
    assert net.layers[1].beta.tolist() == [0.25, 0.25]


@pytest.mark.parametrize(
    "make",
    [
        lambda: snn.Synaptic(0.5, 0.9, init_hidden=True),
        lambda: snn.RLeaky(0.9, 0.5, False, learn_recurrent=False, init_hidden=True),
    ],
)
def test_inference_follows_training_though_forward_never_resets(make):
    net = spiking(make())
    assert_trains_as_in_torch(net)
    from_rest = poptorch.inferenceModel(net)(*sample())[0]
    assert torch.equal(from_rest, net(*sample())[0])
    carried_on = poptorch.inferenceModel(net)(*sample())[0]  # from the state on the host
    assert torch.equal(carried_on, net(*sample())[0]) and not torch.equal(carried_on, from_rest)


@pytest.mark.parametrize("arguments", [{"linear_features": 3}, {"V": 0.5, "all_to_all": False}])
def test_poptorchs_hooks_leave_the_recurrence_on_the_tiles(arguments, monkeypatch):
    def forward(net, x, y):
        assert net.lif.recurrent._forward_hooks
        return net.lif.sequence(x, x[0].gt(0) * 0.5)

    net, x, calls, runner = Net(forward), sample()[0].view(3, 2, 3), [], running.runner
    net.lif = snn.RLeaky(0.9, **arguments)
    net.lif.graded_spikes_factor.fill_(0.5)
    expected = net.lif.sequence(x, x[0].gt(0) * 0.5)
    monkeypatch.setattr(running, "runner", lambda call, o: calls.append(call) or runner(call, o))
    torch.testing.assert_close(poptorch.inferenceModel(net)(x), expected)
    assert {(call.shape[0], call.neuron.recurrence != "none") for call in calls} == {(3, True)}
    assert not net.lif.recurrent._forward_hooks


def test_spikes_can_be_generated_inside_a_model():
    net = Net(lambda net, x, y: snn.spikegen.delta(snn.spikegen.rate(x, 3, first_spike_time=1)))
    assert poptorch.inferenceModel(net)(torch.tensor([0.0, 1])).tolist() == [[0, 0], [0, 1], [0, 0]]


@pytest.fixture
def reimport(monkeypatch, tmp_path):
    """Import ipu_impl.poptorch afresh, with or without a `poptorch` of this source installed."""
    monkeypatch.setattr(snn, "poptorch", poptorch)
    monkeypatch.delitem(sys.modules, "ipu_impl.poptorch")

    def run(source=None):
        if source:
            (tmp_path / "poptorch.py").write_text(source)
            monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("ipu_impl.poptorch")

    yield run
    sys.modules.pop("poptorch", None)


def test_the_stand_in_says_so_once(reimport, caplog):
    assert reimport() is reimport()
    assert caplog.text.count("is a stand-in") == 1
    with pytest.raises(AttributeError, match="stand-in has no 'load'"):
        poptorch.load  # noqa: B018


def test_an_installed_poptorch_is_used_as_it_is(reimport, caplog):
    assert reimport("REAL = True") is sys.modules["poptorch"] is snn.poptorch
    assert not caplog.text


def test_a_broken_poptorch_is_not_hidden(reimport):
    with pytest.raises(ImportError, match="enable the SDK"):
        reimport("raise ImportError('enable the SDK')")
