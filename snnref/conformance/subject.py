"""The backend under test: what its signature asks for, and how to call it."""

from __future__ import annotations

import inspect
import traceback
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from snnref.cases.case import PINNABLE, Array, Case, Setup, scalar_names
from snnref.conformance import registry
from snnref.judge import Violation
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.spec import vocabulary as names
from snnref.spec.backend import Traits
from snnref.spec.neuron import FIELDS
from snnref.spec.presets import PAPER, PRESETS

_CONTEXT = ("neuron", "numerics", "chunks")


class Breach(Exception):
    """The backend crashed, or returned something that cannot be judged as numbers."""

    def __init__(self, detail: str, output: str = "") -> None:
        super().__init__(detail)
        self.violation = Violation("contract", output, detail=detail)


class Subject:
    def __init__(self, backend: str | Callable[..., Any]) -> None:
        self.function = registry.load(backend) if isinstance(backend, str) else backend
        named = getattr(getattr(backend, "func", backend), "__name__", type(backend).__name__)
        self.name: str = backend if isinstance(backend, str) else named
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):
            raise UsageError(f"the backend {self.name} is not a Python function") from None
        self.traits: Traits = getattr(self.function, "snnref_traits", Traits())
        self.where = self.traits.where() if callable(self.traits.where) else self.traits.where

        self.arguments: set[str] = set()
        self.required: set[str] = set()
        self.floats: set[str] = set()
        for parameter in parameters:
            name, required = parameter.name, parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                self.arguments.update(names.INPUTS)
            elif parameter.kind is parameter.POSITIONAL_ONLY and required:
                raise UsageError(f"{self.name} must take {name} by keyword")
            elif name in (*names.INPUTS, *_CONTEXT):
                self.arguments.add(name)
                self.required.update([name] if required else [])
                if parameter.annotation in (float, "float") and name in names.PARAMETERS:
                    self.floats.add(name)
            elif required and parameter.kind is not parameter.VAR_POSITIONAL:
                raise names.unknown(f"argument of {self.name}", name, (*names.INPUTS, *_CONTEXT))

    def default_neurons(self) -> list[str | Neuron]:
        """What to check when the caller names no neuron: the paper's that the arguments allow."""
        if self.traits.neuron is not None:
            return [self.traits.neuron]
        if "neuron" in self.arguments:
            fits = {"alpha", "recurrent"}.intersection(self.arguments)
            return [
                n for n in PAPER if fits >= {"alpha", "recurrent"} & {*names.inputs_of(PRESETS[n])}
            ]
        if "recurrent" in self.required:
            raise UsageError(f"name the neuron: {self.name} could be self- or fully recurrent")
        plain: list[str | Neuron] = [] if "alpha" in self.required else ["paper.lif"]
        return [*plain, "paper.cuba"] if "alpha" in self.arguments else plain

    def setup(
        self,
        neuron: str | Neuron,
        numerics: str | Numerics,
        settings: Mapping[str, Any] | None = None,
        scalars: bool | Iterable[str] = False,
        neurons: int | None = None,
    ) -> Setup:
        """``settings`` change fields of the neuron and pin parameters."""
        fields, pins = split_settings(settings or {})
        record, declared = preset(neuron, **fields), Numerics.named(numerics)
        declared = Numerics.named(self.traits.profiles.get(declared.name, declared))
        used = names.inputs_of(record)
        pins = {**{k: v for k, v in self.traits.pins.items() if k in used}, **pins}
        single = self.floats | scalar_names(scalars) | scalar_names(self.traits.scalars)
        carried = {"v0", "spikes0", *(["i0"] if record.current else [])}
        if record.recurrence == "none" and (record.reset == "none" or _resets_at_once(record)):
            carried.remove("spikes0")
        chunked = "chunks" in self.arguments or carried <= self.arguments.difference(pins)
        named = self.arguments.intersection(names.INPUTS)
        size = self.traits.neurons if neurons is None else neurons
        base = neuron if isinstance(neuron, str) else None
        return Setup.of(record, declared, named, pins, single, size, chunked, base)

    def call(self, setup: Setup, case: Case) -> dict[str, Array]:
        """Run once, on copies of the inputs. Raises ``Unsupported`` or ``Breach``."""
        context = (setup.neuron, setup.numerics, case.chunks or case.shape[:1])
        arguments: dict[str, Any] = {k: v for k, v in zip(_CONTEXT, context) if k in self.arguments}
        for name in self.arguments.intersection(names.INPUTS):
            if name in case.inputs:
                arguments[name] = np.array(case.inputs[name], setup.numerics.dtype, order="C")
            elif name in self.required:
                shape = (
                    () if name in setup.scalars else names.shape_of(name, setup.neuron, case.shape)
                )
                arguments[name] = np.full(shape, names.neutral(name), setup.numerics.dtype)
            if name in self.floats and name in arguments and not arguments[name].ndim:
                arguments[name] = float(arguments[name])
        try:
            with np.errstate(all="ignore"):
                returned = self.function(**arguments)
        except (Unsupported, UsageError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            place = f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
            raise Breach(f"the backend raised {type(error).__name__}: {error}{place}") from error
        return self._outputs(setup, returned)

    def _outputs(self, setup: Setup, returned: Any) -> dict[str, Array]:
        if not isinstance(returned, Mapping):
            raise UsageError(
                f"{self.name} must return a dict such as {{'spikes': ..., 'v': ...}}, "
                f"not {type(returned).__name__}"
            )
        outputs = {}
        for name, value in returned.items():
            if name not in names.OUTPUTS:
                raise names.unknown(f"output of {self.name}", name, names.OUTPUTS)
            if value is None or name[len("grad_") :] in setup.tied:
                continue
            array = outputs[name] = names.real_array(name, value).copy()
            # Spikes are whole numbers in any type, and a sum may stay in its accumulator.
            summed = name[len("grad_") :] in names.PARAMETERS and array.dtype.kind == "f"
            wide = summed and array.dtype.itemsize > setup.numerics.dtype.itemsize
            if name != "spikes" and not wide and array.dtype.name != setup.numerics.dtype.name:
                detail = f"has dtype {array.dtype.name}, but {setup.numerics.storage} was declared"
                raise Breach(f"{detail} ({setup.numerics.dtype.name})", name)
        return outputs


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to the neuron's fields, and the pinned parameters."""
    for name in settings:
        if name not in FIELDS and name not in PINNABLE:
            raise names.unknown("neuron field or parameter", name, (*FIELDS, *PINNABLE))
    fields = {name: value for name, value in settings.items() if name in FIELDS}
    return fields, {name: value for name, value in settings.items() if name not in FIELDS}


def _resets_at_once(neuron: Neuron) -> bool:
    return neuron.report == "post" and neuron.reset_at == "before_decay"
