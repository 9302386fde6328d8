"""The LIF family: the step of a ``Neuron``, as docs/equations.md gives it."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from snnref.ops import detach, log, maximum, spike, straight_through, surrogate, where
from snnref.spec.errors import UsageError
from snnref.spec.neuron import Neuron
from snnref.spec.presets import describe
from snnref.spec.vocabulary import PARAMETERS, signature_of
from snnref.tracing.graph import leaf, node
from snnref.tracing.model import Model
from snnref.tracing.trace import checked, run
from snnref.tracing.values import Value, apply


@functools.lru_cache(maxsize=4096)
def lif_model(neuron: Neuron) -> Model:
    step = _Step(neuron).outputs()
    hidden = {"h": "v"} if "h" in step else {}
    graphs = {name: value.node for name, value in step.items()}
    return checked(Model(describe(neuron), signature_of(neuron), graphs, hidden, origin=neuron))


class _Step:
    def __init__(self, neuron: Neuron) -> None:
        self.neuron = neuron
        self.beta, self.threshold, self.alpha, self.gain, self.bias, self.v_reset, self.R = (
            Value(leaf(name)) for name in PARAMETERS
        )

    def outputs(self) -> dict[str, Value]:
        neuron = self.neuron
        x, last_v, last_i, last_z = (Value(leaf(name)) for name in ("x", "v", "i", "spikes"))
        before_decay = neuron.reset_at == "before_decay"
        post = neuron.report == "post" and neuron.reset != "none"

        i = x
        if neuron.recurrence == "full":
            i = i + Value(node("dot", self.R.node, last_z.node, detail=False))
        if neuron.recurrence == "self":
            i = i + self.R * last_z
        if neuron.current:
            i = i + self.decay(last_i, self.alpha)

        overwritten = post and neuron.reset == "set"
        leaking = self.before_reset(last_v, last_z) if post else last_v
        if before_decay:
            leaking = last_v if overwritten else self.reset(leaking, last_z, blend=not post)
        u = self.decay(leaking, self.beta) + self.drive(self.gain) * i + self.drive(self.bias)
        h = u if before_decay else self.reset(u, last_z, blend=False)

        every = self.threshold if neuron.count == "multi" else None
        z = spike(h - self.threshold, neuron.tie, self.slope, every=every)
        outputs = {"spikes": z, "v": self.reset(h, z, blend=before_decay) if post else h, "i": i}
        return {**outputs, "h": h} if overwritten and not before_decay else outputs

    def reset(self, h: Value, z: Value, blend: bool) -> Value:
        neuron = self.neuron
        if neuron.reset == "none":
            return h
        if neuron.reset == "set":
            value = where(z, self.v_reset, h)
            attached = value + detach(self.v_reset - h) * z
        else:
            value = h - self.threshold * detach(z)
            attached = h - self.threshold * z
            if blend:  # in (1 − z)·h + z·(h − threshold), h's part in dz cancels only on paper
                attached = attached + (z * detach(h) - z * detach(h))
        if neuron.detach_reset == "invisible":
            return straight_through(value, h)
        return value if neuron.detach_reset else straight_through(value, attached)

    def before_reset(self, v: Value, z: Value) -> Value:
        """The last step's h, which a kernel may carry although it reports what the reset left."""
        if self.neuron.reset == "set":
            h = Value(leaf("h"))
            return straight_through(where(z, h, v), h)
        h = apply("stored", v + self.threshold * (detach(z) if self.neuron.detach_reset else z))
        return straight_through(h, v) if self.neuron.detach_reset == "invisible" else h

    def decay(self, value: Value, rate: Value) -> Value:
        if self.neuron.leak == "euler":
            return value - _derived(1 - rate, 3 * abs(1 - rate), exact=True) * value
        if self.neuron.leak == "exp":
            # In exp(−1/τ), the roundings of τ and of its reciprocal are scaled by the exponent.
            exponent = abs(log(abs(rate) + (rate == 0)))
            return _derived(rate, abs(rate) * (3 + 3 * exponent), exact=False) * value
        return rate * value

    def drive(self, value: Value) -> Value:
        """Gain or bias. Frameworks with time constants derive both from the decays."""
        if self.neuron.leak == "euler":
            return _derived(value, 3 * abs(value) + (value != 0), exact=True)
        if self.neuron.leak == "exp":
            return _derived(value, 4 * maximum(abs(value), 1) * (value != 0), exact=False)
        return value

    def slope(self, e: Value) -> Any:
        function, slope = self.neuron.surrogate, self.neuron.slope
        if isinstance(function, str):
            return surrogate(function, slope, self.threshold)(e)
        takes = list(inspect.signature(function).parameters)[1:]
        offered = {"slope": slope, "threshold": self.threshold}
        more = {name: offered[name] for name in takes if name in offered}
        try:
            return run(functools.partial(function, e), more)
        except UsageError as error:
            raise UsageError(f"the surrogate: {error}") from None


def _derived(value: Value, roundings: Value, exact: bool) -> Value:
    """A constant that a kernel works out. It can be ``exact`` only if it is a power of two."""
    return apply("derived", value, roundings, detail=exact)
