"""The verdict table."""

from __future__ import annotations

from typing import Sequence

from snnref.conformance.result import Result

HEADINGS = (
    "backend",
    "neuron",
    "numerics",
    "verdict",
    "cases",
    "worst/bound",
    "unchecked",
    "ran on",
)


def row(result: Result) -> tuple[str, ...]:
    weaker = f" ({result.grade})" if result.verdict == "pass" and result.grade != "full" else ""
    return (
        result.backend,
        result.neuron_name,
        result.numerics.name,
        result.verdict + weaker,
        str(result.cases),
        (f"{result.worst:.2f}" if result.worst < 1e3 else f"{result.worst:.1e}")
        if result.outputs
        else "-",
        f"{result.unchecked:.1%}",
        result.where,
    )


def node_rows(result: Result) -> list[tuple[str, ...]]:
    """A graph's nodes, under their headings."""
    rows = [
        (
            node.name,
            node.kind,
            " x ".join(map(str, node.shape)),
            ", ".join(node.sources),
            ", ".join(node.judged),
            node.verdict or ("-" if node.reached else "unchecked"),
        )
        for node in result.nodes
    ]
    return [("node", "type", "shape", "sources", "recorded", "verdict"), *rows]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in rows)


def summary(results: Sequence[Result]) -> str:
    """Each failure and doubt in full, each distinct note once, and then the table."""
    blocks = [str(result) for result in results if result.verdict != "pass"]
    notes: dict[str, list[str]] = {}
    for result in (result for result in results if result.verdict == "pass"):
        for note in result.details():
            notes.setdefault(f"{result.backend}: {note}", []).append(result.neuron_name)
    if notes:
        blocks.append(
            "\n".join(f"{note} ({', '.join(dict.fromkeys(at))})" for note, at in notes.items())
        )
    blocks += [aligned(node_rows(result)) for result in results if result.nodes]
    return "\n\n".join([*blocks, aligned([HEADINGS, *map(row, results)])])
