"""Tensors are on the host or on the IPU, and PopTorch computes only with the second kind."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ipu_impl import poptorch
from tests.poptorch.models import Net, batch

HOST, ORDER = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1, 0])


def run(body, x=None):
    """The second call's result, so that it is not only compilation that accepts a model."""
    model = poptorch.inferenceModel(Net(lambda net, x, y: body(x)))
    return [model(batch()[0] if x is None else x) for _ in range(2)][1]


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x * HOST,
        lambda x: HOST[0] + x,
        lambda x: x[ORDER],
        lambda x: torch.cat([x, HOST[None]]),
        lambda x: x @ torch.eye(3),
        lambda x: x + torch.ones_like(HOST),
        lambda x: x + torch.as_tensor([1.0, 2, 3]),
        lambda x: x + torch.from_numpy(np.ones(3, np.float32)),
        lambda x: x + torch.Tensor([1, 2, 3]),
        lambda x: x + torch.zeros(3, device="cpu"),
        lambda x: F.cross_entropy(x, x.argmax(1), HOST),
        lambda x: HOST.clone().copy_(x[0]),
    ],
)
def test_a_host_tensor_is_no_operand(body):
    with pytest.raises(poptorch.Error, match="expected an IPU tensor"):
        run(body)


def assigned(x):
    x = x.clone()
    x[0] = HOST
    return x


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "body",
    [
        assigned,
        lambda x: x * HOST.to(x.device) + HOST.to(x) + HOST.type_as(x),
        lambda x: x[ORDER.to(device=x.device)][[1, 0]].T.data,
        lambda x: x @ torch.eye(3, device=x.device),
        lambda x: x + torch.zeros_like(HOST) + torch.tensor([1, 2, 3]) + torch.arange(3),
        lambda x: x + x.new_ones(3) + torch.ones_like(x[1:, :][0]),
        lambda x: x[0].view_as(HOST) * x[ORDER[0]],
        lambda x: x[0].clone().copy_(HOST),
        lambda x: x * torch.autograd.Variable(x),
        lambda x: x * float((HOST * 2).sum()),
        lambda x: torch.distributions.Normal(x, 2.0).log_prob(x + 1),
        lambda x: torch.distributions.Categorical(logits=x).entropy(),
    ],
)
def test_one_that_is_moved_or_only_measured_is_accepted(body):
    assert torch.equal(run(body), body(batch()[0]))


def test_the_device_is_called_ipu():
    def body(x):
        assert (x.device.type, x.is_cpu, HOST.device.type) == ("ipu", False, "cpu")
        return HOST.to("ipu").add_(1) + torch.ones(3, device="ipu")

    assert run(body).tolist() == [3, 4, 5] and HOST.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("words", "body"),
    [
        ("on the host", lambda x: x.to(HOST.device)),
        ("on the host", lambda x: x.type_as(HOST)),
        ("on the host", lambda x: x.type(torch.FloatTensor)),
        ("on the host", lambda x: [1, 2][x.argmax() % 2]),
        ("on the host", lambda x: torch.tensor([x[0, 0], x[1, 1]])),
        ("requires a gradient", lambda x: nn.Parameter(HOST).to(x.device)),
    ],
)
def test_moves_that_poptorch_refuses(words, body):
    with pytest.raises(poptorch.Error, match=words):
        run(body)


def test_empty_inputs_and_buffers_are_refused():
    with pytest.raises(poptorch.Error, match=r"input x has shape \[0, 3\]"):
        run(torch.relu, torch.zeros(0, 3))
    net = Net()
    net.fc.register_buffer("mem", torch.zeros(0))
    with pytest.raises(poptorch.Error, match=r"fc.mem has shape \[0\]"):
        poptorch.inferenceModel(net)(batch()[0])


def test_an_input_that_requires_a_gradient_is_detached_with_a_warning(caplog):
    assert not run(torch.relu, torch.ones(2, requires_grad=True)).requires_grad
    assert caplog.text.count("input x is detached") == 1


def test_a_buffer_has_one_name_and_parameters_their_own_memory(caplog):
    net = Net()
    net.twin = nn.Parameter(net.fc.bias.data)
    poptorch.trainingModel(net).compile(*batch())
    assert "twin and fc.bias share memory" in caplog.text
    for module in (net, net.fc):
        module.register_buffer("shared", HOST)
    with pytest.raises(poptorch.Error, match="shared and fc.shared are one tensor"):
        poptorch.inferenceModel(net)(batch()[0])


class Remembering(nn.Module):
    def __init__(self, resets):
        super().__init__()
        self.resets, self.last = resets, None

    def forward(self, x):
        if self.last is None or self.resets:
            self.last = torch.zeros_like(x if self.last is None else self.last)
        self.last = self.last + x
        return self.last


def test_what_a_trace_leaves_in_an_attribute_is_dead():
    x = batch()[0]
    for resets in (True, False):
        net = nn.Sequential(Remembering(resets))
        first = poptorch.inferenceModel(net)
        assert torch.equal(first(x), x) and torch.equal(first(x), x)
        if resets:
            assert torch.equal(poptorch.inferenceModel(net)(x), x)
    with pytest.raises(poptorch.Error, match="earlier trace left"):
        poptorch.inferenceModel(net)(x)


def test_a_trace_loses_requires_grad_after_dropout_but_still_trains():
    seen = set()

    def forward(net, x, y):
        before = net.fc(x)
        after = F.dropout(before, 0.5, False)[:, :] * 2
        seen.add((before.requires_grad, after.requires_grad, (after + before).requires_grad))
        return F.mse_loss(after, y)

    net = Net(forward)
    poptorch.trainingModel(net)(*batch())
    assert seen == {(True, False, True)} and not torch.equal(net.fc.weight, Net().fc.weight)


@pytest.mark.parametrize("half_weights", [False, True])
@pytest.mark.parametrize(
    "make",
    [lambda: nn.Linear(3, 3), lambda: nn.Conv1d(2, 2, 1), lambda: nn.BatchNorm1d(2)],
)
def test_a_half_input_gives_half_whatever_the_weights(make, half_weights):
    def forward(net, x, y):
        out = net.layer(x).neg_()
        return out, F.mse_loss(out.log_softmax(-1), y)

    net, x = Net(forward), batch()[0].view(2, 2, 3)
    net.layer = make().half().float()
    expected, before = net.layer(x.half().float()).neg(), net.layer.weight.clone()
    out, loss = poptorch.trainingModel(net.half() if half_weights else net)(x.half(), x)
    assert torch.equal(out, expected.half()) and loss.dtype == torch.float32
    assert not torch.equal(net.layer.weight.float(), before)


def test_only_training_keeps_batch_statistics():
    norm = nn.BatchNorm1d(3)
    model = poptorch.inferenceModel(norm)
    model(batch()[0])
    model.copyWeightsToHost()
    assert not norm.running_mean.any()


@pytest.mark.parametrize("body", [lambda x: x[0], lambda x: x[x > 0]])
def test_torch_is_left_as_it_was_found(body):
    def snapshot():
        tables = (vars(torch), vars(torch.Tensor), vars(torch.distributions.Distribution))
        return [dict(table) for table in tables], torch.is_grad_enabled()

    run(torch.relu)  # torch loads some of its modules on first use
    before = snapshot()
    try:
        run(body)
    except poptorch.Error as error:
        assert "mask" in str(error)
    assert snapshot() == before
    assert torch.tensor(list(torch.arange(3))).tolist() == [0, 1, 2]
