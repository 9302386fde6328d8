"""The stand-in with spiking layers, and the choice between it and PopTorch."""

import copy
import importlib
import sys

import pytest
import torch
from torch import nn

import ipu_impl as snn
from examples import tutorial
from ipu_impl import poptorch
from tests.poptorch.models import assert_same_weights, by_hand, options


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
    with pytest.raises(AttributeError, match="stand-in has no 'BeginBlock'"):
        poptorch.BeginBlock  # noqa: B018


def test_an_installed_poptorch_is_used_as_it_is(reimport, caplog):
    assert reimport("REAL = True") is sys.modules["poptorch"] is snn.poptorch
    assert not caplog.text


def test_a_broken_poptorch_is_not_hidden(reimport):
    with pytest.raises(ImportError, match="enable the SDK"):
        reimport("raise ImportError('enable the SDK')")
