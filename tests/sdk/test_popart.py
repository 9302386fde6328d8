"""The PopART op gives what the emulator gives, and what cannot be built says so."""

import copy
import sys

import pytest

import ipu_impl as snn
from ipu_impl import popart
from snnref import Unavailable
from tests.sdk.double.install import install

torch = pytest.importorskip("torch")


@pytest.fixture
def trace(double, monkeypatch):
    """Call it to be inside a PopTorch trace, on a device with so many tiles."""
    from tests.sdk.double.poptorch import tracing_poptorch

    root = install("popart")
    popart.load.cache_clear()
    yield lambda tiles=1472: monkeypatch.setitem(
        sys.modules, "poptorch", tracing_poptorch(root, tiles)
    )
    popart.load.cache_clear()


def results(module, x, run):
    """The outputs, then the gradients of the input and the parameters."""
    x = x.clone().requires_grad_()
    outputs, loss = run(module, x)
    return [*outputs, *torch.autograd.grad(loss, [x, *module.parameters()])]


def by_steps(module, x):
    """The first step's spikes and the last step's potential lead to no loss."""
    _, mem = module(x[0], module.init_leaky())
    spk, mem = module(x[1], mem)
    return (spk, mem), (spk * x[0].detach()).sum()


def by_sequence(module, x):
    outputs = module.sequence(x)
    return outputs, sum((output * x.detach().flip(0)).sum() for output in outputs)


def leaky():
    return snn.Leaky(0.9, learn_beta=True, learn_threshold=True)


def synaptic():
    return snn.Synaptic(torch.rand(50), 0.8, learn_alpha=True, reset_delay=False).half()


def recurrent():
    return snn.RLeaky(0.9, linear_features=50)


@pytest.mark.parametrize(
    ("make", "run", "tiles"),
    [(leaky, by_steps, 1472), (synaptic, by_sequence, 1472), (recurrent, by_sequence, 2)],
)
def test_outputs_and_gradients_are_the_emulators(trace, make, run, tiles):
    torch.manual_seed(0)
    module = make()
    x = (2 * torch.rand(3, 5, 50)).to(module.threshold.dtype)
    expected = results(module, x, run)
    trace(tiles)
    found = results(module, x, run)
    assert all(tensor.any() for tensor in expected)
    for ours, theirs in zip(found, expected):
        assert torch.equal(ours, theirs)


def test_a_layer_under_no_grad_has_no_gradient_op(trace):
    x = torch.linspace(0, 2, 24).view(4, 2, 3)
    expected = snn.Leaky(0.5).sequence(x)
    trace()
    with torch.no_grad():
        assert all(map(torch.equal, snn.Leaky(0.5).sequence(x), expected))


def test_the_end_of_a_trace_gives_the_hidden_state_back(trace):
    lif, x = snn.Leaky(0.5, init_hidden=True), torch.full((2, 3), 0.5)
    lif(x)
    before = lif.mem
    trace()
    lif(x)
    assert (lif.mem == 0.75).all()
    [finish] = sys.modules["poptorch"].post_compile_hooks
    finish()
    assert lif.mem is before


def test_the_op_refuses_to_return_zeros_outside_a_trace(trace):
    trace()
    sys.modules["poptorch"].isRunningOnIpu = lambda: False
    with pytest.raises(RuntimeError, match="only inside"):
        popart.layer(None, {})


def test_a_failed_build_is_loud_and_is_not_remembered(trace, monkeypatch):
    trace()
    with monkeypatch.context() as patch:
        patch.setattr(popart, "_FLAGS", ("-E", "-M", "-include", "absent.hpp"))
        with pytest.raises(Unavailable, match=r"(?s)op.cpp did not build.*absent\.hpp"):
            snn.Leaky(0.5)(torch.ones(2))
    assert snn.Leaky(0.5)(torch.tensor([0.5, 2.0]))[0].tolist() == [0, 1]


@pytest.mark.sdk
@pytest.mark.parametrize(("make", "run"), [(leaky, by_steps), (recurrent, by_sequence)])
def test_real_poptorch_takes_the_emulators_training_step(real_poptorch, make, run):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale, self.layer = torch.nn.Parameter(torch.ones(3, 5, 50)), make()

        def forward(self, x):
            outputs, loss = run(self.layer, self.scale * x)
            return outputs[0], real_poptorch.identity_loss(loss, "none")

    torch.manual_seed(0)
    model, x = Model(), 2 * torch.rand(3, 5, 50)
    twin = copy.deepcopy(model)
    spikes, loss = twin(x)
    loss.backward()
    options = real_poptorch.Options().useIpuModel(not real_poptorch.ipuHardwareIsAvailable())
    optimizer = real_poptorch.optim.SGD(model.parameters(), lr=1.0)
    trainer = real_poptorch.trainingModel(model, options, optimizer)
    assert torch.equal(trainer(x)[0], spikes)
    trainer.destroy()
    for trained, before in zip(model.parameters(), twin.parameters()):
        # PopART's own operations round in another order than torch's.
        torch.testing.assert_close(trained, before - before.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.sdk
def test_the_tutorial_trains_on_real_poptorch(real_poptorch, monkeypatch):
    from examples import tutorial

    if not real_poptorch.ipuHardwareIsAvailable():
        monkeypatch.setenv("POPTORCH_SMALL_IPU_MODEL", "1")
    assert snn.poptorch is real_poptorch
    short = ["--epochs", "1", "--samples", "480", "--batch-size", "32", "--hidden", "100"]
    assert tutorial.main(short) > 0.5
