"""The backend under test: what its signature asks for, and how to call it."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from snnref.cases.case import Array, Case, Setup, steady_names, with_ties
from snnref.conformance import registry
from snnref.conformance.calling import Call, Here
from snnref.conformance.isolated import Isolated
from snnref.models import Described, is_integer, model_of, preset, under
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec import vocabulary as lif
from snnref.spec.errors import Breach, unknown
from snnref.spec.neuron import FIELDS
from snnref.spec.presets import PAPER, PRESETS
from snnref.spec.signature import Signature
from snnref.tracing.model import Model
from snnref.tracing.ties import arguments_of

__all__ = ["Breach", "Subject", "split_settings"]

#: What a backend may name beside the inputs. Adapters use the last two.
_CONTEXT = ("neuron", "numerics", "chunks", "snnref_accepts", "snnref_names")


@dataclasses.dataclass(frozen=True)
class _Takes:
    arguments: set[str]
    required: set[str]
    floats: set[str]


class Subject:
    """With a ``timeout`` in seconds, a backend that is given by name runs in its own process."""

    def __init__(self, backend: str | Callable[..., Any], timeout: float | None = None) -> None:
        named = getattr(getattr(backend, "func", backend), "__name__", type(backend).__name__)
        self.name: str = backend if isinstance(backend, str) else named
        self.place: Here | Isolated
        if timeout is None or os.name != "posix":
            self.place = Here(backend, self.name)
        else:  # our own backends have their own checks of memory
            self.place = Isolated(self.name, timeout, guarded=self.name not in registry.DEFAULT)
        self.traits = self.place.traits
        self._known: dict[Signature | None, _Takes] = {}
        own = self._takes(None)
        self.arguments, self.required, self.floats = own.arguments, own.required, own.floats
        self.where = self.place.where(None)

    @property
    def function(self) -> Callable[..., Any]:
        assert isinstance(self.place, Here)
        return self.place.function

    def close(self) -> None:
        self.place.close()

    def _takes(self, names: Signature | None) -> _Takes:
        if names not in self._known:
            found = self.place.arguments(names)
            arguments = {argument.name for argument in found}
            if "**" in arguments:
                arguments = {*arguments, *(names.known_inputs if names else lif.INPUTS)} - {"**"}
            required, floats = ({a.name for a in found if a[k]} for k in (1, 2))
            self._known[names] = _Takes(arguments, required, floats)
        return self._known[names]

    def default_neurons(self) -> list[Described]:
        """What to check when the caller names no neuron: the paper's that the arguments allow."""
        if self.traits.neuron is not None:
            return [self.traits.neuron]
        if "neuron" in self.arguments:
            fits = {"alpha", "recurrent"}.intersection(self.arguments)
            return [
                n for n in PAPER if fits >= {"alpha", "recurrent"} & {*lif.inputs_of(PRESETS[n])}
            ]
        if "recurrent" in self.required:
            raise UsageError(f"name the neuron: {self.name} could be self- or fully recurrent")
        plain: list[Described] = [] if "alpha" in self.required else ["paper.lif"]
        return [*plain, "paper.cuba"] if "alpha" in self.arguments else plain

    def default_numerics(self, neuron: Described) -> tuple[str, ...]:
        record = registry.neuron(neuron) if isinstance(neuron, str) else neuron
        return ("int",) if is_integer(record) else self.traits.numerics

    def setup(
        self,
        neuron: Described,
        numerics: str | Numerics,
        settings: Mapping[str, Any] | None = None,
        scalars: bool | Iterable[str] = False,
        neurons: int | None = None,
        **accepts: Any,
    ) -> Setup:
        """``settings`` change conventions of the neuron and pin parameters."""
        record, pins = configured(neuron, settings or {})
        record = under(record, Numerics.named(numerics))
        base = model_of(record)
        unused = set(base.signature.spare)
        pins = {**{k: v for k, v in self.traits.pins.items() if k not in unused}, **pins}
        # An adapter, or a function that takes any argument, takes a tie's own parameters too.
        offered = {name for pin in pins.values() if callable(pin) for name in arguments_of(pin)}
        open_ended = any(a.name in ("**", "snnref_names") for a in self.place.arguments(None))
        names = with_ties(base, pins, self.arguments | (offered if open_ended else set()))[
            0
        ].signature
        takes = self._takes(names)
        for name in sorted(takes.required.difference(names.known_inputs, _CONTEXT)):
            raise unknown(f"argument of {self.name}", name, (*names.inputs, *_CONTEXT[:3]))

        single = takes.floats.intersection(steady_names(names))
        for more in (scalars, self.traits.scalars):
            single.update(
                steady_names(names)
                if more is True
                else [more]
                if isinstance(more, str)
                else more or ()
            )
        accepted = self.traits.accepts.updated(neurons=neurons, **accepts)
        given = takes.arguments.difference(pins)
        splits = _carried(record, names) <= given and accepted.steps is None
        named = takes.arguments.intersection(names.known_inputs)
        preset_name = neuron if isinstance(neuron, str) and neuron in PRESETS else None
        chunked = "chunks" in takes.arguments or splits
        setup = Setup.of(
            record,
            self._declared(numerics),
            named,
            pins,
            single,
            None,
            chunked,
            preset_name,
            accepted,
        )
        self._known[setup.names] = takes
        return setup

    def _declared(self, numerics: str | Numerics) -> Numerics:
        """The backend's own profile of a format, with any freedom asked in time or state."""
        asked = Numerics.named(numerics)
        plain = dataclasses.replace(asked, state="", recompute=False, time="sequential")
        if asked.name in self.traits.profiles or plain.name not in self.traits.profiles:
            return Numerics.named(self.traits.profiles.get(asked.name, asked))
        own = Numerics.named(self.traits.profiles[plain.name])
        return dataclasses.replace(
            own, state=asked.state, recompute=asked.recompute, time=asked.time
        )

    def call(self, setup: Setup, case: Case) -> dict[str, Array]:
        """Run a case, on copies of its inputs. Raises ``Unsupported`` or ``Breach``."""
        names, accepts, takes = setup.names, setup.accepts, self._takes(setup.names)
        context = (
            setup.neuron,
            setup.numerics,
            case.chunks or case.shape[:1],
            accepts,
            names,
        )
        values: dict[str, Any] = {k: v for k, v in zip(_CONTEXT, context) if k in takes.arguments}
        arrays = {}
        for name in (name for name in names.known_inputs if name in takes.arguments):
            dtype = names.format_of(name, setup.numerics).dtype
            if name in case.inputs:
                array = np.asarray(case.inputs[name], dtype)
            elif name in takes.required:
                shape = () if name in setup.scalars else names.shape_of(name, case.shape)
                array = np.full(shape, names.neutral(name), dtype)
            else:
                continue
            if name in takes.floats and not array.ndim:
                values[name] = int(array) if names.is_whole(name) else float(array)
            else:
                arrays[name] = to_layout(setup, name, array)
        earlier = None
        if case.again:  # the same values in another order, so that they stay within their ranges
            moving = (*names.drives, *names.cotangents)
            earlier = {k: np.flip(v) if k in moving else v for k, v in arrays.items()}
        returned = self.place.invoke(Call(arrays, values, case.memory, accepts.strict, earlier))
        return self._outputs(setup, case, returned)

    def _outputs(self, setup: Setup, case: Case, returned: Mapping[str, Array]) -> dict[str, Array]:
        names, outputs = setup.names, {}
        for name, array in returned.items():
            if name not in names.known_outputs:
                raise unknown(f"output of {self.name}", name, names.outputs)
            form = names.format_of(name, setup.numerics)
            # Whole numbers may have any type, and a sum may stay in its accumulator.
            summed = names.axes(name) in ("N", "NN") and array.dtype.kind == "f"
            wide = summed and array.dtype.itemsize > form.dtype.itemsize
            if not names.is_whole(name) and not wide and array.dtype.name != form.dtype.name:
                declared = f"{form.name} was declared ({form.dtype.name})"
                detail = f"has dtype {array.dtype.name}, but {declared}"
                if array.dtype.name == "float32" and name in names.states and form.name != "fp64":
                    detail += f"; for a wider state, declare {setup.numerics.storage},state=fp32"
                raise Breach(detail, name)
            outputs[name] = from_layout(setup, name, array, case.shape)
        return outputs


