"""Models that use every operation, inputs for any model, and torch's autograd as a witness."""

import numpy as np

import snnref
from snnref.ops import (
    detach,
    exp,
    floor,
    log,
    maximum,
    minimum,
    sigmoid,
    spike,
    sqrt,
    straight_through,
    tanh,
    where,
)  # fmt: skip
from snnref.tracing.graph import ordered

DECAY, WEIGHT = (0.3, 0.95), (-0.5, 0.5)


@snnref.model(ranges={"beta": DECAY, "k": (0.5, 2), "hold": (0, 3)}, whole=["timer", "hold"])
def functions(x, v, a, timer, beta, k, hold):
    a = exp(-1 / k) * a + tanh(x) * sigmoid(v) - log(1 + v * v) / 8
    h = minimum(beta * v + x / sqrt(k + abs(a)), 4) + straight_through(floor(a), a) / 4
    z = spike(h - 1, surrogate="atan") * (timer <= 0)
    timer = where(z, hold, maximum(timer - 1, 0))
    return {"spikes": z, "v": where(z, -k / 4, h), "a": a, "timer": timer, "older": v}


@snnref.model(ranges={"beta": DECAY, "w": WEIGHT, "u": WEIGHT, "y": (-1, 1)}, inputs=["y"])
def matrices(x, y, v, r, spikes, beta, w, u):
    """Products of both kinds, of one another, and of this step's spikes; ``w`` is used twice."""
    v = beta * v + x + y * (w @ spikes) + tanh(r @ u) @ w - detach(spikes)
    z = spike(v - 1)
    return {"spikes": z, "v": v, "r": r / 2 + u @ z}


@snnref.model(ranges={"beta": DECAY, "unit": (0.5, 2)})
def counting(x, v, beta, unit=1.0):
    h = beta * v + x
    z = spike(h - unit, tie="ge", every=unit, most=3)
    return {"spikes": z, "v": h - unit * z}


OWN = {"functions": functions, "matrices": matrices, "counting": counting}


def draw(model, shape, dtype=np.float32, seed=0, scalars=False):
    """Every input of a model, inside its ranges."""
    names, rng, inputs = model.signature, np.random.default_rng(seed), {}
    for name in names.inputs:
        plain = (0, 1) if name in names.starts else (-0.5, 1.5)
        if name in names.defaults:
            plain = (names.defaults[name],) * 2
        low, high = names.usual.get(name) or names.ranges.get(name, plain)
        single = scalars and names.axes(name) in ("N", "BN")
        value = rng.uniform(low, high, () if single else names.shape_of(name, shape))
        inputs[name] = np.asarray(np.rint(value) if names.is_whole(name) else value, dtype)
    return inputs


def by_autograd(model, inputs):
    """The step's graph on torch tensors in fp64. No rule of snnref's makes these gradients."""
    import torch

    def steered(value, e, slope):
        return value.double() + (e - e.detach()) * slope.detach()

    def above(tie, a):
        return (a >= 0 if tie == "ge" else a > 0).double()

    def count(tie, e, slope, unit, most):
        fired = sum(above(tie, e - k * unit) for k in range(int(min(most, 64))))
        return steered(fired, e, slope)

    meanings = {
        "above": above,
        "count": count,
        "spike": lambda tie, e, slope: steered(above(tie, e), e, slope),
        "not": lambda _, a: (a == 0).double(),
        "where": lambda _, c, a, b: torch.where(c != 0, a, b),
        "dot": lambda transposed, m, a: (a + zero) @ (m if transposed else m.T),
        "through": lambda _, value, like: value.detach() + (like - like.detach()),
        "stored": lambda _, a: a,
        "derived": lambda _, a, error: a,
    }
    names = model.signature
    given = {k: torch.tensor(np.asarray(v, float), requires_grad=True) for k, v in inputs.items()}
    zero = torch.zeros_like(given["x"][0])
    states = [{name: given[model.start_of(name)] + zero for name in model.carried}]
    for t in range(len(given["x"])):
        leaves, values = {**given, **states[-1], **{k: given[k][t] for k in names.drives}}, {}
        for n in ordered(model.step.values()):
            operands = [values[arg] for arg in n.args]
            if not operands:
                values[n] = leaves[n.detail] if n.op == "leaf" else zero.new_tensor(n.detail)
            elif n.op in meanings:
                values[n] = meanings[n.op](n.detail, *operands)
            else:
                values[n] = getattr(torch, n.op)(*operands)
        states.append({name: values[n] + zero for name, n in model.step.items()})
    found = {name: torch.stack([state[name] for state in states[1:]]) for name in names.traces}
    sum((found[d[2:]] * given[d]).sum() for d in names.cotangents).backward()
    for name in names.differentiable:
        found[f"grad_{name}"] = 0 * given[name] + (
            0 if given[name].grad is None else given[name].grad
        )
    return {name: value.detach().numpy() for name, value in found.items()}


def disagreements(ours, theirs):
    """The outputs that are further apart than fp32 explains in a few steps."""
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}
    return [k for k, v in theirs.items() if not abs(ours[k] - v).max() <= 1e-4 * abs(v).max()]
