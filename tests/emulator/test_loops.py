"""A loop that is proved before it starts behaves as if each access had been checked."""

import collections

import numpy as np
import pytest

from ipu_emulator import CodeletError, run_vertex
from ipu_emulator.compiler import loops
from ipu_emulator.compiler.build import Mode, build
from ipu_emulator.graph import Codelets
from tests.emulator.support import HERE, precompile

FORMS = 18
TYPES = {"float": "f4", "half": "f2"}


@pytest.fixture(scope="module")
def source():
    return precompile("loops.cpp", [f"Loops<{t},{p}>" for t in TYPES for p in ("true", "false")])


def outcome(source, name, fields, allow):
    try:
        result = run_vertex(source, name, fields, allow=allow)
    except CodeletError as error:
        return error.check, error.field, error.index, error.worker, error.location
    return "clean", {field: values.tobytes() for field, values in result.items()}


def drawn(random, form, dtype):
    count = int(random.choice([0, 1, 2, 3, 4, 8, 8, 9, 20]))
    size = max(2 * count + int(random.choice([0, 0, 0, 4, -1])), 1)
    x = np.arange(size, dtype=dtype)
    numbers = {
        "begin": random.choice([0, 0, 0, 1]),
        "share": max(count + random.choice([0, 0, 0, -1, 1]), 0),
        "shift": random.choice([0, 0, 1, -1, 2]),
        "step": random.choice([1, 1, 1, 2, 3]),
    }
    fields = {"x": x, "v": x + 1, "y": x, "moving": 2, "limit": 2, "count": count, "form": form}
    return {**fields, **{name: int(number) for name, number in numbers.items()}}


def compare(source, seed, draws):
    """Returns how often each outcome was seen."""
    random, seen = np.random.default_rng(seed), collections.Counter()
    for number in range(draws):
        kind = random.choice(list(TYPES))
        fields = drawn(random, number % FORMS, TYPES[kind])
        allow = ["unwritten-output"] * (random.random() < 0.5)
        proved, checked = (
            outcome(source, f"Loops<{kind},{flag}>", fields, allow) for flag in ("true", "false")
        )
        assert proved == checked, (kind, fields, allow)
        seen[proved[0]] += 1
    return seen


def test_a_proof_changes_no_result_and_no_fault(source):
    seen = compare(source, 0, 2 * FORMS)
    assert seen["clean"] and len(seen) > 3


@pytest.mark.parametrize(
    ("kind", "numbers", "expected"),
    [
        ("float", {"form": 0, "shift": 1}, ("out-of-bounds", "x", 8, 1)),
        ("float", {"form": 1, "share": 3}, ("race", "v", 3, 1)),
        ("half", {"form": 0, "share": 3, "count": 3}, ("race", "y", 3, 1)),
        ("float", {"form": 0, "step": 2}, ("unwritten-output", "y", 1, None)),
        ("float", {"form": 3, "shift": 1}, ("unwritten-read", "y", 2, 0)),
        ("float", {"form": 4}, ("write-to-input", "x", 0, 0)),
        ("float", {"form": 7, "count": 9}, ("out-of-bounds", "y", 8, 0)),
        ("float", {"form": 8, "count": 9}, ("out-of-bounds", "y", 8, 0)),
        ("float", {"form": 15, "shift": 1}, ("misaligned", "y", 0, 0)),
    ],
)
def test_a_fault_in_a_simple_loop_is_named(source, kind, numbers, expected):
    x = np.arange(8, dtype=TYPES[kind])
    fields = {"x": x, "v": x, "y": x, "moving": 2, "limit": 2, "count": 4, "share": 4}
    fields.update({"begin": 0, "shift": 0, "step": 1, **numbers})
    assert outcome(source, f"Loops<{kind},true>", fields, [])[:4] == expected


def test_only_the_simple_loops_are_proved(tmp_path, monkeypatch):
    found, proof = [], loops.Loop.proof
    monkeypatch.setattr(loops.Loop, "proof", lambda loop: found.append(loop) or proof(loop))
    path, names = HERE / "loops.cpp", ["Loops<float,true>", "Loops<float,false>"]
    build(Codelets.of(path), path.read_bytes(), names, Mode(), tmp_path)
    assert len(found) == FORMS + 1 - len([9, 10, 11, 12, 13])  # form 5 has two
