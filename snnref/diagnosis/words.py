"""A diagnosis in sentences."""

from __future__ import annotations

import dataclasses
from typing import Any, Dict, Tuple

from snnref.diagnosis.search import BACKWARD_FIELDS, SLOPELESS, Diagnosis
from snnref.spec import Neuron
from snnref.spec.neuron import FIELDS
from snnref.spec.presets import PAPER, PRESETS, describe, differences

#: For each field, the values that it may take, in any combination with the others.
Family = Dict[str, Tuple[Any, ...]]


def sentences(
    diagnosis: Diagnosis, expected: Neuron | None = None, base: str | None = None
) -> list[str]:
    """One line for each family of fitting conventions, the nearest to ``expected`` first."""
    if not diagnosis.fits:
        return ["no known convention or constant explains the forward pass"]
    lines = []
    for family in _families(diagnosis.fits, expected or PRESETS[PAPER[0]]):
        neuron = Neuron(**{field: values[0] for field, values in family.items()})
        line = "fits" if diagnosis.backward != "unexplained" else "the forward pass fits"
        line += f" {describe(neuron, base or _base(expected, neuron))}"
        if diagnosis.constant:
            line += f", if {diagnosis.constant}"
        if expected and neuron.slope != expected.slope and neuron.surrogate == expected.surrogate:
            line += f" (slope is {neuron.slope:g}, not {expected.slope:g})"
        open_fields = [
            f"{field} ({' or '.join(map(str, values))})"
            for field, values in family.items()
            if len(values) > 1
        ]
        lines.append(
            line + (f"; the trace cannot tell {', '.join(open_fields)}" if open_fields else "")
        )
    if diagnosis.backward == "unexplained":
        lines.append("no known convention explains the gradients")
    else:
        if diagnosis.backward == "absent":
            lines.append(f"without gradients, the trace cannot tell {', '.join(BACKWARD_FIELDS)}")
        known = [name for name, neuron in PRESETS.items() if _among(neuron, diagnosis)]
        if known and not diagnosis.constant:
            lines.append(f"presets that fit: {', '.join(known)}")
    if diagnosis.partial:
        lines.append("only a part of this large trace was tried")
    return lines


def _base(expected: Neuron | None, neuron: Neuron) -> str:
    pool = PRESETS if expected else PAPER
    return min(pool, key=lambda name: len(differences(expected or neuron, PRESETS[name])))


def _among(neuron: Neuron, diagnosis: Diagnosis) -> bool:
    ignored = {"leak", *(BACKWARD_FIELDS if diagnosis.backward == "absent" else ())}
    ignored.update(["slope"] if neuron.surrogate in SLOPELESS else [])
    return any(ignored.issuperset(differences(neuron, fit)) for fit in diagnosis.fits)


def _families(fits: tuple[Neuron, ...], near: Neuron) -> list[Family]:
    """Merge the fits that differ in one field only, field after field."""
    ordered = sorted(fits, key=lambda fit: len(differences(fit, near)))
    families = [{k: (v,) for k, v in dataclasses.asdict(fit).items()} for fit in ordered]
    for field in FIELDS:
        merged: dict[tuple[Any, ...], Family] = {}
        for family in families:
            rest = tuple(frozenset(values) for key, values in family.items() if key != field)
            if rest in merged:
                merged[rest][field] += family[field]
            else:
                merged[rest] = family
        families = list(merged.values())
    return families