def to_layout(setup: Setup, name: str, array: Array) -> Array:
    axes = setup.names.axes(name)
    return array.transpose(setup.accepts.order(axes)) if array.ndim == len(axes) else array


def from_layout(setup: Setup, name: str, array: Array, shape: tuple[int, ...]) -> Array:
    axes = setup.names.axes(name)
    order = setup.accepts.order(axes)
    if order == sorted(order) or array.size == 1 and array.ndim < 2:
        return array
    wanted = [setup.names.shape_of(name, shape)[axis] for axis in order]
    if list(array.shape) != wanted:
        layout = setup.accepts.layout
        raise Breach(f"has shape {list(array.shape)}, not {wanted} as layout {layout} needs", name)
    return array.transpose(np.argsort(order))


def configured(neuron: Described, settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The neuron with the conventions that ``settings`` change, and the pinned parameters."""
    record = registry.neuron(neuron) if isinstance(neuron, str) else preset(neuron)
    fields, pins = split_settings(settings, record)
    return preset(record, **fields), pins


def split_settings(
    settings: Mapping[str, Any], neuron: Neuron | Model | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to the neuron's conventions, and the pinned parameters."""
    fields: tuple[str, ...] = FIELDS
    pinnable: tuple[str, ...] = (*lif.PARAMETERS, *lif.STATE)
    if isinstance(neuron, Model):
        fields, pinnable = (
            tuple(neuron.choices),
            (*neuron.signature.parameters, *neuron.signature.starts),
        )
    pins = {name: value for name, value in settings.items() if name not in fields}
    own = [name for pin in pins.values() if callable(pin) for name in arguments_of(pin)]
    for name, value in pins.items():
        if name not in (*pinnable, *own):
            raise unknown("neuron field or parameter", name, (*fields, *pinnable))
        if isinstance(value, str):
            raise UsageError(f"{name} takes a finite number such as 0.9, not {value!r}")
    return {name: value for name, value in settings.items() if name in fields}, pins


def _carried(neuron: Neuron | Model, names: Signature) -> set[str]:
    """The starting states that a kernel must take to continue a run."""
    if isinstance(neuron, Neuron) and neuron.recurrence == "none":
        at_once = neuron.report == "post" and neuron.reset_at == "before_decay"
        if neuron.reset == "none" or at_once:
            return set(names.starts) - {"spikes0"}
    return set(names.starts)
