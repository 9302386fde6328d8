"""A layer of neurons, forward and backward, a row at a time.

Both kernels cover steps ``first`` to ``end`` of ``rows`` samples and ``width`` neurons, a multiple
of 16. Inputs and outputs have ``step`` elements between steps and ``row`` between samples.
The tapes are [steps, rows, width], and ``start`` and ``carry`` are [3, rows, width]: potential,
current and spikes. ``table`` and ``sums`` have a row for each parameter, ``pitch`` apart.
"""

from __future__ import annotations

from snnref.engine.jit.compiler import Kernel, inline
from snnref.engine.jit.half import load_half, store_half, stream_half, to_half
from snnref.engine.jit.simd import (
    LANES,
    Floats,
    Vector,
    exp_minus,
    fma,
    load,
    magnitude,
    negative,
    offset,
    prefetch,
    rint,
    splat,
    store,
    stream,
    where,
)  # fmt: skip
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.switches import (
    ALPHA,
    BETA,
    BIAS,
    GAIN,
    RECURRENT,
    SCALE,
    SLOPE,
    THRESHOLD,
    V_RESET,
)  # fmt: skip


@inline
def read(mode: int, source: Floats, at: int, ahead: int) -> Vector:
    if mode & on.FAR:
        prefetch(source, (at + ahead) >> 1 if mode & on.PACKED else at + ahead)
    return load_half(source, at) if mode & on.PACKED else load(source, at)


@inline
def write(mode: int, target: Floats, at: int, value: Vector) -> None:
    if mode & on.FAR and mode & on.PACKED:
        stream_half(target, at, value)
    elif mode & on.FAR:
        stream(target, at, value)
    elif mode & on.PACKED:
        store_half(target, at, value)
    else:
        store(target, at, to_half(value) if mode & on.ROUND else value)


@inline
def recall(half: int, tape: Floats, at: int) -> Vector:
    return load_half(tape, at) if half else load(tape, at)


@inline
def keep(half: int, tape: Floats, at: int, value: Vector) -> None:
    if half:
        store_half(tape, at, value)
    else:
        store(tape, at, value)


@inline
def add_product(target: Floats, at: int, a: Vector, b: Vector) -> None:
    store(target, at, fma(a, b, load(target, at)))


@inline
def fire(mode: int, h: Vector, threshold: Vector) -> Vector:
    if mode & on.MULTI:
        count = rint(h / threshold)
        excess = fma(negative(count), threshold, h)
        count -= where(excess >= 0, 0, 1) if mode & on.GE else where(excess > 0, 0, 1)
        return where(count > 0, count, 0)
    return where(h >= threshold, 1, 0) if mode & on.GE else where(h > threshold, 1, 0)


@inline
def reset(mode: int, h: Vector, z: Vector, own: Floats, pitch: int) -> Vector:
    if mode & on.SUBTRACT:
        return fma(negative(z), load(own, THRESHOLD * pitch), h)
    if mode & on.SET:
        return where(z > 0, load(own, V_RESET * pitch), h)
    return h


@inline
def reset_adjoint(
    mode: int, h: Vector, z: Vector, d: Vector, own: Floats, sums: Floats, pitch: int
) -> tuple[Vector, Vector]:
    """Send ``d``, the gradient at a reset's result, back to h and z."""
    if mode & on.INVISIBLE or not mode & (on.SUBTRACT | on.SET):
        return d, splat(0)
    if mode & on.SUBTRACT:
        if mode & on.SUMS:
            add_product(sums, THRESHOLD * pitch, negative(z), d)
        d_h, jump = d, negative(load(own, THRESHOLD * pitch))
    else:
        if mode & on.SUMS:
            add_product(sums, V_RESET * pitch, where(z > 0, d, 0), splat(1))
        d_h, jump = where(z == 0, d, 0), load(own, V_RESET * pitch) - h
    return d_h, jump * d if mode & on.ATTACHED else splat(0)


@inline
def surrogate(mode: int, h: Vector, own: Floats, pitch: int) -> Vector:
    threshold, slope = load(own, THRESHOLD * pitch), load(own, SLOPE * pitch)
    distance, scale = magnitude(h - threshold), load(own, SCALE * pitch)
    if mode & on.FAST_SIGMOID:
        root = fma(distance, scale, splat(1))
        return 1 / (root * root)
    distance *= scale
    if mode & on.ATAN:
        return slope * 0.5 / fma(distance, distance, splat(1))
    if mode & (on.SIGMOID | on.EXPONENTIAL):
        tail = exp_minus(distance if mode & on.SIGMOID else distance / threshold)
        return slope * tail / ((1 + tail) * (1 + tail) if mode & on.SIGMOID else threshold)
    if mode & on.RECTANGLE:
        return where(distance < 0.5, slope, 0)
    return where(h >= threshold, 1, 0) if mode & on.HEAVISIDE else splat(1)


