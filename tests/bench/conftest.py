import pytest


@pytest.fixture
def bench(scratch, capsys, monkeypatch):
    """Run the short form of `python -m bench ...` here. Returns its status and what it printed."""
    from bench import cli, field

    monkeypatch.setattr(field, "cache_compilers", lambda: None)

    def run(command, *arguments):
        status = cli.main([command, *map(str, arguments), "--short", "--threads=1"])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
