import os
import subprocess
from pathlib import Path

import pytest

from ipu_emulator.host.driver import cxx

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds a file of this folder. Returns a function that runs the program in a fresh folder."""

    def built(name):
        folder = tmp_path_factory.mktemp("host")
        program = folder / "program"
        assert (
            cxx(["-std=c++17", str(HERE / name), "-lpoplar", "-lpopops", "-o", str(program)]) == 0
        )

        def run(*arguments, flags="", text=""):
            environment = {**os.environ, "IPU_EMULATOR_FLAGS": flags}
            options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
            return subprocess.run([program, *arguments], input=text, **options)

        run.folder = folder
        return run

    return built
