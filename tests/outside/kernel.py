"""A NumPy kernel written from the manual alone, any of whose values can be replaced.

A tap is a function of the run `k`. Whenever the run sets a value with the tap's name, the tap sees
it and returns what to use instead. `k.memo` lives as long as the kernel does.
"""

import inspect

import numpy as np

F = np.float32
PARAMETERS = ("beta", "alpha", "threshold", "gain", "bias", "v_reset", "recurrent")
INPUTS = ("x", *PARAMETERS, "v0", "i0", "spikes0", "d_spikes", "d_v", "d_i")


def surrogate(neuron, e, threshold):
    e, k = e.astype(np.promote_types(e.dtype, F)), neuron.slope
    if neuron.surrogate == "sigmoid":
        small = np.exp(-k * abs(e))
        return k * small / (1 + small) ** 2
    return {
        "fast_sigmoid": lambda: (1 / (1 + k * abs(e))) ** 2,
        "atan": lambda: k / 2 / (1 + (np.pi * k / 2 * e) ** 2),
        "rectangle": lambda: k * (abs(e) < 0.5 / k),
        "heaviside": lambda: e >= 0,
        "exponential": lambda: k / threshold.astype(e.dtype) * np.exp(-k * abs(e) / threshold),
    }[neuron.surrogate]()


