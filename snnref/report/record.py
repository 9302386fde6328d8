"""Results as JSON. schema.json, beside this file, describes version 1."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import json
import math
from pathlib import Path
from typing import Any, Sequence

from snnref._files import atomic_write
from snnref.conformance.result import Failure, Result
from snnref.files.saved import neuron_to_json
from snnref.judge.verdict import FAIL, INCONCLUSIVE, PASS

VERSION = 1


def overall(results: Sequence[Result]) -> str:
    verdicts = {result.verdict for result in results}
    return FAIL if FAIL in verdicts else PASS if verdicts == {PASS} else INCONCLUSIVE


def write_report(path: Path, results: Sequence[Result]) -> None:
    write_json(path, {"verdict": overall(results), "results": [_result(r) for r in results]})


def write_json(path: Path, content: dict[str, Any]) -> None:
    header = {"version": VERSION, "snnref": importlib.metadata.version("snnref")}
    with atomic_write(path) as stream:
        stream.write(json.dumps({**header, **content}, indent=1, allow_nan=False).encode() + b"\n")


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are written as text."""
    return value if math.isfinite(value) else str(value)


def _result(result: Result) -> dict[str, Any]:
    return {
        "backend": result.backend,
        "where": result.where,
        "neuron": {"name": result.neuron_name, **neuron_to_json(result.neuron)},
        "numerics": {"name": result.numerics.called, **dataclasses.asdict(result.numerics)},
        "verdict": result.verdict,
        "grade": result.grade,
        "cases": result.cases,
        "declined": result.declined,
        "worst": _number(result.worst),
        "unchecked": result.unchecked,
        "outputs": {
            name: {**dataclasses.asdict(coverage), "worst": _number(coverage.worst)}
            for name, coverage in result.outputs.items()
        },
        "missing": result.missing,
        "doubts": result.doubts,
        "notes": result.notes,
        "unmet": result.unmet,
        "covered": result.covered,
        **({"nodes": [node._asdict() for node in result.nodes]} if result.nodes else {}),
        "failure": _failure(result.failure) if result.failure else None,
    }


def _failure(failure: Failure) -> dict[str, Any]:
    violation = failure.violation
    return {
        "message": str(violation),
        "rule": violation.rule,
        "output": violation.output,
        "place": violation.place,
        **{key: _number(getattr(violation, key)) for key in ("value", "low", "high")},
        "case": failure.shrunk.case.name,
        "shape": list(failure.shrunk.case.shape),
        "saved": str(failure.saved) if failure.saved else None,
        "diagnosis": list(failure.diagnosis),
    }
