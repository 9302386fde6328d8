"""The paper's experiments in their short form, and the meters against stand-ins."""

import dataclasses
import os
import sys

import numpy as np
import pytest

from bench.paper import experiments, power, quoted, study
from snnref.benchmarking import Timing, workload
from snnref.data.dataset import Dataset, Images
from snnref.engine import NumbaTrainer

DRAWN = ("flops", "width", "accuracy")  # bars with gaps, lines, and nothing


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", experiments.EXPERIMENTS)
def test_each_experiment_gives_a_table_and_a_plot(bench, scratch, monkeypatch, name):
    monkeypatch.setattr(power, "POWERCAP", scratch)
    if name not in DRAWN:  # drawing takes longer than the rest
        monkeypatch.setattr(study, "plot", lambda *_: None)
    status, printed = bench("paper", name, "--out=out")
    assert status == 0, printed
    ours, theirs = (scratch / "out" / f"{name}.md").read_text().split(quoted.HEADING)
    assert "| numba" in ours and "A100" not in ours and quoted.QUOTED[name] in theirs
    assert ("not measured" in ours) == (name in ("power", "accuracy"))
    assert "unsupported" not in ours
    assert name not in DRAWN or (scratch / "out" / f"{name}.png").read_bytes().startswith(
        b"\x89PNG"
    )


@pytest.mark.exhaustive
def test_a_wrong_backend_has_no_figure():
    subject = study.Study(["tests.bench.kernels:WrongLoss"], 1, short=True)
    (panel,) = experiments.width(subject)
    assert subject.wrong and panel.table().count("| wrong |") == 2


def test_accuracy_trains_on_the_data(monkeypatch):
    labels = np.arange(1280) % 10
    images = Images((255 * np.eye(10)[labels]).repeat(8, 1).astype(np.uint8), labels)
    monkeypatch.setattr(experiments.folder, "load", lambda _: Dataset("bars", images, images, 10))
    (panel,) = experiments.accuracy(study.Study(["numba"], 1, short=True, data="bars", epochs=2))
    assert panel.series["numba"]["10, 25 steps"].mean > 90


@pytest.mark.exhaustive
def test_relays_change_no_spike():
    plain = workload("csnn").short()
    plain = dataclasses.replace(plain, gains=(4, 4, 4))
    doubled = experiments.with_relays(plain)
    first, second = (
        [
            layer["spikes"]
            for layer in NumbaTrainer(x.network, x.parameters()).record(*x.examples()).layers
            if "spikes" in layer
        ]
        for x in (plain, doubled)
    )
    assert len(second) == 6 and all(spikes.any() for spikes in first)
    for index, spikes in enumerate(second):
        assert np.array_equal(spikes, first[index // 2])


def test_the_arithmetic_of_the_figures(monkeypatch):
    def made_up(task, entries, **_):
        seconds = [
            0.4 if len(entry.workload.network.layers) in (4, 8) else 0.5 for entry in entries
        ]
        return {k: Timing("", "timed", rounds=[[x], [x]]) for k, x in enumerate(seconds)}

    monkeypatch.setattr(study, "race", made_up)
    subject = study.Study(["numba"], 1)
    assert experiments.baseline(subject)[0].series["numba"]["DSNN"].mean == pytest.approx(320)
    tflops = experiments.flops(subject)[0].series["numba"]["DSNN"].mean
    assert tflops == pytest.approx(320 * 25 * 794_000 / 1e12)
    shares = experiments.dynamics(subject)[0].series["numba"].values()
    assert [share.mean for share in shares] == pytest.approx([25, 75])


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Put a stand-in for a vendor's program alone on the path."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(power, "_INTERVAL", 0)

    def install(name, output):
        (tmp_path / name).write_text(
            f"#!/bin/sh\necho \"$@\" > {tmp_path}/asked\necho '{output}'\n"
        )
        os.chmod(tmp_path / name, 0o755)

    return install


def watts(meter, device="cpu"):
    return power.mean_watts(meter, device, lambda: None, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_the_vendors_meters(tool, tmp_path, monkeypatch):
    with pytest.raises(power.NoMeter, match="gc-monitor did not run"):
        watts("gc-monitor")
    tool("gc-monitor", "| 0 | 1330MHz | 30.5 C | 25.0 C |  90.5 W  |\n| 1 | 1330MHz | N/A | N/A |")
    assert watts("gc-monitor") == 90.5
    tool("nvidia-smi", "[N/A]")
    with pytest.raises(power.NoMeter, match="showed no power"):
        watts("nvml", "cuda")
    tool("nvidia-smi", "61.25")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert watts("nvml", "cuda:1") == 61.25 and "--id=5" in (tmp_path / "asked").read_text()


def test_rapl_wraps_and_counts_each_package_once(tmp_path, monkeypatch):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:1": "psys"}
    for zone, name in zones.items():
        (tmp_path / zone).mkdir()
        for file, text in {"name": name, "max_energy_range_uj": 10**8, "energy_uj": 9e7}.items():
            (tmp_path / zone / file).write_text(text if file == "name" else f"{int(text)}\n")

    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, _):
            self.now += 2
            for zone in zones:
                (tmp_path / zone / "energy_uj").write_text(str(7 * 10**7))

    monkeypatch.setattr(power, "POWERCAP", tmp_path)
    monkeypatch.setattr(power, "time", Clock())
    assert watts("rapl") == 40


def test_throughput_per_watt_where_there_is_a_meter(monkeypatch):
    monkeypatch.setattr(power, "_rapl", lambda: 50.0)
    drawn, frugality = experiments.power(study.Study(["numba"], 1, short=True))
    assert [value.mean for value in drawn.series["numba"].values()] == [50, 50]
    assert all(value.mean > 0 for value in frugality.series["numba"].values())


def test_a_backend_that_cannot_run_is_an_error(bench, scratch):
    (scratch / "absent.py").write_text(
        "import snnref.spec\n"
        "def trainer(*arguments):\n"
        "    raise snnref.spec.Unavailable('no such device')\n"
    )
    status, printed = bench("paper", "baseline", "--short", "--backend=absent.py:trainer")
    assert status == 2 and "cannot run: no such device" in printed
