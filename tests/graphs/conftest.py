import pytest


@pytest.fixture(autouse=True, scope="session")
def nir():
    return pytest.importorskip("nir", reason="the nir package needs Python 3.10")
