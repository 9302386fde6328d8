"""A model as Poplar vertices, in one C++ file that needs nothing else of ours."""

from __future__ import annotations

import functools
import re
import textwrap
from typing import NamedTuple

from snnref.tracing.graph import Node, leaf, ordered
from snnref.tracing.model import Model
from snnref.tracing.printing.expressions import HELPERS, Statements
from snnref.tracing.printing.identifiers import Scope, identifier
from snnref.tracing.printing.schedule import Schedule, Stage, role_and_name, steady_parts

#: The names that the printed code uses for itself.
_OWN = (
    *("T", "half", "std", "poplar", "Read", "Written", "Updated", "Share", "share", "stored"),
    *("maximum", "sigmoid", "side", "compute", "numWorkers"),
    *("lanes", "steps", "clock", "worker", "lane", "t", "at", "row"),
)

_PREAMBLE = """\
template <typename T> using Read = poplar::Input<poplar::Vector<T>>;
template <typename T>
using Written = poplar::Output<poplar::Vector<T, poplar::VectorLayout::SPAN, 4>>;
template <typename T>
using Updated = poplar::InOut<poplar::Vector<T, poplar::VectorLayout::SPAN, 4>>;

// One worker's lanes. A tile stores whole words, so no two workers may write halves of the same
// one: they share the lanes in pairs, and the first worker takes all of an odd number.
struct Share {
  unsigned first, end;

  Share(unsigned lanes, unsigned worker) {
    const unsigned workers = poplar::MultiVertex::numWorkers(), pairs = lanes / 2;
    first = lanes % 2 ? 0 : pairs * worker / workers * 2;
    end = lanes % 2 ? (worker ? 0 : lanes) : pairs * (worker + 1) / workers * 2;
  }
};"""

_ABOUT = """\
A lane is one neuron of one sample, and a vertex owns a block of lanes. Connect every edge, and \
set `lanes` and `steps`. T is float or half: the arithmetic is float, and each trace is rounded \
to T once. The backward pass reads the traces that the forward pass wrote. It leaves the gradients \
of parameters and starting states as a float for each lane, for you to sum and round."""

_STEPWISE = """\
This model multiplies by a matrix, so a vertex does one stage of one step. Zero each vertex's \
`clock`, and then repeat these `steps` times:"""


class Edge(NamedTuple):
    """A field of a vertex. ``key`` is the same wherever the same tensor is connected."""

    key: str
    element: str  #: ``"T"`` or ``"float"``
    rows: str  #: ``"steps"``, ``"parts"`` of a product, or ``""`` for one row
    written: bool


class Source:
    """Attributes:
    text: the file.
    fields: the identifier of each edge, by its key: the model's name, or else the place.
    forward: a vertex for each of the schedule's stages; so has ``backward``.
    """

    def __init__(self, model: Model) -> None:
        self.model, names = model, model.signature
        self.schedule = schedule = Schedule(model, {}, names.differentiable)
        self.stepwise = len(schedule.forward) > 1 or len(schedule.backward) > 1
        self.stepwise |= any(stage.outers for stage in schedule.backward)
        self.namespace = identifier(f"snnref_{model.name}"[:48]).rstrip("_")
        self.forward, self.backward = (
            [
                Vertex(self, f"{kind}{k if len(stages) > 1 else ''}", stage)
                for k, stage in enumerate(stages, 1)
            ]
            for kind, stages in (("Forward", schedule.forward), ("Backward", schedule.backward))
        )
        vertices = [*self.forward, *self.backward]
        keys = [*names.inputs, *names.outputs, *(key for v in vertices for key in v.edges)]
        self.scope = Scope([*_OWN, *(vertex.name for vertex in vertices)])
        self.fields = self.scope.assign(keys)
        used = {n.op for vertex in vertices for n in ordered(vertex.stage.writes.values())}
        parts = [
            self._heading(),
            "#include <poplar/HalfFloat.hpp>\n#include <poplar/Vertex.hpp>\n\n#include <cmath>",
            f"namespace {self.namespace} {{",
            _PREAMBLE,
            *(text for op, text in HELPERS.items() if op in used),
            *(vertex.text() for vertex in vertices),
            "\n".join(
                f"template class {v.name}<{t}>;" for v in vertices for t in ("float", "half")
            ),
            f"}} // namespace {self.namespace}\n",
        ]
        self.text = "\n\n".join(parts)

    def _heading(self) -> str:
        title = f"Poplar vertices for the model {self.model.name!a}, printed by `snnref emit`."
        lines = [*textwrap.wrap(title, 96), "", *textwrap.wrap(_ABOUT, 96)]
        renamed = [f"{k!a} is {v}" for k, v in self.fields.items() if k != v and " " not in k]
        shared = [
            f"add {self.fields[f'grad_{k}0']} to the gradient of {self.model.start_of(k)}"
            for k in self.model.hidden
            if k in self.schedule.carried
        ]
        for label, notes in (("Renamed for C++", renamed), ("Hidden state", shared)):
            lines += ["", *textwrap.wrap(f"{label}: {', '.join(notes)}.", 96)] if notes else []
        if self.stepwise:
            lines += ["", *textwrap.wrap(_STEPWISE, 96)]
            for label, vertices in (("forward", self.forward), ("backward", self.backward)):
                lines += [f"  {label}:", *(f"    {x}" for v in vertices for x in v.recipe())]
        # A backslash at the end of a line, or its trigraph, would carry a comment on to the next.
        return "\n".join(re.sub(r"(\\|\?\?/)$", r"\1.", f"// {line}".rstrip()) for line in lines)


