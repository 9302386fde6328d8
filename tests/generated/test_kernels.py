"""Generated kernels before the judge, and before torch's autograd, which has rules of its own."""

import dataclasses

import numpy as np
import pytest

import snnref
from ipu_impl import backends
from snnref.engine import numba_backend
from snnref.engine.generated import layer, plan
from snnref.judge import block
from snnref.models import library, model_of
from snnref.spec import Neuron, Numerics, Unsupported
from snnref.tracing.derivatives import RULES
from snnref.tracing.graph import constant
from tests.generated.support import OWN, by_autograd, disagreements, draw

BACKENDS = {"numba": numba_backend, "emulator": backends.emulator}
FLOATING = {name: model for name, model in library().items() if model.signature.cotangents}
EVERY = {
    **OWN,
    **FLOATING,
    "lif": model_of("paper.rcuba"),
    "hidden": model_of(Neuron(reset="set", report="post")),
}
#: A vertex takes a second to compile, so the tiles get the models that use every operation.
PAIRS = [*(("numba", name) for name in EVERY), *(("emulator", name) for name in (*OWN, "hidden"))]


@pytest.mark.parametrize("backend, name", PAIRS)
def test_every_output_is_legal(backend, name):
    model, run = EVERY[name], BACKENDS[backend]
    for plain, shape, scalars in (("fp32", (4, 3, 16), True), ("fp16", (3, 2, 19), False)):
        numerics = Numerics.named(run.snnref_traits.profiles.get(plain, plain))
        inputs = draw(model, shape, numerics.dtype, scalars=scalars)
        outputs = run(model, numerics, **inputs)
        assert tuple(outputs) == model.signature.outputs
        verdict = snnref.judge_trace(model, {**inputs, **outputs}, numerics)
        assert not verdict.violations, verdict
        assert verdict.outputs["spikes"].conclusive


@pytest.mark.parametrize("backend, name", PAIRS)
def test_the_gradients_are_autograds(backend, name):
    pytest.importorskip("torch")
    model = EVERY[name]
    inputs = draw(model, (5, 2, 7))
    assert not disagreements(BACKENDS[backend](model, "fp32", **inputs), by_autograd(model, inputs))


@pytest.mark.parametrize("name", ["matrices", "functions"])
def test_fewer_traces_change_no_value(name):
    inputs = draw(OWN[name], (5, 2, 16))
    whole = numba_backend(OWN[name], **inputs)
    few = numba_backend(OWN[name], traces="spikes", gradients="x", **inputs)
    assert list(few) == ["spikes", "grad_x"]
    assert all(np.array_equal(few[output], whole[output]) for output in few)
    with pytest.raises(snnref.UsageError, match="unknown trace"):
        numba_backend(OWN[name], traces=["spike"], **inputs)


def planted(monkeypatch, op, name):
    """A fresh copy of a model, whose rule for ``op`` gives 1.1 times what it should."""
    right = RULES[op]

    def wrong(y, d, *operands):
        return right(y, d * constant(1.1), *operands)

    monkeypatch.setitem(RULES, op, wrong)
    monkeypatch.setattr(layer, "_plan", plan.Plan)  # equal models share their kernels
    monkeypatch.setattr(plan, "_kernels", plan.Kernels)
    monkeypatch.setattr(block, "plan_for", block.plan_for.__wrapped__)  # and the judge's plans
    return dataclasses.replace(EVERY[name])


_ELSEWHERE = {"dot": "matrices", "count": "counting", "stored": "undone", "derived": "derived"}
_WITHOUT_GRADIENT = ("floor", "above", "not", "side", "detach")
EVERY.update(undone=model_of(Neuron(report="post")), derived=model_of(Neuron(leak="exp")))


@pytest.mark.parametrize("op", [op for op in RULES if op not in _WITHOUT_GRADIENT])
def test_a_wrong_derivative_rule_is_caught(op, monkeypatch):
    pytest.importorskip("torch")
    model = planted(monkeypatch, op, _ELSEWHERE.get(op, "functions"))
    inputs = draw(model, (5, 2, 7))
    wrong = disagreements(numba_backend(model, **inputs), by_autograd(model, inputs))
    assert wrong and all(name.startswith("grad_") for name in wrong)


def test_the_judge_alone_would_miss_a_wrong_rule_and_so_reports_say_generated(monkeypatch):
    model = planted(monkeypatch, "tanh", "functions")
    inputs = draw(model, (5, 2, 7))
    assert not snnref.judge_trace(model, {**inputs, **numba_backend(model, **inputs)}).violations
    for run in BACKENDS.values():
        assert "generated kernel" in run.snnref_traits.where(neuron=model)
        assert "generated" in run.snnref_traits.where(neuron=Neuron(surrogate="erf"))
        assert "generated" not in run.snnref_traits.where(neuron="paper.lif")


def test_the_command_checks_a_model_in_a_file(cli, scratch):
    (scratch / "mine.py").write_text(
        "import snnref\nfrom snnref.ops import spike\n\n"
        "@snnref.model(ranges={'beta': (0, 1)})\n"
        "def leaky(x, v, beta):\n"
        "    v = beta * v + x\n"
        "    return {'v': v, 'spikes': spike(v - 1)}\n"
    )
    sizes = ("--steps", 3, "--batch", 2, "--neurons", 6, "--examples", 0, "--numerics", "fp16")
    status, printed = cli("check", "numba", "emulator", "--neuron", "mine.py:leaky", *sizes)
    assert status == 0, printed
    assert printed.count("generated kernel") >= 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("numerics", ["fp16,state=fp32", "bf16", "fp64"])
def test_numerics_that_it_lacks_are_declined(backend, numerics):
    with pytest.raises(Unsupported):
        BACKENDS[backend](OWN["counting"], numerics, x=np.ones((1, 1, 1)), beta=0.5)
