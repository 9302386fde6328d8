"""Replaying a trace's blocks in machine code, on every core."""

from __future__ import annotations

import collections
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Iterator

from snnref.judge.block import Block
from snnref.judge.compare import Scorer
from snnref.judge.compiled.block import Form, StagedBlock
from snnref.judge.compiled.machine import Kernel, Outcome, Scratch
from snnref.judge.compiled.printer import FINISHED, GIVEN_UP
from snnref.judge.compiled.tally import StagedTotal, Tally
from snnref.judge.replay import Replay

#: The most lanes that one staging serves, which bounds the memory of its constants.
_GROUP = 1 << 16


def compiled_replay(replay: Replay, scorer: Scorer) -> None:
    """Blocks are scored in a fixed order, so the result does not depend on the cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores, scratch = cores or 1, Scratch()
    running: collections.deque[tuple[Block, Tally, Future[Outcome]]] = collections.deque()

    def settle() -> None:
        block, tally, future = running.popleft()
        outcome = future.result()
        if outcome.ending == GIVEN_UP:
            replay.run(block, scorer)
        else:
            tally.commit(block, outcome, replay.totals)
            replay.complete &= outcome.ending == FINISHED

    with ThreadPoolExecutor(cores, "snnref-judge") as pool:
        for block, kernel, tally in _kernels(replay, scorer):
            running.append((block, tally, pool.submit(kernel.run, block, scratch)))
            if len(running) > 4 * cores:
                settle()
        while running:
            settle()
    replay.finish(scorer)


def _kernels(replay: Replay, scorer: Scorer) -> Iterator[tuple[Block, Kernel, Tally]]:
    """Blocks of the same neurons have the same parameters, and so can share a kernel."""
    columns = collections.defaultdict(list)
    for block in replay.blocks():
        columns[block.neurons.start].append(block)
    forms: dict[Any, Form] = {}
    for blocks in columns.values():
        count = max(_GROUP // (blocks[0].lanes[0] * blocks[0].lanes[1]), 1)
        for group in (blocks[k : k + count] for k in range(0, len(blocks), count)):
            samples = slice(group[0].samples.start, group[-1].samples.stop)
            while True:
                staged = StagedBlock(replay.recording, samples, group[0].neurons, forms)
                tally = Tally(staged.program, scorer)
                replay.over(staged, tally, {k: StagedTotal(tally, k) for k in replay.totals})
                if staged.settled:
                    break
            kernel = Kernel(staged.program, samples.start)
            yield from ((block, kernel, tally) for block in group)
