"""Whole programs: what they print, and how they fail."""

import json
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("scenes.cpp").resolve()
PRINTED = """x: [
  [2.0000000 3.0000000]
  [4.0000000 5.0000000]
]
total 44
%scycles: [140 0]
remote 7
both 140
Counted by the emulator"""


@pytest.fixture(scope="module")
def scenes(build):
    return build("scenes.cpp")


def line(mark):
    lines = enumerate(SOURCE.read_text().split("\n"), 1)
    return next(f"scenes.cpp:{number}" for number, text in lines if text.endswith(f"// {mark}"))


@pytest.mark.parametrize(("scene", "asked"), [("model", "IPUModel"), ("device", "an IPU")])
def test_a_program_runs_and_says_where(scenes, scene, asked):
    done = scenes(scene, flags="--profile profile.json")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(PRINTED % ("on a tile\n" * (scene == "device")))
    assert re.search(r"\n +3 +1 +0 +70  shift\n", done.stdout)
    assert f"running on the emulator, not on {asked}; checks are on" in done.stderr
    assert "cycles are estimates" in done.stderr
    assert json.loads((scenes.folder / "profile.json").read_text())["where"] == "emulator"


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("overrun", ["out-of-bounds", "Shift on tile 0", "x[4]", line("Shift"), line("added")]),
        ("partial", ["y[3] unwritten", "--allow unwritten-output", line("added")]),
        ("class", ["no vertex class Shove", line("added")]),
        ("field", ["'z' does not exist", line("added")]),
        ("no tile", ["Shift", "is not mapped to a tile", line("added")]),
        ("offset", ["offset must lie within", line("sliced")]),
        ("row", ["remote buffer 'remote' has 3 row(s)", "before anything has written it"]),
        ("types", ["Add is given both float and int", "scenes.cpp:"]),
        ("stream", ["'keys' is not connected"]),
        ("drawing", ["outputComputeGraph is not supported"]),
    ],
)
def test_a_fault_ends_the_program_and_is_named(scenes, scene, words):
    done = scenes(scene)
    assert done.returncode != 0 and "remote" not in done.stdout
    assert [word for word in words if word not in done.stderr] == [], done.stderr


def test_what_poplar_would_throw_can_be_caught(scenes):
    assert re.match(r"caught tile 3 needs .*large", scenes("memory").stdout)


def test_flags_reach_a_built_program(scenes):
    done = scenes("partial", flags="--allow unwritten-output")
    assert "remote 4\n" in done.stdout and "but for unwritten-output" in done.stderr
    done = scenes("model", flags="--allow unwritten")
    assert done.returncode == 2 and "'unwritten' is not the name of a check" in done.stderr
