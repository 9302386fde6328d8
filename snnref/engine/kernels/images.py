"""Patches and max-pooling of images that are stored as [height, width, ``pitch`` channels]."""

from __future__ import annotations

from snnref.engine.jit.compiler import Kernel, inline
from snnref.engine.jit.simd import LANES, Floats, load, offset, splat, store, where


@inline
def window(
    fold: int, corner: Floats, top: int, left: int, height: int, width: int, channels: int,
    pitch: int, size: int, row: Floats,
) -> None:  # fmt: skip
    for y in range(size):
        pixel = offset(corner, y * width * pitch)
        for x in range(size):
            inside = (top + y >= 0) & (top + y < height) & (left + x >= 0) & (left + x < width)
            c = 0
            while c < channels:
                if not fold:
                    store(row, c, load(pixel, c) if inside else splat(0))
                elif inside:
                    store(pixel, c, load(pixel, c) + load(row, c))
                c += LANES
            row, pixel = offset(row, channels), offset(pixel, pitch)


@inline
def plain_window(
    fold: bool, corner: Floats, width: int, channels: int, pitch: int, size: int, row: Floats
) -> None:
    """A window that lies within the image, of pixels that fit one vector: no tests are needed."""
    for y in range(size):
        pixel = offset(corner, y * width * pitch)
        for _ in range(size):
            if fold:
                store(pixel, 0, load(pixel, 0) + load(row, 0))
            else:
                store(row, 0, load(pixel, 0))
            row, pixel = offset(row, channels), offset(pixel, pitch)


@Kernel
def patches(
    fold: int, image: Floats, height: int, width: int, channels: int, pitch: int,
    size: int, stride: int, padding: int, rows: Floats, row: int,
) -> None:  # fmt: skip
    """Write each window as a row of [size, size, channels], or with ``fold`` add the rows back.

    Vectors overhang a pixel's channels. Unfolding overwrites the excess with the next pixel, and
    folding leaves it in the image's spare channels, which :func:`trim` then clears.
    """
    for top in range(-padding, height + padding - size + 1, stride):
        for left in range(-padding, width + padding - size + 1, stride):
            corner = offset(image, (top * width + left) * pitch)
            whole = 0 <= top <= height - size and 0 <= left <= width - size
            if whole and channels <= LANES and fold:
                plain_window(True, corner, width, channels, pitch, size, rows)
            elif whole and channels <= LANES:
                plain_window(False, corner, width, channels, pitch, size, rows)
            else:
                window(fold, corner, top, left, height, width, channels, pitch, size, rows)
            rows = offset(rows, row)


@Kernel
def trim(image: Floats, pixels: int, channels: int, pitch: int) -> None:
    for p in range(pixels):
        for c in range(channels, pitch):
            image[p * pitch + c] = 0


@Kernel
def pool(
    image: Floats, frames: int, height: int, width: int, pitch: int, size: int,
    pooled: Floats, winners: Floats,
) -> None:  # fmt: skip
    """``winners`` gets the place of each window's first maximum. A NaN wins, as in torch."""
    at = 0
    for frame in range(frames):
        for top in range(0, height - size + 1, size):
            for left in range(0, width - size + 1, size):
                for c in range(0, pitch, LANES):
                    corner = offset(image, ((frame * height + top) * width + left) * pitch + c)
                    best, winner, place = load(corner, 0), splat(0), splat(0)
                    for y in range(size):
                        for x in range(size):
                            value = load(corner, (y * width + x) * pitch)
                            winner = where(value > best, place, winner)
                            best = where(value == value, where(value > best, value, best), value)
                            place += 1
                    store(pooled, at, best)
                    store(winners, at, winner)
                    at += LANES


@Kernel
def unpool(
    image: Floats, frames: int, height: int, width: int, pitch: int, size: int,
    pooled: Floats, winners: Floats,
) -> None:  # fmt: skip
    """Send gradients to the winners. Pixels outside every window are not written."""
    at = 0
    for frame in range(frames):
        for top in range(0, height - size + 1, size):
            for left in range(0, width - size + 1, size):
                for c in range(0, pitch, LANES):
                    corner = offset(image, ((frame * height + top) * width + left) * pitch + c)
                    d, winner, place = load(pooled, at), load(winners, at), splat(0)
                    for y in range(size):
                        for x in range(size):
                            store(corner, (y * width + x) * pitch, where(winner == place, d, 0))
                            place += 1
                    at += LANES
