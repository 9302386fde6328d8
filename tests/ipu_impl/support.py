"""Cases for the codelets, and the judge's word on them."""

import snnref
from ipu_impl import backends
from snnref.cases.case import Setup
from snnref.cases.hard import build
from snnref.cases.space import START
from snnref.spec import Numerics, preset
from snnref.spec import vocabulary as names

#: The tile's code with its switches read at run time, so that all neurons share one compile.
any_neuron = backends.make_backend("emulator", specialised=False)


def draw(neuron, numerics, shape, row=(), scalars=False):
    setup = Setup.of(preset(neuron), Numerics.named(numerics), names.INPUTS, scalars=scalars)
    return dict(build(setup, "case", shape, {START: "running", **dict(row)}, sum(shape)).inputs)


def assert_legal(neuron, numerics, inputs, backend=any_neuron):
    neuron, numerics = preset(neuron), Numerics.named(numerics)
    outputs = backend(neuron, numerics, **inputs)
    assert tuple(outputs) == names.outputs_of(neuron)
    assert {array.dtype for array in outputs.values()} == {numerics.dtype}
    verdict = snnref.judge_trace(neuron, {**inputs, **outputs}, numerics)
    assert not verdict.violations, f"{neuron}: {verdict}"
    assert verdict.outputs["v"].conclusive and verdict.outputs["grad_x"].conclusive
    return outputs
