"""Judge recordings of the real implementations with the chip presets.

    python -m bench.chip_recordings FOLDER

FOLDER holds chips/{xylo_v1,xylo_v2,spinnaker,reckon}.npz, and nir/lif/ with the two integer traces
of the NIR paper (Pedersen et al. 2024). docs/chips.md has the layouts.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import snnref
from snnref.judge import probe
from snnref.report.table import aligned


def sequences(**arrays):
    return {name: array[:, None].astype(np.int64) for name, array in arrays.items()}


def padded(events, weights):
    """As many inputs as neurons: the others are silent."""
    more = weights.shape[1] - weights.shape[0]
    return np.pad(events, ((0, 0), (0, more))), np.pad(weights, ((0, more), (0, 0)))


def xylo(held, version):
    x, w_in = padded(held["events"], held["w_in"][..., 0])
    i = held["i"]
    trace = sequences(x=x, spikes=held["spikes"], v=held["v"], i=i[..., 0], i2=i[..., 1])
    trace.update(w_in=w_in, w_in2=padded(held["events"], held["w_in"][..., 1])[1])
    trace.update(w_rec=held["w_rec"][..., 0], w_rec2=held["w_rec"][..., 1])
    trace.update(zip(("dash_syn", "dash_syn2"), held["dash_syn"].T))
    trace.update(zip(("shift_in", "shift_rec"), held["shifts"]))
    own = ("dash_mem", "threshold", *(["bias"] if version == "v2" else []))
    return f"xylo.{version}_layer", {**trace, **{name: held[name] for name in own}}


def spinnaker(held):
    trace = sequences(x=held["exc"], inh=held["inh"], spikes=held["spikes"], v=held["v"])
    trace.update(zip(("keep_exc", "keep_inh"), held["keep_i"]))
    trace.update(zip(("gain_exc", "gain_inh"), held["gain_i"]), v0=held["v0"][None])
    own = ("keep_v", "r", "v_rest", "v_reset", "threshold", "refractory", "i_offset")
    return "spinnaker.lif", {**trace, **{name: held[name] for name in own}}


def reckon(held):
    trace = sequences(x=held["events"], spikes=held["spikes"], v=held["v"])
    trace.update({name: held[name] for name in ("w_in", "w_rec", "alpha", "threshold")})
    trace.update(zip(("shift_in", "shift_rec"), held["shifts"]))
    return snnref.preset("reckon.layer", reset="zero" if held["to_zero"] else "subtract"), trace


def loihi(path):
    """Lava's Dense process has a weight of 10 here, and delivers it a step later."""
    events, v, spikes = np.loadtxt(path, delimiter=",", ndmin=2).T[:, :, None]
    x = 10 * np.concatenate([[[0]], events[:-1]])
    return "loihi.lif", {**sequences(x=x, v=v, spikes=spikes), "du": 4095, "dv": 163, "vth": 25}


def wrong_steps(neuron, trace):
    """Each step at which an output is not what follows from the step before."""
    outputs = set(trace).intersection(snnref.preset(neuron).signature.traces)
    numerics = snnref.Numerics.named("int")
    wrong = [probe.band(neuron, trace, numerics, name)[0] != trace[name] for name in outputs]
    return np.flatnonzero(np.any(wrong, (0, 2, 3))).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    chips, lif = folder / "chips", folder / "nir" / "lif"
    recordings = {
        "xylo_v1.npz": xylo(np.load(chips / "xylo_v1.npz"), "v1"),
        "xylo_v2.npz": xylo(np.load(chips / "xylo_v2.npz"), "v2"),
        "spinnaker.npz": spinnaker(np.load(chips / "spinnaker.npz")),
        "reckon.npz": reckon(np.load(chips / "reckon.npz")),
        **{
            name: loihi(lif / name)
            for name in ("lif_lava_cpu_fixed.csv", "lif_lava_loihi_fixed.csv")
        },
    }
    rows, surprises = [("RECORDING", "NEURON-STEPS", "VERDICT", "WRONG STEPS")], 0
    for name, (neuron, trace) in recordings.items():
        verdict, wrong = snnref.judge_trace(neuron, trace).verdict, wrong_steps(neuron, trace)
        rows.append((name, f"{trace['x'].size:,}", verdict, " ".join(map(str, wrong[:12]))))
        fired = np.flatnonzero(trace["spikes"])
        if name == "lif_lava_loihi_fixed.csv":  # the chip's v is not 0 when it fires
            print(f"Loihi 2 fires at steps {fired.tolist()}, with v = {trace['v'].flat[fired]}")
            surprises += wrong != sorted([*fired, *(fired + 1)])
        else:
            surprises += verdict != "pass"
    print(aligned(rows))
    return int(surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
