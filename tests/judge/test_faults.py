import math

import pytest

from snnref.cases.hard import hard_case, planned
from snnref.conformance.run import run_cases
from tests.judge import faults, harness, kernel

pytestmark = pytest.mark.parametrize("storage", ["fp32", "fp16"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", faults.FAULTS)
def test_a_seeded_fault_fails(name, storage):
    result = harness.at_default_settings(*harness.faulty(name, storage))
    assert result.verdict == "fail"
    assert result.failure.violation.rule != "contract", "the fault must not be a mere crash"


@pytest.mark.exhaustive
@pytest.mark.parametrize("style", kernel.LEGAL)
def test_a_legal_variant_passes(style, storage):
    for subject, setup, cases in harness.legal_runs(style, storage, rounds=2, examples=4):
        result = run_cases(subject, setup, cases)
        assert not result.failure, result
    paper = subject.setup("paper.cuba", setup.numerics)
    small = [name for name, (shape, _) in planned(paper).items() if math.prod(shape) <= 600]
    result = run_cases(subject, paper, (hard_case(paper, name) for name in small[:10]))
    assert result.verdict == "pass", str(result)
    assert result.outputs["spikes"].ties > 50


@pytest.mark.parametrize("keep", [["spikes"], ["spikes", "grad_x"], ["spikes", "v", "grad_beta"]])
def test_hidden_states_raise_no_alarm(keep, storage):
    subject = harness.Subject(kernel.backend(kernel.LEGAL["stochastic"], keep))
    for _, setup, cases in harness.legal_runs("stochastic", storage, rounds=4, examples=4):
        result = run_cases(subject, setup, cases)
        assert not result.failure, result


@pytest.mark.parametrize(
    "name", ["fires at a tie", "truncates", "beta is 1% off", "comparison is 0.1% off"]
)
def test_spikes_alone_show_a_fault(name, storage):
    whole = faults.planted(name)

    def spikes_only(neuron, numerics, x, beta, threshold):
        return {"spikes": whole(neuron, numerics, x=x, beta=beta, threshold=threshold)["spikes"]}

    subject = harness.Subject(spikes_only)
    result = harness.at_default_settings(subject, subject.setup("paper.lif", storage))
    assert (result.verdict, result.grade) == ("fail", "spikes only")
