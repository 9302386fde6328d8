"""Operations in another order, other resets, and counts that are off by one."""

from __future__ import annotations

import dataclasses
from typing import Iterator

from snnref.diagnosis.integer.step import Edit, Step, quoted, summands
from snnref.tracing import graph
from snnref.tracing.graph import ONE, ZERO, Node, constant, leaf, node
from snnref.tracing.model import Model


def _resets(step: Step) -> list[str]:
    """The states that a spike changes, but for counters."""
    changed = (k for k in step.states if step.silent(k) is not step.model.step[k])
    return [name for name in changed if name not in step.counters]


def _showing(step: Step, name: str, value: Node) -> Model:
    """The state is right, and hidden behind an output that is not."""
    kept = f"the true {name}"
    inner = graph.replacing({leaf(name): leaf(kept)})
    shown = {**step.model.step, name: value, kept: step.model.step[name]}
    model = step.with_outputs({k: inner(output) for k, output in shown.items()})
    return dataclasses.replace(model, hidden={**model.hidden, kept: name})


def resets(step: Step) -> Iterator[Edit]:
    z = step.spikes
    for name in _resets(step):
        silent = step.silent(name)
        for words, fired in (
            (f"a spike resets {name} to zero", ZERO),
            (f"a spike resets {name} by subtracting {quoted(step.level)}", silent - z * step.level),
            (f"a spike does not reset {name}", silent),
            (f"a spike resets {name} to {quoted(step.level)}", step.level),
            (f"in place of its reset, {name} keeps its value of the step before", leaf(name)),
        ):
            yield words, step.with_outputs({name: node("where", z, fired, silent)})
        yield f"it gives {name} as it is before the reset, not after", _showing(step, name, silent)
        if name in step.seen:
            level = step.seen[name]
            other = node("where", z, constant(level), silent)
            yield f"a spike resets {name} to {level}", step.with_outputs({name: other})
            words = f"at a spike it gives {level} for {name}, but goes on from the right reset"
            yield words, _showing(step, name, other)
    for name in step.counters:
        words = f"a spike does not start {name}, so there is no refractory period"
        yield words, step.with_outputs({name: step.silent(name)})


def refractory(step: Step) -> Iterator[Edit]:
    """A counter that starts one off, or is read one off."""
    for name in step.counters:
        output, silent = step.model.step[name], step.silent(name)
        start = graph.replacing({step.spikes: ONE})(output)
        for more, words in ((1, "long"), (-1, "short")) if start is not silent else ():
            for moved in (start + constant(more), node("maximum", start + constant(more), ZERO)):
                found = step.with_outputs({name: node("where", step.spikes, moved, silent)})
                cause = f"{name} starts at {quoted(start + constant(more))}"
                if name in start.leaves:  # it still holds the branch that counts down
                    cause = f"a spike starts {name} one too {'high' if more > 0 else 'low'}"
                yield f"the refractory period is off by one, a step too {words}: {cause}", found
        for test in (n for n in step.nodes if n.op == "above" and n.leaves == {name}):
            for more in (1, -1):
                moved = node("above", test.args[0] + constant(more), detail=test.detail)
                cause = f"it tests {quoted(moved)}, not {quoted(test)}"
                words = f"the refractory period is off by one: {cause}"
                yield words, step.replaced(test, moved)


