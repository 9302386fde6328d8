"""Timing backends against each other: judged first, interleaved, and on the same threads.

Most users need only the ``snn_benchmark`` fixture, which docs/benchmarks.md describes.
"""

from snnref.benchmarking.entry import Entry, Timing
from snnref.benchmarking.racing import race
from snnref.benchmarking.workloads import WORKLOADS, Workload, workload

__all__ = ["WORKLOADS", "Entry", "Timing", "Workload", "race", "workload"]