source_of = functools.lru_cache(maxsize=256)(Source)


class Vertex:
    """One stage as a class. Unless the source is ``stepwise``, it loops over all the steps."""

    def __init__(self, source: Source, name: str, stage: Stage) -> None:
        self.source, self.name, self.stage = source, name, stage
        self.is_forward = name.startswith("Forward")
        self.edges: dict[str, Edge] = {}
        for place in stage.places:
            for edge in self.edges_of(place):
                self.edges[edge.key] = edge if edge.written else self.edges.get(edge.key, edge)

    def edges_of(self, place: str) -> list[Edge]:
        (role, name), written = role_and_name(place), place in self.stage.writes
        if role == "last":
            start = Edge(self.source.model.start_of(name), "T", "", False)
            return [start, Edge(name, "T", "steps", False)]
        key, element, rows = {
            "parameter": (name, "T", ""),
            "later": (f"grad_{name}0", "float", ""),
            "sum": (f"grad_{name}", "float", ""),
            "vector": (place, "T", ""),
            "product": (place, "float", "parts"),
            "kept": (place, "float", "steps"),
        }.get(role, (name, "T", "steps"))
        return [Edge(key, element, rows, written)]

    def recipe(self) -> list[str]:
        """What a host program runs for this stage."""
        field, lines = self.source.fields, [f"run {self.name}"]
        for name, matrix, transposed in self.stage.products:
            side = field[matrix] if transposed else f"transpose({field[matrix]})"
            lines.append(f"{field[f'product {name}']} = {field[f'vector {name}']} @ {side}")
        for matrix, *sides in self.stage.outers:
            rows, columns = (field[f"vector {side}"] for side in sides)
            lines.append(f"{field[f'grad_{matrix}']} += transpose({rows}) @ {columns}")
        return lines

    def text(self) -> str:
        stepwise = self.source.stepwise
        members = []
        for edge in sorted(self.edges.values(), key=lambda edge: (edge.written, edge.rows)):
            kind = "Read" if not edge.written else "Updated" if stepwise else "Written"
            shape = f"[{edge.rows}, lanes]" if edge.rows else "[lanes]"
            note = f"{shape}, which add up to it" if edge.rows == "parts" else shape
            members.append((f"{kind}<{edge.element}> {self.source.fields[edge.key]};", note))
        if stepwise:
            members.append(("Updated<unsigned> clock;", "[workers], the calls so far"))
        width = max((len(member) for member, _ in members), default=0)
        before, step, after = _Body(self).parts()
        head = ["const Share share(lanes, worker);"]
        step = ["const unsigned at = t * lanes + lane;", *step]
        if stepwise:
            back = "" if self.is_forward else "steps - 1 - "
            head.append(f"const unsigned t = {back}clock[worker]++;")
        else:
            loop = "t = 0; t < steps; ++t" if self.is_forward else "t = steps; t-- > 0;"
            step = _block(f"for (unsigned {loop})", step)
        lanes = "for (unsigned lane = share.first; lane < share.end; ++lane)"
        body = [*head, *_block(lanes, [*before, *step, *after]), "return true;"]
        inside = [f"{member:{width}} // {note}" for member, note in members]
        inside += ["unsigned lanes, steps;", "", *_block("bool compute(unsigned worker)", body)]
        top = f"template <typename T> class {self.name} : public poplar::MultiVertex {{\npublic:"
        return "\n".join([top, *(f"  {line}".rstrip() for line in inside), "};"])


