"""A spread of the outside kernels; `python -m bench.outside` judges them all."""

import functools

import pytest

from snnref.cases import space
from snnref.cases.hard import build
from snnref.conformance.subject import Subject
from snnref.conformance.trial import run_case
from tests.outside.entry import DTYPES
from tests.outside.faults import FAULTS
from tests.outside.legal import LEGAL
from tests.outside.witness import shows

pytestmark = pytest.mark.exhaustive


def spread(entries, every):
    chosen = enumerate(list(entries.values())[::every])
    return [(entry.name, entry.formats[n % len(entry.formats)]) for n, entry in chosen]


@pytest.mark.parametrize("storage", DTYPES)
def test_every_fault_changes_a_result(storage):
    live = [entry for entry in FAULTS.values() if storage in entry.formats]
    assert [entry.name for entry in live if not shows(entry, storage)] == []


@pytest.mark.parametrize("name, storage", spread(FAULTS, 13))
def test_a_fault_fails(name, storage):
    verdict, report = FAULTS[name].judge(storage)
    assert verdict == "fail" and "raised" not in report, report


@pytest.mark.parametrize("name, storage", spread(LEGAL, 15))
def test_a_legal_kernel_passes(name, storage):
    verdict, report = LEGAL[name].judge(storage)
    assert verdict == "pass", report


@pytest.mark.parametrize("factor, wanted", [(1, "pass"), (1.1, "fail"), (1 / 1.1, "fail")])
def test_a_gradient_whose_bound_is_nearly_a_tenth_is_still_told_from_a_multiple(factor, wanted):
    """In bf16, each rounding of a sigmoid's derivative is 0.4% of it."""

    def make():
        kernel = LEGAL["blend"].make()

        @functools.wraps(kernel)
        def scaled(**inputs):
            out = kernel(**inputs)
            gradient = out["grad_threshold"]
            return {**out, "grad_threshold": (factor * gradient).astype(gradient.dtype)}

        return scaled

    options = {"steps": 1, "batch": 1, "neurons": 61}
    verdict, report = LEGAL["blend"]._replace(make=make, options=options).judge("bf16")
    assert verdict == wanted, report


@pytest.mark.parametrize("name", ["scan", "convolution"])
def test_each_product_of_a_scan_may_underflow(name):
    subject, entry = Subject(LEGAL[name].make()), LEGAL[name]
    setup = subject.setup(entry.neuron, "fp32,time=any", entry.options)
    row = {space.DRIVE: "subnormal", **{space.parameter(k): "mixed" for k in ("alpha", "beta")}}
    trial = run_case(subject, setup, build(setup, "subnormal", (90, 8, 200), row, 0))
    assert not trial.violation, trial.violation
