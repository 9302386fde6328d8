"""Random step functions, as text, and a plain evaluation of one by torch in a storage format."""

import numpy as np
from hypothesis import strategies as st

import snnref
from snnref import ops
from tests.models.backends import torch_operations

RANGES = {"p": (0, 1), "q": (-2, 2), "threshold": (0.5, 2)}
FORMS = (
    *("({} + {})", "({} - {})", "({} * {})", "(p * {} + {})", "((1 - p) * {} - {})"),
    *("(0.3 * {})", "({} + 0.7)", "({} / 3)", "({} ** 2)", "({} / (1 + abs({})))", "abs({})"),
    *("exp(-abs({}))", "exp({})", "tanh({})", "sigmoid({})", "log(2 + abs({}))"),
    *("sqrt(1 + {} ** 2)", "maximum({}, {})", "minimum({}, {})", "detach({})"),
    *("where({} > q, {}, {})", "where(spikes > 0, {}, {})"),
)
RESETS = ("h", "h - z * threshold", "h - detach(z)", "(1 - z) * h + z * q", "where(z > 0, q, h)")
SLOPES = ("1 / (1 + abs(e)) ** 2", "exp(-e * e)", "1 - tanh(e) ** 2", "2 / (1 + 9 * e * e)")
STEP = """
def step(x, v, a, spikes, p, q, threshold):
    h = p * v + x + {scale} * {drive}
    z = spike(h - {level}, "{tie}", lambda e: {slope})
    return {{"spikes": z, "v": {reset}, "a": p * {adapt} + z}}
"""


@st.composite
def expressions(draw, names, depth):
    if not depth or not draw(st.integers(0, 4)):
        return draw(st.sampled_from(names))
    form = draw(st.sampled_from(FORMS))
    return form.format(*(draw(expressions(names, depth - 1)) for _ in range(form.count("{}"))))


def steps():
    names = ("v", "a", "x", "spikes", "p", "q")
    return st.builds(
        STEP.format,
        scale=st.sampled_from(["0.25", "q", "-0.1"]),
        drive=expressions(names, 3),
        level=st.sampled_from(["threshold", "(threshold + p * a)"]),
        tie=st.sampled_from(["gt", "ge"]),
        slope=st.sampled_from(SLOPES),
        reset=st.sampled_from(RESETS),
        adapt=expressions((*names, "h"), 2),
    )


def function(text, scope):
    exec(text, scope)
    return scope["step"]


def model_of(text):
    return snnref.model(ranges=RANGES)(function(text, dict(vars(ops))))


def evaluated(text, inputs):
    """Every output and gradient, with each operation in the format of the inputs."""
    import torch

    o = torch_operations()
    scope = {name: getattr(torch, name, None) for name in ops.__all__}
    scope["spike"] = lambda e, tie, slope: getattr(o, tie)(e, lambda o, e: slope(e))
    step = function(text, scope)
    given = {name: torch.tensor(value) for name, value in inputs.items()}
    leaves = {k: v.requires_grad_() for k, v in given.items() if not k.startswith("d_")}
    states = [{k: given[f"{k}0"] for k in ("spikes", "v", "a")}]
    for x in given["x"]:
        states.append(step(x, **states[-1], **{k: given[k] for k in RANGES}))
    found = {k: torch.stack([state[k] for state in states[1:]]) for k in states[0]}
    torch.autograd.backward(list(found.values()), [given[f"d_{k}"] for k in found])
    found.update({f"grad_{k}": v.grad for k, v in leaves.items() if v.grad is not None})
    return {name: np.array(value.detach().numpy()) for name, value in found.items()}
