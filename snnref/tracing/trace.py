"""Making a model from a step function, and refusing one that cannot be judged."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import traceback
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from snnref.spec.errors import UsageError, unknown
from snnref.spec.signature import Range, Signature, exact_number
from snnref.tracing import graph
from snnref.tracing.graph import Node, Rewriter, leaf, node
from snnref.tracing.model import Model
from snnref.tracing.values import Value, as_node, logical

#: The most operations in a step, and the most terms that one of its sums may expand to.
MOST_NODES, MOST_TERMS = 400, 200
_RESERVED = ("neuron", "numerics", "chunks", "strict", "step", "sample", "snnref")

_NOT_WHOLE = {
    **{
        op: op for op in ("sqrt", "tanh", "sigmoid", "side", "stored", "derived", "floor", "detach")
    },
    **dict.fromkeys(("exp", "log"), "exp, log or a traced power: write 1 << n"),
    "reciprocal": "/: write // or >>",
}


def model(
    step: Callable[..., Any] | None = None,
    *,
    ranges: Mapping[str, Range] | None = None,
    whole: Iterable[str] = (),
    counts: Iterable[str] = (),
    inputs: Iterable[str] = (),
    name: str | None = None,
    numerics: str | None = None,
) -> Any:
    """Decorate one step of a neuron, to get a model that goes wherever a ``Neuron`` goes.

    ``x`` is the input, an argument that is returned is state, and the other arguments are
    parameters, which may have defaults. Keyword-only arguments are conventions: plain Python
    values, on which the step may use ``if``. It returns a dict that holds ``spikes``.

    Args:
        ranges: the lowest and highest value of each parameter that cases vary. It may name an
            input or a state too.
        whole: the names that hold whole numbers, such as a timer and its length. They are
            compared exactly, and have no gradient.
        counts: the same, for whole numbers that do carry a gradient.
        inputs: the arguments beside ``x`` that have a value at every step.
        name: what reports call it. The default is the function's name.
        numerics: ``"int"`` makes it an integer model, in which every value is whole. A step that
            shifts, saturates or wraps is one anyway.

    Raises:
        UsageError: if the step cannot be traced, has no spike, or is too large.
    """

    def decorate(function: Callable[..., Any]) -> Model:
        called = name or getattr(function, "__name__", "model")
        declared = (_names(inputs), _names(whole), _names(counts))
        try:
            if numerics not in (None, "int"):
                raise UsageError(f"its numerics can only be 'int'; give {numerics} to the check")
            return _traced(function, called, ranges or {}, *declared, {}, numerics == "int")
        except UsageError as error:
            raise UsageError(f"the model {called}: {error}") from None

    return decorate if step is None else decorate(step)


def with_choices(base: Model, choices: Mapping[str, Any]) -> Model:
    """The same step, under other conventions."""
    for choice in choices:
        if choice not in base.choices:
            raise unknown(f"convention of {base.name}", choice, base.choices)
    if not choices or base.function is None:
        return base
    names = base.signature
    changes = ", ".join(f"{k}={getattr(v, '__name__', v)}" for k, v in choices.items())
    name = f"{base.name}{',' if ' with ' in base.name else ' with'} {changes}"
    declared = (names.drives[1:], names.whole, names.counts)
    choices = {**base.choices, **choices}
    return _traced(base.function, name, names.ranges, *declared, choices, names.integer)


def as_integer(base: Model) -> Model:
    """The same step on whole numbers, without all that concerns gradients."""
    if base.signature.integer:
        return base
    names = dataclasses.replace(base.signature, integer=True, whole=(), counts=())
    names = dataclasses.replace(names, ranges=checked_ranges(names, names.ranges))

    def change(current: Node, rewrite: Rewriter) -> Node | None:
        if current.op in ("spike", "count"):
            margin, _, *counting = current.args
            operands = (rewrite(margin), graph.ZERO, *map(rewrite, counting))
            return node(current.op, *operands, detail=current.detail)
        plain = current.op in ("detach", "through", "stored", "floor")
        return rewrite(current.args[0]) if plain else None

    rewrite = Rewriter(change)
    step = {name: rewrite(output) for name, output in base.step.items()}
    return checked(dataclasses.replace(base, signature=names, step=step))


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def run(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call the user's code on traced values. An error names the line of it that was running."""
    try:
        return function(**arguments)
    except Exception as error:
        ours = Path(__file__).parent
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename).parent != ours]
        theirs = [frame for frame in theirs if not frame.filename.startswith("<__array_function")]
        place = f" (at {theirs[-1].filename}:{theirs[-1].lineno})" if theirs else ""
        if isinstance(error, UsageError):
            raise UsageError(f"{error}{place}") from None
        raise UsageError(
            f"it cannot be traced: {type(error).__name__}: {error}{place}. "
            "A step may use arithmetic, comparisons and the functions in snnref.ops"
        ) from None