def orders(step: Step) -> Iterator[Edit]:
    drives, outputs = set(step.names.drives), step.model.step
    for whole, terms in step.sums():
        for name in (name for name in step.states if name in whole.leaves - step.counters):
            own = graph.total(term for term in terms if name in term.leaves)
            others = [term for term in terms if name not in term.leaves]
            inputs = [term for term in others if term.leaves & drives]
            for added in dict.fromkeys([graph.total(inputs), graph.total(others)]):
                if added is not ZERO:
                    rest = graph.total(term for term in others if term not in summands(added))
                    yield from _around_the_leak(step, name, whole, own, added, rest)
        for term in terms if whole in graph.ordered([step.potential]) else ():
            rest = graph.total(other for other in terms if other is not term)
            when = "the input" if term.leaves & drives else "the leak"
            words = (
                f"the order differs: it compares with the threshold before {when}, {quoted(term)}"
            )
            if term.args or term.leaves & drives:
                yield words, step.comparing(graph.replacing({whole: rest})(step.potential))
    for name in (name for name in step.states if name not in step.counters):
        words = f"the order differs: it compares {name} of the step before with the threshold"
        yield words, step.comparing(leaf(name))
        words = f"the order differs: it compares {name} with the threshold after its leak"
        yield words, step.comparing(step.silent(name))
        readers = {k: output for k, output in outputs.items() if k != name}
        for old, new, words in (
            (outputs[name], leaf(name), f"{name} takes effect with a delay of one step"),
            (leaf(name), outputs[name], f"{name} takes effect a step early"),
        ):
            swap = graph.replacing({old: new})
            found = step.with_outputs({k: swap(output) for k, output in readers.items()})
            yield f"the order differs: {words}", found


def _around_the_leak(
    step: Step, name: str, whole: Node, own: Node, added: Node, rest: Node
) -> Iterator[Edit]:
    state = leaf(name)
    if own is state:  # the model adds first, so a later operation is the leak
        words = f"the order differs: {name} leaks before {quoted(added)} is added, not after"
        later = graph.replacing({whole: state + rest})
        for value in dict.fromkeys((step.silent(name), step.model.step[name])):
            for found in _with_limits(step, later(value) + added):
                yield words, step.replaced(value, found)
        return
    words = f"the order differs: {quoted(added)} is added to {name} before the leak, not after"
    for first in _with_limits(step, state + added):
        yield words, step.replaced(whole, graph.replacing({state: first})(own) + rest)
    for first in _with_limits(step, state + added)[1:] if state in summands(own) else ():
        leak = graph.total(term for term in summands(own) if term is not state)
        words = f"the order differs: {quoted(state + added)} saturates before the leak is taken"
        yield words, step.replaced(whole, first + leak + rest)


def _with_limits(step: Step, value: Node) -> list[Node]:
    return [value, *(node("saturate", value, detail=bits) for bits in step.widths)]


def slips(step: Step) -> Iterator[Edit]:
    """A parameter, a constant, a comparison or a term that is a little different."""
    for each in step.nodes:
        if each.op == "where":
            for taken, other in (each.args[1:], each.args[:0:-1]):
                holds = "holds" if other is each.args[1] else "fails"
                words = f"it gives {quoted(taken)} even where {quoted(each.args[0])} {holds}"
                yield f"{words}, in place of {quoted(other)}", step.replaced(each, taken)
        elif each.op == "above":
            other = node("above", *each.args, detail="gt" if each.detail == "ge" else "ge")
            yield f"it tests {quoted(other)}, not {quoted(each)}", step.replaced(each, other)
        elif each.op == "count":
            for most in (1, each.args[3].detail - 1, each.args[3].detail + 1, 2**62):
                other = node("count", *each.args[:3], constant(most), detail=each.detail)
                cap = f"a cap of {int(most)}" if most < 2**62 else "no cap"
                yield f"it has {cap} on the spikes of a step", step.replaced(each, other)
    moving = (*step.names.drives, *step.names.states)
    for each in step.leaves() + [n for n in step.nodes if n.op == "constant" and n is not ZERO]:
        for more in (1, -1) if each.detail not in moving else ():
            other = each + constant(more) if each.leaves else constant(int(each.detail) + more)
            words = f"it uses {quoted(other)} in place of {quoted(each)}, which is off by one"
            yield words, step.replaced(each, other)
    for whole, terms in step.sums():
        for k, term in enumerate(terms):
            rest, what = (
                graph.total(terms[:k] + terms[k + 1 :]),
                quoted(-term if term.op == "neg" else term),
            )
            yield f"it leaves {what} out of {quoted(whole)}", step.replaced(whole, rest)
            yield f"{what} has the wrong sign in {quoted(whole)}", step.replaced(whole, rest - term)
