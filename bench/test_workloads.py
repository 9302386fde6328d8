"""The workloads as a pytest-benchmark suite. ``--benchmark-disable`` gives the short form.

Each workload is one interleaved race, which its tests share.
"""

import pytest

from bench import field, floors
from bench.cli import CONTENDERS
from bench.measure import entries
from snnref.benchmarking import WORKLOADS, machine

CASES = [
    pytest.param(task, entry.label, id=f"{task.name}-{entry.label}")
    for task in WORKLOADS.values()
    for entry in entries(task, CONTENDERS, len(machine.processors()))
    if entry.label != floors.FLOOR
]


@pytest.mark.parametrize(("task", "label"), CASES)
def test_step(snn_benchmark, benchmark, request, task, label):
    field.cache_compilers()
    size = task if benchmark.enabled else task.short()
    chosen = {
        item.callspec.params["label"]
        for item in request.session.items
        if getattr(item, "function", None) is test_step and item.callspec.params["task"] is task
    }
    everyone = entries(size, CONTENDERS, len(machine.processors()))
    rivals = {entry.label: entry for entry in everyone if entry.label in {*chosen, floors.FLOOR}}
    timings = snn_benchmark(rivals[label], task, against=rivals.values())
    del benchmark.extra_info["speedup"][floors.FLOOR]
    benchmark.extra_info["floor_seconds"] = floors.seconds(size, timings)
    benchmark.extra_info["floor_rate"] = floors.rate(size, timings)
    assert timings[label].samples
