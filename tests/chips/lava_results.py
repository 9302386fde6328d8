"""Run the cases of `snnref gen` through Lava's bit-accurate LIF. This runs in Lava's own Python."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from lava.proc.lif.models import PyLifModelBitAcc

folder = Path(sys.argv[1])
for path in (folder / "cases").glob("*.npz"):
    with np.load(path) as held:
        case = {name: held[name].astype(np.int32) for name in held if name != "snnref"}
    lif, spikes, states = PyLifModelBitAcc({}), [], []
    for name in ("du", "dv", "vth", "bias_mant", "bias_exp"):
        setattr(lif, name, case[name])
    lif.u, lif.v = case["u0"], case["v0"]
    lif.a_in = SimpleNamespace(recv=iter(case["x"]).__next__)
    lif.s_out = SimpleNamespace(send=spikes.append)
    for _ in case["x"]:
        lif.run_spk()
        states.append((lif.u.copy(), lif.v.copy()))
    u, v = np.moveaxis(states, 1, 0)
    np.savez(folder / "results" / path.name, spikes=spikes, u=u, v=v)
