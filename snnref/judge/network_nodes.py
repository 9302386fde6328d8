"""A network as a graph, whose nodes are each judged on what the backend itself gave them.

A node's input is the sum of what its sources put out, and its gradient is the sum of what its
targets send back. Where the backend recorded a value, the bounds end in a comparison and start
afresh from the record. So no error travels, and a cycle needs only a recorded node on it.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Mapping

import numpy as np

from snnref.judge import network_bounds as bounds
from snnref.judge.arithmetic import Array, Ball, Rounded, Terms
from snnref.judge.exact import Exact
from snnref.judge.network_lists import judge_lists
from snnref.judge.network_sheet import Sheet
from snnref.judge.trace import judge_trace
from snnref.judge.verdict import Coverage, Judgement
from snnref.oracle import network_parts as oracle
from snnref.spec.network import MaxPool, Network, Spiking
from snnref.spec.sparse_lists import LIST_FIELDS, SpikeLists
from snnref.spec.training import Arrays

#: A node is asked for all steps at once, unless its target follows it through time.
EVERY = slice(None)


@dataclasses.dataclass
class Part:
    """One layer's share of the record. ``prefix`` goes before its names in a judgement."""

    prefix: str
    arrays: Arrays


class Graph:
    """Nodes in the order of the computation, and the sheet on which they are scored."""

    def __init__(self, storage: Rounded, sheet: Sheet) -> None:
        self.storage, self.sheet = storage, sheet
        self.nodes: list[Node] = []

    def add(self, node: Node, *sources: Node) -> Node:
        node.graph = self
        self.nodes.append(node)
        for source in sources:
            node.listen_to(source)
        return node

    def replay(self, backward: bool = True) -> None:
        """Causes are scored before their effects: forward through the nodes, and then back."""
        with np.errstate(all="ignore"):
            for node in self.nodes:
                node.judge_forward()
            for node in reversed(self.nodes) if backward else ():
                node.judge_backward()


class Node:
    """As it stands, it passes values on in both directions and has nothing to judge."""

    graph: Graph

    def __init__(self) -> None:
        self.sources: list[Node] = []
        self.targets: list[Node] = []

    def listen_to(self, source: Node) -> None:
        self.sources.append(source)
        source.targets.append(self)

    def heard(self, steps: slice = EVERY) -> Terms:
        return [term for source in self.sources for term in source.output(steps)]

    def incoming(self, steps: slice = EVERY) -> Ball:
        return self._sum(self.heard(steps))

    def arriving(self) -> Ball:
        return self._sum([term for target in self.targets for term in target.gradient()])

    def _sum(self, terms: Terms) -> Ball:
        return self.graph.storage.sum(terms, stored=False)

    def output(self, steps: slice) -> Terms:
        """Left as terms, since a backend may add them and other nodes' in any order."""
        return [self.incoming(steps)]

    def gradient(self) -> Terms:
        """What it sends back to each source."""
        return [self.arriving()]

    def judge_forward(self) -> None:
        pass

    def judge_backward(self) -> None:
        pass


class Input(Node):
    def __init__(self, x: Array) -> None:
        super().__init__()
        self.x = x

    def output(self, steps: slice) -> Terms:
        return [self.graph.storage.given(self.x[steps])]


class Cotangent(Node):
    """An end of the graph, at which the caller gave the gradient."""

    def __init__(self, d_y: Array) -> None:
        super().__init__()
        self.d_y = d_y

    def gradient(self) -> Terms:
        return [self.graph.storage.given(self.d_y)]


class Recorded(Node):
    """A place at which the backend recorded the ``value`` and, unless ``None``, its gradient.

    Args:
        shape: of one sample at one step, if the record has flattened it.
        wider: whether the backend may have passed on a wider copy of the gradient.
    """

    def __init__(
        self,
        part: Part,
        value: str,
        adjoint: str | None,
        shape: tuple[int, ...] = (-1,),
        wider: bool = False,
    ) -> None:
        super().__init__()
        self.part, self.value, self.adjoint = part, value, adjoint
        self.shape, self.wider = shape, wider

    def _read(self, name: str) -> Array:
        array = self.part.arrays[name]
        return array.reshape(*array.shape[:2], *self.shape)

    def _expect(self, name: str, allowed: Ball) -> None:
        array, graph = self.part.arrays[name], self.graph
        allowed = bounds.moved(allowed, lambda each: each.reshape(-1, *array.shape[1:]))
        graph.sheet.expect(self.part.prefix + name, array, allowed, graph.storage)

    def output(self, steps: slice) -> Terms:
        return [self.graph.storage.given(self._read(self.value)[steps])]

    def gradient(self) -> Terms:
        assert self.adjoint
        array, storage = self._read(self.adjoint), self.graph.storage
        return [storage.recorded(array.astype(np.float64)) if self.wider else storage.given(array)]

    def judge_forward(self) -> None:
        self._expect(self.value, self.incoming())

    def judge_backward(self) -> None:
        if self.adjoint:
            self._expect(self.adjoint, self.arriving())


