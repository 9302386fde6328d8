"""Each experiment is a function from a study to the panels of its figure."""

from __future__ import annotations

import contextlib
import dataclasses
import statistics
import time
from typing import Any, Callable, Dict, List

from bench import field
from bench.paper import power as meters
from bench.paper.study import Panel, Study, Value
from snnref import preset
from snnref.benchmarking import Entry, Timing, Workload, jobs
from snnref.benchmarking.entry import TIMED
from snnref.benchmarking.runners import Local
from snnref.data import folder
from snnref.spec.network import Spiking, csnn, dsnn
from snnref.spec.trainer import Trainer, initial_parameters
from snnref.training import Recipe, train

Panels = List[Panel]
Values = Dict[str, Dict[str, Value]]

NETWORKS: dict[str, Any] = {"DSNN": dsnn, "CSNN": csnn}
IMAGES = "images/s"
OUTPUTS = (10, 50, 100, 500, 1000, 2000)
PRECISIONS = ("fp32", "fp16")
_POWER_SECONDS = 10.0
_TURNS = 15  # a small difference in time shows only between steps that are close together

#: Neurons that give back the spikes they are given, at the full cost of a LIF neuron.
RELAY = Spiking(beta=0.1, threshold=0.4)


def _task(study: Study, name: str, **shape: Any) -> Workload:
    small = {"hidden": (16,)} if name == "DSNN" else {"channels": (4, 8)}
    network = NETWORKS[name](**{**(small if study.short else {}), **shape})
    return study.sized(Workload(name, 25, 128, network))


def flops(study: Study) -> Panels:
    """Spiking against non-spiking networks."""
    entries = {}
    for name, plain in zip(NETWORKS, ("DNN", "CNN")):
        spiking = _task(study, name)
        # Without time or leak, it is a network of threshold units: the nearest that a trainer has.
        once = dataclasses.replace(spiking, steps=1, gains=(4, 4, 4))
        for backend in study.backends:
            entries[backend, plain] = study.entry(backend, once)
            entries[backend, name] = study.entry(backend, spiking)
        form = {"task": once, "device": study.device}
        entries["torch, ReLU", plain] = Entry("bench.peers.relu:Relu", form=form, workload=once)
    rates = study.rates(entries, lambda x: x.multiply_adds(hoisted=False, training=False) / 1e12)
    return [Panel("Training", "TFLOPS (nominal forward multiply-adds)", "network", rates)]


def baseline(study: Study) -> Panels:
    """Throughput at a batch of 128 and 25 steps."""
    tasks = {name: _task(study, name) for name in NETWORKS}
    return [Panel("Baseline", IMAGES, "network", study.throughput(tasks))]


def batch(study: Study) -> Panels:
    """Throughput at batches of 8 to 128."""
    panels, sizes = [], (1, 2) if study.short else (8, 16, 32, 64, 128)
    for name in NETWORKS:
        tasks = {str(size): _task(study, name).resized(batch=size) for size in sizes}
        panels.append(Panel(name, IMAGES, "batch", study.throughput(tasks), sweep=True))
    return panels


def width(study: Study) -> Panels:
    """Throughput against the DSNN's hidden neurons."""
    sizes = study.few((100, 250, 500, 1000, 2000, 4000))
    tasks = {str(size): _task(study, "DSNN", hidden=(size,)) for size in sizes}
    return [Panel("DSNN", IMAGES, "hidden neurons", study.throughput(tasks), sweep=True)]


def depth(study: Study) -> Panels:
    """Throughput against the depths of the CSNN's two kernels."""
    pairs = study.few(((4, 16), (8, 32), (12, 64), (16, 96), (24, 128)))
    tasks = {f"{a}/{b}": _task(study, "CSNN", channels=(a, b)) for a, b in pairs}
    return [Panel("CSNN", IMAGES, "kernel depths", study.throughput(tasks), sweep=True)]


def neurons(study: Study) -> Panels:
    """Throughput with leaky, recurrent and current-based neurons."""
    models = {"leaky": "paper.lif", "recurrent": "paper.rlif", "current-based": "paper.cuba"}
    panels = []
    for name in NETWORKS:
        tasks = {k: _task(study, name, spiking=Spiking(preset(x))) for k, x in models.items()}
        panels.append(Panel(name, IMAGES, "neuron", study.throughput(tasks)))
    return panels


def with_relays(task: Workload) -> Workload:
    """The same spikes and the same synapses, with twice the neurons."""
    assert task.network is not None
    layers = [[x, RELAY] if isinstance(x, Spiking) else [x] for x in task.network.layers]
    network = dataclasses.replace(task.network, layers=tuple(sum(layers, [])))
    return dataclasses.replace(task, network=network)


def dynamics(study: Study) -> Panels:
    """Time in neurons against synapses.

    A profiler cannot split a fused kernel, and each backend would need its own. So the neurons are
    doubled instead, and their time is what that adds.
    """

    def shares(plain: Timing, doubled: Timing) -> list[Value]:
        for timing in (plain, doubled):
            if timing.status != TIMED:
                return [Value(None, reason=timing.status)] * 2
        added = [100 * (min(b) / min(a) - 1) for a, b in zip(plain.rounds, doubled.rounds)]
        added = [statistics.median(added[k : k + _TURNS]) for k in range(0, len(added), _TURNS)]
        return [Value.of(added), Value.of([100 - share for share in added])]

    panels = []
    for name in NETWORKS:
        tasks = {"plain": _task(study, name), "doubled": with_relays(_task(study, name))}
        entries = {(b, k): study.entry(b, x) for b in study.backends for k, x in tasks.items()}
        series = {
            backend: dict(zip(("neurons", "synapses, loss and AdamW"), shares(**timings)))
            for backend, timings in study.race(entries, _TURNS).items()
        }
        panels.append(Panel(name, "% of a step", "part", series))
    return panels


