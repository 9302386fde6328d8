"""One watched layer: its hooks, and the verdict on its calls."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any, Callable, Dict, Sequence

import numpy as np

from snnref.adapters.watch.call import Call
from snnref.adapters.watch.recording import Recording
from snnref.cases.case import Array, Case, Setup
from snnref.conformance.evidence import Evidence
from snnref.conformance.explaining import explain_failure
from snnref.conformance.result import Failure, Result
from snnref.conformance.trial import Trial, breached, judged
from snnref.judge import Judgement, Violation
from snnref.judge.probe import band
from snnref.judge.verdict import FAIL
from snnref.spec import Numerics, Unsupported
from snnref.spec.errors import Breach

#: Calls are judged together, and then forgotten, once they hold this many elements.
_BATCHED = 1 << 17
_Trace = Dict[str, Array]


class Layer:
    """Each call is judged from the state that it was given, so calls need no order.

    Attributes:
        skipped: how many calls were not judged, by the reason.
        forward_only: how many were judged without their gradients, by the reason.
    """

    def __init__(self, name: str, module: Any, numerics: Numerics | None, note: str) -> None:
        self.name, self.module, self.numerics, self.note = name, module, numerics, note
        self.calls = 0
        self.skipped: collections.Counter[str] = collections.Counter()
        self.forward_only: collections.Counter[str] = collections.Counter()
        self._tallies: dict[Any, _Tally] = {}
        self._pending: list[Recording] = []
        self._held, self._most = 0, _BATCHED
        self._open: tuple[Call, Recording] | None = None

    def before(self, describe: Callable[..., Call], args: Any, kwargs: Any) -> None:
        self.calls, self._open = self.calls + 1, None
        if self._held > self._most:
            self.judge()
        if any(tally.evidence.result.failure for tally in self._tallies.values()):
            return
        try:
            call = describe(self.module, *args, **kwargs)
            older = (*args, *kwargs.values(), *self.module._buffers.values())
            self._open = call, Recording(self.calls, call, older)
        except Exception as error:  # watching must not stop the model
            self._skip(error)

    def after(self, returned: Any) -> None:
        opened, self._open = self._open, None
        if opened is None:
            return
        call, recording = opened
        try:
            recording.finish(call, returned, self.numerics)
        except Exception as error:
            self._skip(error)
        else:
            self._pending.append(recording)
            self._held += recording.forward["x"].size + 256

    def _skip(self, error: Exception) -> None:
        expected = isinstance(error, Unsupported)
        self.skipped[str(error) if expected else f"it could not be read: {error!r}"] += 1

    def judge(self, last: bool = False) -> None:
        """Judge the calls for which no backward pass is awaited, or at ``last`` all of them."""
        ready = [recording for recording in self._pending if last or not recording.waiting]
        taken = set(ready)
        self._pending = [recording for recording in self._pending if recording not in taken]
        self._held = sum(recording.forward["x"].size + 256 for recording in self._pending)
        self._most = self._held + max(self._held, _BATCHED)
        groups: dict[Any, list[tuple[Recording, _Trace]]] = {}
        for recording in ready:
            trace = self._trace(recording)
            if trace:
                steady = [
                    trace[name].tobytes() for name in recording.names.parameters if name in trace
                ]
                shapes = recording.shape, *recording.ends
                alike = (recording.neuron, recording.numerics, shapes, *trace, *steady)
                groups.setdefault(alike, []).append((recording, trace))
        for (neuron, numerics, *_), group in groups.items():
            if (neuron, numerics) not in self._tallies:
                setup = Setup.of(neuron, numerics, group[0][0].names.inputs)
                self._tallies[neuron, numerics] = _Tally(setup, self.name)
            self._tallies[neuron, numerics].add(group)

    def _trace(self, recording: Recording) -> _Trace:
        names, forward, backward = recording.names, recording.forward, recording.backward()
        for name in (name for name in forward if name in names.inputs):
            if not np.isfinite(forward[name]).all():
                self.skipped[f"its {name} holds NaN or infinity"] += 1
                return {}
        if not all(np.isfinite(backward[k]).all() for k in backward if k in names.cotangents):
            backward = {}
            self.forward_only["the gradient that reached it holds NaN or infinity"] += 1
        elif not any(name in names.gradients for name in backward):
            backward = {}
            self.forward_only[recording.no_backward or "no backward pass came through it"] += 1
        return {**forward, **backward}

    def results(self) -> list[Result]:
        """One for each neuron and numerics that the layer has been."""
        found = [tally.conclude() for tally in self._tallies.values()]
        notes = [self.note] * bool(self.note)
        for what, counts in (("not judged", self.skipped), ("forward only", self.forward_only)):
            notes += [
                f"{what} in {n:,} of {self.calls:,} calls: {why}" for why, n in counts.items()
            ]
        return [dataclasses.replace(result, notes=[*notes, *result.notes]) for result in found]


class _Tally:
    def __init__(self, setup: Setup, name: str) -> None:
        self.setup, self.evidence = setup, Evidence(setup, name, "the running model")
        self.fired = self.withheld = False
        self.sharp: set[str] = set()
        self.advice: dict[str, str] = {}

    def add(self, group: Sequence[tuple[Recording, _Trace]]) -> None:
        result = self.evidence.result
        if result.failure:
            return
        trial = self._judged([trace for _, trace in group], "its calls")
        self.evidence.count(trial)
        result.cases += len(group) - 1
        self.fired |= bool(trial.outputs["spikes"].any())
        found = trial.judgement
        self.sharp.update(k for k, c in found.outputs.items() if c.conclusive and c.informative)
        self.advice.update(found.advice)
        self.withheld |= any(recording.withheld for recording, _ in group)
        severed = [recording.number for recording, _ in group if recording.severed]
        if trial.violation:
            result.failure = self._failure(group, trial)
        elif severed:
            breach = Breach("has no gradient, although x requires one", "spikes")
            trial = breached(dataclasses.replace(trial.case, name=f"call {severed[0]}"), breach)
            result.failure = Failure(trial, trial)
        else:
            result.failure = self._wrong_end(group, trial)

    def _wrong_end(self, group: Sequence[tuple[Recording, _Trace]], trial: Trial) -> Failure | None:
        """The next call is judged from the state that this one leaves, so that must be right."""
        steps, batch, _ = group[0][0].shape
        for name in group[0][0].ends:
            left = np.concatenate([recording.ends[name] for recording, _ in group])
            found = band(self.setup.model, trial.trace, self.setup.numerics, name)
            centre, radius = (part[-1] for part in found)
            wrong = np.isfinite(centre + radius) & ~(abs(left - centre) <= radius)
            for lane, neuron in np.argwhere(wrong)[:1].tolist():
                (recording, trace), at = group[lane // batch], (lane, neuron)
                ends = float(centre[at] - radius[at]), float(centre[at] + radius[at])
                place = steps - 1, lane % batch, neuron
                verdict = Judgement((Violation("bound", name, place, float(left[at]), *ends),))
                alone = self._judged([trace], f"call {recording.number}")
                alone = dataclasses.replace(alone, judgement=verdict)
                return Failure(
                    alone, alone, diagnosis=(f"this is the {name} left for the next call",)
                )
        return None

    def _judged(self, traces: Sequence[_Trace], name: str) -> Trial:
        """The calls side by side, as one large batch. Their parameters are the same."""
        names, joined = self.setup.names, {}
        for key, first in traces[0].items():
            axes, parts = names.axes(key), [trace[key] for trace in traces]
            if "B" in axes:
                joined[key] = np.concatenate(parts, axes.index("B"))
            else:
                joined[key] = np.sum(parts, 0) if key in names.gradients else first
        inputs = {key: array for key, array in joined.items() if key in names.known_inputs}
        outputs = {key: np.asarray(array) for key, array in joined.items() if key not in inputs}
        return judged(self.setup, Case(name, inputs), outputs)

    def _failure(self, group: Sequence[tuple[Recording, _Trace]], together: Trial) -> Failure:
        """The call that fails by itself, unless only a sum is wrong."""
        shown, lines, known = together, [], ""
        samples = [v.place["sample"] for v in together.judgement.violations if "sample" in v.place]
        if samples:
            recording, trace = group[samples[0] // group[0][0].shape[1]]
            alone = self._judged([trace], f"call {recording.number}")
            shown = alone if alone.violation else together
            lane = self._lane(shown)
            if lane:
                lines = ["there, " + ", ".join(f"{k} = {value:.9g}" for k, value in lane.items())]
                known = recording.known_fault(lane) if recording.known_fault else ""
        failure = Failure(shown, shown, diagnosis=(known,))
        if not known:
            explain_failure(None, self.setup, failure)
        failure.diagnosis = (*lines, *failure.diagnosis)
        return failure

    def _lane(self, trial: Trial) -> dict[str, float]:
        """The values of the neuron that went wrong, if the call was one step."""
        violation, names = trial.violation, self.setup.names
        if violation is None or trial.case.shape[0] > 1 or "sample" not in violation.place:
            return {}
        backward = (*names.cotangents, *names.gradients)
        at = 0, violation.place["sample"], violation.place["neuron"]
        return {
            name: float(np.broadcast_to(array, trial.case.shape)[at])
            for name, array in trial.trace.items()
            if names.axes(name) != "NN" and (name not in backward or violation.output in backward)
        }

    def conclude(self) -> Result:
        result, names = self.evidence.result, self.setup.names
        result.doubts, result.notes = [], []
        if result.verdict == FAIL:
            return result
        if not self.fired:
            result.doubts.append("it never fired, so it showed nothing of firing or of the reset")
        if self.withheld and "grad_x" not in result.outputs:
            result.doubts.append("a backward pass came through it, but gave x no gradient")
        for name, coverage in result.outputs.items():
            if name not in self.sharp and (coverage.informative or not coverage.conclusive):
                why = (
                    f"the bounds are too wide to judge {name}: {self.advice.get(name, 'overflow')}"
                )
                summed = "B" not in names.axes(name)
                (result.notes if summed else result.doubts).append(why)
        judged_names = [name for name in result.outputs if name in self.sharp]
        result.notes.append(f"sharp for {', '.join(judged_names)}")
        if result.hidden:
            hidden = " and ".join(result.hidden)
            result.notes.append(f"weaker grade: the layer shows {hidden} only after its last step")
        return result
