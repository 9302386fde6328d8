"""What would fail on an IPU fails here, and what an IPU ignores is ignored here."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ipu_impl import functional, poptorch
from ipu_impl.poptorch import identity_loss
from tests.poptorch.models import Net, assert_same_weights, batch, by_hand, options, regress


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).float()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


REFUSED = {
    "find a loss": [lambda out, y: out.sum(), lambda out, y: (F.mse_loss(out, y), out)[1]],
    "Multiple independent": [
        lambda out, y: F.mse_loss(out, y) + F.l1_loss(out, y),
        lambda out, y: (identity_loss(out, "sum"), nn.MSELoss()(out, y)),
    ],
    "must be a scalar": [
        lambda out, y: identity_loss(out, "none"),
        lambda out, y: F.mse_loss(out, y, reduction="none").mean(),
    ],
    "does not depend": [lambda out, y: F.mse_loss(out.detach(), y)],
    "on the host": [
        lambda out, y: out.sum().item(),
        lambda out, y: out if y.max() > 0 else y,
        lambda out, y: y.numpy(),
        lambda out, y: y[0, 0].item(),
        lambda out, y: out.to("cpu"),
        lambda out, y: int(torch.ones(1)),
        lambda out, y: functional.accuracy_rate(out[None], y.argmax(1)),
    ],
    "shapes are fixed": [
        lambda out, y: out[y > 0],
        lambda out, y: torch.where(y > 0),
        lambda out, y: y.nonzero(),
        lambda out, y: F.one_hot(y.argmax(1)),
        lambda out, y: y.argmax(1).bincount(),
    ],
    "never runs": [lambda out, y: F.mse_loss(Surrogate.apply(out), y)],
}


@pytest.mark.parametrize(("words", "tail"), [(k, f) for k, v in REFUSED.items() for f in v])
def test_a_model_that_poptorch_refuses(words, tail):
    net = Net(lambda net, x, y: tail(net.fc(x), y))
    with pytest.raises(poptorch.Error, match=words):
        poptorch.trainingModel(net)(*batch())
    assert_same_weights(net, Net())
    assert not poptorch.isRunningOnIpu()


ON_THE_HOST = torch.tensor([1.0, 2.0])


def dead_loss(out, y):
    loss = F.mse_loss(out, y)
    F.l1_loss(out, y)
    return loss


def accumulated(out, y):
    total = torch.zeros(2)
    total[0], total[1] = F.mse_loss(out, y), F.mse_loss(out, y)
    return identity_loss(total, "mean")


@pytest.mark.parametrize(
    "tail",
    [
        dead_loss,
        accumulated,
        lambda out, y: F.mse_loss(out[:], y)[None],
        lambda out, y: identity_loss((out - y) ** 2, "mean"),
        lambda out, y: 100 * F.mse_loss(out, y),  # training starts at the loss, not at the output
        lambda out, y: F.mse_loss(torch.where(y > 0, out, out) * ON_THE_HOST[0].item(), y),
    ],
)
def test_its_accepted_twin(tail):
    net, twin = Net(lambda net, x, y: tail(net.fc(x), y)), Net()
    poptorch.trainingModel(net)(*batch())
    by_hand(twin, torch.optim.SGD(twin.parameters(), 0.01), *batch())
    assert_same_weights(net, twin)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, n: x[: n[0]].exp().sum(),
        lambda x, n: x[: n[0]],
        lambda x, n: torch.arange(n.max()),
        lambda x, n: x.repeat_interleave(n, 0).mean(),
    ],
)
def test_a_shape_that_changes_with_the_values_is_refused(body):
    model, x = poptorch.inferenceModel(Net(lambda net, x, n: body(x, n))), batch()[0]
    model(x, torch.full((4,), 2))
    with pytest.raises(poptorch.Error, match="when the model was compiled"):
        model(x, torch.full((4,), 3))


def test_sized_and_sliding_operations_are_accepted():
    def forward(net, x, n):
        return x[n[0] : n[0] + 2], F.one_hot(n, 3), n.bincount(minlength=3)

    model, x = poptorch.inferenceModel(Net(forward)), batch()[0]
    for first in (0, 2):
        assert torch.equal(model(x, torch.full((4,), first))[0], x[first : first + 2])


def test_outputs_have_no_backward():
    with pytest.raises(poptorch.Error, match="backward"):
        poptorch.trainingModel(Net())(*batch())[1].backward()


def test_python_state_is_fixed_by_compilation():
    def forward(net, x, y):
        net.calls += 1
        return net.drop(x) * net.scale * net.calls * poptorch.isRunningOnIpu()

    net, x = Net(forward), batch()[0]
    net.drop, net.scale, net.calls = nn.Dropout(), 2, 0
    model = poptorch.inferenceModel(net.eval())
    model.compile(x)
    net.train().scale = 3
    assert torch.equal(model(x), 2 * x) and torch.equal(model(x), 2 * x)


def test_a_global_that_changes_the_graph_is_reported():
    scales = [1, 1, 2]
    model = poptorch.inferenceModel(Net(lambda net, x, y: x * scales.pop(0)))
    model(batch()[0])
    with pytest.warns(RuntimeWarning, match="replay the first call"):
        model(batch()[0])


def test_weights_live_on_the_device():
    net, (x, y) = Net(), batch()
    model = poptorch.inferenceModel(net)
    before = model(x)
    nn.init.zeros_(net.fc.weight)
    assert torch.equal(model(x), before)
    model.copyWeightsToDevice()
    assert torch.equal(model(x), net(x)) and not torch.equal(model(x), before)
    model.load_state_dict(Net().state_dict())
    assert torch.equal(model(x), before)
    poptorch.trainingModel(net)(x, y)
    assert torch.equal(model(x), net(x)) and not torch.equal(model(x), before)


def test_the_life_of_a_training_wrapper():
    net = Net()
    model = poptorch.trainingModel(net)
    with pytest.raises(poptorch.Error, match="not been compiled"):
        model.copyWeightsToHost()
    model.compile(*batch())
    assert_same_weights(net, Net())
    with pytest.raises(RuntimeError, match="already been wrapped"):
        poptorch.trainingModel(net)
    model.detachFromDevice()
    assert not model.isAttachedToDevice()
    model(*batch())
    model.destroy()
    assert poptorch.trainingModel(model)(*batch(6))[0].shape == (6, 2)


def test_buffers():
    def normed():
        net = Net(lambda net, x, y: regress(net, net.norm(x), y))
        net.norm = nn.BatchNorm1d(3)
        return net

    x, y = batch(8)
    with pytest.raises(poptorch.Error, match="broadcasting buffers"):
        poptorch.trainingModel(normed(), options(replicas=2))(x, y)
    net = normed()
    poptorch.trainingModel(net, options(replicas=2).broadcastBuffers(False))(x, y)
    torch.testing.assert_close(net.norm.running_mean, 0.1 * x[:4].mean(0))

    net = Net(lambda net, x, y: setattr(net, "seen", x))
    net.register_buffer("seen", x)
    with pytest.raises(poptorch.Error, match="seen is reassigned"):
        poptorch.inferenceModel(net)(x)


def test_tied_weights_stay_tied():
    def tied():
        net = Net(lambda net, x, y: regress(net, x + net.other(x).sum(), y))
        net.other = nn.Linear(3, 2)
        net.other.weight = net.fc.weight
        return net

    net, twin = tied(), tied()
    poptorch.trainingModel(net)(*batch())
    by_hand(twin, torch.optim.SGD(twin.parameters(), 0.01), *batch())
    assert_same_weights(net, twin)


def test_a_closure_over_the_model_sees_the_devices_weights():
    net = Net(lambda _, x, y: identity_loss(net.gain * 2, "sum"))
    net.gain = nn.Parameter(torch.tensor(1.0))
    poptorch.trainingModel(net)(*batch())
    assert net.gain.item() == pytest.approx(0.98)


def test_floating_point_exceptions():
    chosen, x = options(), torch.zeros(4, 3)
    chosen.Precision.enableFloatingPointExceptions(True)
    assert poptorch.inferenceModel(Net(lambda net, x, y: 1 / x))(x).isinf().all()
    with pytest.raises(poptorch.Error, match="not finite"):
        poptorch.inferenceModel(Net(lambda net, x, y: 1 / x), chosen)(x)