def _block(opening: str, lines: list[str]) -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


class _Body:
    """The statements for one lane: before the steps, of one step, and after them."""

    def __init__(self, vertex: Vertex) -> None:
        self.vertex, self.stage, self.source = vertex, vertex.stage, vertex.source
        self.scope, self.fields = Scope(self.source.scope.taken), self.source.fields
        labels = {
            value: self.fields[label] if vertex.is_forward else self.scope.fresh(label)
            for value, label in self.stage.labels.items()
            if value.args
        }
        self.code = Statements(self.stage.writes.values(), labels, self.scope)
        self.before: list[str] = []
        self.step: list[str] = []
        self.after: list[str] = []
        self.variables: dict[str, str] = {}  # of the places that last from step to step

    def parts(self) -> tuple[list[str], list[str], list[str]]:
        stage, code = self.stage, self.code
        lasting = [p for p in stage.writes if p.startswith(("later ", "sum "))]
        for place in dict.fromkeys([*stage.reads, *lasting]):
            code.names[leaf(place)] = self._read(place)
        code.lines = self.before
        for value in steady_parts(stage.writes.values()):
            if all(n.op != "round" for n in ordered([value])):
                code.name(value)
        code.lines = self.step
        updates: list[str] = []  # these come last, since each new value may read the old ones
        for place, value in stage.writes.items():
            self._write(place, value, updates)
        return self.before, self.step + updates, self.after

    def _read(self, place: str) -> str:
        (role, name), stepwise = role_and_name(place), self.source.stepwise
        *start, edge = self.vertex.edges_of(place)
        field = self.fields[edge.key]
        if role == "last":
            own, first = (
                self.scope.fresh(f"last_{name}"),
                f"this->{self.fields[start[0].key]}[lane]",
            )
            if self.vertex.is_forward and not stepwise:
                self.variables[place] = own
                self.before.append(f"float {own} = {first};")
            else:
                self.step.append(f"const float {own} = t ? this->{field}[at - lanes] : {first};")
            return own
        if role in ("later", "sum"):
            own = self.variables[place] = self.scope.fresh(f"{role}_{name}")
            resumed = f"t + 1 < steps ? this->{field}[lane] : " if stepwise else ""
            self.before.append(f"float {own} = {resumed}0.0f;")
            self.after += [f"this->{field}[lane] = {own};"] if edge.written else []
            return own
        if role == "product":
            self.step += [
                f"float {field} = 0.0f;",
                f"for (unsigned row = 0; row < this->{field}.size(); row += lanes)",
                f"  {field} += this->{field}[row + lane];",
            ]
        else:
            lines, index = (self.step, "at") if edge.rows else (self.before, "lane")
            lines.append(f"const float {field} = this->{field}[{index}];")
        return field

    def _write(self, place: str, value: Node, updates: list[str]) -> None:
        role, name = role_and_name(place)
        if role == "sum":
            if value.args:
                self.step.append(f"{self.variables[place]} = {self.code.text(value)};")
            return
        variable = self.variables.get(f"last {name}" if role == "now" else place)
        text = self.code.text(value)
        if variable and (text in self.variables.values() or not text.isidentifier()):
            own = self.scope.fresh(f"next_{name}")
            self.step.append(f"const float {own} = {text};")
            text = own
        updates += [f"{variable} = {text};"] if variable else []
        if role != "later":
            (edge,) = self.vertex.edges_of(place)
            index = "at" if edge.rows else "lane"
            stored = f"T({text})" if edge.element == "T" else text
            self.step.append(f"this->{self.fields[edge.key]}[{index}] = {stored};")
