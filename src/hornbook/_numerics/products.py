"""The matrix operations over which the linear solvers are written, dense and sparse.

Each takes a block X and an `origin`, and works on the rows ``[x - origin, 1]``. Measuring
from a point among the rows keeps a timestamp's offset from swallowing its digits, and the
trailing 1 carries the intercept. Each costs one pass over the values stored.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hornbook._numerics.sparse import SparseRows, sparse_rows
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, splat, store, total

LINE = CACHE_LINE_BYTES // 8
# How many stored cells ahead a sparse kernel asks for the memory of their columns.
_LEAD = np.uint64(48)
_QUANTILES = (np.arange(11) + 0.5) / 11


def middle(X: Any, weights: Vector) -> Vector:
    """Return an origin for a block: the medians of a few rows, drawn evenly by weight.

    Unlike a mean, it takes no pass, ignores outliers, and is exact in a constant column.
    In sparse rows it is zero but for the columns that lie far from zero.
    """
    running = weights.cumsum()
    picks = running.searchsorted(_QUANTILES * running[-1])
    if not isinstance(X, SparseRows):
        return np.sort(X[picks], axis=0)[len(picks) // 2]
    stored = [slice(X.starts[row], X.starts[row + 1]) for row in picks]
    columns = np.concatenate([X.columns[row] for row in stored])
    values = np.concatenate([X.values[row] for row in stored])
    order = np.lexsort((values, columns))
    columns, values = columns[order], values[order]
    # A column that every pick stores is now a sorted run, as long as the picks are many.
    last = len(picks) - 1
    runs = np.flatnonzero(columns[:-last] == columns[last:])
    medians = values[runs + last // 2]
    far = 8 * (values[runs + last] - values[runs]) < np.abs(medians)
    origin = np.zeros(X.shape[1])
    origin[columns[runs[far]]] = medians[far]
    return origin


def shifted(X: SparseRows, origin: Vector | None) -> SparseRows:
    """Subtract the origin from sparse rows, which fills only the columns where it is not 0."""
    if origin is None or not origin.any():
        return X
    offsets = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    return sparse_rows(X.to_scipy() - offsets)


def scores(X: Any, origin: Vector | None, coefficients: Matrix, intercepts: Vector) -> Matrix:
    """Return ``coefficients @ (X - origin).T + intercepts``, one row for each output.

    A row's score does not depend on the rows beside it. An origin of None is zero.
    """
    result = np.empty((len(intercepts), X.shape[0]))
    if isinstance(X, SparseRows):
        X = shifted(X, origin)
        for vector, output in zip(coefficients, result, strict=True):
            _sparse_scores(X, frozen(vector), output)
    else:
        _dense_scores(X, dense_origin(X, origin), frozen(coefficients), result)
    result += intercepts[:, None]
    return result


def column_sums(X: Any, origin: Vector | None, factors: Matrix, squared: bool = False) -> Matrix:
    """Return ``factors @ [X - origin, 1]``, or the same with every cell `squared`."""
    n_columns = X.shape[1]
    if isinstance(X, SparseRows):
        X = shifted(X, origin)
        sums = np.zeros((len(factors), n_columns + 1))
        for vector, output in zip(factors, sums, strict=True):
            _add_sparse_rows(X, frozen(vector), squared, output)
    else:
        sums = np.zeros((len(factors), n_columns + LANES64))
        _add_dense_rows(X, dense_origin(X, origin), frozen(factors), squared, sums)
    sums[:, n_columns] = factors.sum(axis=1)
    return sums[:, : n_columns + 1]


def dense_origin(X: Matrix, origin: Vector | None) -> Vector:
    """Return the origin as a dense kernel takes it."""
    return frozen(np.zeros(X.shape[1]) if origin is None else origin)


@jit(allocates=False)
def _dense_scores(X: Matrix, origin: Vector, coefficients: Matrix, result: Matrix) -> None:
    n_rows, width = X.shape
    # Four rows share each load of the coefficients. A ragged end repeats the last row.
    for first in range(0, n_rows, 4):
        second, third = min(first + 1, n_rows - 1), min(first + 2, n_rows - 1)
        fourth = min(first + 3, n_rows - 1)
        # The CPU does not foresee four short streams, as it would one long one.
        ahead = (first + 4) * width + 512
        for at in range(ahead, ahead + min(4 * width, 1024), LINE):
            prefetch(X, at)
        for output in range(len(result)):
            sum1 = sum2 = sum3 = sum4 = splat(0.0)
            for column in range(0, width, LANES64):
                left = width - column
                centre = load_first(origin, column, left)
                slopes = load_first(coefficients, output * width + column, left)
                sum1 = fma(load_first(X, first * width + column, left) - centre, slopes, sum1)
                sum2 = fma(load_first(X, second * width + column, left) - centre, slopes, sum2)
                sum3 = fma(load_first(X, third * width + column, left) - centre, slopes, sum3)
                sum4 = fma(load_first(X, fourth * width + column, left) - centre, slopes, sum4)
            result[output, first], result[output, second] = total(sum1), total(sum2)
            result[output, third], result[output, fourth] = total(sum3), total(sum4)


@jit(allocates=False)
def _add_dense_rows(X: Matrix, origin: Vector, factors: Matrix, squared: bool, sums: Matrix) -> None:
    n_rows, width = X.shape
    # Sums stay in registers over a run of rows, which stays in cache over the outputs.
    for start in range(0, n_rows, 16):
        for output in range(len(sums)):
            for column in range(0, width, LANES64):
                left = width - column
                centre = load_first(origin, column, left)
                run = splat(0.0)
                for row in range(start, min(start + 16, n_rows)):
                    cells = load_first(X, row * width + column, left) - centre
                    prefetch(X, (row + 16) * width + column)
                    run = fma(cells * cells if squared else cells, splat(factors[output, np.uint64(row)]), run)
                at = output * sums.shape[1] + column
                store(sums, at, load(sums, at) + run)


@jit(sums=True, allocates=False)
def _sparse_scores(X: SparseRows, coefficients: Vector, result: Vector) -> None:
    values, columns, starts, _ = X
    last = starts[-1] - np.uint64(1)
    for row in range(len(result)):
        score = 0.0
        for at in range(starts[row], starts[row + 1]):
            prefetch(coefficients, columns[min(at + _LEAD, last)])
            score += values[at] * coefficients[columns[at]]
        result[row] = score


@jit(allocates=False)
def _add_sparse_rows(X: SparseRows, factors: Vector, squared: bool, sums: Array) -> None:
    values, columns, starts, _ = X
    last = starts[-1] - np.uint64(1)
    for row in range(len(factors)):
        factor = factors[row]
        for at in range(starts[row], starts[row + 1]):
            prefetch(sums, columns[min(at + _LEAD, last)])
            sums[columns[at]] += factor * (values[at] ** 2 if squared else values[at])
