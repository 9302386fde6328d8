"""Each released module is still found under its name."""

import importlib

import pytest

import ipu_emulator

RELEASED = {
    "binding": "bind",
    "diagnosis": "explain",
    "engine": "Engine",
    "exchange": "Exchange Phase SYNC_CYCLES",
    "graph": "Codelets ComputeSet Graph Vertices convert numeric",
    "image": "Image REPORT",
    "mapping": "TileMap",
    "memory": "SharedMemory Window",
    "plan": "Plan",
    "profiling": "LOCAL_BYTES_PER_CYCLE Profile StepProfile VERSION measure profile",
    "program": "Copy Execute Program Repeat Sequence",
    "runs": "Runs",
    "serial": "deserialize serialize",
    "target": "DTYPES FloatingPoint Target",
    "tensor": "Regions Tensor concat",
    "vertex": "describe_vertex run_vertex",
    "worker": "WorkerDied run",
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_module_keeps_its_names(name):
    module = importlib.import_module(f"ipu_emulator.{name}")
    assert module is getattr(ipu_emulator, name)
    assert set(RELEASED[name].split()) <= set(dir(module))
