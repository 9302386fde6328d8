"""The graph of one layer of neurons, forward and backward. Nothing here runs it.

The batch and the neurons are flattened into lanes. Each tile owns a block of lanes and keeps
their traces for the whole sequence, so without full recurrence a pass is a single compute set.
"""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl.call import Call
from ipu_impl.lanes import Lanes
from ipu_impl.linear import Recurrence
from ipu_impl.tuned import Tuned
from snnref.spec import vocabulary as names

_STARTS = (*ipu_codelets.PARAMETERS, *names.STATE)
_TRACES = ("spikes", "v", "h", "i")
_GRADIENTS = ("grad_x", "grad_v0", "grad_i0", "grad_spikes0")
_ADJOINTS = 3  # the rows of `carry` that come before the sums


class Layer(Lanes):
    """One layer's variables and programs, inside any graph.

    Attributes:
        tensors: each name's tensor, in the shape that the call gives it. The inputs are there
            from the start, for the caller to fill; building a pass adds its outputs.
    """

    def __init__(
        self, graph: ipu.Graph, call: Call, folder: Path | None = None, first_tile: int = 0
    ) -> None:
        self.call, (_, batch, neurons) = call, call.shape
        used = {*call.given, *call.outputs, *call.saved.values(), "spikes", "v"}
        traces = sum(len(call.shape_of(name)) == 3 for name in used)
        super().__init__(graph, call, traces, call.neuron.recurrence == "full", folder, first_tile)
        self._tuned = Tuned(call)
        self._tuned.add_codelets(graph, folder)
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

    def _add_neurons(
        self, step: str, vertex: str, read: Sequence[str], written: Sequence[str], **fields: Any
    ) -> ipu.Execute:
        """A compute set with a vertex for each block. It has those of the rows that are used."""
        for field, rows in (("in", read), ("out", written)):
            fields[field] = self._as_rows(self._tuned.rows(rows))
        fields.update(lanes=np.array(self._widths), steps=self._steps, **self._tuned.fields)
        compute_set = self.graph.add_compute_set(step)
        self.graph.add_vertices(compute_set, self._tuned.name_of(vertex), self._tiles, fields)
        return ipu.Execute(compute_set)

    def forward(self) -> ipu.Program:
        """The program that computes the traces from ``x``."""
        for name in self._tuned.rows(_TRACES):
            self._add_trace(name)
        arguments = "forward", self._tuned.forward, (*_STARTS, "x"), _TRACES
        if self._recurrence is None:
            return self._add_neurons(*arguments)

        program, product = ipu.Sequence(), self.graph.add_compute_set("forward product")
        published = self._add_rows("published", 1, self.call.dtype)
        partials = self._recurrence.multiply(program, product, published, forward=True)
        step = self._add_neurons(
            *arguments,
            published=self._edges["published"],
            clock=self._add_clock(program),
            feedback=self._feedback(partials),
        )
        program.add(step)
        program.add(ipu.Repeat(self._steps, ipu.Sequence(ipu.Execute(product), step)))
        return program

    def backward(self) -> ipu.Program:
        """The program that computes the gradients, from the traces of :meth:`forward` if built."""
        call, program, wanted = self.call, ipu.Sequence(), self._tuned.summed
        for name, trace in call.saved.items():
            self._edges[f"saved_{name}"] = self._edges[trace if "x" in call.given else name]
        for name in self._tuned.rows(_GRADIENTS):
            self._add_trace(name)
        read = (*_STARTS, "saved_h", "saved_i", *names.COTANGENTS)
        arguments = "backward", self._tuned.backward, read, _GRADIENTS
        add_step = functools.partial(self._add_neurons, *arguments, slope=call.neuron.slope)
        if self._recurrence is not None:
            sums = self._backward_by_steps(self._recurrence, program, add_step)
        elif wanted:
            sums = self._add_rows("sums", len(wanted), "float")
            program.add(add_step(sums=self._edges["sums"]))
        else:
            program.add(add_step())
        if wanted:
            self._sum_lanes(dict(zip(wanted, sums)), program)
        return program

    def _backward_by_steps(
        self, matrix: Recurrence, program: ipu.Sequence, add_step: Callable[..., ipu.Execute]
    ) -> ipu.Tensor:
        """Returns the rows of sums."""
        product, end = self.graph.add_compute_set("backward product"), ipu.Sequence()
        published = self._add_rows("published", 1, self.call.dtype)
        last_spikes = self._add_rows("last_spikes", 1, self.call.dtype)
        carry = self._add_rows("carry", _ADJOINTS + len(self._tuned.summed), "float")
        if "recurrent" in self.call.gradients:
            gradient = matrix.gradient(program, product, end, published, last_spikes)
            self.tensors["grad_recurrent"] = gradient
        step = add_step(
            clock=self._add_clock(program),
            feedback=self._feedback(matrix.multiply(program, product, published, forward=False)),
            **{name: self._edges[name] for name in ("published", "last_spikes", "carry")},
        )
        program.add(ipu.Repeat(self._steps, ipu.Sequence(step, ipu.Execute(product))))
        program.add(step)
        program.add(end)
        return carry[_ADJOINTS:]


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
