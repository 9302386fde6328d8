"""Estimate the vertices that came with no estimate, by running a build of them that counts."""

from __future__ import annotations

import contextlib
import warnings

import numpy as np

from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.counting import MOST_WORKERS
from ipu_emulator.errors import CodeletError
from ipu_emulator.execution import worker
from ipu_emulator.execution.diagnosis import explain
from ipu_emulator.execution.image import REPORT, Image
from ipu_emulator.execution.memory import SharedMemory, Window
from ipu_emulator.graph.model import Graph
from ipu_emulator.graph.program import (
    Copy,
    Program,
    Repeat,
    RepeatWhile,
    Sequence,
    Switch,
    as_programs,
    leaves,
)
from ipu_emulator.graph.runs import Array
from ipu_emulator.graph.target import FloatingPoint
from ipu_emulator.planning.plan import Plan
from ipu_emulator.profiling.steps import Counted, Counts, Profile, measure

#: A longer Repeat is sampled by its first turns.
MOST_TURNS = 32
_TIMEOUT = 10.0


def _sample(program: Program) -> Program:
    """A program that ends, and that leaves the host's streams alone."""
    if isinstance(program, Sequence):
        return Sequence(*map(_sample, program.steps))
    if isinstance(program, Repeat):
        return Repeat(min(program.count, MOST_TURNS), _sample(program.body))
    if isinstance(program, Switch):
        cases = {value: _sample(case) for value, case in program.cases.items()}
        return Switch(program.control, cases, _sample(program.default))
    if isinstance(program, RepeatWhile):
        body, nothing = _sample(program.body), Sequence()
        zero, other = (nothing, body) if program.truth else (body, nothing)
        return Sequence(_sample(program.test), Switch(program.control, {0: zero}, other))
    return Sequence() if isinstance(program, Copy) and program.stream else program


def _run(plan: Plan, program: Program, values: Array | None, numerics: FloatingPoint) -> Counts:
    graph, rounding = plan.graph, "runtime" if numerics.rounding != "nearest" else numerics.overflow
    mode = Mode(False, rounding, graph.target.workers, counts=True)
    image = Image(Plan(graph, [program], mode, plan.allow), [program])
    image.finish(False, numerics, 0, _TIMEOUT, 0)
    memory = SharedMemory(image.size)
    for block in image.blocks:
        memory.put(*block)
    if values is not None:
        memory.bytes[: len(values)] = values
    for tensor, given in graph.initial_values if values is None else ():
        shaped = given.reshape(tensor.shape if given.size != 1 else ())
        Window(memory, tensor).write(np.broadcast_to(shaped, tensor.shape))
    number = worker.new_engine_number()
    try:
        with contextlib.closing(worker.run(number, memory, image, image.programs[0])) as run:
            list(run)
    except worker.WorkerDied as death:
        report = np.ndarray((), REPORT, memory.bytes, image.report)
        raise explain(report, image, _TIMEOUT, str(death)) from None
    finally:
        worker.release(number)

    counts: Counts = {}
    for (group, _), address in zip(image.groups, image.objects):
        runs = int(np.ndarray((), np.int64, memory.bytes, image.nodes[group.compute_set]))
        shape = (len(group.tiles), group.compiled.type.size // 16, 2)
        tallies = np.ndarray(shape, np.int64, memory.bytes, address)[:, -MOST_WORKERS:]
        if runs:
            means = (-(-t // runs) for t in (tallies[..., 0].sum(1), tallies[..., 1].max(1)))
            counts.setdefault(group.compute_set, []).append(Counted(*means))
    return counts


def count_vertices(
    plan: Plan, program: Program, values: Array | None, numerics: FloatingPoint
) -> Counts:
    """Run a sample of the program on a copy of ``values``, or else on the initial ones and zeros.

    Nothing runs if every vertex has an estimate. A warning names what could not be counted.
    """
    sets = dict.fromkeys(leaf for leaf, runs in leaves(program) if runs and leaf in plan.steps)
    wanted = [s for s in sets if not all(group.cycles.all() for group in plan.steps[s].groups)]
    counts, why = {}, "the program did not reach them with these values"
    try:
        counts = _run(plan, _sample(program), values, numerics) if wanted else {}
    except CodeletError as error:
        why = f"the run that counts stopped: {error}"
    if missed := [repr(step.name) for step in wanted if step not in counts]:
        warnings.warn(
            f"the profile has no cycles for the compute set(s) {', '.join(missed)}, as {why}\n"
            "Profile an engine that holds real inputs, or give the vertices cycles=",
            stacklevel=3,
        )
    return {step: counts[step] for step in wanted if step in counts}


def profile(graph: Graph, program: Program, count: bool = True) -> Profile:
    """Check a graph and profile one run of a program, with no engine.

    With ``count``, vertices that have no estimate are run on the initial values, and zeros for the
    rest. If none has to be, this needs no memory for tensors.
    """
    plan = Plan(graph, as_programs([program]), Mode(workers=graph.target.workers))
    counts = count_vertices(plan, program, None, FloatingPoint()) if count else None
    return measure(plan, leaves(program), counts)
