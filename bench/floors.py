"""The least time that a workload could take here, from probes that run in its own race."""

from __future__ import annotations

from typing import Mapping

from snnref.benchmarking import Entry, Timing, Workload

FLOOR = "floor"


def entry(task: Workload) -> Entry:
    """Bandwidth bounds a lone layer, and sgemm bounds a network whose products are dense."""
    if task.network is None:
        return Entry("snnref.benchmarking.floor:Stream", FLOOR, form={"size": task.traffic()})
    return Entry("snnref.benchmarking.floor:Sgemm", FLOOR, form={"size": _side(task)})


def _side(task: Workload) -> int:
    return 1536 if task.batch >= 32 else 256


def rate(task: Workload, timings: Mapping[str, Timing]) -> float:
    """Bytes a second for a lone layer, or else floating-point operations a second."""
    work = task.traffic() if task.network is None else 2 * _side(task) ** 3
    return work / timings[FLOOR].seconds


def seconds(task: Workload, timings: Mapping[str, Timing]) -> float:
    work = task.traffic() if task.network is None else 2 * task.multiply_adds()
    return work / rate(task, timings)
