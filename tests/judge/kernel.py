"""A third implementation of the neurons, in which every rounding is spelt out.

A `Style` picks one legal way to do the arithmetic. faults.py plants its faults in this file's text.
"""

import dataclasses

import numpy as np

import snnref
from snnref.spec.numerics import FORMATS
from snnref.spec.vocabulary import outputs_of


@dataclasses.dataclass(frozen=True)
class Style:
    declares: str = ""  # added to the format's name
    order: str = "written"  # of each sum: written, reversed or shuffled
    fused: bool = False  # products are not rounded
    wide: bool = False  # operations round to the next wider format
    hidden: bool = False  # and the state is carried in it
    factored: bool = False  # a·(b + c), not a·b + a·c
    blended: bool = False  # a reset is h + z·(v_reset − h)
    seeded: bool = False  # dot products start from the input

    def numerics(self, storage):
        return snnref.Numerics.named(storage + self.declares.format(storage))


LEGAL = {
    "plain": Style(),
    "reordered": Style(order="reversed"),
    "shuffled": Style(order="shuffled"),
    "factored": Style(factored=True, blended=True),
    "fused": Style(fused=True, seeded=True),
    "wide operations": Style(wide=True),
    "wide state": Style(wide=True, hidden=True),
    "stochastic": Style(",rounding=stochastic"),
    "stochastic stores": Style(",rounding=stochastic", wide=True),
    "flush to zero": Style(",subnormals=flush"),
    "saturating": Style(",overflow=saturate", factored=True),
    "narrow sums": Style(",accumulator={}"),
    "compares stored": Style(",compare=stored", wide=True),
}


class Machine:
    """Arithmetic on float64 arrays that hold values of a narrower format."""

    def __init__(self, numerics, style):
        self.numerics, self.style = numerics, style
        self.rng = np.random.default_rng(0)
        wider = "fp64" if numerics.storage == "fp32" else "fp32"
        self.working = wider if style.wide else numerics.storage

    def round(self, value, name):
        form, numerics = FORMATS[name], self.numerics
        if name == "fp64":
            return value
        size = np.maximum(np.abs(value), form.smallest_normal)
        place = np.ldexp(1.0, np.frexp(size)[1] - form.precision)
        if numerics.rounding == "stochastic":
            value = np.floor(value / place + self.rng.random(np.shape(value)) * (1 - 1e-8)) * place
        else:
            value = np.rint(value / place) * place
        if numerics.subnormals == "flush":
            value = value * (abs(value) >= form.smallest_normal)
        if not np.max(size) < form.largest:
            edge = form.largest if numerics.overflow == "saturate" else np.inf
            value = np.where(abs(value) > form.largest, np.copysign(edge, value), value)
        return value

    def op(self, value):
        return self.round(value, self.working)

    def store(self, value):
        return self.round(value, self.numerics.storage)

    def keep(self, value):
        return value if self.style.hidden else self.store(value)

    def mul(self, a, b):
        return a * b if self.style.fused else self.op(a * b)

    def scale(self, terms, factor):
        if self.style.factored and terms:
            terms = [self.add(terms)]
        return [self.mul(term, factor) for term in terms]

    def add(self, terms):
        if self.style.order == "shuffled":
            terms = [terms[k] for k in self.rng.permutation(len(terms))]
        first, *rest = terms[::-1] if self.style.order == "reversed" else terms
        for term in rest:
            first = self.op(first + term)
        return first

    def total(self, terms, start=0.0):
        """Along the first axis, one term after another."""
        terms = np.concatenate([np.broadcast_to(start, terms.shape[1:])[None], terms])
        terms = terms[::-1] if self.style.order == "reversed" else terms
        accumulator = self.numerics.accumulator
        return np.cumsum(terms.astype(FORMATS[accumulator].dtype), 0)[-1].astype(np.float64)

    def dot(self, vectors, matrix, start=0.0):
        return self.op(self.total(self.mul(vectors.T[:, :, None], matrix[:, None, :]), start))


def surrogate(m, neuron, e, threshold):
    k, op = m.op(np.float64(neuron.slope)), m.op
    if neuron.surrogate == "fast_sigmoid":
        return op(1 / op(op(1 + op(k * abs(e))) ** 2))
    if neuron.surrogate == "sigmoid":
        sigma = op(1 / op(1 + op(np.exp(-op(k * e)))))
        return op(op(k * sigma) * op(1 - sigma))
    if neuron.surrogate == "atan":
        return op(k / 2 / op(1 + op(op(op(op(np.float64(np.pi / 2)) * k) * e) ** 2)))
    if neuron.surrogate == "exponential":
        return op(op(k / threshold) * op(np.exp(-op(op(k / threshold) * abs(e)))))
    if neuron.surrogate == "rectangle":
        return k * (abs(e) < op(0.5 / k))
    return (e >= 0) * 1.0 if neuron.surrogate == "heaviside" else np.ones_like(e)


def fire(m, neuron, h, threshold):
    if neuron.count == "one":
        return (h > threshold if neuron.tie == "gt" else h >= threshold) * 1.0
    ratio = m.op(h / threshold)
    return np.maximum(np.ceil(ratio) - 1 if neuron.tie == "gt" else np.floor(ratio), 0)


