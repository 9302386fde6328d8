"""Run a PopTorch script unedited. Where PopTorch is missing, the stand-in is supplied."""

from __future__ import annotations

import argparse
import importlib.util
import runpy
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser("python -m ipu_impl.poptorch", description=__doc__)
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="SCRIPT", help="and arguments")
    arguments = parser.parse_args()
    script = arguments.command[0]
    if arguments.module and importlib.util.find_spec(script.partition(".")[0]) is None:
        parser.error(f"there is no module {script}")
    if not arguments.module and not Path(script).is_file():
        parser.error(f"there is no file {script}")
    if importlib.import_module("ipu_impl.poptorch").__name__ != "poptorch":
        sys.path.append(str(Path(__file__).resolve().with_name("supplied")))
    sys.argv = arguments.command
    if arguments.module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(script).resolve().parent)
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
