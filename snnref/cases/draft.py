"""A case under construction, from its row of classes."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Mapping

import numpy as np

from snnref.cases import space
from snnref.cases.case import Array, Case, Setup
from snnref.cases.sizes import Shape
from snnref.cases.values import EQUAL, Values
from snnref.oracle.model import MARGIN, Cells
from snnref.tracing import graph
from snnref.tracing.eager import Function
from snnref.tracing.model import Model

#: The constant inputs that are tried on each neuron, and for how many steps.
_TRIALS = np.array([0, *(sign * 4.0**k for k in range(-7, 9) for sign in (1, -1))])[:, None]
_REFINED, _TRIAL_STEPS = np.array([0, 0.35, 0.5, 0.7, 1])[:, None], 7
#: The classes of a parameter that fill only some of the layer, so that the rest stays lively.
_PARTLY = ("just under 1", "tiny", "subnormal", "huge", "negative")
#: In a run of more steps than this, one sample's cotangents are mostly zero.
_LONG = 600


class Draft:
    """``wanted`` holds fp64 values for every input; the setup decides which of them are used."""

    def __init__(self, setup: Setup, row: Mapping[str, str], shape: Shape, seed: Any) -> None:
        self.setup, self.names, self.row, self.shape = setup, setup.names, row, shape
        self.rng = np.random.default_rng(seed)
        self.values = {k: Values(setup, k) for k in self.names.inputs if setup.varies(k)}
        self.free = [name for name in self.names.parameters if name in self.values]
        self.cotangents = [name for name in self.names.cotangents if name in self.values]
        #: The starts that cannot be zero. They have plain values, until a case wants others.
        self.raised = [k for k in self.names.starts if k in self.values and self.values[k].least]
        self.wanted: dict[str, Any] = {
            name: self.values[name].dyadic(shape[1:], self.rng, varied=False)
            for name in self.raised
        }
        self.bias_test = False

    def shape_of(self, name: str) -> Shape:
        return () if name in self.setup.scalars else self.names.shape_of(name, self.shape)

    def given(self) -> dict[str, Array]:
        """The parameters and the start as the backend will see them, after pins and rounding."""
        steady = {k: v for k, v in self.wanted.items() if self.names.axes(k) != "TBN"}
        named = frozenset(k for k in self.setup.named if self.names.axes(k) != "TBN")
        return dataclasses.replace(self.setup, named=named).complete(steady, self.shape)

    def cells(self) -> Cells:
        return Cells(self.setup.model, self.given(), self.shape[1:])

    def noise(self, shape: Shape | None = None) -> Array:
        return self.rng.standard_normal(shape or self.shape, np.float32)

    def some(self, shape: Shape) -> Array:
        """About half of the elements, and at least one."""
        chosen = np.array(self.rng.random(shape) < 0.5)
        chosen.flat[self.rng.integers(chosen.size)] = True
        return chosen

    def fill(self) -> None:
        """Give every input values of its class."""
        for name in self.free:
            kind, shape = self.row.get(space.parameter(name), "ordinary"), self.shape_of(name)
            values = self.values[name].draw(kind, shape, self.rng)
            if kind in _PARTLY:
                ordinary = self.values[name].draw("ordinary", shape, self.rng)
                values = np.where(self.some(shape), values, ordinary)
            self.wanted[name] = values
        self.calibrate()
        for _ in range(4 if self.shape[0] > _LONG else 0):
            if not self.tame():
                break
        for name in set(self.free).intersection(self.names.feedback):
            if self.row.get(space.parameter(name), "ordinary") in ("ordinary", *EQUAL):
                self.weaken(name)
        self.fill_sequences()
        if self.row.get(space.START) == "running":
            self.run_in()

    def calibrate(self) -> None:
        """Find, for each neuron, the smallest constant input that changes how often it fires."""
        x, given, size = self.values["x"], self.given(), self.shape[2]
        self.unit, self.excites = np.full(size, x.clip(1.0)), np.ones(size)
        for factors in (_TRIALS, _REFINED):
            trials = x.clip(factors * (self.unit if factors is _REFINED else np.ones(size)))
            cells = Cells(_unconnected(self.setup.model), given, trials.shape)
            state, counts = dict.fromkeys(self.setup.model.carried, cells.zero), cells.zero
            for _ in range(_TRIAL_STEPS):
                state = cells.step(state, {**dict.fromkeys(self.names.drives, 0.0), "x": trials})
                counts = counts + state["spikes"]
            change = np.nan_to_num(counts - counts[0])
            first = (change != 0).argmax(0), np.arange(size)
            self.unit = np.where(change[first] != 0, trials[first], self.unit)
            self.excites = np.where(change[first] * self.unit < 0, -1.0, 1.0)

    def tame(self) -> bool:
        """Draw again for the neurons that run away, since a long run of them shows nothing."""
        lanes, rest = (1, self.shape[2]), dict.fromkeys(self.names.drives, 0.0)
        cells = Cells(_unconnected(self.setup.model), self.given(), lanes)
        state = dict.fromkeys(self.setup.model.carried, cells.zero)
        for x in self.unit * (1.3 + 2.5 * self.noise((_LONG // 2, *lanes))):
            state = cells.step(state, {**rest, "x": x})
        limit = 4096 * np.maximum(abs(self.unit), 1)
        wild = ~np.all([abs(state[name][0]) < limit for name in self.setup.model.carried], 0)
        for name in self.free if wild.any() else ():
            shape = self.shape_of(name)
            if name not in self.names.matrices and (shape or wild.mean() > 0.5):
                again = self.values[name].draw("ordinary", shape, self.rng)
                self.wanted[name] = np.where(wild, again, self.wanted[name]) if shape else again
        self.calibrate()
        return bool(wild.any())

    def weaken(self, name: str) -> None:
        """Scale weights down until gradients do not explode over this many steps."""
        steps, _, size = self.shape
        scale = np.minimum(abs(self.unit), 1) * min(min(0.1, 20 / steps) + 40 / steps**1.5, 4)
        weights = self.wanted[name] / max(np.max(abs(self.wanted[name])), 1e-30)
        if name in self.names.matrices:
            equal = self.row.get(space.parameter(name)) in EQUAL
            scale = np.median(scale) / (size if equal else np.sqrt(size))
        elif np.ptp(weights) == 0:
            scale = np.median(scale)
        self.wanted[name] = self.values[name].clip(weights * scale)

    def fill_sequences(self) -> None:
        for name in self.names.drives:
            self.wanted[name] = self.drive(name, self.shape)
        kind = self.row.get(space.COTANGENTS, "ordinary")
        only = self.rng.integers(len(self.cotangents) or 1)
        for position, name in enumerate(self.cotangents):
            # Some neurons' gradients keep one sign, so that their sums over time do not cancel.
            values = self.noise() + 2.0 * (self.rng.random(self.shape[2]) < 0.3)
            if kind == "last step":
                values[:-1] = 0
            long = self.shape[0] > {"ordinary": _LONG, "ends": 4 * _LONG}.get(kind, np.inf)
            if long and self.shape[1] > 1:
                # Between rare losses a hidden gradient dies away, and so does its bound.
                turn = np.arange(self.shape[2]) % len(self.cotangents) == position
                values[:, -1] *= np.outer(np.arange(self.shape[0]) % 257 == 64, turn)
            if kind == "ends":  # in some neurons, a sum is mostly its last sample, or step
                values[:, :-1, 1::4] /= 256
                values[1:-1, :, 2::4] /= 256
            if kind == "one only" and position != only:
                values[:] = 0
            if kind == "spikes only" and name != "d_spikes":
                values[:] = 0
            self.wanted[name] = self._of_class(name, kind, values)
        if self.row.get(space.MEMORY) == "broadcast":  # a stride of zero needs equal values
            for name in (*self.names.drives, *self.cotangents):
                axes = self.rng.random(3) < 0.6 if name in self.cotangents else np.zeros(3, bool)
                axes[self.rng.integers(2)] = True
                self.wanted[name] = self.wanted[name][tuple(slice(1 if a else None) for a in axes)]

    def drive(self, name: str, shape: Shape) -> Array:
        kind, size = self.row.get(space.DRIVE, "ordinary"), abs(self.unit)
        values = 1.3 * self.unit + 2.5 * size * self.noise(shape)
        steps = shape[0]
        start = self.rng.integers(2) * (steps // 3)
        stretch = slice(start, start + (steps + 1) // 2)  # the rest is ordinary
        if kind == "bursts":  # so that a reset leaves the neuron still firing
            kicks = self.rng.random(shape) < 0.15
            kicks[0] = True
            values = kicks * self.excites * size * self.rng.uniform(6, 40, shape)
        elif kind == "negative":  # where a surrogate's exponential can overflow
            depth = np.exp2(self.rng.uniform(-1, 8, shape[1:]))
            values = np.where(self.some(shape[1:]), -abs(values) * depth, values)
        elif kind == "far below":
            values = -self.excites * size * np.exp2(self.rng.uniform(3, 7, shape))
        elif kind == "silent":
            values[stretch] = 0
        elif kind == "saturated":
            values[stretch] = self.excites * size * (24 + abs(self.noise(shape)[stretch]))
        elif kind == "impulse":
            values[1:] *= ~self.some(shape[1:])
        elif kind == "nothing":
            values[:] = 0
        return self._of_class(name, kind, values)

    def _of_class(self, name: str, kind: str, ordinary: Array) -> Array:
        """The classes that drives and cotangents share. Most leave some lanes ordinary."""
        own, shape, rng = self.values[name], ordinary.shape, self.rng
        if kind == "equal":
            return own.clip(np.full(shape, np.median(abs(ordinary[0]))))
        if kind == "0 and 1":
            simple = [0, 0, 0, -0.0, 1, 1, -1, 1 - 2.0**-own.format.precision, 0.5, 2]
            return own.clip(rng.choice(simple if rng.random() < 0.5 else [0, 0, 1], shape))
        if kind not in ("tiny", "subnormal", "huge"):
            return own.clip(ordinary)
        special = own.draw(kind, shape[1:], rng) * self.noise(shape)
        if kind == "huge":  # every scale up to the top; the top once; and enough to overflow
            anywhere = np.exp2(
                rng.uniform(min(4, np.log2(own.top or 1)), np.log2(own.top or 1), shape[1:])
            )
            top = own.draw("huge", shape[1:], rng)
            once = np.where(np.arange(shape[0])[:, None, None] % 9 == 0, top, ordinary)
            choice = rng.integers(4, size=shape[1:])
            special = np.where(
                choice > 1, anywhere * self.noise(shape), np.where(choice, once, 0.7 * top)
            )
        lanes = np.ones(shape[1:], bool) if rng.random() < 0.25 else self.some(shape[1:])
        return own.clip(np.where(lanes, special, ordinary))

    def run_in(self, drives: Mapping[str, Array] | None = None) -> None:
        """Start from a state that the neuron has reached, or from one in the start's range."""
        setup, cells, lanes = self.setup, self.cells(), self.shape[1:]
        drives = drives or {name: self.drive(name, (3, *lanes)) for name in self.names.drives}
        state = start = cells.start()
        for t in range(len(drives["x"])):
            state = cells.step(state, {name: values[t] for name, values in drives.items()})
            usable = setup.varies("spikes0") | (state["spikes"] == 0)
            for name in self.names.states:
                usable = usable & (abs(state[name]) <= setup.numerics.format.largest)
            start = {name: np.where(usable, state[name], start[name]) for name in start}
        self.start_from({name: start[name] for name in self.names.states})

    def start_from(self, state: dict[str, Array]) -> None:
        setup, lanes = self.setup, self.shape[1:]
        for name in [name for name in state if setup.varies(f"{name}0") and name != "spikes"]:
            own, values = self.values[f"{name}0"], state[name]
            if setup.has_range(f"{name}0"):
                inside = (values == own.clip(values)) & (self.rng.random(lanes) < 0.5)
                values = np.where(inside, values, own.draw("mixed", lanes, self.rng))
                state["spikes"] = np.where(inside, state.get("spikes", 0), 0)
            self.wanted[f"{name}0"] = values
        self.wanted["spikes0"] = state.get("spikes", 0)
        self.settle_spikes()

    def settle_spikes(self) -> None:
        """A kernel may derive the last spike from the state, so the two must agree."""
        setup, fires = self.setup, spikes_of_state(self.setup.model)
        if fires:
            cells = self.cells()
            spikes = Function({"": fires})({**cells.parameters, **cells.start()})[""]
            self.wanted["spikes0"] = spikes
            for name in (
                () if setup.varies("spikes0") else set(self.names.starts) & set(self.wanted)
            ):
                rest = self.values[name].clip(0.0) if name in self.values else 0
                self.wanted[name] = np.where(spikes, rest, self.wanted[name])

    def case(self, name: str) -> Case:
        if self.raised:
            self.settle_spikes()
        for own in (*self.names.drives, *self.cotangents):
            self.wanted[own] = self.values[own].clip(self.wanted.get(own, 0.0))
        found = assembled(self.setup, name, self.row, self.wanted, self.shape, self.rng)
        return dataclasses.replace(found, bias_test=self.bias_test)

    def margins(self, cells: Cells, state: Mapping[str, Array], x: Any, lag: int) -> Array:
        """The margin ``lag`` steps after this input, if no other follows."""
        silence = dict.fromkeys(self.names.drives, 0.0)
        for t in range(lag + 1):
            state = cells.step(dict(state), {**silence, "x": 0.0 if t else x})
        return state[MARGIN]


