"""The matrix operations over which the linear solvers are written, dense and sparse.

Each takes a block X and an `origin`, and works on the rows ``[x - origin, 1]``. Measuring
from a point among the rows keeps a timestamp's offset from swallowing its digits, and the
trailing 1 carries the intercept. Each costs one pass over the values stored. Dense
cells may be float32; all arithmetic is in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbook._numerics.sparse import SparseRows, sparse_rows
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_zeros, frozen
from hornbook._runtime.jit import jit, method
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.ragged import (
    NARROW,
    load_first,
    load_long,
    load_narrow,
    load_square,
    row_totals,
    square_of,
)
from hornbook._runtime.simd import LANES64, fma, lane, load, splat, store, total

LINE = CACHE_LINE_BYTES // 8
RUN = 32
"""A pass that makes several operations takes this many dense rows at a time, in cache."""
_COLUMN_RUN = 256
_SQUARE = LANES64**2
_QUANTILES = (np.arange(11) + 0.5) / 11


def middle(X: Any, weights: Vector | None = None) -> Vector:
    """Return an origin for a block: the medians of a few rows, drawn evenly by weight.

    Unlike a mean, it takes no pass, ignores outliers, and is exact in a constant column.
    In sparse rows it is zero but for the columns that lie far from zero.
    """
    if weights is None or weights.min() == weights.max():
        picks = (_QUANTILES * X.shape[0]).astype(np.intp)
    else:
        running = weights.cumsum()
        picks = running.searchsorted(_QUANTILES * running[-1])
    if not isinstance(X, SparseRows):
        return np.sort(X[picks], axis=0)[len(picks) // 2].astype(np.float64)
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


def dense_origin(X: Matrix, origin: Vector | None) -> Vector:
    """Return the origin as a dense kernel takes it."""
    return frozen(np.zeros(X.shape[1]) if origin is None else origin)


def scores(
    X: Any,
    origin: Vector | None,
    coefficients: Matrix,
    intercepts: Vector,
    out: Matrix | None = None,
) -> Matrix:
    """Return ``coefficients @ (X - origin).T + intercepts``, one row for each output.

    A row's score does not depend on the rows beside it, nor on their layout: X may also be
    `ColumnMajor`. An origin of None is zero.
    """
    result = np.empty((len(intercepts), X.shape[0])) if out is None else out
    _all_scores(operand(X, origin), frozen(coefficients), frozen(intercepts), result)
    return result


def rows_to_score(X: Any, rows: slice, n_outputs: int) -> Any:
    """Return consecutive rows of a float matrix for `scores`, uncopied where that is quicker."""
    if sparse.issparse(X):
        return sparse_rows(X, rows)
    # Many outputs repay a copy in row order.
    by_column = n_outputs < 4 and np.isfortran(X)
    return ColumnMajor.of(X, rows) if by_column else frozen(X[rows], X.dtype)


def column_sums(X: Any, origin: Vector | None, factors: Matrix, squared: bool = False) -> Matrix:
    """Return ``factors @ [X - origin, 1]``, or the same with every cell `squared`."""
    n_columns = X.shape[1]
    sums = empty_sums(len(factors), n_columns)
    _all_sums(operand(X, origin), frozen(factors), squared, sums)
    sums[:, n_columns] = factors.sum(axis=1)
    return sums[:, : n_columns + 1]


def empty_sums(n_outputs: int, n_columns: int) -> Matrix:
    """Return zeros for `add_rows`: whole registers, with room for one more column."""
    return aligned_zeros(n_outputs, (n_columns // LANES64 + 1) * LANES64)


def operand(X: Any, origin: Vector | None) -> Any:
    """Return ``X - origin`` as kernels take it, for `put_scores` and `add_rows`."""
    if isinstance(X, SparseRows):
        return _Sparse(*shifted(X, origin)[:3])
    return X if isinstance(X, ColumnMajor) else _Dense(X, dense_origin(X, origin))


put_scores = method("put_scores")
add_rows = method("add_rows")


class _Dense(NamedTuple):
    cells: Matrix
    origin: Vector

    def put_scores(
        self, start: int, count: int, slopes: Matrix, intercepts: Vector, result: Matrix
    ) -> None:
        """Fill the first `count` columns of `result` with the scores of rows from `start` on."""
        X, origin = self
        width, stride = X.shape[1], slopes.shape[1]
        whole = count & -LANES64
        is_narrow = 0 < width <= NARROW
        for output in range(len(result) if is_narrow else 0):
            centre = _leading(origin, 0, width)
            factors = _leading(slopes, output * stride, width)
            intercept = splat(intercepts[output])
            for row in range(0, whole, LANES64):
                found = _narrow_scores(load_narrow(X, start + row), centre, factors)
                store(result, output * result.shape[1] + row, found + intercept)
        # A square of cells serves two outputs.
        for row in range(0, 0 if is_narrow else whole, LANES64):
            at = (start + row) * width
            for output in range(0, len(result), 2):
                is_pair = output + 1 < len(result)
                # The CPU does not foresee several short streams. `add_rows` fetches a next run.
                fetches = output == 0 and count > RUN
                one = two = square_of(splat(0.0))
                for column in range(0, width, LANES64):
                    left = width - column
                    if fetches:
                        for line in range(0, _SQUARE, LINE):
                            prefetch(X, at + LANES64 * (width + column) + line + 512)
                    cells = load_square(X, at + column, width, left)
                    cells -= square_of(load_first(origin, column, left))
                    place = output * stride + column
                    one = fma(cells, square_of(load_first(slopes, place, left)), one)
                    if is_pair:
                        two = fma(cells, square_of(load_first(slopes, place + stride, left)), two)
                to = output * result.shape[1] + row
                store(result, to, row_totals(one) + splat(intercepts[output]))
                if is_pair:
                    to += result.shape[1]
                    store(result, to, row_totals(two) + splat(intercepts[output + 1]))
        for row in range(whole, count):
            for output in range(len(result)):
                sums = splat(0.0)
                for column in range(0, width, LANES64):
                    left = width - column
                    part = load_first(X, (start + row) * width + column, left)
                    part -= load_first(origin, column, left)
                    sums = fma(part, load_first(slopes, output * stride + column, left), sums)
                result[output, row] = total(sums) + intercepts[output]

    def add_rows(
        self, start: int, count: int, factors: Matrix, squared: bool, sums: Matrix
    ) -> None:
        """Add rows from `start` on, times `factors`, to `empty_sums`."""
        X, origin = self
        width = X.shape[1]
        # Four rows stay in registers over the outputs.
        for row in range(0, count - 3, 4):
            ahead = (start + row + RUN) * width
            for column in range(0, width, LANES64):
                at, left = (start + row) * width + column, width - column
                centre = load_first(origin, column, left)
                cells1 = load_first(X, at, left) - centre
                cells2 = load_first(X, at + width, left) - centre
                cells3 = load_first(X, at + 2 * width, left) - centre
                cells4 = load_first(X, at + 3 * width, left) - centre
                if squared:
                    cells1, cells2 = cells1 * cells1, cells2 * cells2
                    cells3, cells4 = cells3 * cells3, cells4 * cells4
                for line in range(0, 4 * LANES64, LINE):
                    prefetch(X, ahead + 4 * column + line)
                for output in range(len(sums)):
                    to = output * sums.shape[1] + column
                    four = cells1 * splat(factors[output, np.uint64(row)])
                    four = fma(cells2, splat(factors[output, np.uint64(row + 1)]), four)
                    four = fma(cells3, splat(factors[output, np.uint64(row + 2)]), four)
                    four = fma(cells4, splat(factors[output, np.uint64(row + 3)]), four)
                    store(sums, to, load(sums, to) + four)
        for row in range(count & -4, count):
            for column in range(0, width, LANES64):
                cells = load_first(X, (start + row) * width + column, width - column)
                cells -= load_first(origin, column, width - column)
                cells = cells * cells if squared else cells
                for output in range(len(sums)):
                    to = output * sums.shape[1] + column
                    store(sums, to, fma(cells, splat(factors[output, row]), load(sums, to)))


@jit(inline=True)
def _leading(values: Array, at: int, count: int) -> Any:
    """Return `NARROW` values that each repeat an item from `at` on; after `count`, zeros."""
    low, high = load_first(values, at, count), load_first(values, at + 2, count - 2)
    return splat(lane(low, 0)), splat(lane(low, 1)), splat(lane(high, 0)), splat(lane(high, 1))


@jit(inline=True)
def _narrow_scores(columns: Any, centre: Any, slopes: Any) -> Any:
    """Return a score in each lane, rounded as if the row had a register to itself."""
    even, odd = (columns[0] - centre[0]) * slopes[0], (columns[1] - centre[1]) * slopes[1]
    third, fourth = columns[2] - centre[2], columns[3] - centre[3]
    if LANES64 < NARROW:
        return fma(third, slopes[2], even) + fma(fourth, slopes[3], odd)
    return (even + third * slopes[2]) + (odd + fourth * slopes[3])


class ColumnMajor(NamedTuple):
    """Consecutive rows of a Fortran-ordered matrix, as data frames are, for `scores` alone."""

    columns: Matrix
    first: int
    shape: tuple[int, int]
    lane_sums: Matrix

    @classmethod
    def of(cls, X: Array, rows: slice) -> "ColumnMajor":
        """Return the rows, uncopied."""
        shape = rows.stop - rows.start, X.shape[1]
        return cls(frozen(X.T, X.dtype), rows.start, shape, aligned_zeros(LANES64, _COLUMN_RUN))

    def put_scores(
        self, start: int, count: int, slopes: Matrix, intercepts: Vector, result: Matrix
    ) -> None:
        """Add in the order of `_Dense`: a sum for each of its lanes, folded by halves."""
        columns, first, _, sums = self
        width, stride = columns.shape
        n_lanes = LANES64
        while n_lanes > 1 and n_lanes >= 2 * width:  # The other lanes would add zeros.
            n_lanes //= 2
        for run in range(0, count, _COLUMN_RUN):
            length = min(_COLUMN_RUN, count - run)
            for output in range(len(result)):
                for which in range(n_lanes):
                    for row in range(0, length, _SQUARE):
                        part = square_of(splat(0.0))
                        for column in range(which, width, LANES64):
                            at = column * stride + first + start + run + row
                            for line in range(0, _SQUARE, LINE):
                                prefetch(columns, at + _COLUMN_RUN + line)
                            slope = square_of(splat(slopes[output, np.uint64(column)]))
                            part = fma(load_long(columns, at, length - row), slope, part)
                        store(sums, which * _COLUMN_RUN + row, part)
                half = n_lanes * _COLUMN_RUN // 2
                while half >= _COLUMN_RUN:
                    for at in range(0, half, _SQUARE):
                        low, high = (
                            load_long(sums, at, _SQUARE),
                            load_long(sums, half + at, _SQUARE),
                        )
                        store(sums, at, low + high)
                    half //= 2
                intercept = intercepts[output]
                for row in range(length):
                    result[output, np.uint64(run + row)] = sums[0, row] + intercept


class _Sparse(NamedTuple):
    values: Vector
    columns: Array
    starts: Array

    def put_scores(
        self, start: int, count: int, slopes: Matrix, intercepts: Vector, result: Matrix
    ) -> None:
        values, columns, starts = self
        for output in range(len(result)):
            for row in range(count):
                score = 0.0
                for at in range(starts[start + row], starts[start + row + 1]):
                    score += values[at] * slopes[output, columns[at]]
                result[output, row] = score + intercepts[output]

    def add_rows(
        self, start: int, count: int, factors: Matrix, squared: bool, sums: Matrix
    ) -> None:
        values, columns, starts = self
        for output in range(len(sums)):
            for row in range(count):
                factor = factors[output, row]
                for at in range(starts[start + row], starts[start + row + 1]):
                    sums[output, columns[at]] += factor * (
                        values[at] ** 2 if squared else values[at]
                    )


@jit(allocates=False)
def _all_scores(X: Any, slopes: Matrix, intercepts: Vector, result: Matrix) -> None:
    put_scores(X, np.int64(0), result.shape[1], slopes, intercepts, result)


@jit(allocates=False)
def _all_sums(X: Any, factors: Matrix, squared: bool, sums: Matrix) -> None:
    add_rows(X, np.int64(0), factors.shape[1], factors, squared, sums)
