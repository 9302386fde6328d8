"""Correct kernels that differ as much as the manual allows, model-written from it alone."""

import ml_dtypes
import numpy as np

import snnref
from tests.outside.entry import DTYPES, Entry
from tests.outside.kernel import PARAMETERS, F, build, surrogate

LEGAL = {}


def legal(text, on="paper.lif", declares="", check=None, omit=(), make=None, **taps):
    name, what = text.split(": ", 1)
    make = make or (lambda: build(taps, omit))
    LEGAL[name] = Entry(name, what, make, on, tuple(DTYPES), declares, check or {})


def stored(name):
    return lambda k: getattr(k, name).astype(k.storage).astype(k.work)


def flushed(name):
    def tap(k):
        a = getattr(k, name)
        return np.where(abs(a) < float(ml_dtypes.finfo(k.storage).tiny), 0, a)

    return tap


def saturated(name):
    def tap(k):
        top = float(ml_dtypes.finfo(k.storage).max)
        return np.nan_to_num(getattr(k, name)).clip(-top, top)

    return tap


def dithered(name):
    def tap(k):
        a, info = getattr(k, name), ml_dtypes.finfo(k.storage)
        ulp = np.ldexp(1.0, np.maximum(np.frexp(a)[1] - 1, info.minexp) - info.nmant)
        noise = k.memo.setdefault("rng", np.random.default_rng(0)).random(a.shape)
        return np.floor(a / ulp + noise) * ulp

    return tap


def laid_out(layout):
    def to(a, source, target):
        return a.transpose([source.index(c) for c in target]) if np.ndim(a) == 3 else a

    def kernel(**given):
        out = inner(**{name: to(a, layout, "TBN") for name, a in given.items()})
        return {name: to(a, "TBN", layout) for name, a in out.items()}

    inner = build({})
    kernel.__signature__ = inner.__signature__
    return kernel


def events(k):
    return np.stack([k.recurrent[:, np.flatnonzero(z)[::-1]].sum(1) for z in k.zp])


def recomputed(k):
    """The potentials again, in the storage format and another order, along the same spikes."""
    h, rows = k.v0, []
    for x, z in zip(k.x, k.ZP):
        h = (k.bias - k.threshold * z + k.gain * x + k.beta * h).astype(k.storage).astype(F)
        rows.append(h)
    k.U = np.stack([k.v0, *rows[:-1]])
    return np.stack(rows)


def doubling(decay, a):
    a, shift = a.copy(), 1
    while shift < len(a):
        a[shift:] += (decay.astype(float) ** shift).astype(F) * a[:-shift]
        shift *= 2
    return a


def convolution(decay, a, block=16):
    powers, out = (decay.astype(float) ** np.arange(block + 1)[:, None, None]).astype(F), []
    for start in range(0, len(a), block):
        part = a[start : start + block]
        rows = np.stack([(powers[t::-1] * part[: t + 1]).sum(0) for t in range(len(part))])
        out.append(rows + powers[1 : len(part) + 1] * out[-1][-1] if out else rows)
    return np.concatenate(out)


def parallel(solve):
    @np.errstate(all="ignore")
    def kernel(x, beta, alpha, threshold, d_spikes, d_v, neuron):
        storage = x.dtype
        x, beta, alpha, threshold = (a.astype(F) for a in (x, beta, alpha, threshold))
        i = solve(alpha, x) if neuron.current else x
        h = solve(beta, i)
        direct = d_v.astype(F) + surrogate(neuron, h - threshold, threshold) * d_spikes.astype(F)
        lam = solve(beta, direct[::-1])
        out = {"v": h, "grad_x": (solve(alpha, lam) if neuron.current else lam)[::-1]}
        out.update({"i": i} if neuron.current else {})
        out = {name: a.astype(storage) for name, a in out.items()}
        return {**out, "spikes": h > threshold, "grad_beta": (lam[::-1][1:] * h[:-1]).sum((0, 1))}

    return kernel


def in_torch(which):
    import torch

    class Fire(torch.autograd.Function):
        @staticmethod
        def forward(ctx, e):
            ctx.save_for_backward(e)
            return (e > 0).to(e.dtype)

        @staticmethod
        def backward(ctx, g):
            (e,) = ctx.saved_tensors
            return (g.float() * (1 + e.float().abs()).reciprocal().square()).to(g.dtype)

    def step(x, v, spikes, beta, threshold):
        v = beta * v + x - threshold * spikes.detach()
        return Fire.apply(v - threshold), v

    def sequence(x, beta, alpha, recurrent):
        beta, alpha, recurrent = beta.float(), alpha.float(), recurrent.float()
        v = i = z = torch.zeros(x.shape[1:])
        rows = []
        for row in x.float().unbind():
            i = torch.addmm(torch.addcmul(row, alpha, i), z, recurrent.T)
            v = torch.addcmul(i - z.detach(), beta, v)
            z = Fire.apply(v - 1)
            rows.append((z, v, i))
        return tuple(torch.stack(a).to(x.dtype) for a in zip(*rows))

    if which == "step":
        return snnref.from_torch(step)
    return snnref.from_torch(sequence, outputs=("spikes", "v", "i"))


