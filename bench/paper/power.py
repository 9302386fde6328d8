"""Power meters. Each reads a whole device, so nothing else should be running on it."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Sequence

METERS = ("gc-monitor", "nvml", "rapl")
POWERCAP = Path("/sys/class/powercap")
_INTERVAL = 0.2

Meter = Callable[[], float]  #: takes a moment, and gives watts


class NoMeter(Exception):
    """The message says why power is not measured."""


def _watts(command: Sequence[str], pattern: str) -> float:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise NoMeter(f"{command[0]} did not run ({type(error).__name__})") from None
    readings = re.findall(pattern, done.stdout, re.MULTILINE)
    if not readings:
        raise NoMeter(f"{command[0]} showed no power")
    time.sleep(_INTERVAL)
    return sum(map(float, readings))


def _gc_monitor() -> float:
    """The Power column of the table of attached IPUs, which is that of their boards."""
    return _watts(["gc-monitor", "--no-card-info"], r"\|\s*(\d+(?:\.\d+)?) ?W\s*\|")


def _nvml(device: str) -> float:
    index, visible = int(device.partition(":")[2] or 0), os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = visible.split(",")[index] if visible else index
    query = ["--query-gpu=power.draw", "--format=csv,noheader,nounits", f"--id={chosen}"]
    return _watts(["nvidia-smi", *query], r"^\s*(\d+(?:\.\d+)?)\s*$")


def _rapl() -> float:
    """The packages' counters of microjoules, which wrap round. Their parts are not added."""

    def read(name: str) -> list[int]:
        return [int((zone / name).read_text()) for zone in zones]

    try:
        zones = sorted(POWERCAP.glob("intel-rapl:*"))
        zones = [zone for zone in zones if (zone / "name").read_text().startswith("package")]
        if not zones:
            raise NoMeter("this machine shows no RAPL counter")
        ranges, start, before = read("max_energy_range_uj"), time.monotonic(), read("energy_uj")
        time.sleep(_INTERVAL)
        used = sum((b - a) % size for a, b, size in zip(before, read("energy_uj"), ranges))
    except (OSError, ValueError) as error:
        raise NoMeter(f"RAPL cannot be read ({error})") from None
    if not used:
        raise NoMeter("the RAPL counters stand still")
    return used / 1e6 / (time.monotonic() - start)


def meter_for(backend: str, device: str) -> str:
    """That of the hardware which does the work. The emulator and IPUModel run on the host."""
    return "gc-monitor" if backend == "ipu" else "nvml" if device.startswith("cuda") else "rapl"


def mean_watts(name: str, device: str, work: Callable[[], object], seconds: float) -> float:
    """Repeat ``work`` for this long while the meter is read. Raises ``NoMeter``."""
    meters: dict[str, Meter] = dict(zip(METERS, (_gc_monitor, lambda: _nvml(device), _rapl)))
    end, readings = time.monotonic() + seconds, []
    with ThreadPoolExecutor(1) as pool:
        while not readings or time.monotonic() < end:
            reading = pool.submit(meters[name])
            work()
            while not reading.done():
                work()
            readings.append(reading.result())
    return statistics.mean(readings)
