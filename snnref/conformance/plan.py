"""Which backends, neurons and numerics to cross, for the command line and the suite alike."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

from snnref.cases import space
from snnref.cases.case import Setup
from snnref.conformance import registry
from snnref.conformance.subject import Subject


def plan(
    backends: Sequence[str] | None,
    neurons: Sequence[str] | None,
    numerics: Sequence[str] | None,
    settings: Mapping[str, Any],
    scalars: Iterable[str] = (),
    timeout: float | None = None,
    /,
    **accepts: Any,
) -> list[tuple[Subject, Setup]]:
    """Everything is loaded and validated here, so that a mistake shows before any case runs."""
    found = []
    for backend in dict.fromkeys(backends or registry.DEFAULT):
        family = registry.expand(backend)
        for name in [name for name in family if name in (neurons or ())] or family:
            subject = Subject(name, timeout)
            wanted = [name] if len(family) > 1 and name in (neurons or ()) else neurons
            found += [
                (subject, subject.setup(neuron, declared, settings, scalars, **accepts))
                for neuron in dict.fromkeys(wanted or subject.default_neurons())
                for declared in dict.fromkeys(numerics or subject.default_numerics(neuron))
            ]
            if len(family) > 1:  # it starts again when its turn comes
                subject.close()
    for _, setup in found:
        space.factors(setup)
    return found


def stands_in(judged: Setup, declined: Setup, neuron_named: bool, numerics_named: bool) -> bool:
    """What a backend declines is no mark against it, if it ran all that the user asked for."""
    other_neuron = neuron_named and judged.neuron_name != declined.neuron_name
    return not other_neuron and not (numerics_named and judged.numerics != declined.numerics)
