"""A backend bound to a workload: something to run, to judge, and to run again."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import zlib
from typing import Any, Callable, Mapping

import numpy as np

from snnref.benchmarking import judging
from snnref.benchmarking.entry import Entry, Wrong
from snnref.benchmarking.workloads import BETA, OPTIMIZER, Workload
from snnref.conformance import registry
from snnref.conformance.subject import Subject
from snnref.spec import Numerics, Unavailable, Unsupported, UsageError, preset
from snnref.spec.trainer import Trainer
from snnref.spec.vocabulary import INPUTS
from snnref.training.recipe import find_trainer


class Job(abc.ABC):
    """Constructing a job makes its inputs. Whatever the backend allocates comes later."""

    where = ""

    @abc.abstractmethod
    def run(self) -> None:
        """One step, which has finished when this returns."""

    @abc.abstractmethod
    def judge(self) -> str:
        """After a :meth:`run`, say how its work was found right, or raise ``Wrong``."""

    def judge_again(self) -> None:  # noqa: B027
        """After the last timed step, raise ``Wrong`` if its work is no longer right."""

    def rewind(self) -> None:  # noqa: B027
        """Go back to the state that was judged."""

    def close(self) -> None:  # noqa: B027
        """Let go of threads and devices."""


class LayerJob(Job):
    def __init__(self, backend: Callable[..., Any], entry: Entry, workload: Workload) -> None:
        subject = Subject(backend)
        self.function, self.where = subject.function, subject.where
        self.neuron = preset(subject.traits.neuron or "paper.lif")
        asked = Numerics.named(entry.numerics)
        self.numerics = Numerics.named(subject.traits.profiles.get(asked.name, asked))
        if not {"x", "d_spikes"} <= subject.arguments:
            raise Unsupported("this workload runs backward too, so it needs x and d_spikes")
        if self.neuron.current or self.neuron.recurrence != "none":
            raise Unsupported("this workload's neurons have no current and no recurrence")
        if subject.traits.neurons not in (None, workload.neurons):
            raise Unsupported(f"it takes {subject.traits.neurons} neurons, not {workload.neurons}")
        for name in {*entry.form}.intersection(INPUTS):
            raise UsageError(f"the workload sets {name}, so the form of {entry.label} cannot")
        fixed = "beta" not in subject.arguments and "beta" not in subject.traits.pins
        setup = subject.setup(self.neuron, asked, {"beta": BETA} if fixed else None)
        self.inputs: dict[str, Any] = workload.layer_inputs(self.numerics.dtype)
        shape = self.inputs["x"].shape
        rest = setup.named.intersection({"beta", *subject.required, *setup.pins}) - {*self.inputs}
        self.inputs.update(dataclasses.replace(setup, named=rest).complete({"beta": BETA}, shape))
        context: dict[str, Any] = {
            "neuron": self.neuron,
            "numerics": self.numerics,
            "chunks": shape[:1],
        }
        self.arguments = {
            name: float(value) if name in subject.floats else value
            for name, value in {**context, **self.inputs}.items()
            if name in subject.arguments
        }
        self.arguments.update(entry.form)
        self.workload, self.outputs = workload, None

    def run(self) -> None:
        self.outputs = None  # so that the backend may use that memory again
        self.outputs = self.function(**self.arguments)

    def judge(self) -> str:
        for name, fresh in self.workload.layer_inputs(self.numerics.dtype).items():
            if not np.array_equal(self.inputs[name], fresh):
                raise Wrong(f"it overwrites {name}, so no two steps would do the same work")
        verdict = judging.layer(self.neuron, self.numerics, self.inputs, self.outputs)
        self._judged = self._digests()
        return verdict

    def judge_again(self) -> None:
        if self._digests() != self._judged:
            self.judge()

    def _digests(self) -> dict[str, int]:
        outputs: Any = self.outputs if isinstance(self.outputs, Mapping) else {}
        arrays = {k: np.ascontiguousarray(v) for k, v in outputs.items() if v is not None}
        return {name: zlib.crc32(array.view(np.uint8).data) for name, array in arrays.items()}


class NetworkJob(Job):
    def __init__(self, backend: Callable[..., Any], entry: Entry, workload: Workload) -> None:
        if not callable(backend) or "x" in inspect.signature(backend).parameters:
            raise UsageError(f"{workload.name} needs a Trainer, which {entry.label} is not")
        self.backend, self.entry, self.workload = backend, entry, workload
        self.parameters, (self.x, self.labels) = workload.parameters(), workload.examples()
        self.trainer: Trainer | None = None

    def run(self) -> None:
        if self.trainer is None:
            settings = (self.workload.network, self.parameters, OPTIMIZER, self.entry.numerics)
            self.trainer = self.backend(*settings, **self.entry.form)
            self.where = self.trainer.where
        self.trainer.step(self.x, self.labels)

    def rewind(self) -> None:
        assert self.trainer is not None
        self.trainer.start_from(self.parameters)

    def judge(self) -> str:
        assert self.trainer is not None
        self.rewind()
        return judging.step(self.trainer, self.x, self.labels)

    def close(self) -> None:
        if self.trainer is not None:
            self.trainer.close()


def load(entry: Entry, workload: Workload) -> Callable[..., Any]:
    if not isinstance(entry.backend, str):
        return entry.backend
    try:
        named_trainer = workload.network is not None and ":" not in entry.backend
        return (find_trainer if named_trainer else registry.load)(entry.backend)
    except UsageError as error:
        cause = error.__context__
        lacking = cause.name if isinstance(cause, ModuleNotFoundError) else None
        if lacking and not f"{entry.backend.partition(':')[0]}.".startswith(f"{lacking}."):
            raise Unavailable(f"it needs the package {lacking}") from None
        raise


def make(entry: Entry, workload: Workload) -> Job:
    backend = load(entry, workload)
    if isinstance(backend, type) and issubclass(backend, Job):
        return backend(entry.threads, **entry.form)  # type: ignore[call-arg]
    return (LayerJob if workload.network is None else NetworkJob)(backend, entry, workload)
