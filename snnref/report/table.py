"""The verdict table."""

from __future__ import annotations

from typing import Sequence

from snnref.conformance.result import BY_SIGNATURE, Result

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
        result.numerics.called,
        result.verdict + weaker,
        str(result.cases),
        (f"{result.worst:.2f}" if result.worst < 1e3 else f"{result.worst:.1e}")
        if result.outputs and not result.graph.signature.integer  # integers have no bound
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


def summary(results: Sequence[Result], verbose: bool = False) -> str:
    """The answer first: each failure and doubt in full, or what passed. The table comes last."""
    blocks = [str(result) for result in results if result.verdict != "pass"]
    passed = [result for result in results if result.verdict == "pass"]
    if len(passed) == 1:
        (only,) = passed
        lines = [f"pass: {only.title}; judged {', '.join(only.outputs)}", *_notes(only, verbose)]
        blocks.append("\n  ".join(lines))
    elif passed:
        share = "all" if len(passed) == len(results) else f"{len(passed)} of"
        judged = dict.fromkeys(name for result in passed for name in result.outputs)
        notes: dict[str, list[Result]] = {}
        for result in passed:
            for note in _notes(result, verbose):
                notes.setdefault(note, []).append(result)
        lines = [f"pass: {share} {len(results)} checks; judged {', '.join(judged)}"]
        lines += [note + _whose(own, passed) for note, own in notes.items()]
        blocks.append("\n  ".join(lines))
    blocks += [aligned(node_rows(result)) for result in results if result.nodes]
    return "\n\n".join([*blocks, aligned([HEADINGS, *map(row, results)])])


def _notes(result: Result, verbose: bool) -> list[str]:
    """What the kernel's own signature leaves out is no news to its author."""
    return [note for note in result.details() if verbose or not note.startswith(BY_SIGNATURE)]


def _whose(some: Sequence[Result], every: Sequence[Result]) -> str:
    """What tells these results from the others."""
    for column in range(3):
        own = dict.fromkeys(row(result)[column] for result in some)
        if sum(row(result)[column] in own for result in every) == len(some):
            return "" if len(some) == len(every) else f" ({', '.join(own)})"
    return f" ({'; '.join(result.title for result in some)})"