CARRIED = ("i", "h", "lam", "c")
# fmt: off
legal("strict: fp32 throughout, on any strides, with its gradients required", "paper.rcuba",
      check={"strict": True, "require": ["grad_beta", "ties"]})
legal("double: fp64 throughout, rounded once", "snntorch.RSynaptic", work=lambda k: float)
legal("narrow: every operation in the storage format, and sums in fp32", "paper.rlif",
      work=lambda k: k.storage)
legal("reordered: the reset first, the gain distributed, and the stored potential compared",
      "paper.cuba", ",compare=stored",
      h=lambda k: (k.bias - k.threshold * k.zp + k.gain * k.xt + k.leak + k.gain * (k.alpha * k.ip))
      .astype(k.storage).astype(F))
legal("fused: fused multiply-adds, and a stored copy saved for backward", "snntorch.Leaky",
      a=lambda k: (k.beta.astype(float) * k.u + k.drive).astype(F), hs=stored("hs"), U=stored("U"))
legal("blend: the reset as h - z*h + z*v_reset, and an Euler leak, in the storage format",
      "spikingjelly.LIFNode", work=lambda k: k.storage, leak=lambda k: k.u - (1 - k.beta) * k.u,
      u=lambda k: k.hp - k.zp * k.hp + k.zp * k.v_reset if k.t else k.u)
legal("events: adds the spiking columns, last first", "norse.LIFRecurrentCell", fed=events)
legal("multi-spike: counts in fp64", "sinabs.LIF", work=lambda k: float)
legal("late-set: an attached set after the input, with boolean spikes",
      check={"reset": "set", "detach_reset": False}, spikes=lambda k: k.spikes > 0)
legal("batch-first: takes [B, T, N]", "paper.cuba", check={"layout": "BTN"},
      make=lambda: laid_out("BTN"))
legal("time-last: takes [B, N, T]", "finkbeiner.lif", check={"layout": "BNT", "strict": True},
      make=lambda: laid_out("BNT"))
legal("fixed-size: compiled for 4 x 2 x 16", "spikingjelly.CUBALIFNode",
      check={"steps": 4, "batch": 2, "neurons": 16}, x=lambda k: k.x.reshape(4, 2, 16))
legal("multiples: has no tails, for 8 neurons and 4 samples at a time", "paper.rlif_full",
      check={"multiple_of": {"neurons": 8, "batch": 4}},
      xt=lambda k: k.xt.reshape(k.B // 4, 4, k.N // 8, 8).reshape(k.B, k.N))
legal("millivolts: negative thresholds and resets", "norse.LIFBoxCell",
      check={"ranges": {"threshold": (-60, -40), "v_reset": (-80, -65)}})
legal("narrow-range: clamps beta to the range that it declares",
      check={"ranges": {"beta": (0.5, 0.96875)}}, beta=lambda k: k.beta.clip(0.5, 0.96875))
legal("spikes-only: hides its state, and has no backward pass", "paper.cuba",
      omit=("v", "i", "d_spikes", "d_v", "d_i"), work=lambda k: k.storage)
legal("hidden-state: returns spikes and gradients only", omit=("v", "d_v", "v0", "spikes0"))
legal("scalars: one value of each parameter for the layer", "snntorch.Synaptic",
      check={"scalars": True})
legal("tied: gain is 1 - beta, and v_reset is fixed", "norse.LIFCell",
      check={"gain": lambda beta: 1 - beta, "v_reset": 0.0}, omit=("gain", "v_reset", "grad_beta"),
      gain=lambda k: 1 - k.beta)
legal("mixed: fp32 state around narrow inputs", "paper.rcuba", ",state=fp32")
legal("recompute: backward works out the potentials again", declares=",recompute=true",
      H=recomputed)
legal("scan: a doubling scan over time, both ways", declares=",time=any", check={"reset": "none"},
      make=lambda: parallel(doubling))
legal("convolution: blocks of 16 steps convolved with the decays' powers", "paper.cuba",
      ",time=any", {"reset": "none"}, make=lambda: parallel(convolution))
legal("stochastic: rounds its states and gradients stochastically", "paper.cuba",
      ",rounding=stochastic", work=lambda k: float, **{name: dithered(name) for name in CARRIED})
legal("flushing: flushes what it loads and carries", "paper.rlif", ",subnormals=flush",
      **{name: flushed(name) for name in ("x", "bias", "recurrent", "v0", "ds", "dv", *CARRIED)})
legal("saturating: clamps to the format's range", declares=",overflow=saturate",
      work=lambda k: float, **{name: saturated(name)
      for name in (*CARRIED, "grad_v0", *(f"grad_{p}" for p in PARAMETERS))})
legal("narrow-sums: adds up gradients in the storage format", declares=",accumulator={}",
      part=stored("part"), total=stored("total"))
legal("pinned: beta is the constant 0.9, rounded to the storage format", check={"beta": 0.9},
      omit=("beta",), beta=lambda k: np.full(k.N, 0.9).astype(k.storage).astype(F))
legal("torch-step: one step in the storage format, under autograd", make=lambda: in_torch("step"))
legal("torch-sequence: a recurrent loop in fp32, under autograd", "paper.rcuba",
      make=lambda: in_torch("sequence"))
# fmt: on
