"""Which instances of the tuned vertices a call needs, and which rows their edges have."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl.call import SAVED, Call
from snnref.spec import UsageError
from snnref.spec import vocabulary as names

_VERTICES = ("LifForward", "LifForwardStep", "LifBackward", "LifBackwardSums", "LifBackwardStep")
_UNUSED = ("forward.cpp", "backward.cpp")


class Tuned:
    """Attributes:
    forward, backward: each pass's vertex, without its template arguments.
    summed: the parameters that have a row of sums, in order.
    fields: the values of a vertex's ``rule`` and ``edges``.
    """

    def __init__(self, call: Call) -> None:
        self._call, stepwise = call, call.neuron.recurrence == "full"
        rows = [name for name in ipu_codelets.PARAMETERS if not call.is_matrix(name)]
        self.summed = [name for name in rows if name in call.gradients]
        self.forward = "LifForwardStep" if stepwise else "LifForward"
        self.backward = "LifBackward" + ("Step" if stepwise else "Sums" if self.summed else "")

        used = {name for name in call.given if not call.is_matrix(name) and name not in SAVED}
        used.update(name for name in call.outputs if name != "grad_recurrent" or not stepwise)
        if "x" in call.given:
            used.update(call.saved.values())
            if stepwise:  # each step resumes from the traces
                used.update(("spikes", "v", "i") if call.neuron.current else ("spikes", "v"))
            if used.isdisjoint(("spikes", "v", *SAVED)):  # a field cannot be without rows
                used.add("spikes")
        if call.gradients:
            used.update(f"saved_{name}" for name in call.saved)
            if set(call.gradients).isdisjoint(("x", *names.STATE)):
                used.add("grad_v0")
            if call.held and "x" in call.gradients:
                used.add("held")
        self._used = used
        rule = ipu_codelets.rule(call.neuron, call.snntorch)
        self.fields = {"rule": rule, "edges": ipu_codelets.edges(used)}

    def rows(self, candidates: Iterable[str]) -> list[str]:
        """Those that the call uses, in the order in which a field has them."""
        return sorted(self._used.intersection(candidates), key=ipu_codelets.EDGES.index)

    def name_of(self, vertex: str) -> str:
        fixed = self._call.specialised
        rule, edges = self.fields.values() if fixed else (ipu_codelets.AT_RUN_TIME, 0)
        return f"snnref::{vertex}<{self._call.dtype},{rule},{edges}>"

    def add_codelets(self, graph: ipu.Graph, folder: Path | None) -> None:
        """Both passes share a compile. A file in ``folder`` takes the place of our own."""
        call, source = self._call, ipu_codelets.FOLDER / ipu_codelets.TUNED
        if folder is not None and (folder / source.name).exists():
            source = folder / source.name
        elif folder is not None and any((folder / name).exists() for name in _UNUSED):
            raise UsageError(f"{folder} has no {source.name}, and layers use nothing in its place")
        if not call.specialised:
            graph.add_codelets(source, vertices=map(self.name_of, _VERTICES))
            return
        passes = {"forward": self.forward} if "x" in call.given else {}
        passes.update({"backward": self.backward} if call.gradients else {})
        macros = {"type": call.dtype, **self.fields, **passes}
        flags = [f"-DSNNREF_{name.upper()}={value}" for name, value in macros.items()]
        graph.add_codelets(source, flags, map(self.name_of, passes.values()))
