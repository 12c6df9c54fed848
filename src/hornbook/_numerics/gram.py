"""The weighted Gram matrix of the rows, measured from an origin or from their mean.

It serves least squares, Newton steps and interior point steps, and costs O(n p²). A run
of rows is shifted, weighted and packed into panels that stay in cache, and each tile of
one triangle is summed over the run in registers.
"""

import math
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from hornbook._numerics.products import LINE, dense_origin, middle, shifted
from hornbook._numerics.rows import Block, RowSource
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_zeros, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, splat, store
from hornbook._runtime.threads import BLOCK_COST, idle_threads, parallel_map

_PANEL = 2 * LANES64
_RUN = 65
"""Odd, so that a row's parts in successive panels do not compete for one set of the cache."""
_NARROWEST_STRIP = 64
_MOST_MADE_DENSE = 1 << 20


def grams(X: Any, origin: Vector | None, roots: Matrix, extra: Matrix | None = None) -> Array:
    """Return ``Σ w z zᵀ`` over a block's rows ``z = [x - origin, extra, 1]``.

    Each row of `roots` holds the square roots of one set of weights, and gives one matrix.
    """
    roots = frozen(roots)
    extra = frozen(np.empty((X.shape[0], 0)) if extra is None else extra)
    width = X.shape[1] + extra.shape[1] + 1
    padded = -(-width // _PANEL) * _PANEL
    sums = aligned_zeros(len(roots), padded, padded)
    if isinstance(X, SparseRows) and len(X.values) > X.shape[0] * (16 + X.shape[1] / 5):
        # A product in a register costs a fortieth as much.
        length = max(_RUN, _MOST_MADE_DENSE // padded)
        for start in range(0, X.shape[0], length):
            rows = slice(start, start + length)
            _share_dense_grams(X.dense(rows), origin, extra[rows], frozen(roots[:, rows]), sums)
    elif isinstance(X, SparseRows):
        cells, places = np.empty(width), np.empty(width, np.uint32)
        _add_sparse_grams(shifted(X, origin), extra, roots, cells, places, sums)
    else:
        _share_dense_grams(X, origin, extra, roots, sums)
    return sums[:, :width, :width]


def _share_dense_grams(
    X: Matrix, origin: Vector | None, extra: Matrix, roots: Matrix, sums: Array
) -> None:
    start, padded = dense_origin(X, origin), sums.shape[1]

    def add(strip: tuple[int, int]) -> None:
        _add_dense_grams(X, start, extra, roots, *strip, aligned_zeros(padded * _RUN), sums)

    if padded < 2 * _NARROWEST_STRIP:
        add((0, padded))
    else:
        parallel_map(add, _strips(padded, roots.size))


def _strips(padded: int, n_rows: int) -> list[tuple[int, int]]:
    """Cut the triangle into equal shares of whole panels, for the threads that are idle.

    Few wide rows make a single block. Cutting its columns leaves every sum in its order.
    """
    worth = int(n_rows * padded * gram_effort(padded) / BLOCK_COST)
    count = 1 + idle_threads(min(worth, padded // _NARROWEST_STRIP) - 1)
    shares = (1 - math.sqrt(1 - index / count) for index in range(count + 1))
    return list(pairwise(sorted({round(share * padded / _PANEL) * _PANEL for share in shares})))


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
    (n_rows, width), size = rows.shape, rows.shape[1] ** 2
    n_stored = rows.n_cells // n_rows
    effort = gram_effort(n_stored)
    if n_stored < width:  # A sparse cell meets its row's others one by one, so fewer repay a block.
        effort += n_stored / 4
        size = min(size, int(8 * size / effort))
    return rows.reduce(_block_scatter, _merge_scatters, effort=effort, summary_size=size)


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
    X: Matrix,
    origin: Vector,
    extra: Matrix,
    roots: Matrix,
    begin: int,
    end: int,
    panels: Vector,
    sums: Array,
) -> None:
    """Fill the columns from `begin` to `end` of the lower triangle, and their mirror image."""
    n_rows, n_columns = X.shape
    width = n_columns + extra.shape[1] + 1
    pace = 1 + 12 * _PANEL // (width + _PANEL)  # A row's cells, shared among the tiles.
    for which in range(len(sums)):
        packed: Any = np.int64(0)  # A literal would compile each helper twice.
        for row in range(n_rows):
            root = roots[which, row]
            if root != 0:
                for column in range(begin, n_columns, LANES64):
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
                last = ahead + (_RUN * n_columns if which == 0 else 0)
                for panel in range(begin, end, _PANEL):
                    for first in range(panel, width, 6):
                        # The next run arrives from memory while this one is multiplied.
                        step = pace if ahead < last else 0
                        _add_tile(panels, packed, first, panel, sums[which], (X, ahead, step))
                        ahead += step * packed
                packed = 0
        for panel in range(begin, end, _PANEL):
            for row in range(panel, width):
                for column in range(panel, min(row, panel + _PANEL)):
                    sums[which, column, row] = sums[which, row, column]


@jit(inline=True)
def _place(row: int, column: int) -> int:
    return (column & -_PANEL) * _RUN + row * _PANEL + (column & (_PANEL - 1))


@jit(inline=True)
def _add_tile(
    panels: Vector, n_rows: int, first: int, panel: int, sums: Matrix, coming: Any
) -> None:
    """Add the products of six columns from `first` on with those of one panel.

    Twelve sums keep the multipliers busy, and still fit the sixteen registers of AVX2. `coming`
    is an array to fetch meanwhile, with an offset and a step for each row.
    """
    padded, (X, ahead, step) = sums.shape[1], coming
    at = first * padded + panel
    for row in range(6):  # The sums of wide rows outgrow the cache.
        prefetch(sums, at + row * padded)
        prefetch(sums, at + row * padded + _PANEL - 1)
    sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = splat(0.0), splat(0.0)
    wide, pair1 = _place(0, panel), _place(0, first)
    # Pairs of columns past the last repeat it, and are dropped.
    pair2, pair3 = _place(0, min(first + 2, padded - 2)), _place(0, min(first + 4, padded - 2))
    for row in range(0, n_rows * _PANEL, _PANEL):
        prefetch(X, ahead)
        ahead += step
        cells = load(panels, wide + row), load(panels, wide + row + LANES64)
        sum1 = _plus_product(sum1, cells, panels[np.uint64(pair1 + row)])
        sum2 = _plus_product(sum2, cells, panels[np.uint64(pair1 + row + 1)])
        sum3 = _plus_product(sum3, cells, panels[np.uint64(pair2 + row)])
        sum4 = _plus_product(sum4, cells, panels[np.uint64(pair2 + row + 1)])
        sum5 = _plus_product(sum5, cells, panels[np.uint64(pair3 + row)])
        sum6 = _plus_product(sum6, cells, panels[np.uint64(pair3 + row + 1)])
    _add_at(sums, at, sum1)
    _add_at(sums, at + padded, sum2)
    if first + 2 < padded:
        _add_at(sums, at + 2 * padded, sum3)
        _add_at(sums, at + 3 * padded, sum4)
    if first + 4 < padded:
        _add_at(sums, at + 4 * padded, sum5)
        _add_at(sums, at + 5 * padded, sum6)


@jit(inline=True)
def _plus_product(halves: Any, cells: Any, factor: float) -> Any:
    return fma(splat(factor), cells[0], halves[0]), fma(splat(factor), cells[1], halves[1])


@jit(inline=True)
def _add_at(sums: Array, at: int, halves: Any) -> None:
    store(sums, at, load(sums, at) + halves[0])
    store(sums, at + LANES64, load(sums, at + LANES64) + halves[1])


@jit(allocates=False)
def _add_sparse_grams(
    X: SparseRows, extra: Matrix, roots: Matrix, cells: Vector, places: Array, sums: Array
) -> None:
    values, columns, starts, (n_rows, n_columns) = X
    width = n_columns + extra.shape[1] + 1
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
            weight, matrix = roots[which, row] ** 2, sums[which]
            if count % 2:
                matrix[places[0], places[0]] += weight * cells[0] * cells[0]
            # Two cells at a time share the loads, and the loop's unforeseen end.
            for one in range(count % 2, count, 2):
                upper, lower = places[one], places[one + 1]
                first, second = weight * cells[one], weight * cells[one + 1]
                for other in range(one + 1):
                    place, cell = places[other], cells[other]
                    matrix[upper, place] += first * cell
                    matrix[lower, place] += second * cell
                matrix[lower, lower] += second * cells[one + 1]
    # Columns come in any order, so a product has landed on either side of the diagonal.
    for which in range(len(sums)):
        for strip in range(0, width, LINE):
            for row in range(strip, width):
                for column in range(strip, min(row, strip + LINE)):
                    sums[which, row, column] += sums[which, column, row]
                    sums[which, column, row] = sums[which, row, column]
