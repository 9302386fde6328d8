"""Judging one trace: the checks of form, then the replays."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from snnref.judge.arithmetic import Array, Rounded, Total
from snnref.judge.backward import replay_backward
from snnref.judge.block import Layer
from snnref.judge.compare import Scorer, Violated
from snnref.judge.exact import Exact
from snnref.judge.forward import Observer, replay_forward
from snnref.judge.verdict import Judgement, Violation
from snnref.spec import Neuron, Numerics, UsageError, preset
from snnref.spec import vocabulary as names


def judge_trace(
    neuron: str | Neuron,
    trace: Mapping[str, Any],
    numerics: str | Numerics = "fp32",
    *,
    bias_test: bool = False,
) -> Judgement:
    """Ask whether each step of a recorded run is a legal rounding of the equations.

    Args:
        neuron: a :class:`Neuron` or a preset's name.
        trace: the inputs and the outputs, by name. ``x``, ``beta`` and ``spikes`` are required;
            each other output that is present is judged too. Any real dtype will do.
        numerics: what the backend declares.
        bias_test: also look for biased rounding. Sound only if ``x`` is random at every step.

    Raises:
        UsageError: for an unknown name, or an input that is missing, misshapen or not finite.
    """
    return _judge(preset(neuron), trace, Numerics.named(numerics), bias_test, impatient=False)


def is_legal(neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics) -> bool:
    """Whether nothing is violated. Quicker than a verdict, as it stops at the first violation."""
    try:
        return not _judge(neuron, trace, numerics, bias_test=False, impatient=True).violations
    except Violated:
        return False


def _judge(
    neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics, bias_test: bool, impatient: bool
) -> Judgement:
    inputs, outputs = split_trace(neuron, trace)
    malformed = misshapen(neuron, inputs, outputs)
    if malformed:
        return Judgement(malformed)
    rounded = Rounded(numerics)
    with np.errstate(all="ignore"):
        unbiased = _unbiased_outputs(neuron, rounded, inputs) if bias_test else ()
        scorer = Scorer({k: np.atleast_1d(v) for k, v in outputs.items()}, numerics, unbiased)
        scorer.impatient = impatient
        replay(Layer(neuron, rounded, inputs, outputs), scorer)
        scorer.exact = True
        replay(Layer(neuron, Exact(numerics), inputs, outputs), scorer)
    return scorer.judgement()


def split_trace(
    neuron: Neuron, trace: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The validated inputs, and the outputs that mean something for this neuron."""
    for name in trace:
        if name not in names.INPUTS and name not in names.OUTPUTS:
            raise names.unknown("array", name, names.INPUTS + names.OUTPUTS)
    inputs = names.validate(neuron, {k: v for k, v in trace.items() if k in names.INPUTS})
    for name, array in inputs.items():
        if not (np.isfinite(array.min()) and np.isfinite(array.max())):
            raise UsageError(f"the input {name} holds NaN or infinity")
    if "spikes0" in inputs:
        z = inputs["spikes0"].astype(np.float64)
        if ((z < 0) | (z != np.rint(z)) | ((z > 1) & (neuron.count == "one"))).any():
            raise UsageError(f"spikes0 must hold {'0 or 1' if neuron.count == 'one' else 'counts'}")
    outputs = {
        name: names.real_array(name, trace[name])
        for name in names.OUTPUTS
        if trace.get(name) is not None and (name == "i" or name in names.outputs_of(neuron))
    }
    if "spikes" not in outputs:
        raise UsageError("there is no 'spikes' output, which is the one that is required")
    gradients = [name for name in outputs if name in names.GRADIENTS]
    if gradients and not any(name in inputs for name in names.COTANGENTS):
        raise UsageError(f"{gradients[0]} cannot be judged without a cotangent such as d_spikes")
    return inputs, outputs


def misshapen(
    neuron: Neuron, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> tuple[Violation, ...]:
    violations = []
    for name, array in outputs.items():
        shape = names.shape_of(name, neuron, inputs["x"].shape)
        source = inputs.get(name[len("grad_") :]) if name in names.GRADIENTS else inputs["x"]
        shared = source is None or source.ndim == 0  # one value for the layer, or one for each
        if array.shape != shape and not (shared and array.shape in ((), (1,))):
            wanted = list(shape if source is None else source.shape)
            detail = f"has shape {list(array.shape)}, not {wanted}"
            violations.append(Violation("contract", name, detail=detail))
    return tuple(violations)


def _unbiased_outputs(
    neuron: Neuron, rounded: Rounded, inputs: Mapping[str, Array]
) -> tuple[str, ...]:
    """Outputs in which no legal rounding of a constant errs the same way at every step."""
    constants = [inputs[name] for name in names.PARAMETERS if name in inputs]
    if neuron.leak != "product" or any(
        rounded.given(c.reshape(-1)).r is not None for c in constants
    ):
        return ()
    if rounded.numerics.rounding == "nearest":
        # Multiplying by nearly one moves a value by a near-constant number of last places.
        for name in (*names.DECAYS, "gain"):
            gap = abs(1 - inputs.get(name, np.ones(())).astype(np.float64))
            if ((gap > 0) & (gap < 16 * rounded.eps)).any():
                return ()
    plain = neuron.surrogate in ("straight_through", "heaviside", "fast_sigmoid")
    exact_slope = rounded.given(np.full(1, neuron.slope)).r is None
    return ("v", "i", "grad_x") if plain and exact_slope else ("v", "i")


def replay(layer: Layer, observer: Observer) -> None:
    """Show the observer a prediction for every output, in both directions."""
    totals = {}
    for name, array in layer.outputs.items():
        source = name[len("grad_") :]
        shape = names.shape_of(name, layer.neuron, layer.shape)
        if source in names.PARAMETERS:
            totals[name] = Total(shape)
        elif source in names.STATE and array.shape != shape:
            totals[name] = Total(layer.shape[2:])
    complete = True
    for block in layer.blocks():
        windows = replay_forward(block, observer)
        if layer.backward:
            complete &= windows is not None and replay_backward(block, windows, observer, totals)
    for name, total in totals.items() if complete else ():
        if layer.outputs[name].shape == total.c.shape:
            at = tuple(slice(0, size) for size in total.c.shape)
            observer.value(name, at, layer.arithmetic.total(total))
        else:
            observer.value(name, (slice(None),), layer.arithmetic.total(total.merged()))
