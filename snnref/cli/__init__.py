"""The ``snnref`` command. Each subcommand is a module with ``configure`` and ``run``."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.metadata
import os
import signal
import sys
import threading
import traceback
from typing import Iterator, Sequence

import platformdirs

from snnref.spec import UsageError

__all__ = ["main"]

_COMMANDS = {
    "check": "run a backend through the conformance cases",
    "verify": "judge a recorded trace, or the results of `snnref gen`",
    "identify": "say which conventions and constants explain a trace or a backend",
    "gen": "write cases for a chip, a simulator or another language",
    "emit": "write a model's Poplar vertices as a C++ file",
    "importers": "run small NIR graphs through frameworks' importers",
    "train": "train a spiking network",
    "list": "show the presets, numerics and backends",
    "doctor": "say what this machine can run, and what to do next",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else [*argv]
    parser = argparse.ArgumentParser(
        prog="snnref",
        description="A reference and a tolerance-free judge for spiking-neuron kernels.",
        epilog="Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive.",
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("snnref"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if arguments[:1] == [name]:  # the others' imports would only slow the start
            module = importlib.import_module(f"snnref.cli.{name}")
            module.configure(command)
    options = parser.parse_args(arguments)
    # Hypothesis would otherwise leave a folder of its own wherever the command is run.
    notes = os.path.join(platformdirs.user_cache_dir("snnref"), "hypothesis")
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", notes)
    try:
        with _unwinding_on_sigterm(options.command != "train"):
            return module.run(options)
    except UsageError as error:
        print(f"snnref: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as after `| head`; the flush at exit must not raise again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("snnref: interrupted", file=sys.stderr)
        return 130
    except (MemoryError, OSError) as error:
        print(f"snnref: no verdict: {type(error).__name__}: {error}", file=sys.stderr)
        return 2
    except Exception:  # Python's own status would be 1, which says that the kernel is wrong
        traceback.print_exc()
        print("snnref: no verdict: this is a fault in snnref itself", file=sys.stderr)
        return 2


@contextlib.contextmanager
def _unwinding_on_sigterm(wanted: bool) -> Iterator[None]:
    """So that workers are stopped and unfinished files removed, as after Ctrl-C."""
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
