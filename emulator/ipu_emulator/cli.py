"""Build and run Poplar programs and codelets on the emulator, with no SDK."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from typing import Sequence

from ipu_emulator.compiler import toolchain
from ipu_emulator.compiler.survey import survey
from ipu_emulator.errors import CodeletError
from ipu_emulator.host import settings
from ipu_emulator.host.driver import cxx
from ipu_emulator.host.popc import popc
from ipu_emulator.host.prefix import prefix

#: These take another tool's command line, which is not ours to parse.
_STAND_INS = {"c++": cxx, "popc": popc}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ipu-emulator", description=__doc__)
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    commands.add_parser("c++", help="stand in for g++, and for -lpoplar and the like")
    commands.add_parser("popc", help="stand in for popc")
    about = "run a built program with these flags; or make or cmake, with g++ and popc replaced"
    run = commands.add_parser("run", help=about, description=about, allow_abbrev=False)
    settings.add_flags(run)
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGS]")
    about = "list and compile the vertex classes of a file"
    vertices = commands.add_parser(
        "vertices",
        help=about,
        description=about,
        epilog="After those, flags such as -I and -D are for the compiler.",
        allow_abbrev=False,
    )
    vertices.add_argument("file")
    vertices.add_argument("classes", nargs="*", help="only these, such as 'Scale<half>'")
    vertices.add_argument("--ipu", action="store_true", help="define __IPU__")
    return parser


def _run(flags: list[str], command: list[str]) -> int:
    flags = [*settings.inherited(), *flags]
    settings.parse(flags)
    root, environment = prefix(), dict(os.environ)
    for name, first in (("PATH", root / "bin"), ("CMAKE_PREFIX_PATH", root)):
        environment[name] = os.pathsep.join(filter(None, [str(first), environment.get(name)]))
    environment.update(
        {settings.VARIABLE: shlex.join(flags), "CXX": "g++", "POPLAR_ROOT": str(root)}
    )
    os.set_inheritable(toolchain.tenancy().descriptor, True)  # so that the prefix is kept
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise OSError(f"cannot run {command[0]}: {error.strerror}") from None


def _dispatch(words: list[str]) -> int:
    if words and words[0] in _STAND_INS:
        return _STAND_INS[words[0]](words[1:])
    parser = _parser()
    given, others = parser.parse_known_args(words)
    if given.name == "vertices":
        return survey(given.file, given.classes, [*others, *["-D__IPU__"] * given.ipu])
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    if others or not command:
        parser.error(f"unknown flag {others[0]}" if others else "run needs a program")
    return _run([word for word in words[1 : -len(command)] if word != "--"], command)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (CodeletError, settings.BadSettings, OSError) as error:
        print(f"ipu-emulator: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
