"""Dense data with more columns than rows, as a square table with the same geometry.

A solution of least norm, or with a squared penalty, lies in the span of the rows. So the
rows are written in an orthonormal basis of that span, the ordinary solver fits those n
coordinates, and the slopes are mapped back. It takes O(n² p) time and no p x p matrix.
"""

from collections.abc import Callable
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import linalg

from hornbook._numerics.products import column_sums
from hornbook._numerics.rows import Block, LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.threads import parallel_reduce
from hornbook.linear._factor import factor_gram
from hornbook.linear._passes import require_finite

LARGEST_COPY = 1 << 25
"""The most cells of X that a fit copies at once, so that a memory map stays on disk."""

_WORST_CONDITION = 1e6


class RowSpace(NamedTuple):
    """The rows' coordinates, measured from `origin`, and the way back to the columns."""

    coordinates: Matrix
    origin: Vector
    to_columns: Callable[[Matrix], Matrix]

    def expand(self, slopes: Matrix, intercepts: Vector) -> tuple[Matrix, Vector]:
        """Return the model on the columns that equals a model on the coordinates."""
        slopes = np.ascontiguousarray(self.to_columns(slopes))
        return slopes, intercepts - slopes @ self.origin


def row_space(X: Array, weights: Vector, fit_intercept: bool) -> RowSpace | None:
    """Return the span of the rows, or None if finding it would take too large a copy."""
    n_rows, width = X.shape
    # An intercept makes any row a valid origin, and that row then spans nothing.
    anchor = int(weights.argmax())
    origin = X[anchor].astype(np.float64) if fit_intercept else np.zeros(width)
    spanning = np.delete(np.arange(n_rows), [anchor] if fit_intercept and n_rows > 1 else [])

    def products(columns: slice) -> Matrix:
        part = X[:, columns] - origin[columns]
        return part @ part.T

    cuts = LocalRows(X.T, None, weights).cuts(1 + n_rows / 64, n_rows**2 // 4)
    kernel = parallel_reduce(products, cuts, iadd)[spanning].take(spanning, axis=1)
    require_finite(kernel)
    factor = factor_gram(kernel)
    if len(factor.null) or factor.condition > _WORST_CONDITION:
        return _by_qr(X, origin) if X.size <= LARGEST_COPY else None
    spanning = spanning[factor.columns]

    def to_columns(slopes: Matrix) -> Matrix:
        shares = np.zeros((len(slopes), n_rows))
        shares[:, spanning] = linalg.solve_triangular(factor.triangle, slopes.T).T
        rows = LocalRows(X, shares.T, weights)
        return rows.reduce(_combine_rows, iadd, origin, summary_size=len(slopes) * width)

    coordinates = np.zeros((n_rows, len(spanning)))
    coordinates[spanning] = factor.triangle.T
    return RowSpace(coordinates, origin, to_columns)


def _combine_rows(block: Block, origin: Vector) -> Matrix:
    return column_sums(block.X, origin, block.y.T)[:, :-1]


def _by_qr(X: Array, origin: Vector) -> RowSpace:
    """Find the span with pivoted reflections, which lose no small column if it comes late."""
    lengths = np.maximum(X.max(axis=0) - origin, origin - X.min(axis=0))
    order = np.argsort(-lengths, kind="stable")
    moved = X.take(order, axis=1).astype(np.float64, copy=False)
    moved -= origin[order]
    basis, triangle, pivots = linalg.qr(moved.T, overwrite_a=True, mode="economic", pivoting=True)
    remaining = np.sqrt(np.square(lengths[order][::-1]).cumsum()[::-1])[: len(triangle)]
    real = np.abs(triangle.diagonal()) > 1e-13 * remaining
    rank = max(1, int(np.logical_and.accumulate(real).sum()))
    coordinates = np.empty((len(X), rank))
    coordinates[pivots] = triangle[:rank].T
    back = np.argsort(order)
    return RowSpace(coordinates, origin, lambda slopes: (slopes @ basis[:, :rank].T)[:, back])
