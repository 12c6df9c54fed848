"""Dense data with more columns than rows, as a square table with the same geometry.

A solution of least norm, or with a squared penalty, lies in the span of the rows. So the
rows are written in an orthonormal basis of that span, the ordinary solver fits those n
coordinates, and the slopes are mapped back. Ridge needs no basis if it is well conditioned:
it solves for each row's share of the slopes. Either takes O(n² p) time and no p x p matrix.
"""

from collections.abc import Callable
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dtrtrs

from hornbook._numerics.gram import gram_effort, grams
from hornbook._numerics.products import column_sums
from hornbook._numerics.rows import Block, LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.threads import parallel_reduce
from hornbook.linear._factor import WELL_CONDITIONED, factor_gram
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


class RowProducts(NamedTuple):
    """The inner products of the rows of X, measured from `origin`."""

    X: Array
    weights: Vector
    anchor: int | None
    """The row that is the origin. Only an intercept allows one, which then spans nothing."""
    origin: Vector
    matrix: Matrix

    @classmethod
    def of(cls, X: Array, weights: Vector, fit_intercept: bool) -> "RowProducts":
        """Find the products in one pass over the columns."""
        anchor = int(weights.argmax()) if fit_intercept else None
        origin = np.zeros(X.shape[1]) if anchor is None else X[anchor].astype(np.float64)

        def products(columns: slice) -> Matrix:
            part = frozen(np.subtract(X.T[columns], origin[columns, None], order="C"))
            return grams(part, None, np.ones((1, len(part))))[0, :-1, :-1]

        cuts = LocalRows(X.T, None, weights).cuts(gram_effort(len(X)), len(X) ** 2)
        matrix = parallel_reduce(products, cuts, iadd)
        require_finite(matrix)
        return cls(X, weights, anchor, origin, matrix)

    def ridge(self, targets: Matrix, alpha: float) -> tuple[Matrix, Vector] | None:
        """Return the slopes and intercepts, or None if they would have too few right digits."""
        roots = np.sqrt(self.weights)
        weighted = self.matrix * roots
        weighted *= roots[:, None]
        factor = factor_gram(weighted, alpha)
        if len(factor.null) or factor.condition > WELL_CONDITIONED:
            return None
        intercepts = np.zeros(targets.shape[1]) if self.anchor is None else targets[self.anchor]
        solved = factor.solve(np.vstack([(targets - intercepts).T * roots, roots])) * roots
        shares, of_ones = solved[:-1], solved[-1]
        if self.anchor is not None:  # The best intercept makes the shares sum to zero.
            shifts = shares.sum(axis=1) / of_ones.sum()
            shares, intercepts = shares - np.outer(shifts, of_ones), intercepts + shifts
        slopes = self._combined(shares)
        require_finite(slopes)
        return slopes, intercepts - slopes @ self.origin

    def space(self) -> RowSpace | None:
        """Return the span of the rows, or None if finding it would take too large a copy."""
        n_rows = len(self.X)
        spanning = np.flatnonzero((np.arange(n_rows) != self.anchor) | (n_rows == 1))
        factor = factor_gram(self.matrix[spanning].take(spanning, axis=1))
        if len(factor.null) or factor.condition > _WORST_CONDITION:
            return _by_qr(self.X, self.origin) if self.X.size <= LARGEST_COPY else None
        spanning = spanning[factor.columns]

        def to_columns(slopes: Matrix) -> Matrix:
            shares = np.zeros((len(slopes), n_rows))
            shares[:, spanning] = dtrtrs(factor.triangle.T, slopes.T, lower=True, trans=1)[0].T
            return self._combined(shares)

        coordinates = np.zeros((n_rows, len(spanning)))
        coordinates[spanning] = factor.triangle.T
        return RowSpace(coordinates, self.origin, to_columns)

    def _combined(self, shares: Matrix) -> Matrix:
        rows, size = LocalRows(self.X, shares.T, self.weights), len(shares) * len(self.origin)
        return np.ascontiguousarray(
            rows.reduce(_combine_rows, iadd, self.origin, summary_size=size)
        )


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
