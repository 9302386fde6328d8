"""The hand-written adjoints against autograd, and the equations against snnTorch."""

import itertools

import numpy as np
import pytest

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES

torch = pytest.importorskip("torch")

#: Functions whose derivatives are the surrogates, so that autograd supplies those too.
SMOOTH = {
    "fast_sigmoid": lambda e, k, th: e / (1 + k * e.abs()),
    "straight_through": lambda e, k, th: e,
    "sigmoid": lambda e, k, th: torch.sigmoid(k * e),
    "atan": lambda e, k, th: torch.atan(np.pi / 2 * k * e) / np.pi,
    "heaviside": lambda e, k, th: e.clamp(min=0),
    "rectangle": lambda e, k, th: (k * e).clamp(-0.5, 0.5),
    "exponential": lambda e, k, th: e.sign() * (1 - torch.exp(-k * e.abs() / th.detach())),
}


def with_gradient_of(value, smooth):
    return value.detach() + (smooth - smooth.detach())


def unrolled(n, x, beta, threshold, gain, bias, v0, spikes0, **more):
    def reset(h, z, sign=1):
        z = z.detach() if n.detach_reset else z
        fired = with_gradient_of((z > 0).double(), z)
        if n.reset == "set":
            result = h + fired * (more["v_reset"] - h)
        else:
            result = h - sign * threshold * z if n.reset == "subtract" else h
        return with_gradient_of(result, h) if n.detach_reset == "invisible" else result

    i, z, post = more.get("i0", 0), spikes0, n.report == "post"
    h = reset(v0, z, -1) if post and n.reset == "subtract" else v0
    after, steps = v0 if post else reset(h, z), []
    for row in x:
        i = more.get("alpha", 0) * i + row
        if n.recurrence != "none":
            i = i + (z * more["recurrent"] if n.recurrence == "self" else z @ more["recurrent"].T)
        drive = gain * i + bias
        h = beta * after + drive if n.reset_at == "before_decay" else reset(beta * h + drive, z)
        count = (h / threshold).floor().clamp(0, 1 if n.count == "one" else None)
        z = with_gradient_of(count, SMOOTH[n.surrogate](h - threshold, n.slope, threshold))
        after = reset(h, z)
        steps.append((z, after if post else h, i))
    return dict(zip(names.TRACES, map(torch.stack, zip(*steps))))


def random_inputs(neuron, named=names.INPUTS, scalars=False):
    setup = Setup.of(neuron, snnref.Numerics("fp64"), named, scalars=scalars)
    return dict(hard_case(setup, "starting-state").inputs)


def assert_matches_autograd(neuron, inputs, forward, rtol=1e-11):
    tensors = {k: torch.tensor(v, requires_grad=not k.startswith("d_")) for k, v in inputs.items()}
    leaves = {k: v for k, v in tensors.items() if v.requires_grad}
    traces = {k: v for k, v in forward(**leaves).items() if f"d_{k}" in tensors}
    sum((trace * tensors[f"d_{k}"]).sum() for k, trace in traces.items()).backward()
    ours = snnref.simulate(neuron, **inputs)
    assert ours["spikes"].any()
    for name, theirs in {**traces, **{f"grad_{k}": v.grad for k, v in leaves.items()}}.items():
        theirs = np.zeros_like(ours[name]) if theirs is None else theirs.detach().numpy()
        assert ours[name].shape == theirs.shape
        atol = rtol * abs(theirs).max() + 1e-14
        np.testing.assert_allclose(ours[name], theirs, rtol, atol, err_msg=f"{name} of {neuron}")


@pytest.mark.parametrize("recurrence", CHOICES["recurrence"])
@pytest.mark.parametrize("current", CHOICES["current"])
@pytest.mark.exhaustive
def test_every_convention(current, recurrence):
    fields = ("reset", "reset_at", "detach_reset", "report", "count")
    surrogates = itertools.cycle(CHOICES["surrogate"])
    for number, values in enumerate(itertools.product(*(CHOICES[field] for field in fields))):
        chosen = dict(zip(fields, values), surrogate=next(surrogates), slope=1.7)
        neuron = snnref.Neuron(current, recurrence, **chosen)
        inputs = random_inputs(neuron, scalars=number % 5 == 0)
        assert_matches_autograd(neuron, inputs, lambda n=neuron, **given: unrolled(n, **given))


@pytest.mark.parametrize("mechanism", ["subtract", "zero", "none"])
@pytest.mark.parametrize("kind", ["Leaky", "Synaptic", "RLeaky", "RSynaptic"])
def test_snntorch(kind, mechanism):
    snn = pytest.importorskip("snntorch")
    recurrent, early = kind.startswith("R"), (kind, mechanism) == ("Leaky", "zero")
    neuron = snnref.preset(
        f"snntorch.{kind}",
        recurrence="self" if recurrent else "none",
        reset={"zero": "set"}.get(mechanism, mechanism),
        reset_at="before_decay" if early else "after_input",
    )

    def forward(x, recurrent=None, **parameters):
        feedback = {} if recurrent is None else {"all_to_all": False, "V": recurrent}
        feedback.update({"learn_recurrent": False} if feedback else {})
        cell = getattr(snn, kind)(**parameters, **feedback, reset_mechanism=mechanism)
        steps = [cell(row) for row in x]
        return {
            "spikes": torch.stack([s[0] for s in steps]),
            "v": torch.stack([s[-1] for s in steps]),
        }

    inputs = random_inputs(
        neuron, ["x", "beta", "alpha", "threshold", "recurrent", "d_spikes", "d_v"]
    )
    # snnTorch's spikes, and so their gradients, are fp32 whatever the input.
    assert_matches_autograd(neuron, inputs, forward, rtol=1e-6)
