"""Named neurons: the papers', and each framework's with that class's defaults."""

from __future__ import annotations

import dataclasses
from typing import Any

from snnref.spec.errors import unknown
from snnref.spec.neuron import FIELDS, Neuron

_IMMEDIATE: dict[str, Any] = {"reset_at": "before_decay", "report": "post", "detach_reset": False}
_SNNTORCH: dict[str, Any] = {"surrogate": "atan", "slope": 2.0}
_SNNTORCH_IPU: dict[str, Any] = {"tie": "ge", "surrogate": "heaviside"}
_JELLY = {**_IMMEDIATE, "tie": "ge", "reset": "set", "surrogate": "sigmoid", "slope": 4.0}
_NORSE = {**_IMMEDIATE, "reset": "set", "leak": "euler"}

PRESETS: dict[str, Neuron] = {
    "paper.lif": Neuron(),
    "paper.cuba": Neuron(current=True),
    "paper.rlif": Neuron(recurrence="self"),
    "paper.rlif_full": Neuron(recurrence="full"),
    "paper.rcuba": Neuron(current=True, recurrence="full"),
    "finkbeiner.lif": Neuron(
        reset="set", reset_at="before_decay", detach_reset="invisible", slope=10.0
    ),
    "snntorch.Leaky": Neuron(**_SNNTORCH),
    "snntorch.Synaptic": Neuron(current=True, **_SNNTORCH),
    "snntorch.RLeaky": Neuron(recurrence="full", **_SNNTORCH),
    "snntorch.RSynaptic": Neuron(current=True, recurrence="full", **_SNNTORCH),
    "snntorch-ipu.Leaky": Neuron(reset_at="before_decay", **_SNNTORCH_IPU),
    "snntorch-ipu.Synaptic": Neuron(current=True, **_SNNTORCH_IPU),
    "snntorch-ipu.RLeaky": Neuron(recurrence="self", reset_at="before_decay", **_SNNTORCH_IPU),
    "spikingjelly.LIFNode": Neuron(**_JELLY, leak="euler"),
    "spikingjelly.IFNode": Neuron(**_JELLY),
    "spikingjelly.CUBALIFNode": Neuron(
        **{**_JELLY, "current": True, "surrogate": "rectangle", "slope": 1.0}
    ),
    "norse.LIFCell": Neuron(current=True, **_NORSE),
    "norse.LIFBoxCell": Neuron(**_NORSE),
    "norse.LIFRecurrentCell": Neuron(
        **{**_NORSE, "current": True, "recurrence": "full", "detach_reset": True}
    ),
    "sinabs.LIF": Neuron(
        **_IMMEDIATE, tie="ge", count="multi", surrogate="exponential", slope=2.0, leak="exp"
    ),
}

PAPER = tuple(name for name in PRESETS if name.startswith("paper."))
#: Presets of code that needs an IPU, and so was read but not run.
FROM_SOURCE = tuple(name for name in PRESETS if name.startswith(("snntorch-ipu.", "finkbeiner.")))


def preset(name: str | Neuron, **fields: Any) -> Neuron:
    """Return the named neuron, with any fields changed.

    >>> preset("paper.lif", tie="ge").tie
    'ge'
    """
    if not isinstance(name, Neuron) and (not isinstance(name, str) or name not in PRESETS):
        raise unknown("neuron", name, PRESETS)
    for field in fields:
        if field not in FIELDS:
            raise unknown("Neuron field", field, FIELDS)
    neuron = name if isinstance(name, Neuron) else PRESETS[name]
    return dataclasses.replace(neuron, **fields) if fields else neuron


def differences(neuron: Neuron, base: Neuron) -> dict[str, Any]:
    """The fields of ``neuron`` that differ from those of ``base``."""
    return {f: getattr(neuron, f) for f in FIELDS if getattr(neuron, f) != getattr(base, f)}


def describe(neuron: Neuron, base: str | None = None) -> str:
    """Name a neuron by a preset (the nearest, unless given) and the fields that differ."""
    leaky = (name for name in PRESETS if name != "spikingjelly.IFNode")  # which implies beta=1
    base = base or min(leaky, key=lambda name: len(differences(neuron, PRESETS[name])))
    changes = ", ".join(
        f"{field}={value:g}" if field == "slope" else f"{field}={getattr(value, '__name__', value)}"
        for field, value in differences(neuron, PRESETS[base]).items()
    )
    return f"{base} with {changes}" if changes else base
