"""Building lists, and the three products that read them, for consecutive steps of one sample.

A list is a row of 16-bit words: its two counts, how many of each group were dropped, and then
its slots. Rows of floats are ``width`` long, a multiple of 16, and a matrix has one for each input.
"""

from __future__ import annotations

from snnref.engine.jit.compiler import Kernel, inline
from snnref.engine.jit.half import to_half
from snnref.engine.jit.simd import LANES, Floats, Shorts, Words, fma, load, offset, splat, store
from snnref.engine.jit.system import stack_floats

SPIKES, LISTED, DROPPED, SLOTS = 0, 1, 2, 4
#: What a product does beside its sum: ``ADD`` starts from the target, and ``ROUND`` ends in fp16.
ADD, ROUND, DIAGONAL = 1, 2, 4
_WORD = 0xFFFFFFFF
_FIRST, _SECOND = 0x85EBCA6B - 2**32, 0xC2B2AE35 - 2**32  # so that no product leaves 63 bits


@inline
def fold(key: int, value: int) -> int:
    word = (key + value + 0x9E3779B9) & _WORD
    word = ((word ^ word >> 16) * _FIRST) & _WORD
    word = ((word ^ word >> 13) * _SECOND) & _WORD
    return word ^ word >> 16


@inline
def thin(found: Shorts, count: int, room: int, key: int, target: Shorts) -> int:
    """Copy at most ``room`` candidates, and return how many. A negative key takes the first."""
    kept = 0
    for rank in range(count):
        if kept == room:
            break
        target[kept] = found[rank]
        draw = 0 if key < 0 or count <= room else fold(key, found[rank]) >> 16
        kept += draw * (count - rank) >> 16 < room - kept
    return kept


@Kernel
def build(
    first: int, end: int, sample: int, spikes: Floats, v: Floats, size: int, width: int,
    level: Floats, keys: Words, lists: Shorts, pitch: int, capacity: int, found: Shorts,
) -> None:  # fmt: skip
    """``found`` is room for twice ``width`` indices."""
    near = offset(found, width)
    for t in range(first, end):
        z, h, row = offset(spikes, t * width), offset(v, t * width), offset(lists, t * pitch)
        fired = close = 0
        for n in range(size):  # no branch: the next candidate overwrites one that is not
            found[fired] = near[close] = n
            fired += z[n] > 0
            close += (z[n] == 0) & (h[n] > level[0])
        key = -1 if keys[0] < 0 else fold(fold(keys[0], t), sample)
        sent = thin(found, fired, capacity, key, offset(row, SLOTS))
        extra = thin(near, close, capacity - sent, key, offset(row, SLOTS + sent))
        row[SPIKES], row[LISTED] = sent, sent + extra
        row[DROPPED], row[DROPPED + 1] = fired - sent, close - extra


@Kernel
def gather(
    mode: int, steps: int, lists: Shorts, pitch: int, weights: Floats, width: int, bias: Floats,
    x: Floats,
) -> None:  # fmt: skip
    """x = bias + the rows of ``weights`` that spiked. With ``ADD``, x takes the place of bias."""
    for t in range(steps):
        row, out = offset(lists, t * pitch), offset(x, t * width)
        count, slots, seed = row[SPIKES] + 0, offset(row, SLOTS), out if mode & ADD else bias
        if mode & DIAGONAL:
            for k in range(count):
                out[slots[k]] += weights[slots[k]]
            count = 0
        n = 0
        while n + 4 * LANES <= width:  # four sums hide the latency of an addition
            a, b = load(seed, n), load(seed, n + LANES)
            c, d = load(seed, n + 2 * LANES), load(seed, n + 3 * LANES)
            for k in range(count):
                source = offset(weights, slots[k] * width + n)
                a, b = a + load(source, 0), b + load(source, LANES)
                c, d = c + load(source, 2 * LANES), d + load(source, 3 * LANES)
            store(out, n, a)
            store(out, n + LANES, b)
            store(out, n + 2 * LANES, c)
            store(out, n + 3 * LANES, d)
            n += 4 * LANES
        while n < width:
            a = load(seed, n)
            for k in range(count):
                a += load(weights, slots[k] * width + n)
            store(out, n, a)
            n += LANES
        if mode & ROUND:
            for n in range(0, width, LANES):
                store(out, n, to_half(load(out, n)))


@Kernel
def send_back(
    mode: int, steps: int, lists: Shorts, pitch: int, weights: Floats, width: int,
    grad_x: Floats, d_spikes: Floats, inputs: int,
) -> None:  # fmt: skip
    """Add weights·grad_x to each listed neuron's element of ``d_spikes``, [steps, inputs]."""
    lanes = stack_floats()
    for t in range(steps):
        row, d = offset(lists, t * pitch), offset(grad_x, t * width)
        out = offset(d_spikes, t * inputs)
        for k in range(row[LISTED]):
            source = row[SLOTS + k] + 0
            total = out[source]
            if mode & DIAGONAL:
                total += weights[source] * d[source]
            else:
                sums = splat(0)
                for n in range(0, width, LANES):
                    sums = fma(load(weights, source * width + n), load(d, n), sums)
                store(lanes, 0, sums)
                for lane in range(LANES // 2):
                    total += lanes[lane] + lanes[lane + LANES // 2]
            out[source] = total
        if mode & ROUND:
            for n in range(0, inputs, LANES):
                store(out, n, to_half(load(out, n)))


@Kernel
def scatter(
    mode: int, steps: int, lists: Shorts, pitch: int, grad_x: Floats, width: int,
    first: int, end: int, gradient: Floats,
) -> None:  # fmt: skip
    """Add columns ``first`` to ``end`` of grad_x to the rows of ``gradient`` that spiked."""
    for t in range(steps):
        row, d = offset(lists, t * pitch), offset(grad_x, t * width)
        for k in range(row[SPIKES]):
            source = row[SLOTS + k] + 0
            if not mode & DIAGONAL:
                out = offset(gradient, source * width)
                for n in range(first, end, LANES):
                    store(out, n, load(out, n) + load(d, n))
            elif first <= source < end:
                gradient[source] += d[source]
