"""One layer of neurons in fp64: the equations of docs/equations.md, and their adjoints."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.oracle.surrogates import surrogate
from snnref.spec import Neuron, preset
from snnref.spec import vocabulary as names

Array = np.ndarray


class State(NamedTuple):
    """The variables of one step, each [B, N]."""

    i: Array  #: synaptic current
    u: Array  #: potential after decay and input
    h: Array  #: potential that is compared with the threshold
    z: Array  #: spikes
    r: Array  #: h after the reset that z causes


class Adjoint(NamedTuple):
    """The gradient of the loss that has reached the variables of one step."""

    i: Array
    h: Array
    z: Array
    r: Array


class Layer:
    """A neuron with its parameters. ``grad`` collects their gradients as the adjoints run."""

    def __init__(self, neuron: Neuron, inputs: Mapping[str, Any]) -> None:
        self.neuron = neuron
        shape = np.shape(inputs["x"])
        self.given = {
            name: np.broadcast_to(
                np.asarray(inputs.get(name, names.neutral(name)), np.float64),
                names.shape_of(name, neuron, shape),
            )
            for name in names.INPUTS
        }
        self.beta, self.threshold, self.alpha, self.gain, self.bias, self.v_reset, self.R = (
            self.given[name] for name in names.PARAMETERS
        )
        self.grad = {name: np.zeros(self.given[name].shape) for name in names.PARAMETERS}

    def fire(self, h: Array) -> Array:
        exceeds = np.greater if self.neuron.tie == "gt" else np.greater_equal
        if self.neuron.count == "one":
            return exceeds(h, self.threshold).astype(np.float64)
        nearest = np.rint(h / self.threshold)
        return np.maximum(nearest - ~exceeds(h, nearest * self.threshold), 0.0)

    def reset(self, h: Array, z: Array) -> Array:
        if self.neuron.reset == "subtract":
            return h - self.threshold * z
        if self.neuron.reset == "set":
            return np.where(z > 0, self.v_reset, h)
        return h

    def reset_adjoint(self, h: Array, z: Array, d: Array) -> tuple[Array, Array]:
        """Send ``d``, the gradient at ``reset(h, z)``, back to h and z."""
        if self.neuron.reset == "none" or self.neuron.detach_reset == "invisible":
            return d, np.zeros_like(d)
        if self.neuron.reset == "subtract":
            self.grad["threshold"] -= (d * z).sum(0)
            d_h, d_z = d, -self.threshold * d
        else:
            self.grad["v_reset"] += (d * (z > 0)).sum(0)
            d_h, d_z = d * (z == 0), (self.v_reset - h) * d
        return d_h, np.zeros_like(d) if self.neuron.detach_reset else d_z

    def start(self) -> State:
        """The step before the first. ``v0`` is read as ``v`` is reported."""
        v, i, z = (self.given[name] for name in names.STATE)
        if self.neuron.report == "pre":
            return State(i, v, v, z, self.reset(v, z))
        h = v + self.threshold * z if self.neuron.reset == "subtract" else v
        return State(i, h, h, z, v)

    def start_adjoint(self, start: State, d: Adjoint) -> dict[str, Array]:
        if self.neuron.report == "pre":
            d_h, d_z = self.reset_adjoint(start.h, start.z, d.r)
            return {"v0": d.h + d_h, "i0": d.i, "spikes0": d.z + d_z}
        d_z = np.zeros_like(d.z)
        if self.neuron.reset == "subtract":  # h undoes the subtraction
            _, d_z = self.reset_adjoint(start.h, start.z, -d.h)
        return {"v0": d.r + d.h, "i0": d.i, "spikes0": d.z + d_z}

    def step(self, last: State, x: Array) -> State:
        before_decay = self.neuron.reset_at == "before_decay"
        feedback = last.z @ self.R.T if self.neuron.recurrence == "full" else self.R * last.z
        i = x + feedback + (self.alpha * last.i if self.neuron.current else 0)
        u = self.beta * (last.r if before_decay else last.h) + self.gain * i + self.bias
        h = u if before_decay else self.reset(u, last.z)
        z = self.fire(h)
        return State(i, u, h, z, self.reset(h, z))

    def step_adjoint(self, last: State, now: State, d: Adjoint) -> tuple[Array, Adjoint]:
        """Undo :meth:`step` line by line. Returns the gradients at x and at ``last``."""
        grad, zero = self.grad, np.zeros_like(d.h)
        before_decay = self.neuron.reset_at == "before_decay"

        d_h, d_z = self.reset_adjoint(now.h, now.z, d.r)
        through_spike = surrogate(self.neuron, now.h, self.threshold) * (d.z + d_z)
        grad["threshold"] -= through_spike.sum(0)
        d_h = d.h + d_h + through_spike

        d_u, d_last_z = (d_h, zero) if before_decay else self.reset_adjoint(now.u, last.z, d_h)
        grad["beta"] += (d_u * (last.r if before_decay else last.h)).sum(0)
        grad["gain"] += (d_u * now.i).sum(0)
        grad["bias"] += d_u.sum(0)

        d_i = d.i + self.gain * d_u
        grad["alpha"] += (d_i * last.i).sum(0)
        if self.neuron.recurrence == "full":
            grad["recurrent"] += d_i.T @ last.z
            d_last_z = d_last_z + d_i @ self.R
        else:
            grad["recurrent"] += (d_i * last.z).sum(0)
            d_last_z = d_last_z + self.R * d_i

        decayed = self.beta * d_u
        d_last_h, d_last_r = (zero, decayed) if before_decay else (decayed, zero)
        return d_i, Adjoint(self.alpha * d_i, d_last_h, d_last_z, d_last_r)

    def reported(self, state: State) -> Array:
        return state.h if self.neuron.report == "pre" else state.r

    def inject(self, d: Adjoint, d_spikes: Array, d_v: Array, d_i: Array) -> Adjoint:
        """Add one step's cotangents."""
        if self.neuron.report == "pre":
            return Adjoint(d.i + d_i, d.h + d_v, d.z + d_spikes, d.r)
        return Adjoint(d.i + d_i, d.h, d.z + d_spikes, d.r + d_v)


def simulate(neuron: str | Neuron, **inputs: Any) -> dict[str, Array]:
    """As :func:`snnref.simulate`, for the LIF family."""
    neuron = preset(neuron)
    given = names.validate(neuron, inputs)
    layer = Layer(neuron, given)
    states = [layer.start()]
    for x in layer.given["x"]:
        states.append(layer.step(states[-1], x))
    results = {
        "spikes": np.stack([state.z for state in states[1:]]),
        "v": np.stack([layer.reported(state) for state in states[1:]]),
    }
    if neuron.current:
        results["i"] = np.stack([state.i for state in states[1:]])
    if not any(name in given for name in names.COTANGENTS):
        return results

    grad_x = np.empty(given["x"].shape)
    d = Adjoint(*np.zeros((4, *grad_x.shape[1:])))
    for t in reversed(range(len(grad_x))):
        d = layer.inject(d, *(layer.given[name][t] for name in names.COTANGENTS))
        grad_x[t], d = layer.step_adjoint(states[t], states[t + 1], d)
    grad = {"x": grad_x, **layer.start_adjoint(states[0], d), **layer.grad}
    for name in names.DIFFERENTIABLE:
        if name in given or name in names.inputs_of(neuron):
            scalar = name in given and given[name].ndim == 0
            results[f"grad_{name}"] = np.asarray(grad[name].sum() if scalar else grad[name])
    return results
