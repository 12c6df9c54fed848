import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hornbook._numerics import tile as tiles
from hornbook._numerics.tile import TILE_ROWS, empty_panels, pack, put_row, strip, tile
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, load, store
from hornbook._runtime.strips import full_like, load_strip


@jit
def every_pair(term, panels, rows, by_tile, by_strip):
    width = panels.shape[2]
    zero = full_like(load_strip(panels, 0), 0)
    for panel in range(len(panels)):
        for row in range(len(rows)):
            at = (row * len(panels) + panel) * width
            totals = tile(term, panels, panel, rows, row - row % TILE_ROWS, zero)
            store(by_tile, at, totals[row % TILE_ROWS])
            store(by_strip, at, strip(term, panels, panel, rows, row, zero))


@pytest.mark.parametrize(
    ("term", "dtype", "definition", "tolerance"),
    [
        (tiles.Product(), np.float32, lambda a, b: np.cumsum(a * b, -1), 1e-6),
        (tiles.SquaredGap(), np.float64, lambda a, b: np.cumsum((a - b) ** 2, -1), 0),
        (tiles.FusedSquaredGap(), np.float64, lambda a, b: np.cumsum((a - b) ** 2, -1), 1e-15),
        (tiles.AbsoluteGap(), np.float64, lambda a, b: np.cumsum(abs(a - b), -1), 0),
        (tiles.LargestGap(), np.float32, lambda a, b: np.sort(abs(a - b)), 0),
    ],
)
def test_tiles_and_strips_follow_the_definition(term, dtype, definition, tolerance):
    X, rows = np.split(np.random.default_rng(0).random((77, 5)).astype(dtype), [70])
    panels = pack(np.asfortranarray(X), dtype)
    by_tile, by_strip = np.empty((2, len(rows), panels[:, 0].size), dtype)
    every_pair(term, panels, rows, by_tile, by_strip)
    assert_array_equal(by_tile, by_strip)
    assert_allclose(by_tile[:, :70], definition(rows[:, None], X)[..., -1], rtol=tolerance)


@jit
def by_lanes(term, X, rows, query, totals):
    store(totals, 0, tiles.between_many(term, X, load(rows, 0), query, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [1, 7, 8, 9, 35])
def test_rows_in_lanes_are_summed_in_column_order(dtype, n_columns):
    random = np.random.default_rng(0)
    X, query = random.random((20, n_columns)).astype(dtype), random.random((1, n_columns))
    rows, totals = np.r_[19, random.integers(20, size=LANES64 - 1)], np.empty(LANES64)
    by_lanes(tiles.SquaredGap(), X, rows, query, totals)
    assert_array_equal(totals, np.cumsum((X[rows] - query) ** 2, axis=1)[:, -1])


def test_rows_packed_one_by_one_equal_rows_packed_at_once():
    X = np.arange(210.0).reshape(70, 3)
    panels = empty_panels(*X.shape)
    panels[:] = np.inf
    for row in range(len(X)):
        put_row(panels, row, X, row)
    assert_array_equal(panels, pack(X, padding=np.inf))