@inline
def previous(
    mode: int, t: int, plane: int, at: int, tape_h: Floats, tape_i: Floats, start: Floats,
    own: Floats, pitch: int,
) -> tuple[Vector, Vector, Vector]:  # fmt: skip
    """What step ``t`` inherits: the potential that decays, the current and the spikes."""
    v = i = z = splat(0)
    if t > 0:
        v = recall(mode & on.HALF_H, tape_h, (t - 1) * plane + at)
        z = fire(mode, v, load(own, THRESHOLD * pitch))
        if mode & on.CURRENT:
            i = recall(mode & on.HALF_I, tape_i, (t - 1) * plane + at if mode & on.TAPE_I else at)
    elif mode & on.START:
        v, i, z = load(start, at), load(start, plane + at), load(start, 2 * plane + at)
        if mode & on.POST:  # v0 has been reset already
            if mode & on.SUBTRACT and not mode & on.BEFORE_DECAY:
                v = fma(z, load(own, THRESHOLD * pitch), v)
            return v, i, z
    if mode & on.BEFORE_DECAY:
        v = reset(mode, v, z, own, pitch)
        if mode & on.ROUND and mode & on.POST:  # as reported, so that chunks match a whole run
            v = to_half(v)
    return v, i, z


@inline
def charge(mode: int, v: Vector, i: Vector, own: Floats, pitch: int) -> Vector:
    if mode & on.AFFINE:
        i = fma(load(own, GAIN * pitch), i, load(own, BIAS * pitch))
    return fma(load(own, BETA * pitch), v, i)


@Kernel
def forward(
    mode: int, first: int, end: int, rows: int, width: int, table: Floats, pitch: int,
    tape_h: Floats, tape_i: Floats, start: Floats, step: int, row: int,
    x: Floats, x_step: int, feedback: Floats, spikes: Floats, v_out: Floats, i_out: Floats,
) -> None:  # fmt: skip
    """``feedback`` is [rows, width], and holds R·z' for one step of full recurrence."""
    plane = rows * width
    for t in range(first, end):
        for b in range(rows):
            for n in range(0, width, LANES):
                at, out = b * width + n, t * step + b * row + n
                own = table if mode & on.UNIFORM else offset(table, n)
                v, last_i, last_z = previous(mode, t, plane, at, tape_h, tape_i, start, own, pitch)

                i = read(mode, x, t * x_step + b * row + n, x_step)
                if mode & on.SELF:
                    i = fma(load(table, RECURRENT * pitch + n), last_z, i)
                if mode & on.FULL:
                    i += load(feedback, at)
                if mode & on.CURRENT:
                    i = fma(load(own, ALPHA * pitch), last_i, i)
                    if mode & on.ROUND:
                        i = to_half(i)
                h = charge(mode, v, i, own, pitch)
                if not mode & on.BEFORE_DECAY:
                    h = reset(mode, h, last_z, own, pitch)
                if mode & on.ROUND:
                    h = to_half(h)
                z = fire(mode, h, load(own, THRESHOLD * pitch))

                keep(mode & on.HALF_H, tape_h, t * plane + at, h)
                if mode & (on.TAPE_I | on.CURRENT):
                    keep(mode & on.HALF_I, tape_i, t * plane + at if mode & on.TAPE_I else at, i)
                write(mode, spikes, out, z)
                if mode & on.TRACES:
                    write(mode, v_out, out, reset(mode, h, z, own, pitch) if mode & on.POST else h)
                    if mode & on.CURRENT:
                        write(mode, i_out, out, i)


@inline
def start_adjoint(
    mode: int, v: Vector, z: Vector, d_v: Vector, own: Floats, sums: Floats, pitch: int
) -> tuple[Vector, Vector]:
    """Send the gradient at the first decaying potential back to ``v0`` and ``spikes0``."""
    form = mode & (on.POST | on.BEFORE_DECAY)
    undone = form == on.POST and mode & on.SUBTRACT != 0
    if undone or form == on.BEFORE_DECAY:
        d_h, d_z = reset_adjoint(mode, v, z, negative(d_v) if undone else d_v, own, sums, pitch)
        return d_v if undone else d_h, d_z
    return d_v, splat(0)