def _traced(
    function: Callable[..., Any],
    name: str,
    ranges: Mapping[str, Range],
    inputs: tuple[str, ...],
    whole: tuple[str, ...],
    counts: tuple[str, ...],
    choices: Mapping[str, Any],
    integer: bool = False,
) -> Model:
    arguments, conventions = _arguments(function)
    conventions.update(choices)
    drives = tuple(dict.fromkeys(("x", *inputs)))
    for drive in drives:
        if drive not in arguments:
            raise UsageError(f"the step must take its input, {drive}")
    returned = run(function, {**{k: Value(leaf(k)) for k in arguments}, **conventions})
    if not isinstance(returned, Mapping) or "spikes" not in returned:
        raise UsageError("the step must return a dict that holds 'spikes', and each state")
    traces = tuple(dict.fromkeys(("spikes", *returned)))
    if "spikes" not in arguments and not isinstance(returned["spikes"], Value):
        raise UsageError("it has no spike: make 'spikes' with snnref.ops.spike")
    parameters = tuple(k for k in arguments if k not in (*drives, *traces))
    for own in (*whole, *counts):
        if own not in (*arguments, *traces):
            raise unknown("name in whole or counts", own, dict.fromkeys((*arguments, *traces)))
    step, matrices = _with_matrices({k: as_node(returned[k]) for k in traces}, parameters)
    # Only now can it be known that the last spike is 0 or 1, so that & and ~ of it are logical.
    settle = Rewriter(functools.partial(_logical, frozenset({"spikes"})))
    if graph.is_binary(settle(step["spikes"]), frozenset({"spikes"})):
        step = {k: settle(output) for k, output in step.items()}
    signature = Signature(
        drives=drives,
        parameters=parameters,
        states=tuple(k for k in arguments if k in traces),
        traces=traces,
        matrices=matrices,
        feedback=matrices,
        whole=tuple(k for k in dict.fromkeys((*whole, *counts)) if k != "spikes"),
        counts=counts,
        defaults={k: _default(k, arguments[k]) for k in parameters if arguments[k] is not None},
        binary=graph.is_binary(step["spikes"], frozenset({"spikes"})),
    )
    signature = dataclasses.replace(signature, ranges=checked_ranges(signature, ranges))
    found = Model(name, signature, step, choices=conventions, function=function)
    integer = integer or any(n.op in graph.INTEGER for n in graph.ordered(step.values()))
    return as_integer(found) if integer else checked(found)


def _logical(binary: frozenset[str], current: Node, rewrite: Rewriter) -> Node | None:
    return logical(current.op, [rewrite(arg) for arg in current.args], binary)


