"""The matrix operations over which the linear solvers are written, dense and sparse.

Each takes a block X and an `origin`, and works on the rows ``[x - origin, 1]``. Measuring
from a point among the rows keeps a timestamp's offset from swallowing its digits, and the
trailing 1 carries the intercept. Each costs one pass over the values stored. Dense
cells may be float32; all arithmetic is in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbook._numerics.sparse import SparseRows, sparse_rows
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_empty, frozen
from hornbook._runtime.jit import jit, method
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.ragged import four_totals, load_first
from hornbook._runtime.simd import LANES64, fma, lane, load, splat, store

LINE = CACHE_LINE_BYTES // 8
RUN = 32
"""A pass that makes several operations takes this many dense rows at a time, in cache."""
_NARROW = min(4, LANES64)
_QUANTILES = (np.arange(11) + 0.5) / 11


def middle(X: Any, weights: Vector) -> Vector:
    """Return an origin for a block: the medians of a few rows, drawn evenly by weight.

    Unlike a mean, it takes no pass, ignores outliers, and is exact in a constant column.
    In sparse rows it is zero but for the columns that lie far from zero.
    """
    if weights.min() == weights.max():
        picks = (_QUANTILES * len(weights)).astype(np.intp)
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

    A row's score does not depend on the rows beside it. An origin of None is zero.
    """
    result = np.empty((len(intercepts), X.shape[0])) if out is None else out
    _all_scores(operand(X, origin), frozen(coefficients), result)
    result += intercepts[:, None]
    return result


def column_sums(X: Any, origin: Vector | None, factors: Matrix, squared: bool = False) -> Matrix:
    """Return ``factors @ [X - origin, 1]``, or the same with every cell `squared`."""
    n_columns = X.shape[1]
    sums = empty_sums(len(factors), n_columns)
    _all_sums(operand(X, origin), frozen(factors), squared, sums)
    sums[:, n_columns] = factors.sum(axis=1)
    return sums[:, : n_columns + 1]


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line. A store across two takes several times as long."""
    zeros = aligned_empty(math.prod(shape), np.float64)
    zeros.fill(0.0)
    return zeros.reshape(shape)


def empty_sums(n_outputs: int, n_columns: int) -> Matrix:
    """Return zeros for `add_rows`: whole registers, with room for one more column."""
    return aligned_zeros(n_outputs, (n_columns // LANES64 + 1) * LANES64)


def operand(X: Any, origin: Vector | None) -> Any:
    """Return ``X - origin`` as kernels take it, for `put_scores` and `add_rows`."""
    if isinstance(X, SparseRows):
        return _Sparse(*shifted(X, origin)[:3])
    return _Dense(X, dense_origin(X, origin))


put_scores = method("put_scores")
add_rows = method("add_rows")


class _Dense(NamedTuple):
    cells: Matrix
    origin: Vector

    def put_scores(self, start: int, count: int, coefficients: Matrix, result: Matrix) -> None:
        """Fill the first `count` columns of `result` with the scores of rows from `start` on."""
        X, origin = self
        width, stride = X.shape[1], coefficients.shape[1]
        if width <= _NARROW:
            for output in range(len(result)):
                slopes = coefficients[output]
                for row in range(np.uint64(count)):
                    result[output, row] = _narrow_score(X, np.uint64(start) + row, origin, slopes)
            return
        # Four rows and two outputs share each load. A ragged end repeats the last row.
        for row1 in range(0, count, 4):
            row2, row3 = min(row1 + 1, count - 1), min(row1 + 2, count - 1)
            row4 = min(row1 + 3, count - 1)
            at1, at2 = (start + row1) * width, (start + row2) * width
            at3, at4 = (start + row3) * width, (start + row4) * width
            # The CPU does not foresee four short streams, as it would one long one.
            ahead = at1 + 4 * width + 512
            for at in range(ahead, ahead + min(4 * width, 1024), LINE):
                prefetch(X, at)
            for output in range(0, len(result), 2):
                other = min(output + 1, len(result) - 1)
                one1 = one2 = one3 = one4 = two1 = two2 = two3 = two4 = splat(0.0)
                for column in range(0, width, LANES64):
                    left = width - column
                    centre = load_first(origin, column, left)
                    cells1 = load_first(X, at1 + column, left) - centre
                    cells2 = load_first(X, at2 + column, left) - centre
                    cells3 = load_first(X, at3 + column, left) - centre
                    cells4 = load_first(X, at4 + column, left) - centre
                    one = load_first(coefficients, output * stride + column, left)
                    one1, one2 = fma(cells1, one, one1), fma(cells2, one, one2)
                    one3, one4 = fma(cells3, one, one3), fma(cells4, one, one4)
                    if other > output:
                        two = load_first(coefficients, other * stride + column, left)
                        two1, two2 = fma(cells1, two, two1), fma(cells2, two, two2)
                        two3, two4 = fma(cells3, two, two3), fma(cells4, two, two4)
                _put_four(result, output, row1, count, four_totals(one1, one2, one3, one4))
                if other > output:
                    _put_four(result, other, row1, count, four_totals(two1, two2, two3, two4))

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
def _narrow_score(X: Matrix, row: Any, origin: Vector, slopes: Vector) -> float:
    """Score a row too short to be worth a register, adding as the lanes would."""
    even = (X[row, 0] - origin[0]) * slopes[0]
    odd = (X[row, 1] - origin[1]) * slopes[1] if len(origin) > 1 else 0.0
    even += (X[row, 2] - origin[2]) * slopes[2] if len(origin) > 2 else 0.0
    odd += (X[row, 3] - origin[3]) * slopes[3] if len(origin) > 3 else 0.0
    return even + odd


@jit(inline=True)
def _put_four(result: Matrix, output: int, row: int, count: int, four: Any) -> None:
    if row + 4 <= count:
        store(result, output * result.shape[1] + row, four)
    else:
        for index in range(count - row):
            result[output, row + index] = lane(four, index)


class _Sparse(NamedTuple):
    values: Vector
    columns: Array
    starts: Array

    def put_scores(self, start: int, count: int, coefficients: Matrix, result: Matrix) -> None:
        values, columns, starts = self
        for output in range(len(result)):
            for row in range(count):
                score = 0.0
                for at in range(starts[start + row], starts[start + row + 1]):
                    score += values[at] * coefficients[output, columns[at]]
                result[output, row] = score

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
def _all_scores(X: Any, coefficients: Matrix, result: Matrix) -> None:
    put_scores(X, np.int64(0), result.shape[1], coefficients, result)


@jit(allocates=False)
def _all_sums(X: Any, factors: Matrix, squared: bool, sums: Matrix) -> None:
    add_rows(X, np.int64(0), factors.shape[1], factors, squared, sums)