class Run:
    """One call. A `p` ends the name of the previous step's value; capitals are whole sequences."""

    def __init__(self, taps, memo, neuron, raw):
        vars(self).update(taps=taps, memo=memo, neuron=neuron, raw=raw, storage=raw["x"].dtype)

    def __setattr__(self, name, value):
        vars(self)[name] = value
        if name in self.taps:
            vars(self)[name] = self.taps[name](self)

    def load(k):
        k.T, k.B, k.N = k.raw["x"].shape
        k.n, k.b = np.arange(k.N), np.arange(k.B)[:, None]
        k.lane, k.steps = k.b * k.N + k.n, np.arange(k.T)[:, None, None]
        k.work = F
        k.wide = np.promote_types(k.work, F)
        k.late, k.post = k.neuron.reset_at == "after_input", k.neuron.report == "post"
        k.full = k.neuron.recurrence == "full"
        for name in INPUTS:
            value = np.array(k.raw.get(name, float(name in ("gain", "threshold"))), k.work)
            shape = (k.T, k.B, k.N)[0 if name[0] == "x" or "d_" in name else 1 :]
            if name in PARAMETERS:
                shape = (k.N, k.N) if name == "recurrent" and k.full else (k.N,)
            setattr(k, name, np.broadcast_to(value, shape))

    def reset(k, h, z):
        if k.neuron.reset == "set":
            return np.where(z > 0, k.v_reset, h)
        return h - k.threshold * z if k.neuron.reset == "subtract" else h

    def unreset(k, g, h, z):
        """The gradient at a reset's potential; adds to those at its spike and its parameter."""
        mode, kind = k.neuron.detach_reset, k.neuron.reset
        if mode == "invisible" or kind == "none":
            return g
        if mode is False:
            k.through = g * (k.v_reset - h if kind == "set" else -k.threshold)
            k.dz = k.dz + k.through
        k.add("v_reset" if kind == "set" else "threshold", g * z if kind == "set" else -g * z)
        return g * (1 - z) if kind == "set" else g

    def dot(k, a, b):
        return (a.astype(k.wide) @ b.astype(k.wide)).astype(k.work)

    def add(k, name, term):
        k.name = name
        k.term = term
        k.part = k.term.sum(0, dtype=k.wide)
        k.total = k.sums[name] + k.part
        k.sums[name] = k.total

    def forward(k):
        k.tape, h, z, i = [], k.v0, k.spikes0, k.i0
        for t in range(k.T):
            k.t = t
            k.hp, k.zp, k.ip, k.xt = h, z, i, k.x[t]
            i = k.alpha * k.ip + k.xt if k.neuron.current else k.xt
            if k.neuron.recurrence != "none":
                k.fed = k.dot(k.zp, k.recurrent.T) if k.full else k.recurrent * k.zp
                i = i + k.fed
            k.i = i
            k.u = k.hp if k.late or (k.post and not t) else k.reset(k.hp, k.zp)
            k.leak, k.drive = k.beta * k.u, k.gain * k.i + k.bias
            k.a = k.leak + k.drive
            k.h = k.reset(k.a, k.zp) if k.late else k.a
            z = k.h >= k.threshold if k.neuron.tie == "ge" else k.h > k.threshold
            if k.neuron.count == "multi":
                z = np.maximum(np.floor(k.h.astype(float) / k.threshold), 0)
            k.z = z.astype(k.work)
            k.v = k.reset(k.h, k.z) if k.post else k.h
            h, z, i = k.h, k.z, k.i
            k.tape.append((k.u, k.ip, k.zp, k.a, h, z, i, k.v))
        k.U, k.IP, k.ZP, k.A, k.H, k.Z, k.I, k.V = map(np.stack, zip(*k.tape))
        k.spikes, k.v_out, k.i_out = k.Z, k.V, k.I

    def backward(k):
        k.sums = {name: np.zeros(k.N, k.wide) for name in PARAMETERS}
        rows, zero = [], np.zeros((k.B, k.N), k.work)
        du = dz = di = zero
        for t in reversed(range(k.T)):
            k.t = t
            k.saved = t
            k.du, k.di, k.ds, k.dv = du, di, k.d_spikes[t], k.d_v[t]
            k.hs, k.zs = k.H[k.saved], k.Z[k.saved]
            k.dz = k.ds + dz
            g = k.du + k.dv if k.post else k.du
            g = g if k.late else k.unreset(g, k.hs, k.zs)
            k.e = k.hs - k.threshold
            k.s = surrogate(k.neuron, k.e, k.threshold).astype(k.work)
            k.lam = (g if k.post else g + k.dv) + k.s * k.dz
            k.add("threshold", -k.s * k.dz)
            k.dz = zero
            g = k.unreset(k.lam, k.A[t], k.ZP[t]) if k.late else k.lam
            k.c = k.gain * g + k.d_i[t] + k.di if k.neuron.current else k.gain * g
            for name, term in (("beta", g * k.U[t]), ("gain", g * k.I[t]), ("bias", g)):
                k.add(name, term)
            du, dz = k.beta * g, k.dz
            if k.neuron.current:
                k.add("alpha", k.c * k.IP[t])
                di = k.alpha * k.c
            if k.neuron.recurrence != "none":
                k.back = k.dot(k.c, k.recurrent) if k.full else k.recurrent * k.c
                dz = dz + k.back
            if k.neuron.recurrence == "self":
                k.add("recurrent", k.c * k.ZP[t])
            rows.append(k.c)
        k.dz = dz
        k.grad_v0 = du if k.late or k.post else k.unreset(du, k.v0, k.spikes0)
        k.grad_spikes0, k.grad_i0, k.grad_x = k.dz, di, np.stack(rows[::-1])
        if k.full:
            k.sums["recurrent"] = outer(k.grad_x.astype(k.wide), k.ZP.astype(k.wide))
        for name in PARAMETERS:
            setattr(k, "grad_" + name, k.sums[name])

    def store(k):
        absent = set() if k.neuron.current else {"alpha", "i0"}
        absent |= set() if k.neuron.reset == "set" else {"v_reset"}
        absent |= {"recurrent"} if k.neuron.recurrence == "none" else set()
        state = k.raw["v0"].dtype if "v0" in k.raw else k.storage
        out = {"spikes": k.spikes, "v": k.v_out.astype(state)}
        if k.neuron.current:
            out["i"] = k.i_out.astype(state)
        for name in set(k.raw) - absent - set(INPUTS[-3:]) if "d_spikes" in k.raw else ():
            grad = getattr(k, "grad_" + name)
            if name not in PARAMETERS:
                grad = grad.astype(k.raw[name].dtype)
            out["grad_" + name] = grad if np.ndim(k.raw[name]) else grad.sum()
        k.out = out
        return k.out


def outer(c, z):
    return c.reshape(-1, c.shape[-1]).T @ z.reshape(-1, z.shape[-1])


def build(taps, omit=()):
    """A kernel with these taps, that neither takes nor returns the names in `omit`."""
    memo = {}

    def kernel(neuron, **raw):
        run = Run(taps, memo, neuron, raw)
        with np.errstate(all="ignore"):
            run.load()
            run.forward()
            if "d_spikes" in raw:
                run.backward()
            return {name: a for name, a in run.store().items() if name not in omit}

    names = [name for name in (*INPUTS, "neuron") if name not in omit]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    kernel.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return kernel
