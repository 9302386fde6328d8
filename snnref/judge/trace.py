"""Judging one trace: the checks of form, then the replays."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, Callable, Mapping

import numpy as np

from snnref.judge.ball import Array
from snnref.judge.bias import unbiased_outputs
from snnref.judge.block import Recording, all_finite
from snnref.judge.compare import Scorer, Violated
from snnref.judge.integer_replay import judge_integers
from snnref.judge.replay import Replay, replay
from snnref.judge.spoiling import spoiled
from snnref.judge.verdict import Judgement, Violation
from snnref.models import Described, default_numerics, model_of, under
from snnref.spec import Numerics, UsageError
from snnref.spec.errors import unknown
from snnref.spec.graph import Graph
from snnref.spec.signature import Signature, real_array
from snnref.tracing.graph import ordered
from snnref.tracing.model import Model

#: From this many neuron-steps on, compiling the replay saves more time than it takes.
_COMPILED_FROM = 1 << 22


def judge_trace(
    neuron: Described | Graph,
    trace: Mapping[str, Any],
    numerics: str | Numerics | None = None,
    *,
    bias_test: bool = False,
) -> Judgement:
    """Ask whether each step of a recorded run is a legal rounding of the equations.

    Args:
        neuron: a :class:`Neuron`, a model, a preset's name, or a graph from ``from_nir``, whose
            trace holds ``x`` and any of ``NODE.spikes``, ``NODE.v`` and ``NODE.i``.
        trace: the inputs and the outputs, by name. ``x``, ``spikes`` and the parameters that have
            no default are required; each other output that is present is judged too. Any real
            dtype will do.
        numerics: what the backend declares. The default is fp32, or int for an integer model.
        bias_test: also look for biased rounding. Sound only if ``x`` is random at every step.

    Raises:
        UsageError: for an unknown name, or an input that is missing, misshapen or not finite.
    """
    if isinstance(neuron, Graph):
        from snnref.judge.graph import judge_graph  # which judges its nodes with this module

        if bias_test:
            raise UsageError("the test for biased rounding takes one layer, not a graph")
        return judge_graph(neuron, trace, numerics or "fp32").judgement
    declared = Numerics.named(numerics or default_numerics(neuron))
    return judge(model_of(under(neuron, declared)), trace, declared, bias_test)


def is_legal(neuron: Described, trace: Mapping[str, Any], numerics: Numerics) -> bool:
    """Whether nothing is violated. Quicker than a verdict, as it stops at the first violation."""
    model = model_of(under(neuron, numerics))
    try:
        return not judge(model, trace, numerics, impatient=True).violations
    except Violated:
        return False


def judge(
    model: Model,
    trace: Mapping[str, Any],
    numerics: Numerics,
    bias_test: bool = False,
    impatient: bool = False,
    proofs: bool = True,
    make_scorer: Callable[..., Scorer] = Scorer,
) -> Judgement:
    """Without ``proofs`` no value is certified exact, which is quicker and decides no tie."""
    inputs, outputs = split_trace(model, trace)
    malformed = misshapen(model, inputs, outputs)
    if malformed:
        return Judgement(malformed)
    silent = "the trace has no spike, so it shows nothing of firing or of the reset"
    doubts = () if outputs["spikes"].any() else (silent,)
    with np.errstate(all="ignore"):
        if numerics.integer:
            found = judge_integers(model, inputs, outputs, _causes_first(model), impatient)
            return dataclasses.replace(found, doubts=doubts)
        recording = Recording(model, numerics, inputs, outputs)

        def scored(excused: Mapping[str, Array]) -> Scorer:
            scorer = make_scorer(
                {k: np.atleast_1d(outputs[k]) for k in _causes_first(model) if k in outputs},
                numerics,
                unbiased_outputs(recording) if bias_test else (),
                [f"grad_{name}" for name in model.signature.matrices],
            )
            scorer.impatient, scorer.spoiled = impatient, excused
            _replay(recording, scorer)
            return scorer

        scorer = scored({})
        if scorer.at_risk and scorer.first and not recording.finite:
            scorer = scored(spoiled(model.signature, outputs, scorer.at_risk))
        if proofs:
            scorer.exact = True
            if scorer.at_risk:
                scorer.spoiled = spoiled(model.signature, outputs, scorer.at_risk)
            _replay(Recording(model, numerics, inputs, outputs, exact=True), scorer)
    found = scorer.judgement()
    return dataclasses.replace(
        found,
        outputs={name: found.outputs[name] for name in outputs},
        doubts=doubts,
        advice={name: _advice(recording, name, found) for name in found.blind_outputs},
    )


def _replay(recording: Recording, scorer: Scorer) -> None:
    """The compiled replay takes large traces whose lanes are apart, if only a score is wanted."""
    apart = not recording.names.matrices and recording.numerics.time != "any"
    plain = type(scorer) is Scorer and not scorer.spoiled and not scorer.impatient
    if apart and plain and math.prod(recording.shape) >= _COMPILED_FROM:
        from snnref.judge.compiled.replay import compiled_replay  # LLVM is slow to load

        compiled_replay(Replay(recording), scorer)
    else:
        replay(recording, scorer)


@functools.lru_cache(maxsize=512)
def _causes_first(model: Model) -> tuple[str, ...]:
    position = {node: k for k, node in enumerate(ordered(model.step.values()))}
    traces = sorted(model.step, key=lambda name: position[model.step[name]])
    # A state that a spike resets is still predicted from that spike, and so is no effect of it.
    return (*(name for name in traces if name != "spikes"), "spikes", *model.signature.gradients)


def _advice(recording: Recording, name: str, found: Judgement) -> str:
    """What would sharpen an output that the bounds could not judge."""
    names, coverage = recording.names, found.outputs[name]
    absent = [state for state in names.states if state not in recording.outputs]
    absent += ["grad_x"] if name in names.gradients and "grad_x" not in recording.outputs else []
    if coverage.overflowed > coverage.blind:
        return "most of it may have overflowed, so use smaller values or a wider format"
    if absent:
        return f"record {' and '.join(absent)} too, or judge fewer steps"
    if names.axes(name) in ("N", "NN"):
        terms = math.prod(recording.shape) // recording.outputs[name].size
        each = ", or one value for each neuron" if recording.outputs[name].size == 1 else ""
        return f"it sums {terms:,} terms, so judge it with fewer steps and samples{each}"
    return "its values are too small, or cancel too much, for this format"


def split_trace(
    neuron: Described, trace: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The validated inputs, and the outputs that mean something for this neuron."""
    names = model_of(neuron).signature
    for name in trace:
        if name not in names.known_inputs and name not in names.known_outputs:
            raise unknown("array", name, names.known_inputs + names.known_outputs)
    inputs = names.validate({k: v for k, v in trace.items() if k in names.known_inputs})
    for name, array in inputs.items():
        if not all_finite(array):
            raise UsageError(f"the input {name} holds NaN or infinity")
        _check_whole(names, name, array)
    outputs = {
        name: real_array(name, trace[name])
        for name in (*names.traces, *names.optional, *names.gradients)
        if trace.get(name) is not None
    }
    if "spikes" not in outputs:
        raise UsageError("there is no 'spikes' output, which is the one that is required")
    gradients = [name for name in outputs if name in names.gradients]
    if gradients and not any(name in inputs for name in names.cotangents):
        raise UsageError(f"{gradients[0]} cannot be judged without a cotangent such as d_spikes")
    return inputs, outputs


def _check_whole(names: Signature, name: str, array: Array) -> None:
    if not names.is_whole(name):
        return
    values = array.astype(np.float64)
    if name != "spikes0" and (values != np.rint(values)).any():
        raise UsageError(f"{name} must hold whole numbers")
    most = 1 if names.binary else np.inf
    if name == "spikes0" and (values != np.clip(np.rint(values), 0, most)).any():
        raise UsageError(f"spikes0 must hold {'0 or 1' if names.binary else 'counts'}")


def misshapen(
    neuron: Described, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> tuple[Violation, ...]:
    names, violations = model_of(neuron).signature, []
    for name, array in outputs.items():
        shape = names.shape_of(name, inputs["x"].shape)
        summed = names.axes(name) != "TBN"
        source = inputs.get(name[len("grad_") :]) if summed else inputs["x"]
        shared = source is None or source.ndim == 0  # one value for the layer, or one for each
        if array.shape != shape and not (shared and array.shape in ((), (1,))):
            wanted = list(shape if source is None else source.shape)
            detail = f"has shape {list(array.shape)}, not {wanted}"
            violations.append(Violation("contract", name, detail=detail))
    return tuple(violations)
