"""A sample of bench/models.py: correct kernels raise no alarm, and seeded faults fail."""

import pytest

from snnref.models import library
from tests.models.backends import by_autograd, by_hand
from tests.models.faults import FAULTS, faulty
from tests.models.kernels import STEPS
from tests.models.sweep import FORMATS, on_first_cases, until_it_fails


def test_each_kernel_has_ten_faults():
    assert set(STEPS) == set(FAULTS) <= set(library())
    for name, faults in FAULTS.items():
        assert len([faulty(name, fault) for fault in faults]) >= 10


@pytest.mark.parametrize("kernel", [by_hand, by_autograd])
@pytest.mark.parametrize("name", STEPS)
def test_a_correct_kernel_raises_no_alarm(name, kernel):
    if kernel is by_autograd:
        pytest.importorskip("torch", minversion="2.1")  # for fp16 functions on the CPU
    numerics = FORMATS[(list(STEPS).index(name) + (kernel is by_hand)) % 2]
    result = on_first_cases(kernel(name), name, numerics, 3)
    assert not result.failure, result.failure.violation
    assert result.outputs["v"].sharp and result.outputs["grad_x"].sharp


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.exhaustive
def test_a_sample_of_the_faults_fails(name):
    for fault in list(FAULTS[name])[1::4]:
        result = until_it_fails(faulty(name, fault), name, "fp16")
        assert result.failure and result.failure.violation.rule != "contract", fault
