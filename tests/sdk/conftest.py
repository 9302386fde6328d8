import importlib.util
import os
import shlex

import pytest

from ipu_emulator import sdk
from ipu_emulator.sdk import installation
from tests.sdk.double.install import install


def skip_for_want_of_the_sdk(reason):
    if os.environ.get("SNNREF_REQUIRE_SDK"):
        pytest.fail(f"SNNREF_REQUIRE_SDK is set, but {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture
def no_sdk(monkeypatch):
    for name in ("POPLAR_SDK_ENABLED", "CPATH", "LIBRARY_PATH", "POPLAR_ENGINE_OPTIONS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def double(no_sdk, monkeypatch, tmp_path):
    """The C++ front end as the only SDK, on a machine with one IPU. Returns its root."""
    try:
        root = install("poplar")
    except sdk.Unavailable as error:
        pytest.skip(f"the test double cannot be built: {error}")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("POPLAR_SDK_ENABLED", str(root))
    monkeypatch.setenv("DOUBLE_FOLDER", str(tmp_path))
    monkeypatch.setenv("DOUBLE_IPUS", "1")
    monkeypatch.setenv("IPU_EMULATOR_FLAGS", shlex.join(["--save-graph", f"{tmp_path}/recording"]))
    return root


def real(place):
    try:
        assert "test double" not in sdk.where(place)
    except sdk.Unavailable as error:
        try:
            installation.find("poplar")
        except sdk.Unavailable:
            skip_for_want_of_the_sdk(str(error))
        if place == "ipumodel":  # an SDK that is found and does not work is a failure
            raise
        pytest.skip(str(error))
    return place


@pytest.fixture(
    params=[
        "double",
        pytest.param("ipumodel", marks=pytest.mark.sdk),
        pytest.param("ipu", marks=pytest.mark.sdk),
    ]
)
def place(request):
    """The double's IPUModel, then the SDK's, then hardware."""
    if request.param == "double":
        request.getfixturevalue("double")
        return "ipumodel"
    return real(request.param)


@pytest.fixture(params=["double", pytest.param("ipu", marks=pytest.mark.sdk)])
def hardware(request):
    """The double's hardware, then a real IPU."""
    return request.getfixturevalue("double") if request.param == "double" else real("ipu")


@pytest.fixture
def real_poptorch():
    if importlib.util.find_spec("poptorch") is None:
        skip_for_want_of_the_sdk("PopTorch is not installed; its wheel comes with the Poplar SDK")
    return importlib.import_module("poptorch")
