"""``snnref doctor``

Other packages add examinations through the entry-point group ``snnref.doctor``: a function that
returns a description, or raises an exception that says what to do.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import importlib.metadata
import platform
import textwrap
from typing import Any, Callable

from snnref import _entry_points
from snnref.conformance import registry
from snnref.spec import Unavailable
from snnref.spec.vocabulary import unknown

GROUP = "snnref.doctor"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="NAME",
        help="exit with status 2 unless this works, such as ipumodel or poptorch; may be repeated",
    )


def _package(name: str, advice: str = "Reinstall snnref.") -> str:
    try:
        return f"version {importlib.import_module(name).__version__}"
    except ImportError as error:
        raise Unavailable(f"{error}. {advice}") from None


def _examinations() -> dict[str, Callable[[], str]]:
    added = _entry_points.installed(GROUP).values()
    needed = "The snnTorch modules and PopTorch need it: pip install torch."
    return {
        "numba": functools.partial(_package, "numba"),
        "torch": functools.partial(_package, "torch", needed),
        **{point.name: functools.partial(_run_point, point) for point in added},
    }


def _run_point(point: Any) -> str:
    return point.load()()


def run(options: argparse.Namespace) -> int:
    examinations = _examinations()
    for name in options.require:
        if name not in examinations:
            raise unknown("requirement", name, examinations)
    version = importlib.metadata.version("snnref")
    print(f"snnref {version}, Python {platform.python_version()}, {platform.platform()}\n")
    problems: dict[str, str] = {}
    for name, examine in examinations.items():
        try:
            status, text = "ok", examine()
        except Exception as error:  # whatever is broken, the rest is still examined
            status, text = "missing", str(error) or type(error).__name__
            twin = next((other for other, said in problems.items() if said == text), None)
            problems[name] = text
            text = f"as for {twin}" if twin else text
        first, *rest = text.splitlines()
        lines = [*textwrap.wrap(first, 78, break_long_words=False, break_on_hyphens=False), *rest]
        print(f"{name:<10}{status:<9}" + ("\n" + " " * 19).join(lines), flush=True)
    working = [name for name in registry.installed() if name in examinations.keys() - problems]
    print("\nNext:", *(f"  snnref check {name}" for name in working), "  snnref list", sep="\n")
    if "ipumodel" in working:
        print("  make verify-sdk    (in a checkout; it runs the tests that need the SDK)")
    lacking = [name for name in options.require if name in problems]
    if lacking:
        raise Unavailable(f"required, but missing: {', '.join(lacking)}")
    return 0
