"""Residuals and their products with the columns, in twice the working precision.

Near a least squares solution these sums cancel almost wholly, and their leftover digits
are what refinement feeds on. So do a hyperplane's values, on columns with large offsets.
Each number is carried as an unevaluated sum of two floats, at about ten operations a cell.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import operation


def residual_sums(rows: RowSource, slopes: Matrix, intercepts: Vector) -> Matrix:
    """Return, for each target, Σ w r x for each column, then Σ w r and Σ w r²."""
    high, low = rows.reduce(_block_sums, _merge, slopes, intercepts, effort=4 * len(slopes))
    return high + low


def row_residuals(rows: LocalRows, slopes: Vector, intercept: float) -> Vector:
    """Return each row's residual for a single target, rounded once."""
    model = slopes[None], np.array([intercept])
    return np.concatenate([_block_pass(rows.block(cut), *model)[1] for cut in rows.cuts(4)])


def _block_sums(block: Block, slopes: Matrix, intercepts: Vector) -> Array:
    return _block_pass(block, slopes, intercepts)[0]


def _block_pass(block: Block, slopes: Matrix, intercepts: Vector) -> tuple[Array, Vector]:
    """Return the sums as two floats each, and the last target's residuals."""
    X = block.X
    n_rows, width = X.shape
    if not isinstance(X, SparseRows):
        columns = frozen(np.tile(np.arange(width, dtype=np.uint32), n_rows), np.uint32)
        starts = frozen(np.arange(n_rows + 1) * width, np.uint64)
        X = SparseRows(X.reshape(-1), columns, starts, X.shape)
    sums, residuals = np.zeros((2, len(slopes), width + 2)), np.empty(n_rows)
    for target, y in enumerate(block.y.T):
        model = frozen(np.append(slopes[target], intercepts[target]))
        _add_residuals(X, frozen(y), block.weights, model, residuals, *sums[:, target])
    return sums, residuals


def _merge(left: Array, right: Array) -> Array:
    high, error = _exact_sum(left[0], right[0])
    return np.stack([high, error + left[1] + right[1]])


@jit(allocates=False)
def _add_residuals(
    X: SparseRows,
    y: Vector,
    weights: Vector,
    model: Vector,
    residuals: Vector,
    high: Vector,
    low: Vector,
) -> None:
    values, columns, starts, (n_rows, width) = X
    for row in range(n_rows):
        residual, rest = _exact_sum(y[row], -model[width])
        for at in range(starts[row], starts[row + 1]):
            residual, rest = _add_product(residual, rest, values[at], -model[columns[at]], 0.0)
        residual, rest = _exact_sum(residual, rest)
        residuals[row] = residual
        pull, pull_rest = _add_product(0.0, 0.0, weights[row], residual, rest)
        for at in range(starts[row], starts[row + 1]):
            to = columns[at]
            high[to], low[to] = _add_product(high[to], low[to], values[at], pull, pull_rest)
        high[width], low[width] = _add_product(high[width], low[width], 1.0, pull, pull_rest)
        high[width + 1] += pull * residual


@jit(inline=True)
def _exact_sum(left: Any, right: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its rounding error (Knuth)."""
    rounded = left + right
    share = rounded - left
    return rounded, (left - (rounded - share)) + (right - share)


@jit(inline=True)
def _add_product(
    high: float, low: float, factor: float, value: float, value_rest: float
) -> tuple[float, float]:
    """Return ``(high + low) + factor * (value + value_rest)`` as two floats."""
    product = factor * value
    high, error = _exact_sum(high, product)
    return high, low + (error + _fused(factor, value_rest, _fused(factor, value, -product)))


@intrinsic
def _fused(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend`` rounded once, even where the CPU must imitate that."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return operation(signature, lambda _, builder, *values: builder.fma(*values))