def _both_precisions(study: Study, tasks: dict[str, Workload]) -> Values:
    return study.rates(
        {
            (f"{backend}, {numerics}", point): study.entry(backend, task, numerics)
            for backend in study.backends
            for numerics in PRECISIONS
            for point, task in tasks.items()
        }
    )


def precision(study: Study) -> Panels:
    """Throughput in fp16 against fp32."""
    tasks = {name: _task(study, name) for name in NETWORKS}
    return [Panel("Precision", IMAGES, "network", _both_precisions(study, tasks))]


def population(study: Study) -> Panels:
    """Throughput of one step against the output population, on images of CIFAR-10's shape."""
    panels = []
    for name in NETWORKS:
        tasks = {}
        for size in study.few(OUTPUTS):
            task = _task(study, name, input_shape=(3, 32, 32), outputs=size)
            # At torch's initial weights nothing fires in one step, which would flatter event lists.
            tasks[str(size)] = dataclasses.replace(task, steps=1, gains=(4, 4, 4))
        panels.append(Panel(name, IMAGES, "outputs", _both_precisions(study, tasks), sweep=True))
    return panels


def accuracy(study: Study) -> Panels:
    """The DSNN's accuracy in one step against the output population. It needs ``--data``."""
    points = {"10, 25 steps": (10, 25), **{f"{n}, 1 step": (n, 1) for n in study.few(OUTPUTS)}}
    data = None if study.data is None else folder.load(study.data)
    series: Values = {backend: {} for backend in study.backends}
    if data is None:
        study.remarks.append("accuracy needs --data; the paper uses CIFAR-10")
    for backend, values in series.items():
        for point, (outputs, steps) in points.items():
            if data is None:
                values[point] = Value(None, reason="not measured")
                continue
            network = dsnn(data.train.shape, outputs * data.classes // 10, classes=data.classes)
            task = study.sized(Workload("DSNN", steps, 128, network))
            with _judged(study, backend, point, task) as (timing, _):
                values[point] = Value(None, reason=timing.status)
            if timing.status == TIMED:
                recipe = _Recipe(task.network, backend, entry=study.entry(backend, task))
                run = train(recipe, data, study.epochs)
                values[point] = Value(100 * run.history.test_accuracy)
    title = f"DSNN on {data.name}, {study.epochs} epochs" if data else "DSNN"
    return [Panel(title, "% test accuracy", "outputs", series)]


@dataclasses.dataclass(frozen=True)
class _Recipe(Recipe):
    """A recipe for an entry, which may have a form."""

    entry: Entry = Entry(field.OURS)

    def trainer(self) -> Trainer:
        assert self.entry.workload is not None
        backend, start = (
            jobs.load(self.entry, self.entry.workload),
            initial_parameters(self.network),
        )
        return backend(self.network, start, self.optimizer, self.numerics, **self.entry.form)


@contextlib.contextmanager
def _judged(study: Study, backend: str, point: str, task: Workload) -> Any:
    entry = dataclasses.replace(study.entry(backend, task), threads=study.threads)
    with contextlib.closing(Local(entry, task)) as runner:
        timing = runner.prepare()
        study.note(backend, point, timing)
        yield timing, runner


def power(study: Study) -> Panels:
    """Throughput per watt, where there is a meter."""
    watts: Values = {backend: {} for backend in study.backends}
    frugality: Values = {backend: {} for backend in study.backends}
    for backend in study.backends:
        for name in NETWORKS:
            task = _task(study, name)
            with _judged(study, backend, name, task) as (timing, runner):
                found = (Value(None, reason=timing.status),) * 2
                if timing.status == TIMED:
                    found = _metered(study, backend, task, runner)
            watts[backend][name], frugality[backend][name] = found
    return [
        Panel("Average power", "W", "network", watts),
        Panel("Throughput per watt", "images/s/W", "network", frugality),
    ]


def _metered(study: Study, backend: str, task: Workload, runner: Local) -> tuple[Value, Value]:
    device, steps = study.device_of(backend), []
    meter, job = study.meter or meters.meter_for(backend, device), runner.job
    assert job is not None
    try:
        with runner.confined():
            start, seconds = time.perf_counter(), 0 if study.short else _POWER_SECONDS
            watts = meters.mean_watts(meter, device, lambda: steps.append(job.run()), seconds)
            rate = task.batch * len(steps) / (time.perf_counter() - start)
    except meters.NoMeter as error:
        study.remarks.append(f"{backend}: power is not measured: {error}")
        return (Value(None, reason="not measured"),) * 2
    study.remarks.append(f"{backend}: power is from {meter}")
    return Value(watts), Value(rate / watts)


EXPERIMENTS: dict[str, Callable[[Study], Panels]] = {
    function.__name__: function
    for function in (flops, baseline, batch, width, depth, neurons, dynamics, precision)
    + (population, accuracy, power)
}
