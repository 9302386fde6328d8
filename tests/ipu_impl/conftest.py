import pytest


@pytest.fixture(autouse=True)
def little_shrinking(monkeypatch):
    """Shrinking a failure has tests of its own, and costs a graph for each attempt."""
    monkeypatch.setattr("snnref.cases.shrink.ATTEMPTS", 2)
