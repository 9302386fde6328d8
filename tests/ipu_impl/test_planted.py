import pytest

import snnref
from tests.ipu_impl.planted import FAULTS, planted_backend


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, tmp_path):
    numerics = ["fp32", "fp16"][list(FAULTS).index(name) % 2]
    backend = planted_backend(name, tmp_path)
    with pytest.raises(AssertionError) as caught:
        snnref.check(backend, FAULTS[name].neuron, numerics=numerics, save_to=tmp_path)
    assert caught.value.result.failure.violation.rule in ("bound", "exact")
