"""The graph of a whole training step.

All layers work at once, a step a tick. With the one-step delay they are all at the same step.
Without it each lags one tick behind the layer that it waits for, which gives the undelayed result
for one more tick a layer.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Mapping

import ipu_emulator as ipu
from ipu_impl.sparse import costs
from ipu_impl.sparse.builder import Builder
from ipu_impl.sparse.lists import Lists
from ipu_impl.sparse.placement import Job, place
from ipu_impl.sparse.stage import Stage
from ipu_impl.tiling import round_up
from ipu_impl.training.loss import add_loss
from ipu_impl.training.parameters import add_update
from snnref.spec import Numerics, UsageError
from snnref.spec.network import Network, whole
from snnref.spec.sparse import Sparsity


class Training:
    """``programs`` are the forward pass with its loss, the backward pass, and AdamW."""

    def __init__(self, job: Job, altered: Mapping[str, Path] | None = None) -> None:
        self.job, self.places = job, place(job)
        self._builder = builder = Builder(job, altered or {})
        self.graph = builder.graph
        self._inputs = lists = Lists(builder, "input", job.capacity, self.places[0])
        self._stages = []
        for index, (layer, spot) in enumerate(zip(job.layers, self.places[1:])):
            self._stages.append(Stage(builder, index, layer, spot, lists))
            lists = self._stages[-1].lists
        self._lag = int(not job.sparsity.delay)
        self._ticks = job.network.steps + self._lag * (len(self._stages) - 1) + 1
        parameters = [p for stage in self._stages for p in stage.parameters.values()]
        self.programs = [self._forward(), self._backward(), add_update(builder, parameters)]

    def _forward(self) -> ipu.Program:
        builder, ticks = self._builder, self._ticks
        self._inputs.recall("build lists", self._lag - 1, 1, ticks)
        for stage in self._stages:
            stage.forward(-self._lag * stage.index, ticks)
        self._loss()
        tick = builder.execute("pack marks", "build lists", "forward")
        return ipu.Sequence(
            builder.execute("round"), ipu.Repeat(ticks, tick), builder.execute("loss")
        )

    def _loss(self) -> None:
        builder, network, lists = self._builder, self.job.network, self._stages[-1].lists
        fields = {"history": lists.history.split(), "pitch": lists.pitch}
        cycles = costs.copy(8 * network.steps * network.outputs, builder.workers)
        self._seeds = add_loss(builder, network, "ListLoss<>", lists.owners, fields, cycles).split()

    def _backward(self) -> ipu.Program:
        builder, stages, ticks, steps = (
            self._builder,
            self._stages,
            self._ticks,
            self.job.network.steps,
        )
        lists = stages[-1].lists
        seeded = stages[-1].partials(lists.owners[:1]).reshape(self.job.batch, -1)
        self.graph.set_tile_mapping(seeded, lists.owners)
        fields = {"list": lists.current.split(), "seeds": self._seeds, "gradient": seeded.split()}
        fields.update(builder.clock(lists.owners, steps - 1, -1, ticks))
        cycles = costs.copy(5 * lists.capacity, builder.workers)
        builder.add("backward", "SeedList<>", lists.owners, fields, cycles)
        for stage in reversed(stages):
            start = steps + self._lag * (len(stages) - 1 - stage.index)
            to_heard = stages[stage.index - 1].partials(stage.tiles) if stage.index else None
            stage.backward(start, ticks, to_heard)
        self._inputs.recall("recall lists", start + self._lag - 1, -1, ticks)
        tick = builder.execute("recall lists", "backward", "weight gradients", "sum gradients")
        return ipu.Sequence(builder.execute("clear gradients"), ipu.Repeat(ticks, tick))


def target_of(ipus: int, target: ipu.Target | None) -> ipu.Target:
    if whole("the number of IPUs", ipus) > 16:
        raise UsageError(f"a network runs on 1 to 16 IPUs, not {ipus}")
    if target is not None and ipus not in (1, target.num_ipus):
        raise UsageError(f"ipus is {ipus}, but the target has {target.num_ipus}")
    return target or ipu.Target(num_ipus=ipus)


def profile(
    network: Network,
    sparsity: Sparsity,
    batch: int,
    numerics: str | Numerics = "fp32",
    *,
    ipus: int = 1,
    neurons_per_tile: int | None = None,
    target: ipu.Target | None = None,
    part: str = "step",
) -> ipu.Profile:
    """Place a network and count what a training ``"step"``, or its ``"forward"`` part, moves.

    Nothing runs. Without an ``input_capacity`` the input's lists have a slot for every input.
    """
    if part not in ("step", "forward"):
        raise UsageError(f"part is 'step' or 'forward', not {part!r}")
    inputs, half = math.prod(network.input_shape), Numerics.named(numerics).storage == "fp16"
    sizes = round_up(whole("batch", batch), 2), min(sparsity.input_capacity or inputs, inputs)
    where = target_of(ipus, target), neurons_per_tile
    training = Training(Job(network, sparsity, *sizes, "half" if half else "float", False, *where))
    programs = training.programs[: 1 if part == "forward" else None]
    return ipu.profile(training.graph, ipu.Sequence(*programs))
