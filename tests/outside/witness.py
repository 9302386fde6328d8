"""Shows without the judge that a fault is live: on a legal input, it changes a result."""

import ml_dtypes
import numpy as np

import snnref
from tests.outside.entry import DTYPES
from tests.outside.faults import WITNESS
from tests.outside.kernel import build

VIEWS = {
    None: lambda a: a,
    "transposed": np.asfortranarray,
    "expanded": lambda a: np.broadcast_to(a[:1], a.shape),
    "offset": lambda a: np.stack([np.zeros_like(a), a])[1],
}


def inputs(entry, neuron, dtype, seed):
    at, rng = WITNESS[entry.name], np.random.default_rng(seed)
    shape = at.get("shape", (24, 3, 20))
    n = shape[2]
    drawn = {name: rng.normal(0.3, 1, shape) for name in ("x", "d_spikes", "d_v", "d_i")}
    drawn["x"] *= at.get("scale", 1)
    drawn.update({name: rng.uniform(0.5, 1, n) for name in ("beta", "alpha", "threshold", "gain")})
    drawn.update({name: rng.normal(0, 0.2, n) for name in ("bias", "v_reset", "recurrent")})
    drawn.update({name: rng.normal(0.5, 1, shape[1:]) for name in ("v0", "i0")})
    if neuron.recurrence == "full":
        drawn["recurrent"] = rng.normal(0, n**-0.5, (n, n))
    if entry.declares == ",time=any":
        at = {"beta": 1, **at}
    if at.get("tie"):
        at = {"x": 1, "threshold": 1, "gain": 1, "bias": 0, "v0": 0, "i0": 0, **at}
    for name in set(at) & set(drawn):
        value = at[name](seed) if callable(at[name]) else at[name]
        drawn[name][...] = float(ml_dtypes.finfo(dtype).tiny) / 4 if value == "subnormal" else value
    drawn["spikes0"] = drawn["v0"] >= drawn["threshold"]
    if at.get("v0") == 0 and "recurrent" in at:  # a few spikes, for the others to receive
        drawn["v0"][:, :5], drawn["spikes0"][:, :5] = 2, True
    wide = ("v0", "i0", "d_v", "d_i") if "state" in entry.declares else ()
    view = VIEWS[at.get("view")]
    return {k: view(a.astype(np.float32 if k in wide else dtype)) for k, a in drawn.items()}


def shows(entry, storage):
    """Whether two calls leave any array more than a few last places from the sound kernel's."""
    fields = {name: value for name, value in entry.options.items() if name != "strict"}
    neuron, seen = snnref.preset(entry.neuron, **fields), []
    for kernel in (entry.make(), build({})):
        calls = [inputs(entry, neuron, DTYPES[storage], seed) for seed in (0, 1)]
        calls += [kernel(neuron, **call) for call in calls]
        seen.append([call[name].astype(float) for call in calls for name in sorted(call)])
    slack = WITNESS[entry.name].get("ulps", 4) * float(ml_dtypes.finfo(DTYPES[storage]).eps)
    return not all(np.allclose(a, b, slack, 0, equal_nan=True) for a, b in zip(*seen))
