"""A neuron as the graph of one step."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Mapping

from snnref.spec.errors import UsageError
from snnref.spec.neuron import Neuron
from snnref.spec.signature import Signature
from snnref.tracing import derivatives
from snnref.tracing.graph import Node, leaf, ordered


def total_at(name: str) -> str:
    """The leaf of an adjoint graph that holds all the gradient which reaches an output."""
    return f"total at {name}"


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A neuron that :func:`snnref.model` made from its step. It goes wherever a ``Neuron`` goes.

    Attributes:
        signature: the names that it takes and returns.
        step: the graph of each output. A leaf with a state's name is that state one step earlier.
        hidden: states that no kernel takes or returns, each with the state whose start it shares.
        choices: its conventions: the values of the step's keyword-only arguments.
        function: the step as it was written. A model that was read from a file has none.
        origin: the ``Neuron`` that it stands for, if there is one.
    """

    name: str
    signature: Signature
    step: Mapping[str, Node]
    hidden: Mapping[str, str] = dataclasses.field(default_factory=dict)
    choices: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    function: Callable[..., Any] | None = None
    origin: Neuron | None = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """One step: on arrays, or on the traced values of another model."""
        if self.function is None:
            raise UsageError(f"{self.name} has only its graph: run it with snnref.simulate")
        return self.function(*arguments, **{**self.choices, **named})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"<snnref model {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the graph, and not the code."""
        return Model, (self.name, self.signature, self.step, self.hidden, {}, None, self.origin)

    @functools.cached_property
    def _identity(self) -> tuple[Any, ...]:
        names = self.signature
        steps = tuple(sorted(self.step.items(), key=lambda item: item[0]))
        return steps, names.inputs, names.whole, names.integer, tuple(names.defaults.items())

    @functools.cached_property
    def carried(self) -> tuple[str, ...]:
        """The states, with the hidden ones."""
        return (*self.signature.states, *self.hidden)

    def start_of(self, state: str) -> str:
        return f"{self.hidden.get(state, state)}0"

    @functools.cached_property
    def differentiable(self) -> tuple[str, ...]:
        """The outputs that a gradient can reach."""
        return (*(name[len("d_") :] for name in self.signature.cotangents), *self.hidden)

    @functools.cached_property
    def adjoint(self) -> Mapping[str, Node]:
        """The gradient at each leaf of the step, in terms of :func:`total_at` each output."""
        seeds = [(self.step[name], leaf(total_at(name))) for name in self.differentiable]
        found = derivatives.adjoint(seeds)
        wanted = {*map(self.signature.source, self.signature.differentiable), *self.hidden}
        return {name: found[name] for name in sorted(wanted)}

    @functools.cached_property
    def firing(self) -> Node:
        """The spike that the input causes: the last one that depends on more than counts."""
        spikes = [n for n in ordered([self.step["spikes"]]) if n.op in ("spike", "count")]
        counts = {"spikes", *self.signature.whole}
        return ([n for n in spikes if n.args[0].leaves - counts] or spikes)[-1]
