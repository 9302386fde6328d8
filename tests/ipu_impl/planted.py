"""Faults to plant in a copy of the codelets. The judge must catch each, in float and in half."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import NamedTuple

import ipu_codelets
from ipu_impl.backends import make_backend


class Fault(NamedTuple):
    file: str
    old: str
    new: str
    neuron: str = "paper.lif"  #: a neuron that runs the altered line


FAULTS = {
    "fires at a tie": Fault("neuron.hpp", "h >= level : h > level", "h >= level : h >= level"),
    "reset inside the decay": Fault(
        "neuron.hpp", "is(kBeforeDecay) ? u : reset(u, last.z)", "u - beta * threshold * last.z"
    ),
    "synapse bypassed": Fault(
        "neuron.hpp", "u = integrate(last, i);", "u = integrate(last, x);", "paper.cuba"
    ),
    "input a step late": Fault("forward.cpp", "column.get(x, t)", "column.get(x, t ? t - 1 : 0)"),
    "starting spikes lost": Fault(
        "forward.cpp",
        "State state = startOf(*this, neuron, group);",
        "State state = neuron.start(value(v0, group), value(i0, group), all(0));",
    ),
    "surrogate not squared": Fault(
        "neuron.hpp", "((1.0f + distance) * (1.0f + distance))", "(1.0f + distance)"
    ),
    "adjoint decays by alpha": Fault(
        "neuron.hpp", "d.potential = beta * d_u;", "d.potential = alpha * d_u;", "paper.cuba"
    ),
    "threshold gradient misses the reset": Fault(
        "neuron.hpp", "sums.add(kThreshold, -(d * z));", ""
    ),
    "gradient of beta from the new potential": Fault(
        "neuron.hpp", "d_u * decaying(last)", "d_u * decaying(now)"
    ),
    "batch sum drops a sample": Fault(
        "linear.cpp",
        "for (unsigned r = 0; r < rows; ++r)",
        "for (unsigned r = rows > 1; r < rows; ++r)",
    ),
    "product drops its last term": Fault(
        "linear.cpp", "terms = depth;", "terms = depth - 1;", "paper.rlif_full"
    ),
    "weight gradient keeps one step": Fault(
        "linear.cpp", "load(total, column, width) + sum", "sum", "paper.rlif_full"
    ),
}


def planted_backend(name: str, folder: Path):
    """The emulator backend on a copy of the codelets, made under ``folder``, with one fault."""
    fault, copy = FAULTS[name], Path(folder) / name.replace(" ", "_")
    shutil.copytree(
        ipu_codelets.FOLDER, copy, ignore=shutil.ignore_patterns("*py*"), dirs_exist_ok=True
    )
    text = (copy / fault.file).read_text()
    assert text.count(fault.old) == 1, f"{fault.file} must hold {fault.old!r} exactly once"
    (copy / fault.file).write_text(text.replace(fault.old, fault.new))
    return make_backend("emulator", copy)
