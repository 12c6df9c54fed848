"""The weighted Gram matrix of the rows, measured from an origin or from their mean.

It serves least squares, Newton steps and interior point steps, and costs O(n p²). A run
of rows is shifted, weighted and packed into panels that stay in cache, and each tile of
one triangle is summed over the run in registers.
"""

from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from hornbook._numerics.products import LINE, dense_origin, middle, shifted
from hornbook._numerics.rows import Block, RowSource
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_empty, aligned_zeros, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, splat, store

_PANEL = 2 * LANES64
_RUN = 64
_LINES_A_TILE = 16


def grams(X: Any, origin: Vector | None, roots: Matrix, extra: Matrix | None = None) -> Array:
    """Return ``Σ w z zᵀ`` over a block's rows ``z = [x - origin, extra, 1]``.

    Each row of `roots` holds the square roots of one set of weights, and gives one matrix.
    """
    roots = frozen(roots)
    extra = frozen(np.empty((X.shape[0], 0)) if extra is None else extra)
    width = X.shape[1] + extra.shape[1] + 1
    padded = -(-width // _PANEL) * _PANEL
    sums = aligned_zeros(len(roots), padded, padded)
    if isinstance(X, SparseRows):
        _add_sparse_grams(shifted(X, origin), extra, roots, sums)
    else:
        panels = aligned_empty(padded * _RUN, np.float64)
        _add_dense_grams(X, dense_origin(X, origin), extra, roots, panels, sums)
    return sums[:, :width, :width]


def gram_effort(n_columns: int) -> float:
    """Return the cost of a Gram matrix, in passes that only read the rows."""
    return 1 + n_columns / 64 + 8 / max(1, n_columns)


class Scatter(NamedTuple):
    """The total weight, the means and the centred Gram matrix of the columns of [X, y].

    A mean is kept as a nearby value and an offset from it, which hold more digits together.
    """

    weight: float
    origin: Vector
    offset: Vector
    matrix: Matrix

    @property
    def mean(self) -> Vector:
        """The weighted mean of each column."""
        return self.origin + self.offset


def scatter(rows: RowSource) -> Scatter:
    """Return the scatter of rows whose y is a matrix, in one pass."""
    width = rows.shape[1]
    effort = gram_effort(rows.n_cells // rows.shape[0])
    return rows.reduce(_block_scatter, _merge_scatters, effort=effort, summary_size=width**2)


def _block_scatter(block: Block) -> Scatter:
    X, targets, weights, _ = block
    origin, target_origin = middle(X, weights), middle(targets, weights)
    gram = grams(X, origin, np.sqrt(weights)[None], targets - target_origin)[0]
    weight, sums = gram[-1, -1], gram[-1, :-1]
    offset = sums / (weight or 1.0)
    centred = _plus_outer(gram[:-1, :-1].copy(), -sums, offset)
    return Scatter(float(weight), np.concatenate([origin, target_origin]), offset, centred)


def _merge_scatters(left: Scatter, right: Scatter) -> Scatter:
    if not (left.weight and right.weight):
        return left if left.weight else right
    weight = left.weight + right.weight
    gap = (right.origin - left.origin) + (right.offset - left.offset)
    step = gap * (right.weight / weight)
    matrix = _plus_outer(iadd(left.matrix, right.matrix), left.weight * gap, step)
    return Scatter(weight, left.origin, left.offset + step, matrix)


def _plus_outer(matrix: Matrix, left: Vector, right: Vector) -> Matrix:
    """Add an outer product in place: a temporary as large would cost more than the sum."""
    return np.asarray(dger(1.0, right, left, a=matrix.T, overwrite_a=True).T)


@jit(allocates=False)
def _add_dense_grams(
    X: Matrix, origin: Vector, extra: Matrix, roots: Matrix, panels: Vector, sums: Array
) -> None:
    n_rows, n_columns = X.shape
    padded, width = sums.shape[1], n_columns + extra.shape[1] + 1
    for which in range(len(sums)):
        packed: Any = np.int64(0)  # A literal would compile each helper twice.
        for row in range(n_rows):
            root = roots[which, row]
            if root != 0:
                for column in range(0, padded, LANES64):
                    left = n_columns - column
                    cells = load_first(X, row * n_columns + column, left)
                    cells -= load_first(origin, column, left)
                    store(panels, _place(packed, column), cells * splat(root))
                for index in range(extra.shape[1]):
                    panels[_place(packed, n_columns + index)] = root * extra[row, index]
                panels[_place(packed, width - 1)] = root
                packed += 1
            if packed == _RUN or row == n_rows - 1:
                ahead = (row + 1) * n_columns
                end = ahead + (_RUN * n_columns if which == 0 else 0)
                for panel in range(0, width, _PANEL):
                    for first in range(panel, width, 4):
                        # The next run arrives from memory while this one is multiplied.
                        for _ in range(_LINES_A_TILE if ahead < end else 0):
                            prefetch(X, ahead)
                            ahead += LINE
                        _add_tile(panels, packed, first, panel, sums[which])
                packed = 0
        for row in range(width):
            for column in range(row):
                sums[which, column, row] = sums[which, row, column]


@jit(inline=True)
def _place(row: int, column: int) -> int:
    return (column & -_PANEL) * _RUN + row * _PANEL + (column & (_PANEL - 1))


@jit(inline=True)
def _add_tile(panels: Vector, n_rows: int, first: int, panel: int, sums: Matrix) -> None:
    """Add the products of four columns from `first` on with those of one panel."""
    padded = sums.shape[1]
    at1 = first * padded + panel
    at2, at3, at4 = at1 + padded, at1 + 2 * padded, at1 + 3 * padded
    for at in (at1, at2, at3, at4):  # The sums of wide rows outgrow the cache.
        prefetch(sums, at)
        prefetch(sums, at + _PANEL - 1)
    low1 = low2 = low3 = low4 = high1 = high2 = high3 = high4 = splat(0.0)
    wide, narrow = _place(0, panel), _place(0, first)
    for row in range(0, n_rows * _PANEL, _PANEL):
        low, high = load(panels, wide + row), load(panels, wide + row + LANES64)
        cell = splat(panels[np.uint64(narrow + row)])
        low1, high1 = fma(cell, low, low1), fma(cell, high, high1)
        cell = splat(panels[np.uint64(narrow + row + 1)])
        low2, high2 = fma(cell, low, low2), fma(cell, high, high2)
        cell = splat(panels[np.uint64(narrow + row + 2)])
        low3, high3 = fma(cell, low, low3), fma(cell, high, high3)
        cell = splat(panels[np.uint64(narrow + row + 3)])
        low4, high4 = fma(cell, low, low4), fma(cell, high, high4)
    _add_at(sums, at1, low1, high1)
    _add_at(sums, at2, low2, high2)
    _add_at(sums, at3, low3, high3)
    _add_at(sums, at4, low4, high4)


@jit(inline=True)
def _add_at(sums: Array, at: int, low: Any, high: Any) -> None:
    store(sums, at, load(sums, at) + low)
    store(sums, at + LANES64, load(sums, at + LANES64) + high)


@jit
def _add_sparse_grams(X: SparseRows, extra: Matrix, roots: Matrix, sums: Array) -> None:
    values, columns, starts, (n_rows, n_columns) = X
    width = n_columns + extra.shape[1] + 1
    cells, places = np.empty(width), np.empty(width, np.uint32)
    for row in range(n_rows):
        count = 0
        for at in range(starts[row], starts[row + 1]):
            cells[count], places[count] = values[at], columns[at]
            count += 1
        for column in range(n_columns, width):
            cells[count] = extra[row, column - n_columns] if column < width - 1 else 1.0
            places[count] = column
            count += 1
        for which in range(len(sums)):
            for one in range(count):
                factor = roots[which, row] ** 2 * cells[one]
                for other in range(one + 1):
                    sums[which, places[one], places[other]] += factor * cells[other]
    # Columns come in any order, so a product has landed on either side of the diagonal.
    for which in range(len(sums)):
        for row in range(width):
            for column in range(row):
                sums[which, row, column] += sums[which, column, row]
                sums[which, column, row] = sums[which, row, column]
