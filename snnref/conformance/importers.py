"""The importer suite: what a framework makes of a NIR graph, held to the judge."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from typing import Any, Iterator, NamedTuple

import numpy as np

from snnref.adapters.nir_graphs import from_nir
from snnref.adapters.nir_importers import Importer
from snnref.cases.graphs import GraphCase, spikes_for
from snnref.diagnosis.graph import QUICK, diagnose_graph
from snnref.judge.verdict import INCONCLUSIVE
from snnref.oracle.graph import simulate_graph
from snnref.spec import Numerics, UsageError
from snnref.spec.graph import Graph
from snnref.spec.signature import real_array

EQUAL, CONVENTION, REFUSED, WRONG = "equal", "other convention", "refused", "silently wrong"


class Outcome(NamedTuple):
    """Attributes:
    verdict: one of the four above, or ``"inconclusive"`` if the output shows too little.
    cause: the convention, the error, or what went wrong.
    warned: whether the importer logged a warning.
    """

    verdict: str
    cause: str = ""
    warned: bool = False


def try_importer(importer: Importer, case: GraphCase, numerics: Numerics) -> Outcome:
    graph = from_nir(case.build(), case.dt)
    outputs = [name for name, node in graph.nodes.items() if node.kind == "Output"]
    if len(outputs) != 1 or len(graph.inputs) != 1:
        raise UsageError(f"the importer suite needs one Input and one Output, unlike {case.name}")
    x, label = spikes_for(graph.shapes[graph.inputs[0]][1]), f"{outputs[0]}.y"
    with _overheard() as logged:
        try:
            returned = importer(case.build(), x.copy(), case.dt)
        except Exception as error:
            words = " ".join(str(error).split())
            return Outcome(REFUSED, f"{type(error).__name__}: {words[:100]}".rstrip(": "))
    return Outcome(*_judged(graph, x, label, returned, numerics), bool(logged))


def _judged(
    graph: Graph, x: np.ndarray, label: str, returned: Any, numerics: Numerics
) -> tuple[str, str]:
    try:
        trace = {"x": x, label: real_array("its output", returned)}
        graph.split(trace)
    except UsageError as error:
        return WRONG, str(error).replace(label, "its output")
    found = diagnose_graph(graph, trace, numerics, QUICK // 2, undecided=False)
    if found.doubt and not found.suspected:
        return INCONCLUSIVE, found.doubt
    if not found.fits:
        return WRONG, _how_far(trace[label], simulate_graph(graph, {"x": x})[label])
    fit = min(found.fits, key=lambda fit: any(each.misreads or each.contrary for each in fit))
    wrong = any(change.misreads or change.contrary for change in fit)
    return WRONG if wrong else CONVENTION if fit else EQUAL, ", ".join(c.words for c in fit)


def _how_far(found: np.ndarray, expected: np.ndarray) -> str:
    if all((array == np.rint(array)).all() and array.min() >= 0 for array in (found, expected)):
        differ = np.count_nonzero(found.ravel() != expected.ravel())
        return f"{found.sum():,.0f} spikes for {expected.sum():,.0f}; {differ:,} cells differ"
    return f"values are off by up to {abs(found.ravel() - expected.ravel()).max():.3g}"


@contextlib.contextmanager
def _overheard() -> Iterator[list[logging.LogRecord]]:
    """Keeps an importer's chatter off the screen, and collects the warnings that it logs."""
    logged: list[logging.LogRecord] = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = logged.append  # type: ignore[method-assign, assignment]
    root = logging.getLogger()
    before, root.handlers = root.handlers, [handler]
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield logged
    finally:
        root.handlers = before
