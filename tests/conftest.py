from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Run in an empty folder, where failing cases may be saved."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(scratch, capsys):
    """Run `snnref ...` in this process. Returns the exit status and everything printed."""
    from snnref.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"real MNIST and N-MNIST samples are expected in {folder}")
    return folder
