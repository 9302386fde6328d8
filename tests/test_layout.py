"""What is installed, where released names are found, and that the import rules can fail."""

import importlib
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOMES = {
    "snnref": "snnref",
    "ipu_impl": "ipu_impl",
    "ipu_codelets": "codelets",
    "ipu_emulator": "emulator/ipu_emulator",
}
RELEASED = {
    "spec.interrupts": "deferred noted",
    "spec.sparse_trainer": "Forward SparseTrainer",
    "spec.trainer": "AdamW Arrays FIRST_SCALE GROWTH_STEPS LEAST_SCALE MOST_SCALE Record SLOTS "
    "STATE_VERSION Step Trainer checked_batch checked_labels initial_parameters",
    "sparse": "SparseCheckFailed Sparsity SpikeLists SpikeOverflow check_sparse judge_sparse "
    "judge_sparse_step simulate_sparse sparse_trainer",
    "sparse.cases": "HARD Recipe SparseCase drawn_recipe generator_for make_case named_case",
    "sparse.check": "ARGUMENTS NAMES SparseCheckFailed SparseSubject check_sparse run_trainer",
    "sparse.judge": "judge_sparse",
    "sparse.lists": "judge_lists",
    "sparse.oracle": "Pass delayed feedback_matrix layer_values simulate_sparse",
    "sparse.properties": "FORWARD MASKED PLAIN PROPERTIES dense differences property_case",
    "sparse.registry": "GROUP installed load sparse_trainer",
    "sparse.step": "judge_sparse_step",
}


def copy_sources(folder, destination_of):
    for package, home in HOMES.items():
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / home, folder / destination_of(package), ignore=ignored)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_a_build_holds_every_file_and_a_new_package(tmp_path):
    copy_sources(tmp_path, HOMES.get)
    (tmp_path / "snnref/engine/new").mkdir()
    (tmp_path / "snnref/engine/new/__init__.py").touch()
    build = "import setuptools; setuptools.setup(script_args=['-q', 'build_py', '-d', 'built'])"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    assert {path.name for path in (tmp_path / "built").iterdir()} == set(HOMES)
    for package, home in HOMES.items():
        assert files_in(tmp_path / "built" / package) == files_in(tmp_path / home)


@pytest.mark.parametrize("module", RELEASED)
def test_released_names_are_where_they_were(module):
    assert set(RELEASED[module].split()) <= set(dir(importlib.import_module(f"snnref.{module}")))


@pytest.mark.skipif(not importlib.util.find_spec("importlinter"), reason="needs import-linter")
@pytest.mark.parametrize(
    ("source", "imported", "contract"),
    [
        ("ipu_emulator/graph.py", "snnref.spec", "siblings"),
        ("ipu_impl/training/trainer.py", "snnref.oracle.layer", "graphs"),
        ("snnref/spec/network.py", "snnref.trainer", "spec"),
        ("snnref/tracing/graph.py", "snnref.models", "tracing"),
        ("snnref/trainer/base.py", "snnref.oracle", "trainers"),
        ("snnref/oracle/layer.py", "snnref.tracing.graph", "witnesses"),
        ("snnref/engine/kernels/neurons.py", "snnref.tracing.graph", "witnesses"),
        ("ipu_impl/layer.py", "snnref.models", "witnesses"),
        ("snnref/judge/network.py", "snnref.engine.cells", "judges"),
        ("snnref/engine/cells.py", "snnref.oracle.layer", "engine"),
    ],
)
def test_a_forbidden_import_breaks_its_contract(source, imported, contract, tmp_path):
    copy_sources(tmp_path, str)
    with (tmp_path / source).open("a") as stream:
        stream.write(f"import {imported}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--contract", contract]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and f"{source[:-3].replace('/', '.')} -> {imported}" in done.stdout
