"""Models and expressions as JSON. Reading one runs no code of anyone's."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping

from snnref.spec.errors import UsageError
from snnref.spec.signature import Signature, exact_number
from snnref.tracing.graph import ARITY, Node, constant, leaf, node, ordered
from snnref.tracing.model import Model
from snnref.tracing.ties import Formula
from snnref.tracing.trace import MOST_NODES, checked, checked_ranges

_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("above", "spike", "count"), ("gt", "ge")),
    **dict.fromkeys(("dot", "derived"), (False, True)),
    **dict.fromkeys(("saturate", "wrap", "accumulate"), range(1, 65)),
}


def graph_to_json(outputs: Mapping[str, Node]) -> dict[str, Any]:
    """A node is its operation, its detail, and the positions of its operands in the list."""
    position = {current: k for k, current in enumerate(ordered(outputs.values()))}
    return {
        "nodes": [[n.op, n.detail, *(position[arg] for arg in n.args)] for n in position],
        "outputs": {name: position[output] for name, output in outputs.items()},
    }


def graph_from_json(record: Mapping[str, Any]) -> dict[str, Node]:
    if len(record["nodes"]) > MOST_NODES:
        raise UsageError(f"it has over {MOST_NODES} operations")
    nodes: dict[int, Node] = {}
    for position, (op, detail, *operands) in enumerate(record["nodes"]):
        if op == "leaf" and isinstance(detail, str):
            nodes[position] = leaf(detail)
        elif op == "constant" and math.isfinite(detail):
            nodes[position] = constant(detail)
        elif op != "outer" and 0 < len(operands) == ARITY.get(op):
            if detail not in _SETTINGS.get(op, (None,)):
                raise UsageError(f"{op} has no setting {detail!r}")
            nodes[position] = node(op, *(nodes[k] for k in operands), detail=detail)
        else:
            raise UsageError(f"node {position} is no operation that this snnref knows: {op!r}")
    return {name: nodes[position] for name, position in record["outputs"].items()}


def formula_to_json(formula: Formula) -> dict[str, Any]:
    return {"arguments": formula.arguments, **graph_to_json({"value": formula.expression})}


def formula_from_json(record: Mapping[str, Any]) -> Formula:
    found = Formula(graph_from_json(record)["value"], list(record["arguments"]))
    if not found.expression.leaves <= set(found.arguments):
        raise UsageError("an expression uses a name that is not among its arguments")
    return found


def to_json(model: Model) -> dict[str, Any]:
    return {
        "name": model.name,
        "signature": dataclasses.asdict(model.signature),
        "hidden": dict(model.hidden),
        **graph_to_json(model.step),
    }


def from_json(record: Mapping[str, Any]) -> Model:
    try:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in record["signature"].items()
        }
        fields["defaults"] = {k: exact_number(v) for k, v in fields["defaults"].items()}
        names = Signature(**fields)
        own = {k: v for k, v in names.ranges.items() if k in names.inputs}
        names = dataclasses.replace(names, ranges=checked_ranges(names, own))
        found = Model(str(record["name"]), names, graph_from_json(record), dict(record["hidden"]))
        given = {*names.drives, *names.parameters, *found.carried}
        if (
            any(output.leaves - given for output in found.step.values())
            or set(found.step) != {*names.traces, *names.optional, *found.carried}
            or not set(found.hidden.values()) <= set(names.states)
        ):
            raise UsageError("its graph and its names do not agree")
        return checked(found)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UsageError(f"the model is damaged: {error}") from None
