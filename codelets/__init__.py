"""Poplar vertices for spiking neurons: the C++ files, and how their switches are encoded."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterable

__all__ = ["AT_RUN_TIME", "EDGES", "FOLDER", "PARAMETERS", "SOURCES", "TUNED", "edges", "rule"]

#: Where the sources and their headers are installed.
FOLDER = Path(__file__).resolve().parent

#: The file that defines each vertex. All are in namespace ``snnref``, for ``float`` and ``half``.
SOURCES = {
    "Forward": "forward.cpp",
    "ForwardStep": "forward.cpp",
    "Backward": "backward.cpp",
    "BackwardStep": "backward.cpp",
    "Product": "linear.cpp",
    "AddProduct": "linear.cpp",
    "OuterProduct": "linear.cpp",
    "Transpose": "linear.cpp",
    "SumRows": "linear.cpp",
    "Clear": "linear.cpp",
}

#: The file of the tuned vertices, whose template arguments are a type, a rule and the edges.
TUNED = "lif.cpp"

#: In place of a rule as a template argument: the vertex reads its fields ``rule`` and ``edges``.
AT_RUN_TIME = 1 << 30

#: The parameters, in the order of the bits of a backward vertex's ``wanted``.
PARAMETERS = ("beta", "threshold", "alpha", "gain", "bias", "v_reset", "recurrent")

#: What a tuned vertex can be connected to, in the order of its rows (`enum Edge`, lif_edges.hpp).
EDGES = (
    *(*PARAMETERS, "v0", "i0", "spikes0", "x"),
    *("spikes", "v", "h", "i"),
    *("saved_h", "saved_i", "d_spikes", "d_v", "d_i"),
    *("grad_x", "grad_v0", "grad_i0", "grad_spikes0"),
    *("held", *(f"grad_{name}" for name in PARAMETERS)),
)

# In the order of `enum Switch` and `enum Surrogate` in neuron.hpp.
_SWITCHES = (
    ("current", True),
    ("recurrence", "self"),
    ("tie", "ge"),
    ("reset", "set"),
    ("reset", "none"),
    ("reset_at", "before_decay"),
    ("detach_reset", False),
    ("detach_reset", "invisible"),
    ("report", "post"),
    ("count", "multi"),
)
_SURROGATES = (
    "fast_sigmoid",
    "straight_through",
    "sigmoid",
    "atan",
    "heaviside",
    "rectangle",
    "exponential",
)


def rule(neuron: Any, snntorch: bool = False) -> int:
    """The ``rule`` field of a neuron vertex, for a record with the fields of ``snnref.Neuron``.

    ``snntorch`` adds two habits of that library: the first step resets where a pre-reset ``v0``
    is over the threshold, whatever ``spikes0`` holds, and the Heaviside surrogate is 0 at a tie.
    """
    bits = [getattr(neuron, field) == value for field, value in _SWITCHES]
    bits += [snntorch and neuron.report == "pre", snntorch]
    switches = sum(bit << position for position, bit in enumerate(bits))
    return switches | _SURROGATES.index(neuron.surrogate) << 16


def edges(names: Iterable[str]) -> int:
    """The ``Edges`` argument of a tuned vertex that uses these of :data:`EDGES`.

    ``held`` makes ``grad_x`` one row, the sum over the steps. A parameter's gradient is a row of
    ``sums``.
    """
    return sum(1 << EDGES.index(name) for name in set(names))