@Kernel
def backward(
    mode: int, first: int, end: int, rows: int, width: int, table: Floats, pitch: int,
    tape_h: Floats, tape_i: Floats, start: Floats, step: int, row: int,
    d_spikes: Floats, d_step: int, d_v_in: Floats, d_i_in: Floats,
    carry: Floats, sums: Floats, grad_x: Floats, total: Floats,
) -> None:  # fmt: skip
    """``carry`` holds what later steps send back, and ends as the starting state's gradient.

    The caller zeroes it, ``sums`` and ``total``, and adds d_i·R to it for full recurrence.
    """
    plane = rows * width
    carries_spikes = mode & (on.SELF | on.FULL | on.ATTACHED) != 0
    for t in range(end - 1, first - 1, -1):
        for b in range(rows):
            for n in range(0, width, LANES):
                at, out = b * width + n, t * step + b * row + n
                own, own_sums = table if mode & on.UNIFORM else offset(table, n), offset(sums, n)
                v, last_i, last_z = previous(mode, t, plane, at, tape_h, tape_i, start, own, pitch)
                h = recall(mode & on.HALF_H, tape_h, t * plane + at)
                i = splat(0)
                if mode & on.TAPE_I:
                    i = recall(mode & on.HALF_I, tape_i, t * plane + at)

                # Gather the gradients at h, at the spikes, and at h after its reset.
                d_h = d_r = d_z = splat(-0.0)  # adding −0 changes nothing, so it folds away
                if mode & on.BEFORE_DECAY:
                    d_r = load(carry, at)
                else:
                    d_h = load(carry, at)
                if mode & on.D_V and mode & on.POST:
                    d_r += read(mode, d_v_in, out, -step)
                elif mode & on.D_V:
                    d_h += read(mode, d_v_in, out, -step)
                if mode & on.D_SPIKES:
                    d_z = read(mode, d_spikes, t * d_step + b * row + n, -d_step)
                if carries_spikes:
                    d_z += load(carry, 2 * plane + at)
                if mode & (on.BEFORE_DECAY | on.POST):
                    z = fire(mode, h, load(own, THRESHOLD * pitch))
                    to_h, to_z = reset_adjoint(mode, h, z, d_r, own, own_sums, pitch)
                    d_h, d_z = d_h + to_h, d_z + to_z

                # Undo the step.
                slope = surrogate(mode, h, own, pitch)
                d_u, d_last_z = fma(slope, d_z, d_h), splat(0)
                if not mode & on.BEFORE_DECAY:
                    u = charge(mode, v, i, own, pitch)
                    d_u, d_last_z = reset_adjoint(mode, u, last_z, d_u, own, own_sums, pitch)
                d_i = load(own, GAIN * pitch) * d_u if mode & on.AFFINE else d_u
                if mode & on.CURRENT:
                    d_i += load(carry, plane + at)
                    if mode & on.D_I:
                        d_i += read(mode, d_i_in, out, -step)
                    store(carry, plane + at, load(own, ALPHA * pitch) * d_i)
                if mode & on.SELF:
                    d_last_z = fma(load(table, RECURRENT * pitch + n), d_i, d_last_z)
                    add_product(own_sums, RECURRENT * pitch, d_i, last_z)
                if mode & on.SUMS:
                    add_product(own_sums, THRESHOLD * pitch, negative(slope), d_z)
                    add_product(own_sums, BETA * pitch, d_u, v)
                    add_product(own_sums, GAIN * pitch, d_u, i)
                    add_product(own_sums, BIAS * pitch, d_u, splat(1))
                    if mode & on.CURRENT:
                        add_product(own_sums, ALPHA * pitch, d_i, last_i)

                d_v = load(own, BETA * pitch) * d_u
                if t == 0 and mode & on.START:
                    v0 = load(start, at)
                    d_v, to_z = start_adjoint(mode, v0, last_z, d_v, own, own_sums, pitch)
                    d_last_z += to_z
                store(carry, at, d_v)
                if carries_spikes:
                    store(carry, 2 * plane + at, d_last_z)
                if mode & on.GRAD_X:
                    write(mode, grad_x, out, d_i)
                if mode & on.TOTAL:
                    add_product(total, at, to_half(d_i) if mode & on.ROUND else d_i, splat(1))
