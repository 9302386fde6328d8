import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.exhaustive, pytest.mark.usefixtures("scratch")]


@pytest.mark.parametrize("name, needs", [("numpy_kernel", "numpy"), ("torch_kernel", "torch")])
def test_a_python_example(name, needs, capsys):
    pytest.importorskip(needs)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.count("pass: ") == 2


def test_the_c_example(cli, scratch):
    compiler = ["cc"] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc"]
    subprocess.run([*compiler, "-o", "lif", str(ROOT / "examples" / "c_kernel.c")], check=True)
    small = ("--steps", "5", "--batch", "2", "--neurons", "7")
    assert cli("gen", "run", "--format", "csv", "--inputs", "x,beta,threshold", *small)[0] == 0
    for case in (scratch / "run" / "cases").iterdir():
        result = subprocess.run(["./lif"], input=case.read_bytes(), capture_output=True, check=True)
        (scratch / "run" / "results" / case.name).write_bytes(result.stdout)
    status, printed = cli("verify", "run")
    assert status == 0, printed
