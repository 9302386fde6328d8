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
    "fires at a tie": Fault("forward.cpp", "h >= level : h > level", "h >= level : h >= level"),
    "reset inside the decay": Fault(
        "forward.cpp", "is(kBeforeDecay) ? u : reset(u, last.z)", "u - beta * threshold * last.z"
    ),
    "synapse bypassed": Fault(
        "forward.cpp", "u = integrate(last, i);", "u = integrate(last, x);", "paper.cuba"
    ),
    "input a step late": Fault("forward.cpp", "column.get(x, t)", "column.get(x, t ? t - 1 : 0)"),
    "starting spikes lost": Fault("forward.cpp", "value(block.spikes0, group)", "all(0)"),
    "surrogate not squared": Fault(
        "backward.cpp", "((1.0f + distance) * (1.0f + distance))", "(1.0f + distance)"
    ),
    "adjoint decays by alpha": Fault(
        "backward.cpp", "d.potential = beta * d_u;", "d.potential = alpha * d_u;", "paper.cuba"
    ),
    "threshold gradient misses the reset": Fault(
        "backward.cpp", "sums.add(kThreshold, -(d * z));", ""
    ),
    "gradient of beta from the new potential": Fault(
        "backward.cpp", "d_u * decaying(last)", "d_u * decaying(now)"
    ),
    "batch sum drops a sample": Fault("linear.cpp", "r = 0; r < rows", "r = rows > 1; r < rows"),
    "product drops its last term": Fault(
        "linear.cpp", "k < depth; ++k", "k + 1 < depth; ++k", "paper.rlif_full"
    ),
    "weight gradient keeps one step": Fault(
        "linear.cpp", "load(total, group) + sum", "sum", "paper.rlif_full"
    ),
}


def planted_backend(name: str, folder: Path):
    """The emulator backend on a copy of the codelets, made under ``folder``, with one fault."""
    fault, copy = FAULTS[name], Path(folder) / name.replace(" ", "_")
    copy.mkdir(parents=True, exist_ok=True)
    files = (fault.file, "block.hpp", "neuron.hpp", "lanes.hpp")
    texts = {file: (ipu_codelets.FOLDER / file).read_text() for file in files}
    assert "".join(texts.values()).count(fault.old) == 1, f"{fault.old!r} must occur exactly once"
    for file, text in texts.items():
        (copy / file).write_text(text.replace(fault.old, fault.new))
    return make_backend("emulator", copy)
