"""A block of samples and neurons that can be replayed alone, and the pieces of its equations."""

from __future__ import annotations

from typing import Iterator, Mapping, Tuple

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Matrix, Rounded, Terms
from snnref.spec import Neuron
from snnref.spec import vocabulary as names

Where = Tuple[slice, slice, slice]

#: Elements in one window of a replay: few enough that its temporaries stay in cache.
_WINDOW = 12288
#: Elements of a block over all its steps, which bounds the memory kept for the backward pass.
_BLOCK = 1 << 21


class Layer:
    """A whole trace, and the decisions about it that do not depend on the block."""

    def __init__(
        self,
        neuron: Neuron,
        arithmetic: Rounded,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
    ) -> None:
        self.neuron, self.arithmetic, self.outputs = neuron, arithmetic, outputs
        self.shape: tuple[int, ...] = inputs["x"].shape
        self.inputs = {
            name: array
            for name, array in inputs.items()
            if name in ("x", "threshold", "recurrent", *names.DECAYS)
            or (array != 1 if name == "gain" else array).any()
        }
        #: The outputs that each step is predicted from. A proof of exactness trusts none.
        self.seen = set() if arithmetic.exact else set(outputs)
        self.backward = any(name in outputs for name in names.GRADIENTS)
        self.post = neuron.report == "post" and neuron.reset != "none"
        self.before_decay = neuron.reset_at == "before_decay"
        self.sets_input = neuron.reset == "set" and not self.before_decay
        self.full = neuron.recurrence == "full"
        self.matrices: tuple[Matrix, Matrix] | None = None
        if self.full and "recurrent" in self.inputs:
            R = arithmetic.given(self.inputs["recurrent"])
            self.matrices = Matrix(Ball(R.c.T, None if R.r is None else R.r.T)), Matrix(R)

    @property
    def stepwise(self) -> bool:
        """Whether some state is hidden, so that its interval must be carried from step to step."""
        needed = {"v", *(["i"] if self.neuron.current else [])}
        needed.update(["grad_x"] if self.backward else [])
        return not needed <= self.seen or (self.sets_input and (self.post or self.backward))

    def blocks(self) -> Iterator[Block]:
        steps, batch, size = self.shape
        width = _WINDOW if self.stepwise else max(_WINDOW // steps, 1024)
        width = max(min(width, _BLOCK // steps), 256)
        neurons = size if self.full else min(size, width)
        samples = min(batch, max(1, width // neurons))
        # Matrix products pay for reading the matrix, so their windows take more rows.
        window = max(_WINDOW, 128 * size if self.full else 0) // (samples * neurons)
        window = 1 if self.stepwise else max(window, 1)
        windows = [slice(t, min(t + window, steps)) for t in range(0, steps, window)]
        for b in range(0, batch, samples):
            for n in range(0, size, neurons):
                yield Block(
                    self,
                    slice(b, min(b + samples, batch)),
                    slice(n, min(n + neurons, size)),
                    windows,
                )


class Block:
    """Values are [steps, samples, neurons]. An absent term is an empty list."""

    def __init__(self, layer: Layer, samples: slice, neurons: slice, windows: list[slice]) -> None:
        self.layer, self.samples, self.neurons, self.windows = layer, samples, neurons, windows
        self.neuron, self.arithmetic = layer.neuron, layer.arithmetic
        self.shape = (1, samples.stop - samples.start, neurons.stop - neurons.start)
        self.zero = Ball(np.zeros(self.shape))
        self.beta, self.alpha = self._decay("beta"), self._decay("alpha")
        self.threshold = self.constant("threshold") or Ball(np.ones(self.shape))
        self.gain, self.bias = self._drive("gain"), self._drive("bias")
        self.v_reset = self.constant("v_reset")
        self.recurrent = None if layer.full else self.constant("recurrent")

    def at(self, steps: slice) -> Where:
        return steps, self.samples, self.neurons

    def constant(self, name: str) -> Ball | None:
        """A parameter or starting state, spread over the block."""
        if name not in self.layer.inputs:
            return None
        spread = np.broadcast_to(self.layer.inputs[name], self.layer.shape[1:])
        return self.arithmetic.given(np.ascontiguousarray(spread[None, self.samples, self.neurons]))

    def sequence(self, name: str, steps: slice) -> Terms:
        """``x`` or a cotangent."""
        if name not in self.layer.inputs:
            return []
        spread = np.broadcast_to(self.layer.inputs[name], self.layer.shape)
        return [self.arithmetic.given(np.ascontiguousarray(spread[self.at(steps)]))]

    def output(self, name: str, steps: slice) -> Array:
        return self.layer.outputs[name][self.at(steps)].astype(np.float64, order="C")

    def recorded(self, name: str, steps: slice) -> Ball | None:
        if name not in self.layer.seen:
            return None
        return self.arithmetic.recorded(self.output(name, steps))

    def decay(self, terms: Terms, rate: Ball | None) -> Terms:
        if rate is None:
            return []
        if self.neuron.leak == "euler":  # rate holds 1 − decay
            return terms + self.arithmetic.scale(terms, -rate)
        return self.arithmetic.scale(terms, rate)

    def amplify(self, terms: Terms) -> Terms:
        return terms if self.gain is None else self.arithmetic.scale(terms, self.gain)

    def per_spike(self, terms: Terms, z: Array) -> Terms:
        if self.neuron.count == "one":
            return [term.masked(z) for term in terms]
        return self.arithmetic.scale(terms, Ball(z))

    def unless_fired(self, terms: Terms, z: Array) -> Terms:
        """The terms where z is 0. A kernel may get the other zeros by subtracting: v − z·v."""
        if not terms:
            return []
        fired = np.minimum(z, 1)
        removed = Ball(sum(term.c for term in terms) * fired)
        return [*(term.masked(1 - fired) for term in terms), removed, -removed]

    def feedback(self, vector: Ball, backward: bool) -> Terms:
        """R·z going forward, Rᵀ·c going back."""
        if self.layer.matrices is not None:
            binary = not backward and self.neuron.count == "one"
            return self.arithmetic.dot(vector, self.layer.matrices[backward], binary)
        if self.recurrent is None:
            return []
        if backward:
            return self.arithmetic.scale([vector], self.recurrent)
        return self.per_spike([self.recurrent], vector.c)

    def _decay(self, name: str) -> Ball | None:
        rate = self.constant(name)
        if rate is None or self.neuron.leak == "product":
            return rate
        if self.neuron.leak == "euler":
            return self.arithmetic.complement(rate)
        # exp(−1/τ): the roundings of τ and of its reciprocal are scaled by the exponent.
        exponent = abs(np.log(abs(rate.c) + (rate.c == 0)))
        return self.arithmetic.derived(rate, abs(rate.c) * (3 + 3 * exponent))

    def _drive(self, name: str) -> Ball | None:
        """Gain or bias. Frameworks with time constants derive both from the decays."""
        value = self.constant(name)
        if value is None or self.neuron.leak == "product":
            return value
        if self.neuron.leak == "euler":
            return (
                value
                if self.arithmetic.exact
                else self.arithmetic.derived(value, 3 * abs(value.c) + (value.c != 0))
            )
        return self.arithmetic.derived(value, 4 * np.maximum(abs(value.c), 1) * (value.c != 0))
