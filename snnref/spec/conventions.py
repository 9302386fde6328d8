"""What a NIR graph leaves open, as named conventions. docs/nir.md gives the equations of each."""

from __future__ import annotations

import numbers
from typing import Any

from snnref.spec.errors import UsageError, unknown

#: The values of each convention of a node, the default first.
OF_NODES: dict[str, tuple[str, ...]] = {
    "reset": ("set", "subtract", "none"),
    "reset_at": ("before_decay", "after_input", "twice"),
    "report": ("post", "pre"),
    "tie": ("gt", "ge"),
    "compare": ("new", "previous"),
    "count": ("one", "multi"),
    "decay": ("euler", "exact"),
    "drive": ("euler", "exact"),
    "order": ("current_first", "v_first"),
    "start": ("zero", "v_leak", "v_reset"),
    "floor": ("off", "threshold"),
    "units": ("graph", "input", "threshold"),
    "bias_at": ("synapse", "membrane"),
    "weights": ("float", "int8_nearest", "int8_truncated"),
}
#: The same for the wiring, which only a whole graph has.
OF_GRAPHS: dict[str, tuple[str, ...]] = {
    "delay": ("cycles", "input", "spikes"),
    "feedback": ("rest", "zero"),
}
CONVENTIONS = {**OF_NODES, **OF_GRAPHS}
#: The choices that NIR's equations rule out, although platforms make them.
CONTRARY = {("reset", "subtract"), ("reset", "none"), ("reset_at", "twice"), ("floor", "threshold")}
MOST_DELAY = 1 << 20


def edge_delay(source: str, target: str) -> str:
    """The name of the convention that delays one edge."""
    return f"{source}:{target}.delay"


def checked(name: str, value: Any, neurons: list[str], edges: list[tuple[str, str]]) -> Any:
    """The value of ``reset``, ``NODE.reset`` or ``SOURCE:TARGET.delay``, if the graph has it."""
    owner, _, field = name.rpartition(".")
    if owner and field == "delay":
        known = [edge_delay(*edge) for edge in edges]
        if name not in known:
            raise unknown("edge", name, known)
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= MOST_DELAY or value % 1:
            raise UsageError(f"{name} is a whole number of steps, not {value!r}")
        return int(float(value))
    choices = OF_NODES if owner else CONVENTIONS
    if field not in choices:
        raise unknown(f"convention of a {'node' if owner else 'graph'}", field, choices)
    if owner and owner not in neurons:
        raise unknown("neuron node", owner, neurons)
    word = "none" if value is None else value
    if word not in choices[field]:
        raise unknown(field, word, choices[field])
    return word
