"""Blocks and the views between block order and row order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipu_emulator as ipu
from ipu_impl.tiling import GRAIN, Grid, cut_lanes

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
sizes = st.lists(st.integers(1, 3), min_size=1, max_size=5)


def elements(tensor):
    return np.concatenate([np.arange(start, start + n) for start, n in zip(*tensor.runs())])


@quick
@given(sizes, sizes)
def test_views_agree_with_slicing(heights, widths):
    grid = Grid(heights, widths)
    matrix = np.arange(grid.rows * grid.columns).reshape(grid.rows, -1)
    bands = np.split(matrix, np.cumsum(heights)[:-1])
    blocks = [b.ravel() for band in bands for b in np.split(band, np.cumsum(widths)[:-1], axis=1)]
    order = np.concatenate(blocks)
    variable = ipu.Graph().add_variable("float", (2, matrix.size))
    assert elements(grid.in_block_order(variable[0])).tolist() == order.tolist()
    both = elements(grid.as_matrix(variable)).reshape(2, -1)
    assert (both[:, order].ravel() == np.arange(2 * matrix.size)).all()
    assert (grid.ends - grid.begins).ravel().tolist() == [block.size for block in blocks]


@quick
@given(st.integers(1, 10**6), st.integers(1, 1472), st.integers(0, 2000))
def test_lanes_are_covered_by_blocks_that_start_a_word(lanes, tiles, room):
    widths, places = cut_lanes(lanes, tiles, 6, room)
    assert sum(widths) == lanes and min(widths) > 0 and places.max() < tiles
    assert all(width % 2 == 0 for width in widths[:-1])
    assert all(width % GRAIN == 0 or width < GRAIN for width in widths)


@pytest.mark.parametrize("room, widest", [(5000, 96), (50, 48), (3, 2)])
def test_long_sequences_get_narrower_blocks(room, widest):
    assert max(cut_lanes(1000, 1472, 6, room)[0]) == widest
