"""Cases that leave nothing out, where the state is small."""

from __future__ import annotations

import dataclasses
import math
from typing import Tuple

import numpy as np

from snnref.cases import sizes
from snnref.cases.case import Array, Setup
from snnref.cases.integer.draft import IntegerDraft
from snnref.cases.integer.values import Span
from snnref.judge.integer import given
from snnref.tracing import graph

#: The most combinations that are tried: for a layer, and for one neuron that runs them in turn.
MOST, MOST_IN_TURN = 1 << 20, 1 << 17
#: The most values of one input that are tried, where the combinations are too many.
_MOST_ALONE = 1 << 16
#: The most cases that they may fill, and the most values that those may hold in all.
_CASES, _VOLUME = 256, 1 << 22
PART = "the part"

#: An input, and for a sequence the step.
Digit = Tuple[str, int]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Attributes:
    lanes: what is counted through from lane to lane; ``columns`` from neuron to neuron.
    jointly: whether every combination is reached, or only every value of each.
    stride: the columns that it takes to count through the lanes once.
    """

    lanes: tuple[Digit, ...]
    columns: tuple[str, ...]
    jointly: bool
    shape: sizes.Shape
    stride: int
    cases: int

    @property
    def words(self) -> str:
        own = [f"the next {name}" if step else name for name, step in self.lanes]
        *most, last = [*own, *self.columns]
        listed = f"{', '.join(most)} and {last}" if most else last
        return f"every {'combination' if self.jointly and most else 'value'} of {listed}"


def sweep_of(setup: Setup) -> Sweep | None:
    """The start and the inputs together if they are few enough, and then the parameters too."""
    names, most = setup.names, MOST_IN_TURN if setup.accepts.single else MOST
    if names.matrices:
        return None
    starts = [name for name in names.starts if setup.varies(name) and setup.has_range(name)]
    free = [k for k in names.parameters if setup.varies(k) and k not in setup.scalars]
    size = {name: Span(setup, name).size for name in (*starts, *names.drives, *free)}
    lanes = [(name, 0) for name in (*starts, *names.drives)]
    # From rest, the first input chooses the state that the second one meets.
    ahead = [(name, 1) for name in names.drives if not starts and setup.accepts.steps != 1]
    options = []
    for digits in dict.fromkeys([(*lanes, *ahead), tuple(lanes)]):
        count: int = math.prod([size[name] for name, _ in digits])
        columns: list[str] = []
        for name in sorted(free, key=size.__getitem__):
            if count * math.prod([size[k] for k in (*columns, name)]) <= most:
                columns.append(name)
        options += [(digits, own, True, count) for own in (columns, []) if count <= most]
    each = tuple(digit for digit in lanes if 1 < size[digit[0]] <= _MOST_ALONE)
    options += [(each, [], False, max(size[name] for name, _ in each))] if each else []
    for digits, columns, jointly, count in options:
        rounds = math.prod(size[name] for name in columns)
        batch = 1 if setup.accepts.single else min(-(-count // 256), 16)
        wanted = (
            1 + max(step for _, step in digits),
            batch,
            min(-(-count // batch) * rounds, 4096),
        )
        shape = sizes.fitted(setup, wanted)
        stride = -(-count // shape[1])
        cases = -(-stride * rounds // shape[2])
        if cases <= _CASES and cases * math.prod(shape) <= _VOLUME:
            return Sweep(digits, tuple(columns), jointly, shape, stride, cases)
    return None


def fill(draft: IntegerDraft) -> None:
    plan = sweep_of(draft.setup)
    assert plan is not None
    draft.fill()
    _, batch, size = draft.shape
    column = int(draft.row[PART]) * size + np.arange(size)
    left: Array = column % plan.stride * batch + np.arange(batch)[:, None]
    for position, (name, step) in enumerate(plan.lanes):
        span = draft.spans[name]
        digit = left % span.size
        if plan.jointly:
            left = left // span.size
        else:  # the same shuffle in every part
            digit = np.random.default_rng(position).permutation(span.size)[digit]
        if name in draft.names.drives:
            draft.wanted[name][step] = span.low + digit
        else:
            draft.wanted[name] = span.low + digit
    left = column // plan.stride
    for name in plan.columns:
        left, digit = np.divmod(left, draft.spans[name].size)
        draft.wanted[name] = draft.spans[name].low + digit
    for name in sorted(_levels(draft).difference(plan.columns)):
        _quieten(draft, name)
    draft.settle()


def _levels(draft: IntegerDraft) -> set[str]:
    """The parameters that only decide on a spike, as a threshold does."""
    model = draft.setup.model
    silent = graph.replacing({model.firing: graph.ZERO})
    others = set().union(*(silent(output).leaves for output in model.step.values()))
    return set(draft.free).intersection(model.firing.leaves).difference(others)


def _quieten(draft: IntegerDraft, name: str) -> None:
    """Take the end of its range at which the fewest lanes fire, since a reset hides the sum."""
    span, spikes = draft.spans[name], draft.setup.model.step["spikes"]
    values = draft.first_step().changed({k: given(draft.wanted[k][0]) for k in draft.names.drives})
    fired = {
        end: np.count_nonzero(values.changed({name: given(end)}).value(spikes).n)
        for end in (span.high, span.low)
    }
    draft.wanted[name] = np.asarray(min(fired, key=fired.__getitem__), np.int64)
