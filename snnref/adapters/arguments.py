"""How a framework's step or sequence function maps onto a neuron's names."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import inspect
from typing import Any, Callable, Mapping, Sequence

from snnref.spec import Neuron, UsageError, backend
from snnref.spec.backend import Accepts
from snnref.spec.errors import unknown
from snnref.spec.signature import Signature
from snnref.spec.vocabulary import signature_of

#: What the frameworks call a state, and the output that each name stands for.
_ALIASES = {"mem": "v", "syn": "i", "spk": "spikes", "z": "spikes"}
_CONTEXT = ("state", "neuron", "numerics", "chunks")
#: Autograd adds a tensor's gradients up in that tensor's own dtype.
AUTOGRAD_SUMS = {name: f"{name},accumulator={name}" for name in ("fp16", "bf16")}


@dataclasses.dataclass(frozen=True)
class Wrapped:
    """What the user said of a function. ``parameters`` are its arguments after x."""

    parameters: Mapping[str, inspect.Parameter]
    per: str | None
    outputs: Sequence[str]
    gradients: bool | Sequence[str]
    attributes: Sequence[str] = ()
    stateful: bool = False

    def __post_init__(self) -> None:
        if self.per not in (None, "step", "sequence"):
            raise unknown("value of per", self.per, ("step", "sequence"))


def after_x(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(list(inspect.signature(function).parameters.items())[1:])
    except (TypeError, ValueError):
        raise UsageError(f"the arguments of {function!r} have no names: wrap it") from None


class Arguments:
    """A function's arguments and results, read with one neuron's names.

    Attributes:
        states: for each argument that is a state, the output that it stands for.
        order: the names of a returned tuple's items.
    """

    def __init__(self, said: Wrapped, names: Signature) -> None:
        self.said, self.names = said, names
        self.traces = (*names.traces, *names.optional)
        self.given = [name for name in names.known_inputs if not name.startswith("d_")]
        meanings = {k: k if k in self.traces else _ALIASES.get(k) for k in said.parameters}
        self.states = {
            k: v for k, v in meanings.items() if v in self.traces and k not in self.given
        }
        self.threaded = "state" in said.parameters and "state" not in self.states
        self.stepwise = (said.per or ("step" if self.states or self.threaded else "")) == "step"

        carried = [str(output) for output in self.states.values() if output != "spikes"]
        self.order = tuple(said.outputs) or ("spikes", *(carried or self.traces[1:]))
        named = ("x", *said.parameters, *said.attributes, *(f"{k}0" for k in self.states.values()))
        self.inputs = [name for name in dict.fromkeys(named) if name in self.given]
        real = [name for name in self.inputs if f"grad_{name}" in names.known_outputs]
        self.differentiated = real if said.gradients is True else list(said.gradients or ())
        promised = {"spikes", *said.outputs, *carried, *said.attributes}
        cotangents = [f"d_{name}" for name in sorted(promised) if self.differentiated]
        self.cotangents = [name for name in cotangents if name in names.known_inputs]

    def validated(self) -> Arguments:
        said, known = self.said, (*self.given[1:], *self.traces, *_CONTEXT)
        for name, parameter in said.parameters.items():
            if name not in (*known, *self.states) and _is_required(parameter):
                raise unknown("argument", name, known)
        for what, given, allowed in (
            ("output", said.outputs, self.traces),
            ("name in attributes", said.attributes, (*self.given[1:], *self.traces)),
            ("input to differentiate", self.differentiated, self.inputs),
        ):
            for name in given:
                if name not in allowed:
                    raise unknown(what, name, allowed)
        return self

    def signature(self) -> inspect.Signature:
        """That of the backend which wraps the function."""
        own = self.said.parameters
        context = ["numerics", "snnref_names", "snnref_accepts"]
        context += ["neuron"] if "neuron" in own else []
        context += ["chunks"] if "chunks" in own or self.said.stateful else []
        return inspect.Signature(
            [
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=own[name].empty if name in own and _is_required(own[name]) else None,
                    annotation=own[name].annotation if name in own else inspect.Parameter.empty,
                )
                for name in (*context, *self.inputs, *self.cotangents)
            ]
        )

    def fixed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that are the same in every call."""
        taken = (name for name in self.said.parameters if name not in self.names.drives)
        return {name: given[name] for name in taken if name in given}

    def named(self, returned: Any) -> dict[str, Any]:
        """What one call gave, by the names of the outputs."""
        if isinstance(returned, Mapping):
            return {self.states.get(k) or k: value for k, value in returned.items()}
        if self.threaded:
            fields = (name for name in self.order[1:] if hasattr(returned[-1], name))
            return {"spikes": returned[0], **{k: getattr(returned[-1], k) for k in fields}}
        return dict(
            zip(self.order, returned if isinstance(returned, (tuple, list)) else [returned])
        )

    def next_state(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        for name in self.states.values():
            if name not in outputs:
                raise UsageError(f"the step takes the state {name}, so it must return it")
        return {name: outputs[str(output)] for name, output in self.states.items()}


def as_backend(
    name: str,
    said: Wrapped,
    run: Callable[[Arguments, Accepts, dict[str, Any]], Any],
    traits: Mapping[str, Any],
) -> Callable[..., Any]:
    """A backend whose arguments depend on the neuron that it is checked against."""
    read = functools.lru_cache(maxsize=64)(lambda names: Arguments(said, names).validated())
    lif = Arguments(said, signature_of(Neuron(current=True, recurrence="self", reset="set")))
    if "neuron" not in traits:
        _refuse_typos(lif)

    def adapted(snnref_names: Any = None, snnref_accepts: Any = None, **given: Any) -> Any:
        return run(read(snnref_names or lif.names), snnref_accepts or Accepts(), given)

    adapted.__name__ = name
    adapted.__signature__ = lif.signature()  # type: ignore[attr-defined]
    adapted.snnref_arguments = lambda names: read(names).signature()  # type: ignore[attr-defined]
    return backend(**{"strict": True, **traits})(adapted)


def sums_gradients(said: Wrapped) -> bool:
    """Whether autograd will add up a gradient over the steps."""
    if said.gradients is not True:
        return bool(set(said.gradients or ()) - {"x", "v0", "i0", "spikes0"})
    moving = {"v", "i", "spikes", "v0", "i0", "spikes0", *_ALIASES, *_CONTEXT}
    floats = {k for k, own in said.parameters.items() if own.annotation in (float, "float")}
    taken = [k for k, own in said.parameters.items() if own.kind is not own.VAR_KEYWORD]
    return bool({*taken, *said.attributes} - moving - floats)


def _refuse_typos(lif: Arguments) -> None:
    """Any other unknown name may belong to a model, so it waits until the neuron is known."""
    for name, parameter in lif.said.parameters.items():
        absent = [k for k in lif.given if k not in lif.said.parameters and set(k) == set(name)]
        if _is_required(parameter) and difflib.get_close_matches(name, absent, cutoff=0.85):
            raise unknown("argument", name, lif.given)


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and parameter.kind not in variadic