class Neurons(Recorded):
    """A layer of neurons, recorded on both sides. The layer judge replays what lies between."""

    def __init__(
        self,
        part: Part,
        layer: Spiking,
        values: Mapping[str, Array],
        shape: tuple[int, ...] = (-1,),
        wider: bool = False,
    ) -> None:
        super().__init__(part, "spikes", "grad_x", shape, wider)
        self.neuron = layer.neuron
        self.given: dict[str, Any] = {**layer.constants, **values}
        self.traces: list[str] = list(layer.traces)
        self.gradients = ["grad_x", *(f"grad_{name}" for name in values)]

    def judge_forward(self) -> None:
        self._expect("x", self.incoming())
        self.found = self._replayed()
        self._adopt(self.traces)

    def judge_backward(self) -> None:
        self._expect("d_spikes", self.arriving())
        self._adopt(self.gradients)

    def _replayed(self) -> Judgement:
        """Whatever follows from an overflowed input is left out: its own bound judges that."""
        arrays, names = self.part.arrays, ["x", *self.traces]
        if not all(np.isfinite(array).all() for array in (arrays["x"], *self.given.values())):
            return Judgement(())
        if "d_spikes" in arrays and np.isfinite(arrays["d_spikes"]).all():
            names += ["d_spikes", *self.gradients]
        trace = {**self.given, **{name: arrays[name] for name in names}}
        return judge_trace(self.neuron, trace, self.graph.storage.numerics)

    def _adopt(self, names: list[str]) -> None:
        for name in names:
            self.graph.sheet.unjudged(self.part.prefix + name, self.part.arrays[name].size)
        self.graph.sheet.adopt(self.part.prefix, self.found, names)


class Synapses(Node):
    """A linear map, and perhaps a bias.

    Args:
        values: the weights under the name ``kind``, and any ``bias``.
        sums: the arithmetic of their gradients.
    """

    def __init__(
        self, part: Part, linear: Any, values: Arrays, sums: Rounded, kind: str = "weight"
    ) -> None:
        super().__init__()
        self.part, self.linear, self.sums, self.kind = part, linear, sums, kind
        self.weight, self.bias = values[kind], values.get("bias")

    def output(self, steps: slice) -> Terms:
        storage, x, (weight, *bias) = self.graph.storage, self.incoming(steps), self._given
        if isinstance(storage, Exact):
            return [*storage.products(self.linear.apply, x, weight), *bias]
        return [bounds.products(storage, self.linear.apply, x, weight), *bias]

    @functools.cached_property
    def _given(self) -> Terms:
        bias = [] if self.bias is None else [self.linear.spread(self.bias)]
        return [self.graph.storage.given(array) for array in (self.weight, *bias)]

    def gradient(self) -> Terms:
        storage, weight = self.graph.storage, self._given[0]
        return [bounds.products(storage, self.linear.grad_x, self.arriving(), weight)]

    def judge_backward(self) -> None:
        d_y = self.arriving()
        found = bounds.products(self.sums, self.linear.grad_weight, d_y, self.incoming())
        self._expect(f"grad_{self.kind}", found)
        if self.bias is not None:
            self._expect("grad_bias", bounds.summed(self.sums, self.linear.grad_bias, d_y))

    def _expect(self, name: str, allowed: Ball) -> None:
        self.graph.sheet.expect(self.part.prefix + name, self.part.arrays[name], allowed, self.sums)


class Pool(Node):
    def __init__(self, layer: MaxPool) -> None:
        super().__init__()
        self.layer = layer

    def output(self, steps: slice) -> Terms:
        return [bounds.pooled(self.layer, self.incoming(steps))]

    def gradient(self) -> Terms:
        return [bounds.unpooled(self.layer, self.incoming(), self.arriving())]


class Hold(Node):
    """Shows one step's value at every step, so that its gradient is a sum over the steps."""

    def gradient(self) -> Terms:
        return [
            bounds.summed(self.graph.storage, lambda a: a.sum(0, keepdims=True), self.arriving())
        ]


class Delay(Node):
    """Passes on the value of the step before."""

    def output(self, steps: slice) -> Terms:
        return [bounds.moved(self.incoming(), lambda array: oracle.delayed(array, 1)[steps])]

    def gradient(self) -> Terms:
        return [bounds.moved(self.arriving(), lambda array: oracle.delayed(array, -1))]


class Lists(Node):
    """Passes on the spikes that the backend kept, and a gradient for the neurons that it listed."""

    def __init__(self, part: Part, lists: SpikeLists, level: float, survivors: str) -> None:
        super().__init__()
        self.part, self.lists, self.level, self.survivors = part, lists, level, survivors

    def output(self, steps: slice) -> Terms:
        return [Ball(self.lists.spikes()[steps].astype(np.float64))]

    def gradient(self) -> Terms:
        listed = self.lists.listed()
        return [bounds.moved(self.arriving(), lambda a: np.where(listed, a, np.zeros_like(a)))]

    def judge_forward(self) -> None:
        fired, v = self.part.arrays["spikes"] > 0, self.part.arrays["v"]
        wrong = tuple(judge_lists(self.lists, fired, v, self.level, self.survivors))
        found = Judgement(wrong, {"indices": Coverage(elements=fired.size, exact=fired.size)})
        self.graph.sheet.adopt(self.part.prefix, found, LIST_FIELDS)


class Loss(Node):
    """The end of a training step's graph. ``reported`` holds its ``counts`` and its ``loss``."""

    def __init__(
        self, network: Network, labels: Array, scale: float, reported: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.network, self.labels, self.scale, self.reported = network, labels, scale, reported

    def judge_forward(self) -> None:
        spikes, numerics = self.incoming().c, self.graph.storage.numerics
        counts = Ball(oracle.class_spikes(self.network, spikes).sum(0))
        loss, self.d_spikes = bounds.loss(self.network, numerics, spikes, self.labels, self.scale)
        master = bounds.master_arithmetic(numerics)
        for name, allowed in (("counts", counts), ("loss", loss)):
            self.graph.sheet.expect(name, self.reported[name], allowed, master)

    def gradient(self) -> Terms:
        return [self.d_spikes]
