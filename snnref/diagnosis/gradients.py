"""Gradients that are a multiple or a transpose of the right ones, or have one changed path."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from snnref.diagnosis import fitting
from snnref.diagnosis.candidate import Candidate, Trace
from snnref.diagnosis.edits import Site, Spelling, edited, sites, uses, valued, with_step
from snnref.diagnosis.estimate import Estimate, alternatives, screened
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.terms import CLAMPS, SCREEN, UNKNOWN, Idea, best, passing, size_of
from snnref.diagnosis.words import listed, number
from snnref.tracing import graph
from snnref.tracing.graph import ONE, ZERO, Node, constant, leaf, node
from snnref.tracing.model import Model

Factor = Callable[[Trace], Any]


def multiples(inquiry: Inquiry) -> Iterator[Candidate]:
    if not inquiry.backward:
        return
    focus, seen, trace = inquiry.focus, inquiry.seen, inquiry.witness
    if inquiry.names.axes(focus) == "NN":
        yield Candidate(f"{focus} is transposed", change=lambda t: {**t, focus: t[focus].T})
    ratios, wrong = np.atleast_1d(trace[focus]) / seen.centre[focus], seen.wrong[focus].copy()
    if wrong.ndim == 3:  # the last wrong step follows from right ones
        wrong[: np.flatnonzero(wrong.any((1, 2)))[-1]] = False
    doubts = (4 * seen.radius[focus] / abs(seen.centre[focus]))[wrong]
    sure = np.isfinite(ratios[wrong] + doubts) & (ratios[wrong] != 0) & (doubts < 0.5)
    if not sure.any():
        return
    usual = float(ratios[wrong][sure][doubts[sure].argmin()])
    failing = [violation.output for violation in seen.violations]
    every = [name for name in inquiry.names.gradients if name in trace]
    for words, factor in _factors(inquiry, usual, float(doubts[sure].min())):
        off = abs(ratios / factor(trace) - 1)[wrong]
        if (off[sure] <= doubts[sure]).mean() >= 0.9:
            for group in dict.fromkeys(map(tuple, ([focus], failing, every))):
                subject = "every gradient" if len(group) == len(every) > 1 else listed(group)
                verb = "are" if " and " in subject else "is"
                change = functools.partial(_divided, group, factor)
                yield Candidate(f"{subject} {verb} {words}", change=change, unknowns=1)


def _factors(inquiry: Inquiry, usual: float, doubt: float) -> Iterator[tuple[str, Factor]]:
    names = inquiry.names
    for axis, name in enumerate(("steps", "samples", "neurons")):
        words = f"divided by the number of {name}, as a mean is"
        yield words, lambda trace, axis=axis: 1 / trace["x"].shape[axis]  # type: ignore[misc]
    near = (k for k in fitting.roundings(usual) if abs(k / usual - 1) <= doubt and k != 1)
    for k in itertools.islice(near, 3):
        words = "of the wrong sign" if k == -1 else f"{number(k)} times what is due"
        yield words, lambda _, k=k: k  # type: ignore[misc]
    given = [k for k in names.parameters if k in inquiry.witness and names.axes(k) == "N"]
    for top, bottom in itertools.permutations(
        ["", *given] if inquiry.witness[inquiry.focus].size > 1 else [], 2
    ):
        words = f"multiplied by {top} where {bottom} is due"
        words = (
            words
            if top and bottom
            else f"multiplied by {top}"
            if top
            else f"short of a factor {bottom}"
        )
        yield words, functools.partial(_quotient, top, bottom)


def _quotient(top: str, bottom: str, trace: Trace) -> Any:
    return np.asarray(trace.get(top, 1), np.float64) / np.asarray(trace.get(bottom, 1), np.float64)


def _divided(group: Sequence[str], factor: Factor, trace: Trace) -> Trace:
    """Where the factor is 0 or infinite, nothing can be undone, and the gradient is left out."""
    k, found = factor(trace), dict(trace)
    for name in set(group).intersection(trace):
        fits = np.ndim(k) <= trace[name].ndim and np.all(np.isfinite(k) & (k != 0))
        found[name] = trace[name].astype(np.float64) / k if fits else found[name]
        if not fits:
            del found[name]
    return found


def _carriers(current: Node) -> Sequence[Node]:
    """The operands that a gradient reaches."""
    if current.op in ("detach", "above", "not", "floor", "side"):
        return ()
    own = {"through": current.args[1:], "where": current.args[1:], "count": current.args[:1]}
    return own.get(current.op) or (current.args if current.op == "dot" else valued(current))


def _times(value: Node, factor: Node) -> Node:
    """The same value, whose gradient is multiplied by a factor."""
    return node("through", value, value * node("detach", factor))


class _Paths:
    """The paths by which gradients flow through a step."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, self.model, names = inquiry, inquiry.model, inquiry.names
        self.step, self.spell = self.model.step, Spelling(self.model, self.model.step)
        self.estimate = Estimate.of(inquiry, SCREEN)
        self.used = uses({k: self.step[k] for k in self.model.differentiable}, _carriers)
        values = uses({k: self.spell.plain(output) for k, output in self.step.items()}, valued)
        skipped = ("constant", "neg", "stored", "derived")
        self.pool = [n for n in values if n.op not in skipped and n.detail not in names.matrices]
        self.pool += [leaf(name) for name in self.model.carried if leaf(name) not in self.pool]
        if not names.binary:
            self.pool.append(node("above", self.spell.plain(self.step["spikes"]), detail="gt"))
        self.sites = [site for site in sites(self.used) if self._could_be(site)]

    def _could_be(self, site: Site) -> bool:
        """A path that leads to x would spoil grad_x, and any other would not."""
        inquiry, value = self.inquiry, site.value
        names, source = inquiry.names, inquiry.names.source(inquiry.focus)
        if (
            value.op in ("constant", "detach", "stored", "derived")
            or value.detail in names.matrices
        ):
            return False
        if inquiry.focus == "grad_x" or source in names.states:
            return not value.leaves <= set(names.parameters)
        quiet = "grad_x" in inquiry.witness and len(inquiry.witness["x"]) > 2
        return source in value.leaves and not (quiet and "x" in value.leaves)

    def path(self, site: Site) -> str:
        if all(isinstance(user, str) for user in site.users):
            return f"to {self.spell(site.value)} from d_{site.users[0]} or the next step"
        through = "" if site.everywhere and len(site.users) > 1 else " through "
        users = listed(dict.fromkeys(map(self._user, site.users))) if through else ""
        return f"to {self.spell(site.value)}{through}{users}"

    def _user(self, user: Node | str) -> str:
        return self.spell.user(user, self.used)

    def scaled(self, site: Site, factor: Node) -> Model:
        return with_step(self.model, site.filled(self.step, _times(site.value, factor)))

    def rerouted(self, site: Site, factor: Node) -> Model:
        """With a factor in place of the user's derivative."""
        user, value = site.users[0], site.value
        assert isinstance(user, Node)
        rest = site.filled({"": user}, node("detach", value))[""]
        return edited(
            self.model, {user: node("through", user, rest + value * node("detach", factor))}
        )

    def ideas(
        self,
        make: Callable[[Node], Model],
        options: Sequence[Node],
        words: Callable[[Node], str],
        oddness: float,
    ) -> Iterator[Idea]:
        self.inquiry.effort.spend(800, 0)
        for position, misfit in passing(self.estimate, make(alternatives(options))):
            option = options[position]
            odd = oddness + (
                2 + size_of(option) / 5 if option.op != "constant" else abs(option.detail) / 2
            )
            yield Idea(misfit, odd, lambda o=option: Candidate(words(o), make(o)))  # type: ignore[misc]

    def blocked(self) -> Iterator[Candidate]:
        """Gradients that flow where none should, or the wrong way through a matrix."""
        for current in self.used:
            if current.op == "detach":
                words = f"a gradient flows to {self.spell(current)} through "
                words += (
                    f"{listed(map(self._user, self.used[current]))}, where it is to be detached"
                )
                yield Candidate(words, edited(self.model, {current: current.args[0]}))
            if current.op == "where":
                condition, yes, no = current.args
                blend = node("through", current, current + condition * node("detach", yes - no))
                words = f"a gradient flows to the condition of {self.spell.opened(current)}"
                yield Candidate(words, edited(self.model, {current: blend}))
            if current.op == "dot":
                name = current.args[0].detail
                other = node(
                    "through", current, node("dot", *current.args, detail=not current.detail)
                )
                yield Candidate(
                    f"the backward pass multiplies by {name} the wrong way round: it is transposed",
                    edited(self.model, {current: other}),
                    change=functools.partial(_without, f"grad_{name}"),
                )

    def factors(self) -> Iterator[Idea]:
        steady = [n for n in self.pool if n.leaves <= set(self.inquiry.names.parameters)]
        options = [ZERO, -ONE, *self.pool, *(node("reciprocal", n) for n in steady)]
        options += [ONE - n for n in self.pool if graph.is_binary(n, frozenset({"spikes"}))]
        for site in self.sites:
            yield from self.ideas(
                functools.partial(self.scaled, site),
                options if len(site.users) == 1 or site.everywhere else options[:2],
                functools.partial(self._scaled_words, site),
                len(site.users) / 4 + size_of(site.value) / 50,
            )

    def _scaled_words(self, site: Site, factor: Node) -> str:
        if factor is ZERO:
            return f"no gradient flows {self.path(site)}"
        how = f"is multiplied by {self.spell(factor)}"
        how = f"lacks the factor {self.spell(factor.args[0])}" if factor.op == "reciprocal" else how
        return f"the gradient {self.path(site)} {'has the wrong sign' if factor is -ONE else how}"

    def derivatives(self) -> Iterator[Idea]:
        options = [ONE, *self.pool, *(-n for n in self.pool)]
        for site in self.sites:
            user = site.users[0]
            if len(site.users) == 1 and isinstance(user, Node) and user.op not in _PLAIN:
                make = functools.partial(self.rerouted, site)
                words = functools.partial(self._rerouted_words, site)
                yield from self.ideas(make, options, words, size_of(site.value) / 50)

    def _rerouted_words(self, site: Site, factor: Node) -> str:
        user = site.users[0]
        assert isinstance(user, Node)
        due = "its derivative"
        if user.op == "mul":
            due = self.spell(user.args[user.args[0] is site.value])
        if factor is ONE:
            return f"the gradient {self.path(site)} passes straight on, not multiplied by {due}"
        return f"the gradient {self.path(site)} is multiplied by {self.spell(factor)}, not by {due}"

    def with_argument(self, argument: Node) -> Model:
        """With the surrogate taken at another value than the margin."""
        firing = self.model.firing
        margin, slope, *counting = firing.args
        slope = graph.replacing({node("stored", margin): node("stored", argument)})(slope)
        other = node(firing.op, margin, slope, *counting, detail=firing.detail)
        return edited(self.model, {firing: other})

    def arguments(self) -> Iterator[Idea]:
        margin = self.spell.plain(self.model.firing.args[0])
        options = [n for n in self.pool if n is not margin]
        if margin.op == "add":
            options += [n + margin.args[1] for n in options if n is not margin.args[0]]

        def words(option: Node) -> str:
            return f"the surrogate is taken at {self.spell(option)}, not at {self.spell(margin)}"

        return self.ideas(self.with_argument, options, words, 0)

    def clamped(self) -> Iterator[Candidate]:
        """A parameter that only the backward pass clamps."""
        for site in self.sites:
            user = site.users[0]
            if len(site.users) == 1 and isinstance(user, Node) and user.op == "mul":
                factor = user.args[user.args[0] is site.value]
                if factor.detail in self.inquiry.names.parameters:
                    starts = fitting.clamp_starts(self.estimate.values([factor])[0])
                    for (words, clamp), start in zip(CLAMPS.items(), starts[:2]):
                        make = functools.partial(self._clamping, site, clamp, factor)
                        words = f"in the backward pass, {factor.detail} is clamped {words}"
                        yield from self.fitted(make, words, start)

    def _clamping(self, site: Site, clamp: Callable[..., Node], factor: Node, k: Node) -> Model:
        return self.rerouted(site, clamp(factor, k))

    def fitted(
        self, make: Callable[[Node], Model], words: str, start: float = 1
    ) -> Iterator[Candidate]:
        estimate, model = self.estimate, make(UNKNOWN)

        def residuals(k: float) -> np.ndarray:
            return estimate.residuals(model, {**estimate.trace, UNKNOWN.detail: np.array(k)})

        for k in fitting.one_number(estimate, residuals, start):
            if abs(k) > 1e-6 and abs(k - 1) > 4 * 2.0**-self.inquiry.numerics.format.precision:
                yield Candidate(words.format(number(k)), make(constant(k)), unknowns=1)


#: The operations whose derivative is no factor.
_PLAIN = ("add", "neg", "through", "stored", "derived", "dot")


def _without(name: str, trace: Trace) -> Trace:
    return {k: array for k, array in trace.items() if k != name}


def paths(inquiry: Inquiry) -> Iterator[Candidate]:
    if not inquiry.backward:
        return
    found = _Paths(inquiry)
    yield from screened(inquiry, found.blocked())
    yield from best([*found.factors(), *found.derivatives(), *found.arguments()])
    if inquiry.focus == "grad_x":
        margin = inquiry.model.firing.args[0]
        words = "the surrogate's argument is multiplied by {}"
        yield from found.fitted(lambda k: found.with_argument(k * margin), words)
    yield from found.clamped()
    for site in (site for site in found.sites if len(site.users) == 1):
        words = f"the gradient {found.path(site)} is multiplied by {{}}"
        yield from found.fitted(functools.partial(found.scaled, site), words)
