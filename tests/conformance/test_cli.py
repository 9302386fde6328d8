import base64
import gzip
import html.parser
import json
import shutil
import struct
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import snnref
from tests.conformance import kernels

KERNELS = kernels.__file__
QUICK = ("--numerics", "fp16", "--examples", "2", "--steps", "6", "--batch", "2")
SCHEMA = json.loads((Path(snnref.__file__).parent / "report" / "schema.json").read_text())


@pytest.mark.parametrize(
    "name, status, verdict",
    [("lif", 0, "pass"), ("eager", 1, "fail"), ("declines", 3, "inconclusive")],
)
def test_exit_status_and_json(cli, scratch, name, status, verdict):
    found, printed = cli("check", f"{KERNELS}:{name}", *QUICK, "--json", "out.json")
    report = json.loads((scratch / "out.json").read_text())
    jsonschema.validate(report, SCHEMA)
    assert (found, report["verdict"]) == (status, verdict)
    assert verdict in printed.splitlines()[-1]


@pytest.mark.exhaustive
def test_worker_processes_give_the_same_report(cli, scratch, monkeypatch):
    from snnref.conformance import parallel

    for workers in (1, 2):
        monkeypatch.setattr(parallel, "workers_for", lambda pairs, count=workers: count)
        arguments = ("--neuron", "paper.lif", "--neurons", "3", "--steps", "4", "--examples", "0")
        assert cli("check", "numba", *arguments, "--json", f"{workers}.json")[0] == 0
    assert (scratch / "1.json").read_text() == (scratch / "2.json").read_text()


def test_set_changes_a_field(cli):
    assert cli("check", "tests.conformance.kernels:eager", *QUICK, "--set", "tie=ge")[0] == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["numba", "--set", "beta"], "NAME=VALUE"),
        (["numba", "--set", "beta=nan"], "finite number"),
        (["numba", "--json", "."], "cannot write"),
        (["numba", "--data", "nowhere"], "nowhere is not a folder"),
        (["numba", "--data", "."], "neither MNIST"),
        ([f"{KERNELS}:absent"], "has no function 'absent'"),
    ],
)
def test_bad_usage_exits_2(cli, arguments, message):
    status, printed = cli("check", *arguments)
    assert status == 2
    assert message in printed


def test_the_page_is_self_contained_and_keeps_text_as_text(cli, scratch):
    hostile = scratch / "<script>&.py"
    shutil.copy(KERNELS, hostile)
    assert cli("check", f"{hostile}:leaky", *QUICK, "--html", "out.html")[0] == 1
    tags, text = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((scratch / "out.html").read_text("utf-8"))
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert "<script>&.py" in "".join(text)
    assert "beta is 0.5 times the values given" in "".join(text)
    (source,) = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert b"first bad step" in base64.b64decode(source.partition("base64,")[2])


def test_list_names_presets_numerics_and_backends(cli, monkeypatch):
    from snnref.conformance import registry

    some = {name: point for name, point in registry.installed().items() if "." not in name}
    monkeypatch.setattr(registry, "installed", lambda: some)
    status, printed = cli("list")
    lines = {line.split()[0]: line for line in printed.splitlines() if line}
    assert status == 0
    assert "from its source" in lines["snntorch-ipu.Leaky"]
    assert "saturate" in lines["ipu-fp16"]
    assert "Numba" in lines["numba"]


IMAGES = struct.pack(">4I", 2051, 3, 28, 28) + np.random.default_rng(0).bytes(3 * 784)
EVENTS = bytes([3, 4, 0x80, 0, 9, 33, 33, 0, 200, 0])


@pytest.mark.parametrize(
    "name, content",
    [("a-idx3-ubyte", IMAGES), ("a-idx3-ubyte.gz", gzip.compress(IMAGES)), ("a.bin", EVENTS)],
    ids=["idx", "gzip", "events"],
)
def test_data_adds_cases_of_a_thousand_neurons(scratch, name, content):
    (scratch / name).write_bytes(content)
    sizes = []

    def spy(x, beta, threshold, d_spikes):
        sizes.append(x.shape[2])
        return kernels.lif(x, beta, threshold, d_spikes)

    assert snnref.check(spy, data=scratch, examples=0, steps=4, batch=2).verdict == "pass"
    assert 1000 in sizes


@pytest.mark.parametrize(
    "name, content",
    [
        ("a-idx3-ubyte", IMAGES[:-1]),
        ("a-idx3-ubyte", IMAGES + b"\0"),
        ("a-idx3-ubyte", b"<html>"),
        ("a-idx3-ubyte", struct.pack(">4I", 2051, 2**31, 28, 28)),
        ("a-idx3-ubyte.gz", gzip.compress(IMAGES)[:-20]),
        ("a-idx3-ubyte.gz", gzip.compress(IMAGES)[:-8] + bytes(8)),
        ("labels-idx1-ubyte", struct.pack(">2I", 2049, 5)),
        ("a.bin", EVENTS[:-1]),
        ("a.bin", b""),
        ("a.bin", bytes([34, 0, 0, 0, 0])),
    ],
    ids=range(10),
)
def test_a_damaged_data_file_is_named(cli, scratch, name, content):
    (scratch / name).write_bytes(content)
    status, printed = cli("check", "numba", "--data", scratch)
    assert status == 2
    assert name in printed


@pytest.mark.parametrize("folder", ["mnist", "nmnist"])
@pytest.mark.exhaustive
def test_the_emulator_passes_on_real_data(cli, shared_data, folder):
    status, printed = cli(
        "check", "emulator", "--neuron", "paper.cuba", *QUICK, "--data", shared_data / folder
    )
    assert status == 0, printed
