"""``ipu_impl.Neurons``"""

import pytest

import ipu_impl
from snnref.spec import UsageError
from tests.generated.support import OWN, by_autograd, disagreements, draw

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("name, scalars", [("counting", True), ("matrices", False)])
def test_traces_and_gradients_are_autograds(name, scalars):
    model = OWN[name]
    names, inputs = model.signature, draw(model, (4, 2, 7), scalars=scalars)
    layer = ipu_impl.Neurons(model, names.parameters, **{k: inputs[k] for k in names.parameters})
    given = {k: torch.tensor(inputs[k], requires_grad=True) for k in (*names.drives, *names.starts)}
    found = layer(**given)
    sum((found[d[2:]] * torch.tensor(inputs[d])).sum() for d in names.cotangents).backward()
    given.update({k: layer[k] for k in names.parameters})
    found.update({f"grad_{k}": tensor.grad for k, tensor in given.items()})
    ours = {k: tensor.detach().numpy() for k, tensor in found.items()}
    assert not disagreements(ours, by_autograd(model, inputs))


def test_only_what_is_learnt_is_a_parameter():
    layer = ipu_impl.Neurons(OWN["counting"], learn="beta", beta=0.5)
    assert [name for name, _ in layer.named_parameters()] == ["beta"]
    assert list(layer.state_dict()) == ["beta", "unit"]


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"beta": 0.5, "k": 1}, "hold is required"),
        ({"beta": 0.5, "k": 1, "hold": 1, "bta": 1}, "did you mean 'beta'"),
        ({"beta": 0.5, "k": 1, "hold": 1, "learn": "hold"}, "whole number"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    with pytest.raises(UsageError, match=words):
        ipu_impl.Neurons(OWN["functions"], **arguments)
