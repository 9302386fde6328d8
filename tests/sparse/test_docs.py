import re
from pathlib import Path

import pytest

import ipu_impl
from tests.sparse import faults

PAGE = (Path(__file__).parents[2] / "docs" / "sparse.md").read_text("utf-8")


def test_the_examples_run(capsys):
    pytest.importorskip("torch")
    names = {}
    with ipu_impl.options(checks=True):
        for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
            exec(block, names)
    assert names["model"].updates == 2 and "dropped" in capsys.readouterr().out


def test_the_faults_are_counted_rightly():
    assert f"{len(faults.IN_LISTS)} faults in the lists and {len(faults.IN_CODELETS)} in" in PAGE
