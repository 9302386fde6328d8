"""Each preset against its real package, and the faults that those packages are known to have."""

import itertools
import sys

import pytest

import snnref
from snnref.adapters import frameworks
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject
from snnref.spec.presets import FROM_SOURCE, PAPER, PRESETS

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("scratch")
IMMEDIATE = {"reset_at": "before_decay", "report": "post", "detach_reset": False}

VARIANTS = [
    ("snntorch.Leaky", {"reset": "set", "reset_at": "before_decay"}),
    ("snntorch.Leaky", {"reset": "set", **IMMEDIATE}),
    ("snntorch.Leaky", {"surrogate": "fast_sigmoid", "slope": 25}),
    *((f"snntorch.{kind}", {"reset": "set"}) for kind in ("Synaptic", "RLeaky", "RSynaptic")),
    *((name, {"reset": "none"}) for name in PRESETS if name.startswith("snntorch.")),
    ("snntorch.RLeaky", {"recurrence": "self"}),
    ("spikingjelly.LIFNode", {"reset": "subtract", "detach_reset": True}),
    ("norse.LIFBoxCell", {"reset": "subtract"}),
    ("sinabs.LIF", {"reset": "set", "detach_reset": True, "count": "one"}),
]


def check(name, **options):
    pytest.importorskip(name.partition(".")[0])
    return snnref.check(name, **{"steps": 5, "batch": 2, "neurons": 8, **options})


@pytest.mark.parametrize("name", [name for name in PRESETS if name not in (*PAPER, *FROM_SOURCE)])
def test_a_preset_matches_its_package(name):
    assert {"v", "grad_x"} <= set(check(name, examples=5).outputs)


@pytest.mark.parametrize("name, fields", VARIANTS, ids=str)
def test_the_other_resets(name, fields):
    pytest.importorskip(name.partition(".")[0])
    subject = Subject(name)
    setup = subject.setup(name, "fp32", fields, steps=4, batch=2, neurons=8)
    result = run_cases(subject, setup, itertools.islice(all_cases(setup), 30))
    assert result.verdict == "pass", result


@pytest.mark.parametrize(
    "name, options, symptom",
    [
        (
            "snntorch.Leaky",
            {**IMMEDIATE, "ranges": {"d_spikes": (0, 0), "d_v": (0, 0)}},
            r"spikes at step \d.* is 0; the allowed interval is \[1, 1\]",
        ),
        ("snntorch.Leaky", {"surrogate": "sigmoid", "slope": 25}, "grad_x .* is (nan|0;)"),
        ("snntorch.Leaky", {"numerics": "fp16"}, "v: has dtype float32"),
        ("snntorch.RLeaky", {"numerics": "fp16"}, "raised RuntimeError"),
        ("snntorch.RLeaky", {"numerics": "fp64"}, "raised RuntimeError"),
        ("norse.LIFCell", {"slope": 100}, "slope is 1, not 100"),
        (
            "norse.LIFRecurrentCell",
            {"detach_reset": False, "recurrent": 0},
            "fits norse.LIFRecurrentCell",
        ),
        ("snntorch.Leaky", {"reset": "set"}, "reset_at=before_decay"),
    ],
    ids=["overshoot", "sigmoid", "half", "crash16", "crash64", "alpha", "twins", "zero"],
)
def test_a_known_fault_is_found(name, options, symptom):
    with pytest.raises(snnref.CheckFailed, match=symptom):
        check(name, **options)


def test_sinabs_loses_its_feedback_between_calls():
    pytest.importorskip("sinabs")

    def recurrent_lif(x, neuron, chunks, beta, threshold, recurrent):
        feedback = torch.nn.Identity()
        feedback.forward = lambda z: z * recurrent
        layer = frameworks._sinabs(
            "LIFRecurrent", neuron, beta, threshold, rec_connect=feedback, norm_input=False
        )
        return torch.cat([layer(part) for part in x.transpose(0, 1).split(chunks, 1)], 1).transpose(
            0, 1
        )

    backend = snnref.from_torch(recurrent_lif, gradients=False)
    with pytest.raises(snnref.CheckFailed, match="in calls of"):
        snnref.check(backend, "sinabs.LIF", recurrence="self", steps=9, batch=2, neurons=7)


def test_a_missing_package_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "snntorch", None)
    with pytest.raises(snnref.Unavailable, match="pip install snntorch"):
        snnref.check("snntorch.Leaky")
