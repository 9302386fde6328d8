"""The printed vertices as a file of someone else's project."""

import numpy as np
import pytest

import ipu_emulator as ipu
import snnref
from snnref.tracing.printing.identifiers import Scope

AWKWARD = """
import snnref
from snnref.ops import spike

@snnref.model
def step(x, this, τ, tau, float, lanes, NULL, T):
    this = τ * this + tau * x + float - lanes * NULL
    return {"this": this, "spikes": spike(this - T)}
"""


def test_a_file_runs_by_itself_whatever_the_names(cli, scratch):
    (scratch / "odd.py").write_text(AWKWARD, encoding="utf-8")
    status, printed = cli("emit", "odd.cpp", "--neuron", "odd.py:step")
    assert status == 0 and "Forward, Backward in namespace snnref_step" in printed
    text = (scratch / "odd.cpp").read_text(encoding="ascii")
    assert '#include "' not in text and cli("emit", "--neuron", "odd.py:step") == (0, text)

    values = {
        "tau_2": 0.5,
        "tau": 2,
        "float_": 1,
        "lanes_2": 3,
        "NULL_": 0.25,
        "T_2_": 3,
        "this0": 0,
    }
    fields = {name: np.full(2, value, np.float32) for name, value in values.items()}
    x = np.ones((3, 2), np.float32)
    fields.update(x=x, this_=x, spikes=x, lanes=2, steps=3)
    found = ipu.run_vertex("odd.cpp", "snnref_step::Forward<float>", fields, ipu=True)
    assert found["this_"][:, 1].tolist() == [2.25, 3.375, 3.9375]
    assert found["spikes"][:, 1].tolist() == [0, 1, 1]


def test_a_models_name_stays_in_its_comment():
    from snnref.tracing.printing.poplar import Source

    def step(x, v):
        return {"v": v + x, "spikes": snnref.ops.spike(v + x)}

    step.__name__ = "a\n#error b */ \\"
    lines = Source(snnref.model(step)).text.splitlines()
    assert all(line.startswith("//") for line in lines if "#error" in line)
    assert not any(line.endswith("\\") for line in lines)


def test_identifiers_are_distinct_and_plain():
    names = ["a_b", "a__b", "_a_b", "β", "beta", "int", "int_", "EOF", "é", "e", "名"]
    given = Scope([]).assign(names)
    assert len(set(given.values())) == len(names)
    assert all(
        word.isascii() and word.isidentifier() and "__" not in word for word in given.values()
    )
    assert given["a_b"] == "a_b" and given["beta"] == "beta" and given["int"] != "int"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--neuron", "paper.lfi"], "paper.lif"),
        (["model.py", "--neuron", "paper.lif"], "overwritten"),
        (["--neuron", "loihi.lif"], "integer model"),
    ],
)
def test_a_mistake_is_named(cli, arguments, words):
    status, printed = cli("emit", *arguments)
    assert status == 2 and words in printed