def run(m, neuron, x, beta, threshold, alpha=0.0, gain=1.0, bias=0.0, v_reset=0.0, recurrent=0.0,
        v0=0.0, i0=0.0, spikes0=0.0, d_spikes=0.0, d_v=0.0, d_i=0.0):  # fmt: skip
    early, full = neuron.reset_at == "before_decay", neuron.recurrence == "full"
    post = neuron.report == "post"
    visible = neuron.reset if neuron.detach_reset != "invisible" else "none"
    zero = np.zeros(x.shape[1:])
    d_spikes, d_v, d_i = (np.broadcast_to(d, x.shape) for d in (d_spikes, d_v, d_i))

    def decay(terms, rate):
        if neuron.leak == "euler":
            return terms + m.scale(terms, -m.op(1 / m.op(1 / m.op(1 - np.float64(rate)))))
        return m.scale(terms, rate)

    def reset(terms, z):
        if neuron.reset == "subtract":
            return [*terms, -m.mul(threshold, z)]
        if neuron.reset == "set" and m.style.blended:
            return [m.op(m.add(terms) + (z > 0) * m.op(v_reset - m.add(terms)))]
        return [np.where(z > 0, v_reset, m.add(terms))] if neuron.reset == "set" else terms

    def unreset(terms, potential, z):
        """The gradient at a reset's result, sent to its potential and to its spike."""
        if not terms or visible == "none":
            return terms, []
        if visible == "subtract":
            sums["threshold"].append(-m.mul(m.add(terms), z))
            to_potential, lever = terms, -threshold
        else:
            sums["v_reset"].append(m.add(terms) * (z > 0))
            to_potential, lever = [t * (z == 0) for t in terms], m.op(v_reset - potential)
        return to_potential, [] if neuron.detach_reset else m.scale(terms, lever)

    i, z, h = i0 + zero, spikes0 + zero, v0 + zero
    if post and neuron.reset == "subtract":
        h = m.add([h, m.mul(threshold, z)])
    after = [v0 + zero] if post else reset([h], z)
    first, tape, out = (h, z), [], {"spikes": [], "v": [], "i": []}
    for t in range(len(x)):
        last_i, last_z = i, z
        if full and m.style.seeded:
            current = [m.dot(z, recurrent.T, x[t])]
        else:
            current = [x[t], m.dot(z, recurrent.T) if full else m.mul(recurrent, z)]
        current += decay([i], alpha) if neuron.current else []
        i = m.keep(m.add(current))
        leaking = after if early else [h]
        u = decay(leaking, beta) + m.scale([i], gain) + [bias + zero]
        h = m.keep(m.add(u if early else reset(u, z)))
        z = fire(m, neuron, h, threshold)
        after = reset([h], z)
        if post and early:
            after = [m.keep(m.add(after))]
        tape.append((m.add(leaking), last_i, last_z, i, m.add(u), h, z))
        out["spikes"].append(z)
        out["v"].append(m.add(after) if post else h)
        out["i"].append(i)

    sums = {name: [zero] for name in ("beta", "threshold", "alpha", "gain", "bias", "v_reset")}
    sums["recurrent"] = []
    grad_x = np.zeros(x.shape)
    at_i, at_h, at_z, at_after = [], [], [], []
    for t in reversed(range(len(x))):
        leaked, last_i, last_z, i, u, h, z = tape[t]
        (at_after if post else at_h).append(d_v[t])
        to_h, to_z = unreset(at_after, h, z)
        s = surrogate(m, neuron, m.op(m.store(h) - threshold), threshold)
        through = m.scale([d_spikes[t], *at_z, *to_z], s)
        sums["threshold"].append(-m.add(through))
        lam = m.keep(m.add(at_h + to_h + through))
        (mu,), at_z = ([lam], []) if early else unreset([lam], u, last_z)
        c = grad_x[t] = m.keep(m.add([m.mul(gain, mu), d_i[t], *at_i]))
        sums["beta"].append(m.mul(mu, leaked))
        sums["gain"].append(m.mul(mu, i))
        sums["bias"].append(mu)
        sums["alpha"].append(m.mul(c, last_i))
        sums["recurrent"].append(
            m.mul(c[:, :, None], last_z[:, None]) if full else m.mul(c, last_z)
        )
        at_z = [*at_z, m.dot(c, recurrent) if full else m.mul(recurrent, c)]
        at_i = decay([c], alpha) if neuron.current else [zero]
        at_h, at_after = ([], decay([mu], beta)) if early else (decay([mu], beta), [])

    if post:
        undone = [-term for term in at_h] if neuron.reset == "subtract" else []
        to_h, to_z = at_after, unreset(undone, *first)[1]
    else:
        to_h, to_z = unreset(at_after, *first)
    out = {name: np.stack(steps) for name, steps in out.items()}
    out.update(grad_x=grad_x, grad_v0=m.add(at_h + to_h), grad_i0=m.add(at_i))
    out.update(grad_spikes0=m.add(at_z + to_z))
    for name, terms in sums.items():
        terms = np.concatenate(terms)
        scalar = name in m.scalars
        out[f"grad_{name}"] = m.total(terms.ravel() if scalar else terms)
    return out


def backend(style=LEGAL["plain"], keep=None):
    """`keep` names the only outputs to return."""

    def kernel(neuron, numerics, **inputs):
        m = Machine(numerics, style)
        inputs = {name: array.astype(np.float64) for name, array in inputs.items()}
        m.scalars = {name for name, array in inputs.items() if not array.ndim}
        out = run(m, neuron, **inputs)
        wanted = keep or outputs_of(neuron)
        return {k: np.asarray(m.store(out[k])).astype(numerics.dtype) for k in wanted}

    return kernel