def assembled(
    setup: Setup,
    name: str,
    row: Mapping[str, str],
    wanted: Mapping[str, Any],
    shape: Shape,
    rng: np.random.Generator,
) -> Case:
    """The case with these inputs, which is called as its row says."""
    calls, multiple = row.get(space.CALLS), setup.accepts.multiples[0]
    chunks: tuple[int, ...] = ()
    if calls == "chunks" and shape[0] > multiple:
        edges = rng.integers(1, shape[0] // multiple) + np.arange(2)
        chunks = tuple(np.diff(np.unique([0, *(edges * multiple), shape[0]])).tolist())
    memory = row.get(space.MEMORY, "contiguous")
    return Case(name, setup.complete(wanted, shape), chunks, False, memory, calls == "again", row)


@functools.lru_cache(maxsize=256)
def _unconnected(model: Model) -> Model:
    """Without its feedback, each neuron can be tried alone."""
    names = model.signature
    cut = graph.replacing({graph.leaf(name): graph.ZERO for name in names.feedback})
    return dataclasses.replace(model, step={k: cut(v) for k, v in model.step.items()})


@functools.lru_cache(maxsize=256)
def spikes_of_state(model: Model) -> graph.Node | None:
    """A step's spikes as a function of the state that it leaves, if that is all they depend on."""
    names, plain = model.signature, graph.values_only({})
    own = {plain(model.step[k]): graph.leaf(f"new {k}") for k in names.states if k != "spikes"}
    spikes = graph.replacing(own)(plain(model.step["spikes"]))
    if not spikes.leaves <= {*names.parameters, *(node.detail for node in own.values())}:
        return None
    back = {node: graph.leaf(node.detail[len("new ") :]) for node in own.values()}
    return graph.replacing(back)(spikes)
