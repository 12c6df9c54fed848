"""A triangular factor of a Gram matrix that reveals which columns are dependent.

Cholesky's method is tried first, in O(p³). Squaring the data has cost the Gram matrix
half its digits, so it can only suspect a column of being dependent: one pass over the rows
then confirms it. If the columns are nearly but not truly dependent, the factor comes from
a QR decomposition of the rows themselves, block by block. Units affect no decision.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from hornbook._numerics.cholesky import Cholesky, unit_diagonal
from hornbook._numerics.rows import Block, RowSource
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector, ratio
from hornbook.linear._passes import Centre, gram_times

EPSILON = float(np.finfo(np.float64).eps)
WELL_CONDITIONED = 1e5
"""Up to this condition number a solve has the ten right digits that ridge needs."""
# Up to here, a solve with Cholesky's factor has digits enough for refinement to add the rest.
_WORST_CONDITION = 1e11
# A column is dependent if others leave less than this share of its length unexplained.
_DEPENDENT = 1e-13


class Factor(NamedTuple):
    """RᵀR is the Gram matrix of `columns`; the others are combinations of these."""

    columns: Indices
    triangle: Matrix
    null: Matrix
    """For each dependent column, a row of coefficients that gives zero scores."""
    condition: float
    """An estimate of the condition number of RᵀR, with its diagonal scaled to one."""

    @property
    def combined(self) -> Mask:
        """Which rows of `null` combine columns. Each of the others names a constant one."""
        return np.asarray(self.null[:, self.columns].any(axis=1))

    def solve(self, right: Matrix) -> Matrix:
        """Solve for each row of `right`, leaving zero in the dependent columns."""
        solution = np.zeros(right.shape)
        if len(self.columns):
            unscaled = Cholesky(self.triangle.T, np.ones(len(self.columns)))
            solution[:, self.columns] = unscaled.solve(right[:, self.columns])
        return solution

    def variances(self, points: Matrix, centre: Vector) -> Vector:
        """Return aᵀG⁻¹a for each a = point - centre: infinite if the data cannot tell it."""
        moved = points - centre
        whitened = linalg.solve_triangular(self.triangle, moved[:, self.columns].T, trans="T")
        rounding = 1e-9 * (np.abs(points) + np.abs(centre)) @ np.abs(self.null.T)
        determined = (np.abs(moved @ self.null.T) <= rounding).all(axis=1)
        return np.where(determined, np.square(whitened).sum(axis=0), np.inf)


def factor_gram(gram: Matrix, alpha: float = 0.0) -> Factor:
    """Factor ``gram + alpha I``, taking as dependent the columns that it cannot tell apart."""
    width, varies = len(gram), gram.diagonal() + alpha > 0
    if not varies.all() and varies.any():
        return _without_constants(gram, alpha, varies)
    # Units matter only to the choice of pivots, so they can stay as they are.
    triangle, failed = lapack.dpotrf(_penalised(gram, alpha).T, lower=True, overwrite_a=True)
    if not failed:
        if alpha and (bound := 1 + float(gram.diagonal().max()) / alpha) < WELL_CONDITIONED:
            return Factor(np.arange(width), triangle.T, np.empty((0, width)), bound)
        factor = _split(triangle.T, np.arange(width), width, np.ones(width))
        if factor.condition < _WORST_CONDITION:
            return factor
    scaled, scale = unit_diagonal(_penalised(gram, alpha), overwrite=True)
    triangle, order, rank, _ = lapack.dpstrf(
        scaled, tol=1 / _WORST_CONDITION, lower=True, overwrite_a=True
    )
    return _split(np.triu(triangle.T[:rank]), order - 1, rank, scale)


def _without_constants(gram: Matrix, alpha: float, varies: Mask) -> Factor:
    """Factor the other columns, which seldom need the slower method with pivots."""
    kept, constant = np.flatnonzero(varies), np.flatnonzero(~varies)
    factor = factor_gram(gram[kept].take(kept, axis=1), alpha)
    null = np.zeros((len(factor.null) + len(constant), len(gram)))
    null[: len(factor.null), kept] = factor.null
    null[np.arange(len(factor.null), len(null)), constant] = 1.0
    return factor._replace(columns=kept[factor.columns], null=null)


def _penalised(gram: Matrix, alpha: float) -> Matrix:
    penalised = gram.copy()
    penalised.reshape(-1)[:: len(gram) + 1] += alpha
    return penalised


def factor_rows(
    rows: RowSource, centre: Centre, weight: float, gram: Matrix, alpha: float
) -> Factor:
    """Factor ``gram + alpha I``, going back to the rows where the Gram matrix is in doubt."""
    factor = factor_gram(gram, alpha)
    # A column far from zero was rounded, when it was stored, by more than its spread suggests.
    norms = np.sqrt((gram.diagonal() + alpha).clip(0))
    noise = _DEPENDENT * norms + EPSILON * np.sqrt(weight) * np.abs(centre.point)
    blur = (noise[factor.columns] / norms[factor.columns]).max(initial=0.0)
    trusted = factor.condition < _WORST_CONDITION and factor.condition * blur**2 < 0.01
    combined = factor.combined
    if trusted and not combined.any():
        return factor
    if trusted and not alpha:
        suspects = factor.null[combined]
        products, lengths = gram_times(rows, centre, suspects)
        correction = factor.solve(products)
        unexplained = lengths - np.vecdot(correction, products)
        if (unexplained <= (np.abs(suspects) @ noise) ** 2).all():
            factor.null[combined] = _without_dust(suspects - correction, noise)
            return factor
    return _factor_by_qr(rows, centre, alpha, noise)


def _factor_by_qr(rows: RowSource, centre: Centre, alpha: float, noise: Vector) -> Factor:
    width = rows.shape[1]
    triangle = rows.reduce(_block_triangle, _stacked, centre, summary_size=2 * width**2)
    triangle = _stacked(triangle, np.sqrt(alpha) * np.eye(width))
    scale = ratio(1.0, noise)
    triangle, order = linalg.qr(triangle * scale, mode="r", pivoting=True)
    return _split(triangle, order, int((np.abs(triangle.diagonal()) > 1).sum()), scale)


def _block_triangle(block: Block, centre: Centre) -> Matrix:
    X = block.X

    def piece(start: int) -> Matrix:
        rows = slice(start, start + length)
        cells = X.dense(rows) if isinstance(X, SparseRows) else X[rows]
        if centre.origin is not None:
            cells = cells - centre.origin - centre.offset
        return cells * np.sqrt(block.weights[rows, None])

    length = max(1024, 2 * X.shape[1])
    return reduce(_stacked, map(piece, range(0, X.shape[0], length)), np.empty((0, X.shape[1])))


def _stacked(upper: Matrix, lower: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


def _split(triangle: Matrix, order: Array, rank: int, scale: Vector) -> Factor:
    """Turn a pivoted factor of the scaled columns into a Factor in their own units."""
    order = order.astype(np.int64)
    columns, others = order[:rank], order[rank:]
    leading = np.ascontiguousarray(triangle[:rank, :rank])
    null = np.zeros((len(others), len(order)))
    if len(others):
        null[np.arange(len(others)), others] = 1.0
        if rank:
            shares, _ = lapack.dtrtrs(leading.T, triangle[:rank, rank:], lower=True, trans=1)
            null[:, columns] = -shares.T
        null = _without_dust(null, 1.0) * np.where(scale > 0, scale, 1.0)
    lengths = np.sqrt(np.einsum("ij,ij->j", leading, leading))
    leading /= lengths
    # The largest eigenvalue is rarely far from 1, next to the smallest.
    inverse_norm = lapack.dpocon(leading.T, 1.0, uplo="L")[0] if rank else 1.0
    leading *= lengths / scale[columns]
    return Factor(columns, leading, null, 1 / max(float(inverse_norm), 1e-300))


def _without_dust(null: Matrix, lengths: Vector | float) -> Matrix:
    """Zero the rounding errors, which would tie unrelated columns into a dependence."""
    shares = np.abs(null) * lengths
    dust = shares < 10 * _DEPENDENT * shares.max(axis=1, keepdims=True)
    return np.where(dust, 0.0, null)
