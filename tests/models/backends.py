"""The hand-written steps as backends: in NumPy with their own derivatives, or under autograd."""

import functools
import inspect
import types

import numpy as np

import snnref
from tests.models.kernels import STEPS, TIMERS


def operations(**own):
    o = types.SimpleNamespace(**own)
    o.gt = lambda e, slope: o.fire(o.mask(e > 0, e), e, slope)
    o.ge = lambda e, slope: o.fire(o.mask(e >= 0, e), e, slope)
    return o


def wide(array):
    return array.astype(np.promote_types(array.dtype, np.float32))


NUMPY = operations(
    exp=np.exp,
    log=np.log,
    floor=np.floor,
    where=np.where,
    sigmoid=lambda a: (1 / (1 + np.exp(-wide(a)))).astype(a.dtype),
    relu=lambda a: np.maximum(a, 0),
    mask=lambda condition, like: condition.astype(like.dtype),
    detach=lambda a: a,
    fire=lambda z, e, slope: z,
    dot=lambda a, b: (wide(a) @ wide(b)).astype(a.dtype),
    outer=lambda a, b: wide(a)[:, :, None] * wide(b)[:, None],
)


@functools.lru_cache(maxsize=None)
def torch_operations():
    import torch

    class Fire(torch.autograd.Function):
        @staticmethod
        def forward(context, e, z, slope):
            context.save_for_backward(slope)
            return z.clone()

        @staticmethod
        def backward(context, dz):
            return dz * context.saved_tensors[0], None, None

    o = operations(
        **{name: getattr(torch, name) for name in ("exp", "log", "floor", "where", "sigmoid")},
        relu=torch.relu,
        mask=lambda condition, like: condition.to(like.dtype),
        detach=torch.detach,
        fire=lambda z, e, slope: Fire.apply(e, z.detach(), slope(o, e).detach()),
        dot=torch.matmul,
    )
    return o


def named(function, arguments):
    """Give a function of ``**given`` these arguments, by which snnref knows what it supports."""
    plain = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(k, plain) for k in arguments])
    return function


class Layout:
    def __init__(self, name):
        self.step, states = STEPS[name]
        self.traces = ["spikes", *states.split()]
        self.arguments = list(inspect.signature(self.step).parameters)[1:]
        self.states = [k for k in self.arguments if k in self.traces]
        self.parameters = [k for k in self.arguments[1:] if k not in self.traces]
        self.smooth = [k for k in self.traces if k not in TIMERS]
        self.inputs = ["x", *self.parameters, *(f"{k}0" for k in self.states)]
        self.inputs += [f"d_{k}" for k in self.smooth]


def forward(layout, step, o, given):
    """Each step's outputs, and its derivative."""
    last = {k: given[f"{k}0"] for k in layout.states}
    for x in given["x"]:
        values, back = step(o, x, **last, **{k: given[k] for k in layout.parameters})
        outputs = dict(zip(layout.traces, values))
        last = {k: outputs[k] for k in layout.states}
        yield outputs, back


def by_hand(name, step=None):
    layout = Layout(name)

    @np.errstate(all="ignore")
    def numpy_kernel(**given):
        steps, backs = zip(*forward(layout, step or layout.step, NUMPY, given))
        found = {k: np.stack([outputs[k] for outputs in steps]) for k in layout.traces}
        later, grad_x, sums = {}, [], {}
        for t in reversed(range(len(steps))):
            totals = (given[f"d_{k}"][t] + later.get(k, 0) for k in layout.smooth)
            later = {k: g for k, g in zip(layout.arguments, backs[t](*totals)) if g is not None}
            grad_x.append(later["x"])
            for k in set(layout.parameters).intersection(later):
                sums[k] = sums.get(k, 0) + wide(later[k]).sum(0)
        found.update({f"grad_{k}": total for k, total in sums.items()})
        found.update({f"grad_{k}0": later[k] for k in layout.states if k in later})
        return {**found, "grad_x": np.stack(grad_x[::-1])}

    return named(numpy_kernel, layout.inputs)


def by_autograd(name):
    layout = Layout(name)

    def torch_step(x, **given):
        return dict(zip(layout.traces, layout.step(torch_operations(), x, **given)[0]))

    return snnref.from_torch(named(torch_step, layout.arguments))


def witness(name, inputs):
    """The outputs and gradients from torch in fp64, with none of snnref's code between."""
    import torch

    layout = Layout(name)
    given = {k: torch.tensor(inputs[k], dtype=torch.float64) for k in layout.inputs}
    leaves = {k: v.requires_grad_() for k, v in given.items() if not k.startswith("d_")}
    steps = [outputs for outputs, _ in forward(layout, layout.step, torch_operations(), given)]
    found = {k: torch.stack([outputs[k] for outputs in steps]) for k in layout.traces}
    sum((found[k] * given[f"d_{k}"]).sum() for k in layout.smooth).backward()
    for k, leaf in leaves.items():
        found[f"grad_{k}"] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
    return {k: v.detach().numpy() for k, v in found.items()}
