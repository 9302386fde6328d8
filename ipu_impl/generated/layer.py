"""The graph of one layer of any model, laid out like that of the hand-written vertices."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import ipu_emulator as ipu
from ipu_impl.environment import source_file
from ipu_impl.generated.call import ModelCall
from ipu_impl.lanes import Lanes
from ipu_impl.layer import Built, build
from ipu_impl.linear import Recurrence, sum_rows
from snnref.tracing.printing.poplar import Edge, Vertex
from snnref.tracing.printing.schedule import Outer


class ModelLayer(Lanes):
    """One layer's variables and programs, inside any graph.

    Attributes:
        tensors: each name's tensor, in the shape that the call gives it. The inputs are there
            from the start, for the caller to fill; building a pass adds its outputs.
    """

    def __init__(
        self, graph: ipu.Graph, call: ModelCall, folder: Path | None = None, first_tile: int = 0
    ) -> None:
        self.call, self._source, self._names = call, call.source, call.model.signature
        source, (_, batch, neurons) = call.source, call.shape
        used = [*source.forward * call.forward, *source.backward * call.backward]
        edges = {edge.key: edge for vertex in used for edge in vertex.edges.values()}
        sequences = [edge for edge in edges.values() if edge.rows == "steps"]
        traces = len(sequences) + sum(edge.element != "T" for edge in sequences)
        super().__init__(graph, call, traces, bool(self._names.matrices), folder, first_tile)
        together = [self._class_of(vertex) for vertex in (*source.forward, *source.backward)]
        graph.add_codelets(source_file(source.text), vertices=together)
        self._vertex("SumRows")
        self._rows: dict[str, ipu.Tensor] = {}
        self._matrices: dict[str, Recurrence] = {}
        for name, shape in call.given.items():
            if name in self._names.matrices:
                self._matrices[name] = Recurrence(graph, call.dtype, batch, neurons)
                self.tensors[name] = self._matrices[name].matrix
            elif name in self._names.parameters or not shape:
                self._add_shared(name, shape)
            else:
                unread = Edge(name, "T", "steps" if len(shape) == 3 else "", False)
                self.tensors[name] = self._tensor(edges.get(name, unread)).reshape(shape)

    def _class_of(self, vertex: Vertex) -> str:
        return f"{self._source.namespace}::{vertex.name}<{self.call.dtype}>"

    def _add_shared(self, name: str, shape: tuple[int, ...]) -> None:
        """An input that many lanes share. Exchange gives each vertex a value for each lane."""
        self.tensors[name] = values = self.graph.add_variable(self.call.dtype, shape, name)
        self.graph.map_linearly(values, grain=96)
        self._edges[name] = self._grid(1).blocks(values.broadcast_to(self.call.shape[1:]))

    def _tensor(self, edge: Edge) -> ipu.Tensor:
        if edge.key not in self._rows:
            dtype = self.call.dtype if edge.element == "T" else edge.element
            self._rows[edge.key] = self._add_rows(edge.key, self._steps if edge.rows else 1, dtype)
        return self._rows[edge.key]

    def _pass(self, vertices: list[Vertex]) -> ipu.Sequence:
        graph, stepwise, widths = self.graph, self._source.stepwise, np.array(self._widths)
        start, step, end = ipu.Sequence(), ipu.Sequence(), ipu.Sequence()
        for vertex in vertices:
            fields: dict[str, Any] = {"lanes": widths, "steps": self._steps}
            for edge in vertex.edges.values():
                if edge.key not in self._edges:
                    self._tensor(edge)
                fields[self._source.fields[edge.key]] = self._edges[edge.key]
            if stepwise:
                fields["clock"] = self._add_clock(start)
            neurons = graph.add_compute_set(vertex.name.lower())
            graph.add_vertices(neurons, self._class_of(vertex), self._tiles, fields)
            step.add(ipu.Execute(neurons))
            if vertex.stage.products:
                products = graph.add_compute_set(f"products after {vertex.name.lower()}")
                for name, matrix, transposed in vertex.stage.products:
                    vectors = self._rows[f"vector {name}"]
                    parts = self._matrices[matrix].multiply(
                        start, products, vectors, not transposed
                    )
                    self._edges[f"product {name}"] = self._feedback(parts)
                step.add(ipu.Execute(products))
            for matrix in self._matrices:
                outers = [outer for outer in vertex.stage.outers if outer.matrix == matrix]
                if outers:
                    self._add_outers(outers, start, step, end)
        return ipu.Sequence(start, ipu.Repeat(self._steps, step) if stepwise else step, end)

    def _add_outers(
        self, outers: list[Outer], start: ipu.Sequence, step: ipu.Sequence, end: ipu.Sequence
    ) -> None:
        """A matrix that is used more than once has one sum, to which each use adds in turn."""
        name, products = outers[0].matrix, self.graph.add_compute_set("outer product")
        first, *others = ([self._rows[f"vector {side}"] for side in outer[1:]] for outer in outers)
        self.tensors[f"grad_{name}"] = self._matrices[name].gradient(start, products, end, *first)
        step.add(ipu.Execute(products))
        for pair in others:
            step.add(ipu.Sequence(*map(ipu.Copy, pair, first), ipu.Execute(products)))

    def forward(self) -> ipu.Program:
        """The program that computes the traces."""
        program = self._pass(self._source.forward)
        for name in (*self._names.traces, *self.call.saved):
            self.tensors[name] = self._rows[name].reshape(self.call.shape)
        return program

    def backward(self) -> ipu.Program:
        """The program that computes the gradients, from the traces of :meth:`forward` if built."""
        call, names, program = self.call, self._names, self._pass(self._source.backward)
        rows = [k for k in names.differentiable if names.axes(k) == "N"]
        self._sum_lanes({name: self._rows[f"grad_{name}"] for name in rows}, program)
        for name in (k for k in names.differentiable if f"grad_{k}" not in self.tensors):
            shape, carried = call.shape_of(name), self._source.schedule.carried
            parts = [self._rows[f"grad_{k}0"] for k in carried if call.model.start_of(k) == name]
            if name in names.drives:
                gradient = self._rows[f"grad_{name}"]
            elif parts:
                matrix = ipu.concat(parts) if shape else ipu.concat(parts).reshape(-1, 1)
                gradient = sum_rows(self.graph, matrix, call.dtype, program, f"sum of grad_{name}")
            else:
                gradient = self.graph.add_constant(np.zeros(shape), f"grad_{name}", call.dtype)
                self.graph.map_linearly(gradient, grain=96)
            self.tensors[f"grad_{name}"] = gradient.reshape(shape)
        return program


@build.register(ModelCall)
def _build(call: ModelCall, target: ipu.Target | None = None, folder: Path | None = None) -> Built:
    graph = ipu.Graph(target)
    layer = ModelLayer(graph, call, folder)
    inputs = dict(layer.tensors)
    passes = [layer.forward] * call.forward + [layer.backward] * call.backward
    program = ipu.Sequence(*(add() for add in passes))
    return Built(graph, program, inputs, {name: layer.tensors[name] for name in call.outputs})
