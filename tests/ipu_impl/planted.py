"""Faults to plant in a copy of the codelets. The judge must catch each, in float and in half."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import ipu_codelets
from ipu_impl.backends import make_backend


class Fault(NamedTuple):
    file: str  #: the source that is rebuilt; the text is in it or in one of its headers
    old: str
    new: str
    neuron: str = "paper.lif"  #: a neuron that runs the altered line


FAULTS = {
    "fires at a tie": Fault(
        "lif.cpp", "h >= threshold : h > threshold", "h >= threshold : h >= threshold"
    ),
    "reset inside the decay": Fault(
        "lif.cpp", "early ? u : reset(rule, u, z, threshold, v_reset)", "u - beta * threshold * z"
    ),
    "synapse bypassed": Fault(
        "lif.cpp", "times(gain, i) : i", "times(gain, input) : input", "paper.cuba"
    ),
    "input a step late": Fault("lif.cpp", "x + t * x_stride", "x + (t ? t - 1 : 0) * x_stride"),
    "starting spikes lost": Fault(
        "lif.cpp", "steady<Lanes>(vertex.in, in, kSpikes0, lane)", "Values{}"
    ),
    "surrogate not squared": Fault(
        "lif.cpp", "((1.0f + distance) * (1.0f + distance))", "(1.0f + distance)"
    ),
    "adjoint decays by alpha": Fault(
        "lif.cpp", "d.potential = beta * d_u;", "d.potential = alpha * d_u;", "paper.cuba"
    ),
    "threshold gradient misses the reset": Fault("lif.cpp", "sums.add(kThreshold, -(d * z));", ""),
    "gradient of beta from the new potential": Fault(
        "lif.cpp", "d_u * decaying(last)", "d_u * decaying(now)"
    ),
    "batch sum drops a sample": Fault("linear.cpp", "r = 0; r < rows", "r = rows > 1; r < rows"),
    "product drops its last term": Fault(
        "linear.cpp", "k < depth; ++k", "k + 1 < depth; ++k", "paper.rlif_full"
    ),
    "weight gradient keeps one step": Fault(
        "linear.cpp", "Sums::load(out) + sum", "sum", "paper.rlif_full"
    ),
}


def planted_backend(name: str, folder: Path):
    """The emulator backend on a copy of the codelets, made under ``folder``, with one fault."""
    fault, copy = FAULTS[name], Path(folder) / name.replace(" ", "_")
    copy.mkdir(parents=True, exist_ok=True)
    files = (fault.file, *(path.name for path in ipu_codelets.FOLDER.glob("*.hpp")))
    texts = {file: (ipu_codelets.FOLDER / file).read_text() for file in files}
    assert "".join(texts.values()).count(fault.old) == 1, f"{fault.old!r} must occur exactly once"
    for file, text in texts.items():
        (copy / file).write_text(text.replace(fault.old, fault.new))
    return make_backend("emulator", copy)
