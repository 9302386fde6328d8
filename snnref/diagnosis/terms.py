"""One changed term of the step, or a clamp on one."""

from __future__ import annotations

import contextlib
import functools
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from snnref.diagnosis import fitting
from snnref.diagnosis.candidate import Candidate
from snnref.diagnosis.edits import Site, Spelling, sites, uses, valued, with_step
from snnref.diagnosis.estimate import Estimate, alternatives
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.words import listed, number
from snnref.spec import UsageError
from snnref.tracing import graph
from snnref.tracing.graph import ONE, ZERO, Node, constant, leaf, node
from snnref.tracing.model import Model
from snnref.tracing.trace import checked

#: The values of x in the corner on which thousands of edits are screened.
SCREEN = 64
UNKNOWN = leaf("the unknown")
_WRAPPERS = ("stored", "derived")


class Idea(NamedTuple):
    """An edit that passed the screen. Among those that fit equally, the plainest is said."""

    misfit: float
    oddness: float
    candidate: Callable[[], Candidate]


def best(ideas: Iterable[Idea], most: int = 8) -> Iterator[Candidate]:
    found = list(ideas)
    least = min((idea.misfit for idea in found), default=0)
    found.sort(key=lambda idea: (max(idea.misfit, 1.3 * least + 0.05), idea.oddness))
    for idea in found[:most]:
        with contextlib.suppress(UsageError):
            yield idea.candidate()


def passing(estimate: Estimate, model: Model) -> Iterator[tuple[int, float]]:
    """The positions of a model's alternatives that are promising, each with its misfit."""
    residuals = estimate.residuals(model)
    misfits = estimate.losses(residuals)[1]
    for position in np.flatnonzero(estimate.promising(residuals)):
        yield int(position), float(misfits[position])


def size_of(value: Node) -> int:
    return len(uses({"": value}, valued))


class _Step:
    """The step's values, without the parameters that the backend has no say in."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, model, names = inquiry, inquiry.model, inquiry.names
        absent = [k for k in names.defaults if k not in (*inquiry.witness, *names.matrices)]
        plain = graph.values_only(
            {k: names.neutral(k) for k in absent if names.neutral(k) in (0, 1)}
        )
        self.step = {name: plain(output) for name, output in model.step.items()}
        self.used, self.spell = uses(self.step, valued), Spelling(model, self.step)
        hidden = [self.step[name] for name in model.carried if name not in inquiry.witness]
        roots = dict(enumerate([self.step.get(inquiry.focus, ZERO), *hidden]))

        def operands(current: Node) -> Sequence[Node]:  # a state is predicted from recorded spikes
            cut = current is self.step["spikes"] and inquiry.focus != "spikes"
            return () if cut else valued(current)

        near = uses(roots, operands)  # type: ignore[arg-type]
        self.sites = [
            site
            for site in sites(self.used)
            if site.value in near
            and site.value.op not in _WRAPPERS
            and (site.everywhere or any(u in near or u == inquiry.focus for u in site.users))
        ]
        self.below = {n: set(uses({"": n}, valued)) for n in self.used}
        self.estimate = Estimate.of(inquiry, SCREEN)

    def model(self, site: Site, other: Node) -> Model:
        return with_step(self.inquiry.model, site.filled(self.step, other))

    def pool(self, site: Site) -> list[Node]:
        """The values that are known before the site's is used."""
        states = map(leaf, self.inquiry.model.carried)
        known = [n for n in self.used if self.below[n].isdisjoint(site.users)]
        return [
            n
            for n in dict.fromkeys([*known, *states])
            if n is not site.value and n.op not in ("constant", "neg", *_WRAPPERS)
        ]

    def search(self, others: Callable[[Site], list[Node]]) -> Iterator[Candidate]:
        ideas = []
        for site in self.sites:
            options = [n for n in dict.fromkeys(others(site)) if n is not site.value]
            model = self.model(site, alternatives(options))
            self.inquiry.effort.spend(5 * len(options) + 200, 0)
            if not any(
                n.op in ("spike", "count") for n in uses({"": model.step["spikes"]}, valued)
            ):
                continue
            for position, misfit in passing(self.estimate, model):
                other = options[position]
                oddness = (other not in (ZERO, ONE)) * (3 + size_of(other) / 10) + len(
                    site.users
                ) / 2
                oddness += size_of(site.value) / 20
                ideas.append(Idea(misfit, oddness, functools.partial(self.candidate, site, other)))
        return best(ideas)

    def candidate(self, site: Site, other: Node, words: str = "") -> Candidate:
        model = checked(self.model(site, other))
        return Candidate(words or self._words(site, other), model, unknowns=int(bool(words)))

    def _words(self, site: Site, other: Node) -> str:
        spell, value, user = self.spell, site.value, site.users[0]
        alone = user.op if len(site.users) == 1 and isinstance(user, Node) else ""
        name = self.inquiry.focus
        if other is ZERO and alone == "add":
            return f"{name} lacks the term {spell(value)}"
        if other is ONE and alone == "mul":
            return f"{name} lacks the factor {spell(value)} in {spell.opened(user)}"
        old = (
            spell.opened(value) if value in self.spell.outputs and site.everywhere else spell(value)
        )
        return f"it uses {spell(other)} where {old} is due{self.within(site)}"

    def within(self, site: Site) -> str:
        if site.everywhere and (len(site.users) > 1 or size_of(site.value) > 2):
            return ""
        return f", in {listed(self.spell.user(user, self.used) for user in site.users)}"

    def fitted(
        self, site: Site, form: Callable[[Node], Node], start: float
    ) -> Iterator[tuple[float, str]]:
        """Values for the unknown in ``form``, each with its text."""
        estimate, model = Estimate.of(self.inquiry), self.model(site, form(UNKNOWN))

        def residuals(k: float) -> np.ndarray:
            return estimate.residuals(model, {**estimate.trace, UNKNOWN.detail: np.array(k)})

        for k in fitting.one_number(estimate, residuals, start):
            yield k, fitting.bracketed(number(k), estimate, residuals, k)

    def is_real(self, site: Site) -> bool:
        whole = frozenset({"spikes", *self.inquiry.names.whole})
        value = site.value
        return value.op != "neg" and value not in graph.whole_nodes([value], whole)


