import torch
from torch import nn
from torch.nn import functional as F

from ipu_impl import poptorch


class Net(nn.Module):
    """A linear layer, and any forward pass around it."""

    def __init__(self, forward=None):
        super().__init__()
        torch.manual_seed(0)
        self.fc, self.body = nn.Linear(3, 2), forward or regress

    def forward(self, x, y=None):
        return self.body(self, x, y)


def regress(net, x, y):
    out = net.fc(x)
    return out if y is None else (out, F.mse_loss(out, y))


def batch(size=4):
    random = torch.Generator().manual_seed(size)
    return torch.randn(size, 3, generator=random), torch.randn(size, 2, generator=random)


def options(iterations=1, accumulation=1, replicas=1):
    chosen = poptorch.Options().deviceIterations(iterations).replicationFactor(replicas)
    chosen.Training.gradientAccumulation(accumulation)
    return chosen


def by_hand(net, optimizer, x, y):
    optimizer.zero_grad()
    net(x, y)[1].backward()
    optimizer.step()


def assert_same_weights(net, other):
    torch.testing.assert_close(dict(net.state_dict()), dict(other.state_dict()))
