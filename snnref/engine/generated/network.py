"""A layer of any model inside a network's plan."""

from __future__ import annotations

import functools

import numpy as np

from snnref.engine.generated.loop import Loop
from snnref.engine.generated.plan import Kernels, Request, Sweeps
from snnref.engine.jit.program import Matrix
from snnref.engine.kernels.copies import add_rows, clear
from snnref.engine.kernels.events import Panels
from snnref.engine.network.context import Block, Flow
from snnref.engine.network.layers import Result, Step
from snnref.models import model_of
from snnref.spec.network import Network, Spiking
from snnref.tracing.graph import ZERO, Node, leaf, node
from snnref.tracing.printing import provenance
from snnref.tracing.printing.schedule import role_and_name

_REAL = "mask real"  # 1 for a neuron, and 0 for padding


def provenance_of(network: Network) -> str:
    """What a report adds to the place where a network ran."""
    return max(provenance(k.neuron) for k in network.layers if isinstance(k, Spiking))


class _Kernels(Kernels):
    """A model may fire with no input, so nothing that it works out for padding leaves the layer."""

    def __init__(self, request: Request, recording: bool) -> None:
        traces = request.model.signature.traces
        self._unwanted = set() if recording else {f"output {k}" for k in traces if k != "spikes"}
        super().__init__(request, staged=True, far=False)

    def _loop(self, writes: dict[str, Node]) -> Loop:
        kept = {place: value for place, value in writes.items() if place not in self._unwanted}
        for place, value in kept.items():
            if role_and_name(place)[0] in ("output", "vector", "sum"):
                kept[place] = node("where", leaf(_REAL), value, ZERO)
        return super()._loop(kept)


_kernels = functools.lru_cache(maxsize=256)(_Kernels)


class ModelStep(Step):
    def prepare(self) -> None:
        context, layer, layout = self.context, self.layer, self.after
        model, learnt = model_of(layer.neuron), layer.learnt
        unseeded = frozenset(model.signature.cotangents) - {"d_spikes"}
        gradients = ("x", *learnt) if context.training else ()
        request = Request(model, unseeded, 1 not in learnt.values(), gradients, context.half)
        self.kernels = _kernels(request, context.recording)
        self.tables: list[np.ndarray] = []
        self.rows: dict[str, Matrix] = {}
        self._add_row(_REAL)[layout.places] = 1
        for name, value in layer.constants.items():
            self._add_row(f"parameter {name}")[:] = np.float16(value) if context.half else value
        for name in (name for name, axes in learnt.items() if axes == 1):
            self._add_row(f"parameter {name}")
            self.own[name].copy_to(self.rows[f"parameter {name}"])
        self.transposed = {
            name: self.own[name].transposed(layout.width) for name in model.signature.matrices
        }

    def _add_row(self, place: str) -> np.ndarray:
        row = self.context.array(self.after.width)
        self.rows[place] = Matrix.of(row)
        return row

    def forward(self, block: Block, x: Flow) -> Result:
        steps, layout, sweeps = self.context.network.steps, self.after, _Sweeps(self, block)
        shown = self.layer.traces if self.context.recording else ("spikes",)
        traces = {name: block.flow(steps, layout) for name in shown}
        sweeps.connect("input x", x)
        for name, flow in traces.items():
            sweeps.connect(f"output {name}", flow)
        block.calls += sweeps.forward()
        for name in shown[1:]:
            block.record(self.index, f"state {name}", traces[name], layout)

        def backward(d: Flow) -> Flow:
            grad_x = block.flow(steps, layout)  # not over x, which a derivative may read
            sweeps.connect("input d_spikes", d)
            sweeps.connect("output grad_x", grad_x)
            block.calls += sweeps.backward()
            block.record(self.index, "grad_x", block.round(grad_x), layout)
            total, size = x.gradient, block.rows * layout.width
            if x.steps == steps > 1:
                return grad_x
            terms = Matrix(grad_x.matrix.start, size)
            block.calls += [
                clear(total.matrix, block.rows),
                add_rows(terms, steps, size, total.matrix),
            ]
            return block.round(total)

        binary = self.kernels.request.model.signature.binary
        return traces["spikes"]._replace(binary=binary), backward


class _Sweeps(Sweeps):
    def __init__(self, step: ModelStep, block: Block) -> None:
        context, layout = step.context, step.after
        shape = (context.network.steps, block.rows, layout.depth)
        super().__init__(context.program, step.kernels, step.tables, shape, layout.width)
        self._step, self._group = step, block.group

    def connect(self, place: str, flow: Flow) -> None:
        """A flow of one step serves every step."""
        self.places[place] = flow.matrix, self.rows * flow.matrix.stride * (flow.steps > 1)

    def _row(self, place: str) -> Matrix:
        role, name = role_and_name(place)
        return self._sums(name).first if role == "sum" else self._step.rows[place]

    def _matrix(self, name: str, transposed: bool) -> Panels:
        return self._step.transposed[name] if transposed else self._step.own[name].working

    def _sums(self, name: str) -> Panels:
        return self._step.own[name].gradient(self._group)
