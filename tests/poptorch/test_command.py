"""`python -m ipu_impl.poptorch` runs a script as it is."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
import neighbour, popart, poptorch, poptorch.optim
from poptorch.enums import OutputMode
import ipu_impl.poptorch.optim as ours

assert __name__ == "__main__" and poptorch.optim is ours and OutputMode is poptorch.OutputMode
print(sys.argv[1:], int(popart.RecomputationType.Pipeline), poptorch.ipuHardwareIsAvailable())
sys.exit(5)
"""


def run(folder, *arguments):
    paths = [folder / "installed", Path(__file__).parents[2]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-m", "ipu_impl.poptorch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)


def test_the_stand_in_is_supplied_and_says_so(tmp_path):
    write(tmp_path, {"code/script.py": SCRIPT, "code/neighbour.py": ""})
    done = run(tmp_path, "code/script.py", "-m", "--help")
    assert (done.returncode, done.stdout) == (5, "['-m', '--help'] 3 False\n"), done.stderr
    assert done.stderr.count("is a stand-in") == 1


def test_an_installed_poptorch_is_left_alone_and_its_modules_are_loaded_once(tmp_path):
    script = "import ipu_impl.poptorch.optim, poptorch.optim, poptorch; print(poptorch.__name__)"
    package = {
        "installed/poptorch/__init__.py": "",
        "installed/poptorch/optim.py": "print('loaded')",
    }
    write(tmp_path, {"script.py": script, **package})
    for arguments in (["script.py"], ["-m", "script"]):
        done = run(tmp_path, *arguments)
        assert (done.stdout, done.stderr) == ("loaded\npoptorch\n", "")
    done = run(tmp_path, "absent.py")
    assert done.returncode == 2 and "no file absent.py" in done.stderr
