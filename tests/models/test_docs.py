"""docs/models.md: its examples run, and its tables leave nothing out."""

import functools
import re
from pathlib import Path

import pytest

import snnref
from snnref.models import library
from snnref.spec.neuron import MORE_SURROGATES
from tests.models.kernels import STEPS

DOCS = Path(__file__).parents[2] / "docs"
TEXT = (DOCS / "models.md").read_text("utf-8")


@pytest.mark.usefixtures("scratch")
def test_the_examples_run(capsys, monkeypatch):
    small = functools.partial(snnref.check, steps=3, batch=1, neurons=8, examples=0)
    monkeypatch.setattr(snnref, "check", small)
    exec("\n".join(re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)), {})
    assert len(re.findall(r"(?m)^pass", capsys.readouterr().out)) == 2


@pytest.mark.parametrize("name", STEPS)
def test_the_table_has_every_name_of_a_model(name):
    model = library()[name]
    (row,) = re.findall(rf"(?m)^\| `{name}` \|(.*)", TEXT)
    own = set(model.choices) - {"tie", "surrogate", "slope"}
    listed = set(re.findall(r"`(\w+)", row))
    assert listed == {*model.signature.states, *model.signature.parameters, *own}


def test_every_surrogate_is_listed():
    text = (DOCS / "frameworks.md").read_text("utf-8")
    assert not [name for name in MORE_SURROGATES if f"| `{name}` |" not in text]
