"""`ipu-emulator` in the place of a project's compilers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ipu_emulator.cli import main

ROOT = Path(__file__).parents[3]
CODELET = """#include <poplar/Vertex.hpp>
int answer();
struct V : poplar::Vertex {
  poplar::Output<int> y;
  void compute() { *y = answer(); }
};
"""
#: With a global [&] and an auto parameter, which only an older g++ takes before C++20.
PROGRAM = """#include <poplar/Engine.hpp>
using namespace poplar;
const auto device = [&] { return Device::createCPUDevice(); };
void show(const auto &value) { std::cout << "y is " << value << "\\n"; }
int main() {
  Graph graph(device());
  graph.addCodelets("v.gp");
  const Tensor y = graph.addVariable(INT, {}, VariableMappingMethod::LINEAR);
  const ComputeSet set = graph.addComputeSet();
  graph.setTileMapping(graph.addVertex(set, "V", {{"y", y}}), 0);
  graph.createHostRead("y", y);
  Engine engine(graph, program::Execute(set));
  engine.loadAndRun(device());
  int value;
  engine.readTensor("y", &value, &value + 1);
  show(value);
}
"""
MAKEFILE = """all:
\tpopc -O2 --target ipu2 -DANSWER=42 v.cpp answer.cpp -o v.gp
\tg++ -std=c++17 -Wall -Werror -c main.cpp
\t$(CXX) main.o -lpoplar -o main
\t./main
"""


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_a_makefile_that_names_its_compilers_works_unchanged(tmp_path):
    folder = tmp_path / "my 'é' $code"
    folder.mkdir()
    files = {"v.cpp": CODELET, "main.cpp": PROGRAM, "Makefile": MAKEFILE}
    for name, text in {**files, "answer.cpp": "int answer() { return ANSWER; }"}.items():
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "ipu_emulator", "run", "--no-checks", "make"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "y is 42" in done.stdout, done.stderr
    assert "older g++" in done.stderr and "checks are off" in done.stderr


def test_a_call_outside_the_subset_fails_to_build_by_name(tmp_path, capfd):
    source = tmp_path / "main.cpp"
    source.write_text("#include <popops/TopK.hpp>\nauto f = popops::topK;")
    assert main(["c++", "-fsyntax-only", str(source)]) == 1
    assert "topK" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--allow", "races", "true"], "'races' is not the name of a check"),
        (["run", "./no such program"], "cannot run ./no such program"),
        (["popc", "v.cpp"], "usage"),
        (["popc", "v.gp", "-o", "w.gp"], "was not made by `ipu-emulator popc`"),
        (["vertices", "absent.cpp"], "cannot read"),
    ],
)
def test_bad_usage_is_named(scratch, capsys, arguments, message):
    (scratch / "v.gp").write_bytes(b"\x7fELF")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_the_example_passes():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "examples/host"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