def _arguments(function: Callable[..., Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The traced arguments and the conventions, each with its default or ``None``."""
    if not callable(function):
        raise UsageError(f"a step is a function, not {function!r}")
    arguments: dict[str, Any] = {}
    conventions: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        default = None if parameter.default is parameter.empty else parameter.default
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            arguments[name] = default
        elif parameter.kind is parameter.KEYWORD_ONLY and parameter.default is not parameter.empty:
            conventions[name] = default
        else:
            raise UsageError(f"{name} must be a plain argument, or keyword-only with a default")
    return arguments, conventions


def _default(name: str, value: Any) -> float:
    if not isinstance(value, (int, float)) or not math.isfinite(value):
        raise UsageError(
            f"the default of {name} is {value!r}, not a number; put a convention after a * "
            "in the arguments"
        )
    return exact_number(value)


def _with_matrices(
    step: Mapping[str, Node], parameters: tuple[str, ...]
) -> tuple[dict[str, Node], tuple[str, ...]]:
    """``weights @ spikes`` has a row for each target, and ``spikes @ weights`` for each source."""
    matrices = set()

    def change(current: Node, rewrite: Rewriter) -> Node | None:
        if current.op != "dot":
            return None
        sides = [arg.op == "leaf" and arg.detail in parameters for arg in current.args]
        if sum(sides) != 1:
            raise UsageError("one side of @ must be a parameter as it is given, the matrix")
        matrix, vector = current.args[::-1] if sides[1] else current.args
        matrices.add(matrix.detail)
        return node("dot", matrix, rewrite(vector), detail=sides[1])

    _check_size(step.values())
    rewrite = Rewriter(change)
    settled = {name: rewrite(output) for name, output in step.items()}
    return settled, tuple(name for name in parameters if name in matrices)


def checked_ranges(signature: Signature, ranges: Mapping[str, Any]) -> dict[str, Range]:
    """By the names of inputs: the range of a state is that of its start."""
    if not isinstance(ranges, Mapping):
        raise UsageError(f"ranges is a dict such as {{'beta': (0, 1)}}, not {ranges!r}")
    found = {}
    for name, ends in ranges.items():
        own = f"{name}0" if name in signature.states else name
        if own not in signature.known_inputs:
            raise unknown("name in ranges", name, (*signature.inputs, *signature.states))
        try:
            low, high = map(exact_number, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low <= high < math.inf:
            raise UsageError(f"the range of {name} is two finite numbers, low and high: {ends!r}")
        if signature.is_whole(own) and math.ceil(low) > high:
            raise UsageError(f"{name} is whole, and its range holds no whole number: {ends!r}")
        if signature.integer and not -(2**63) <= low <= high < 2**63:
            raise UsageError(f"the range of {name} overflows int64: {ends!r}")
        if own in signature.positive and low <= 0:
            raise UsageError(f"this count of spikes or this surrogate needs a positive {name}")
        found[own] = (low, high)
    return found


def checked(candidate: Model) -> Model:
    """The model, if the judge can take it."""
    names, step = candidate.signature, candidate.step
    _check_names(names)
    _check_size(step.values())
    nodes = graph.ordered(step.values())
    if not any(n.op in ("spike", "count") for n in graph.ordered([step["spikes"]])):
        raise UsageError("it has no spike: make 'spikes' with snnref.ops.spike")
    whole = graph.whole_nodes(step.values(), frozenset({"spikes", *names.whole}))
    if names.integer:
        _check_integer(names, nodes)
        whole = set(nodes)
    elif any(n.op in graph.INTEGER for n in nodes):
        raise UsageError("only an integer model can shift, saturate or wrap")
    for name in names.traces:
        if names.is_whole(name) and step[name] not in whole:
            raise UsageError(
                f"{name} must be a whole number, made from spikes, comparisons and the names in "
                "whole=[...]; return a graded output under another name"
            )
    for current in nodes:
        if current.op in ("where", "not") and current.args[0] not in whole:
            raise UsageError("a condition must be a comparison or a spike")
        for operand in current.args[current.op == "dot" :]:
            if operand.op == "leaf" and operand.detail in names.matrices:
                raise UsageError(f"{operand.detail} is a matrix, so it can only be used with @")
    terms = _most_terms(nodes)
    if terms > MOST_TERMS and not names.integer:
        raise UsageError(
            f"it is too large to expand: one of its sums has {terms:,} terms, and the limit is "
            f"{MOST_TERMS}. Use fewer products of sums, or make a repeated constant a parameter"
        )
    return candidate


def _check_integer(names: Signature, nodes: list[Node]) -> None:
    numbers = [(n.detail, "the constant") for n in nodes if n.op == "constant"]
    numbers += [(value, f"the default of {name},") for name, value in names.defaults.items()]
    for value, what in numbers:
        if value % 1:
            raise UsageError(f"an integer model cannot hold {what} {value}: multiply, and shift")
        if not -(2**63) <= value < 2**63:
            raise UsageError(f"{what} {int(value)} overflows int64")
    for current in nodes:
        if current.op in _NOT_WHOLE:
            raise UsageError(f"an integer model cannot use {_NOT_WHOLE[current.op]}")


def _check_names(names: Signature) -> None:
    every = (*names.inputs, *names.outputs)
    for name in (*names.drives, *names.parameters, *names.traces):
        if not isinstance(name, str) or not name.isidentifier() or name in _RESERVED:
            raise UsageError(f"{name!r} cannot be the name of an argument or an output")
        if every.count(name) > 1 or name.startswith("grad_"):
            raise UsageError(
                f"the name {name} is taken: a state a also has a0, d_a and grad_a0, and an input "
                "cannot be returned under its own name"
            )


def _check_size(roots: Iterable[Node]) -> None:
    seen: set[Node] = set()
    waiting = list(roots)
    while waiting and len(seen) <= MOST_NODES:
        current = waiting.pop()
        waiting += [] if current in seen else current.args
        seen.add(current)
    if len(seen) > MOST_NODES:
        raise UsageError(f"it is too large to expand: it has over {MOST_NODES} operations")


def _most_terms(nodes: list[Node]) -> int:
    """The length of the longest sum, once each product of sums is multiplied out."""
    terms: dict[Node, int] = {}
    for current in nodes:
        counts = [terms[arg] for arg in current.args]
        if current.op in ("add", "where"):
            terms[current] = sum(counts[-2:]) + 2 * (current.op == "where")
        elif current.op == "mul":
            terms[current] = counts[0] * counts[1]
        elif current.op in ("neg", "detach", "through", "dot"):
            terms[current] = max(counts)
        else:
            terms[current] = 1
    return max(terms.values())
