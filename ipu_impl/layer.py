"""The graph of one layer of neurons, forward and backward. Nothing here runs it.

The batch and the neurons are flattened into lanes. Each tile owns a block of lanes and keeps
their traces for the whole sequence, so without full recurrence a pass is a single compute set.
"""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl.call import SAVED, Call
from ipu_impl.lanes import Lanes
from ipu_impl.linear import Recurrence
from snnref.spec import vocabulary as names

#: Rough counts of worker instructions for a step of two lanes, for cycle estimates.
_INSTRUCTIONS = {"Forward": 40, "Backward": 90}


class Layer(Lanes):
    """One layer's variables and programs, inside any graph.

    Attributes:
        tensors: each name's tensor, in the shape that the call gives it. The inputs are there
            from the start, for the caller to fill; building a pass adds its outputs.
    """

    def __init__(self, graph: ipu.Graph, call: Call, folder: Path | None = None) -> None:
        self.call, (_, batch, neurons) = call, call.shape
        used = {*call.given, *call.outputs, *call.saved.values(), "spikes", "v"}
        traces = sum(len(call.shape_of(name)) == 3 for name in used)
        super().__init__(graph, call, traces, call.neuron.recurrence == "full", folder)
        self._nothing = {
            dtype: graph.add_variable(dtype, 0, "nothing") for dtype in (call.dtype, "float")
        }
        self._recurrence = None
        for name, shape in call.inputs:
            if call.is_matrix(name):
                self._vertex("Product")
                self._recurrence = Recurrence(graph, call.dtype, batch, neurons)
                self.tensors[name] = self._recurrence.matrix
            elif name in names.PARAMETERS:
                self._add_parameter(name, shape)
            else:
                self._add_trace(name)

    def _add_trace(self, name: str) -> None:
        shape = self.call.shape_of(name)
        rows = self._steps if len(shape) == 3 else 1
        self.tensors[name] = self._add_rows(name, rows, self.call.dtype).reshape(shape)

    def _add_neurons(self, kind: str, edges: list[str], **fields: Any) -> ipu.Execute:
        """A compute set with a vertex for each block. Edges that were never added are empty."""
        call, widths = self.call, np.array(self._widths)
        for name in (*names.PARAMETERS, *names.STATE, *edges):
            fields[name] = self._edges.get(name, self._nothing[call.dtype])
        fields.update(
            lanes=widths,
            steps=self._steps,
            rule=ipu_codelets.rule(call.neuron, call.snntorch),
            slope=call.neuron.slope,
        )
        steps = self._steps if self._recurrence is None else 1
        name = self._vertex(kind if self._recurrence is None else f"{kind}Step")
        compute_set = self.graph.add_compute_set(kind.lower())
        cycles = (widths + 1) // 2 * (steps + 1) * _INSTRUCTIONS[kind]
        self.graph.add_vertices(compute_set, name, self._tiles, fields, cycles)
        return ipu.Execute(compute_set)

    def forward(self) -> ipu.Program:
        """The program that computes the traces from ``x``."""
        call = self.call
        needed = {*call.outputs, *call.saved.values()}
        if self._recurrence is not None:  # each step resumes from the traces
            needed |= {"spikes", "v", "i"} if call.neuron.current else {"spikes", "v"}
        traces = ["spikes", "v", "i", "h"]
        for name in traces:
            if name in needed:
                self._add_trace(name)
        if self._recurrence is None:
            return self._add_neurons("Forward", ["x", *traces])

        program, product = ipu.Sequence(), self.graph.add_compute_set("forward product")
        published = self._add_rows("published", 1, call.dtype)
        partials = self._recurrence.multiply(program, product, published, forward=True)
        step = self._add_neurons(
            "Forward",
            ["x", *traces, "published"],
            clock=self._add_clock(program),
            feedback=self._feedback(partials),
        )
        program.add(step)
        program.add(ipu.Repeat(self._steps, ipu.Sequence(ipu.Execute(product), step)))
        return program

    def backward(self) -> ipu.Program:
        """The program that computes the gradients, from the traces of :meth:`forward` if built."""
        call, program = self.call, ipu.Sequence()
        if "x" in call.given:
            self._edges.update({name: self._edges[trace] for name, trace in call.saved.items()})
        gradients = [f"grad_{name}" for name in ("x", *names.STATE)]
        for name in gradients:
            if name in call.outputs:
                self._add_trace(name)
        wanted = [
            name
            for name in ipu_codelets.PARAMETERS
            if name in call.gradients and not call.is_matrix(name)
        ]
        sums = self._add_rows("sums", len(wanted), "float") if wanted else None
        edges = [*SAVED, *names.COTANGENTS, *gradients]
        fields = {
            "sums": self._edges.get("sums", self._nothing["float"]),
            "wanted": sum(1 << ipu_codelets.PARAMETERS.index(name) for name in wanted),
        }
        if self._recurrence is None:
            program.add(self._add_neurons("Backward", edges, **fields))
        else:
            self._backward_by_steps(self._recurrence, program, edges, fields)
        if sums is not None:
            self._sum_lanes(dict(zip(wanted, sums)), program)
        return program

    def _backward_by_steps(
        self, matrix: Recurrence, program: ipu.Sequence, edges: list[str], fields: dict[str, Any]
    ) -> None:
        product, end = self.graph.add_compute_set("backward product"), ipu.Sequence()
        published = self._add_rows("published", 1, self.call.dtype)
        last_spikes = self._add_rows("last_spikes", 1, self.call.dtype)
        self._add_rows("carry", 3, "float")
        if "recurrent" in self.call.gradients:
            gradient = matrix.gradient(program, product, end, published, last_spikes)
            self.tensors["grad_recurrent"] = gradient
        step = self._add_neurons(
            "Backward",
            [*edges, "published", "last_spikes", "carry"],
            clock=self._add_clock(program),
            feedback=self._feedback(matrix.multiply(program, product, published, forward=False)),
            **fields,
        )
        program.add(ipu.Repeat(self._steps, ipu.Sequence(step, ipu.Execute(product))))
        program.add(step)
        program.add(end)


@dataclasses.dataclass(frozen=True)
class Built:
    """A graph of one call. Each input and output has a host handle of its own name."""

    graph: ipu.Graph
    program: ipu.Program
    inputs: dict[str, ipu.Tensor]
    outputs: dict[str, ipu.Tensor]

    def __post_init__(self) -> None:
        for name, tensor in self.inputs.items():
            self.graph.create_host_write(name, tensor)
        for name, tensor in self.outputs.items():
            self.graph.create_host_read(name, tensor)


@functools.singledispatch
def build(call: Any, target: ipu.Target | None = None, folder: Path | None = None) -> Built:
    """The graph of a call, on one Mk2 unless told. Sources in ``folder`` replace our own."""
    graph, program = ipu.Graph(target), ipu.Sequence()
    layer = Layer(graph, call, folder)
    inputs = dict(layer.tensors)
    if "x" in inputs:
        program.add(layer.forward())
    if call.gradients:
        program.add(layer.backward())
    outputs = {name: layer.tensors[name] for name in call.outputs}
    return Built(graph, program, inputs, outputs)
