import pytest


@pytest.fixture(autouse=True)
def _failing_cases_are_saved_elsewhere(scratch):
    pass