def _step(inquiry: Inquiry) -> _Step | None:
    if inquiry.backward or inquiry.numerics.integer:
        return None
    if _Step not in inquiry.shared:
        inquiry.shared[_Step] = _Step(inquiry)
    return inquiry.shared[_Step]


def _at_most(value: Node, k: Node) -> Node:
    return -node("maximum", -value, -k)


CLAMPS: dict[str, Callable[[Node, Node], Node]] = {
    "below at {0}": lambda value, k: node("maximum", value, k),
    "above at {0}": _at_most,
    "to [-{0}, {0}]": lambda value, k: _at_most(node("maximum", value, -k), k),
}


def clamps(inquiry: Inquiry) -> Iterator[Candidate]:
    step = _step(inquiry)
    if step is None:
        return
    found = [site for site in step.sites if site.everywhere and step.is_real(site)]
    found = [
        site for site in found if site.value.args or site.value.detail in inquiry.model.carried
    ]
    found.sort(key=lambda site: site.value not in step.spell.outputs)
    for site, values in zip(found, Estimate.of(inquiry).values(site.value for site in found)):
        for (words, clamp), start in zip(CLAMPS.items(), fitting.clamp_starts(values)):
            form = functools.partial(clamp, site.value)
            for k in (k for k, _ in step.fitted(site, form, start) if k > 0 or "[" not in words):
                free = {"below": values > k, "above": values < k, "to": abs(values) < k}
                if not free[words.split()[0]].any():
                    continue  # what replaces every value is no clamp
                text = f"{step.spell(site.value)} is clamped {words.format(number(k))}"
                with contextlib.suppress(UsageError):
                    yield step.candidate(site, form(constant(k)), text)


def plain_terms(inquiry: Inquiry) -> Iterator[Candidate]:
    """A term or a factor that is dropped, negated, off by one, or taken for another value."""
    step = _step(inquiry)

    def others(site: Site) -> list[Node]:
        assert step
        value = site.value
        found = [ZERO, ONE, -value, value + ONE, value - ONE, *step.pool(site)]
        if value.op == "above":
            found.append(node("above", *value.args, detail="gt" if value.detail == "ge" else "ge"))
        return [*found, node("maximum", value, ZERO), node("abs", value), ONE - value]

    return step.search(others) if step else iter(())


def scaled_terms(inquiry: Inquiry) -> Iterator[Candidate]:
    step, unit = _step(inquiry), 2.0**-inquiry.numerics.format.precision
    for site in step.sites if step else ():
        assert step
        if step.is_real(site) and len(site.users) == 1:
            for k, text in step.fitted(site, site.value.__mul__, 1):
                if abs(k) > 1e-6 and abs(k - 1) > 4 * unit:
                    words = f"{step.spell(site.value)} is multiplied by {text}{step.within(site)}"
                    with contextlib.suppress(UsageError):
                        yield step.candidate(site, site.value * constant(k), words)


def extra_terms(inquiry: Inquiry) -> Iterator[Candidate]:
    """A value that is multiplied by another, or has another added."""
    step = _step(inquiry)

    def others(site: Site) -> list[Node]:
        assert step
        value, found = site.value, []
        for other in step.pool(site):
            found += [value * other, value + other, value - other, value * (ONE - other)]
            found += [value * node("reciprocal", other), ONE - other, node("exp", -other)]
        return [*found, node("above", value, detail="gt")]

    return step.search(others) if step else iter(())
