"""A spread of the seeded faults; `python -m bench.diagnosis` grades them all."""

import pytest

from tests.diagnosis.grading import every_fault, grade, passes_with
from tests.diagnosis.labels import DECLARABLE, LABELS

FAULTS = {title: fault for group in every_fault().values() for title, fault in group.items()}
SPREAD = [
    "starting potential is ignored",
    "beta is 0.1% off",
    "potential is clamped at zero",
    "grad_recurrent is transposed",
    "grad_beta uses this step's potential",
    "works in bf16",
    "truncates",
    "odd last neuron is skipped",
    "sparch.adLIF uses the last w",
    "spikingjelly.QIFNode passes the gradient through the reset",
    "aligned-bias",
    "beta-cap",
    "x-strides",
    "sign-surrogate",
    "narrow-time-sum",
    "snntorch.Lapicque fires at a tie",
]


def test_every_label_has_its_fault():
    assert {*LABELS, *DECLARABLE} <= {fault.name for fault in FAULTS.values()}


@pytest.mark.exhaustive
@pytest.mark.parametrize("title", SPREAD)
def test_the_cause_is_named_and_no_advice_lets_a_fault_pass(title):
    found = grade(FAULTS[title])
    assert (found.kind, found.advice) == ("named", {}), found.line


def test_a_slip_as_small_as_a_rounding_is_not_called_one():
    found = grade(FAULTS["sinabs.ALIF sizes the surrogate by the base threshold"])
    assert found.kind in ("named", "place"), found.line


@pytest.mark.exhaustive
def test_a_tie_in_the_tail_alone_is_no_convention():
    found = grade(FAULTS["tail-tie"])
    assert (found.kind, found.advice) == ("named", {}), found.line


@pytest.mark.exhaustive
@pytest.mark.parametrize("title", ["fires at a tie", "slope is 5% off"])
def test_following_the_advice_passes_a_kernel_that_is_that_convention(title):
    fault = FAULTS[title]
    small = fault._replace(options={**fault.options, "steps": 6, "batch": 2, "neurons": 5})
    found = grade(small)
    assert found.advice and passes_with(small, found.advice), found.line
