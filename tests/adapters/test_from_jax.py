import pytest

import snnref
from snnref.cases.hard import hard_case
from snnref.conformance.run import run_cases
from snnref.conformance.subject import Subject

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.usefixtures("scratch")
SHAPE = {"steps": 5, "batch": 2, "neurons": 8}


@jax.custom_jvp
def spike(e):
    return (e > 0).astype(e.dtype)


@spike.defjvp
def _(primals, tangents):
    return spike(*primals), tangents[0] / (1 + abs(primals[0])) ** 2


def step(x, v, spikes, beta, threshold):
    v = beta * v + x - threshold * jax.lax.stop_gradient(spikes)
    return spike(v - threshold), v


@jax.jit
def sequence(x, beta, threshold):
    def one(state, row):
        spikes, v = step(row, *state, beta, threshold)
        return (v, spikes), {"spikes": spikes, "v": v}

    return jax.lax.scan(one, (jnp.zeros_like(x[0]),) * 2, x)[1]


@pytest.mark.parametrize("function, numerics", [(step, "fp32"), (step, "fp16"), (sequence, "bf16")])
def test_a_right_function_passes(function, numerics):
    result = snnref.check(snnref.from_jax(function), numerics=numerics, examples=0, **SHAPE)
    assert {"v", "grad_x", "grad_beta"} <= set(result.outputs) and "JAX" in result.where


def test_a_stopped_gradient_fails():
    def stopped(x, v, spikes, beta):
        return step(x, v, spikes, jax.lax.stop_gradient(beta), 1)

    subject = Subject(snnref.from_jax(stopped))
    setup = subject.setup("paper.lif", "fp32", layout="BTN")
    result = run_cases(subject, setup, [hard_case(setup, "ordinary")])
    assert result.failure.violation.output == "grad_beta"
