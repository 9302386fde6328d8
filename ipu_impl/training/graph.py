"""The graph of a whole training step, for dense layers and neurons. One layer works at a time."""

from __future__ import annotations

import math

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.training.cells import add_cells
from ipu_impl.training.loss import add_loss
from ipu_impl.training.parameters import Parameter, add_update
from ipu_impl.training.placing import Placer
from ipu_impl.training.products import ONE, Axis, Blocked, Synapses
from snnref.spec import Numerics
from snnref.spec.network import Dense, Network, Spiking


class DenseGraph:
    """``programs`` are the forward pass with its loss, the backward pass, and AdamW.

    The host writes ``x``, padded to ``input_shape``.

    Attributes:
        forms: how each parameter is cut into blocks.
        shown: for each layer, the arrays of its record. ``1.v`` is the handle of one.
    """

    def __init__(
        self, network: Network, batch: int, numerics: Numerics, options: running.Options
    ) -> None:
        self._network, self._batch = network, batch
        dtype = "half" if numerics.storage == "fp16" else "float"
        self._placer = placer = Placer(ipu.Target(), dtype)
        self.graph = placer.graph
        self.forms: dict[str, Blocked] = {}
        self.shown: list[dict[str, ipu.Tensor]] = [{} for _ in network.layers]
        self._parameters: dict[str, Parameter] = {}
        self._halves: list[ipu.Tensor] = []  # the gradients that are in the storage format
        self._forward = [ipu.Sequence() for _ in network.layers]
        self._backward = [ipu.Sequence() for _ in network.layers]
        self._first_tile = 0

        # Neurons need whole stretches of tiles, so they choose first.
        for index, layer in enumerate(network.layers):
            if isinstance(layer, Spiking):
                self._add_neurons(index, layer, numerics, options)
        for index, layer in enumerate(network.layers):
            if isinstance(layer, Spiking):
                self._add_learnt(index, layer)
            elif isinstance(layer, Dense):
                self._add_synapses(index, layer)

        forward = ipu.Sequence(placer.execute("round weights"))
        backward = ipu.Sequence(placer.execute("clear gradients"))
        for index, program in enumerate(self._forward):
            forward.add(ipu.Sequence(self._feed(index), program))
        forward.add(self._loss())
        for index, program in reversed(list(enumerate(self._backward))):
            backward.add(ipu.Sequence(self._feed_back(index), program))
        watched = list(map(placer.watched, self._halves)) if dtype == "half" else []
        update = add_update(placer, list(self._parameters.values()), watched)
        self.programs: list[ipu.Program] = [forward, backward, update]
        for index, shown in enumerate(self.shown):
            for name, tensor in shown.items():
                placer.handle(f"{index}.{name}", tensor)

    def _steps(self, index: int) -> int:
        return 1 if index < self._network.static_layers else self._network.steps

    def _add_neurons(
        self, index: int, layer: Spiking, numerics: Numerics, options: running.Options
    ) -> None:
        shape = (self._network.steps, self._batch, *self._network.shapes[index])
        known = len(self.graph.variables)
        cells = add_cells(self.graph, layer, shape, numerics, options, first_tile=self._first_tile)
        self._forward[index].add(cells.forward())
        self._backward[index].add(cells.backward())
        size = sum(variable.size for variable in self.graph.variables[known:])
        self._placer.charge(cells.tiles, size / len(cells.tiles))
        self._first_tile = int(cells.tiles[-1]) + 1
        learnt = [*layer.learnt, *(f"grad_{name}" for name in layer.learnt)]
        names = ["x", *layer.traces, "d_spikes", "grad_x", *learnt]
        self.shown[index] = {name: cells.tensors[name] for name in names}

    def _add_learnt(self, index: int, layer: Spiking) -> None:
        """The neurons have their own copy of a parameter, and their own of its gradient."""
        placer, shown, neurons = self._placer, self.shown[index], self._network.shapes[index][0]
        for kind, axes in layer.learnt.items():
            name, side = f"{index}.{kind}", Axis.of(neurons)
            form = self.forms[name] = Blocked(side if axes == 2 else ONE, side)
            parameter = self._parameters[name] = form.parameter(placer, name)
            copy = ipu.Copy(form.matrix(parameter.tensors["working"]), shown.pop(kind))
            self._forward[index] = ipu.Sequence(copy, self._forward[index])
            gradient = shown.pop(f"grad_{kind}")
            self._halves.append(gradient)
            if gradient.type == "half":
                gradient = placer.total(f"{name} widened", gradient.reshape(1, -1), "float")
                self._backward[index].add(placer.execute(f"{name} widened"))
            self._backward[index].add(
                ipu.Copy(gradient, form.matrix(parameter.tensors["gradient"]))
            )

    def _add_synapses(self, index: int, layer: Dense) -> None:
        rows, inputs = self._steps(index) * self._batch, math.prod(self._network.shapes[index])
        synapses = Synapses(self._placer, index, rows, inputs, layer.outputs, layer.bias)
        for kind, parameter in synapses.parameters.items():
            self._parameters[f"{index}.{kind}"] = parameter
            self.forms[f"{index}.{kind}"] = synapses.forms[kind]
        shown = self.shown[index] = {"x": synapses.x.matrix, "d_y": synapses.d_y.matrix}
        program, shown["y"] = synapses.forward()
        self._forward[index].add(program)
        self._backward[index].add(synapses.gradients())
        if index:
            program, shown["grad_x"] = synapses.grad_x()
            self._backward[index].add(program)
        else:
            self.graph.create_host_write("x", synapses.x.padded[:rows])
            self.input_shape = (self._steps(0), self._batch, synapses.x.columns.padded)

    def _output(self, index: int) -> tuple[ipu.Tensor, ipu.Tensor]:
        """What leaves a layer, and the room for its gradient."""
        shown, spiking = self.shown[index], isinstance(self._network.layers[index], Spiking)
        return (shown["spikes"], shown["d_spikes"]) if spiking else (shown["y"], shown["d_y"])

    def _feed(self, index: int) -> ipu.Program:
        if not index:
            return ipu.Sequence()
        y, x = self._output(index - 1)[0], self.shown[index]["x"]
        return ipu.Copy(y if y.size == x.size else y.broadcast_to(x.shape), x)

    def _loss(self) -> ipu.Program:
        placer, network = self._placer, self._network
        owners = placer.take(self._batch, 2 * network.steps * network.outputs)
        spikes = self.shown[-1]["spikes"].transpose(1, 0, 2).split()
        self._seeds = add_loss(placer, network, "DenseLoss<>", owners, {"spikes": spikes})
        return placer.execute("loss")

    def _feed_back(self, index: int) -> ipu.Program:
        """The gradient of a value that was held is the sum over the steps."""
        room, step = self._output(index)[1], f"{index}.sum over steps"
        self._halves.append(room)
        if index + 1 == len(self.shown):
            return ipu.Copy(self._seeds.transpose(1, 0, 2), room)
        gradient = self.shown[index + 1]["grad_x"]
        if gradient.size > room.size:
            gradient = self._placer.total(step, gradient.reshape(-1, room.size), room.type)
        return ipu.Sequence(self._placer.execute(step), ipu.Copy(gradient, room))
