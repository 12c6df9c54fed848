"""Least squares and ridge, from the centred Gram matrix.

Minimise Σ w (y - x·β - b)² + α‖β‖². One pass of O(n p²) gives the Gram matrix, which
serves every α. The normal equations lose as many digits as their condition number has, and
the residual sum loses those of a near-perfect fit. Where either matters, they are won back
by refinement on residuals in extended precision, at one pass a step.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hornbook._numerics.gram import scatter
from hornbook._numerics.residuals import residual_sums
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Matrix, Vector
from hornbook.linear._factor import EPSILON, Factor, factor_rows
from hornbook.linear._passes import Centre, no_centre, require_finite
from hornbook.linear._row_space import RowProducts

_MOST_REFINEMENTS = 8


class Spread(NamedTuple):
    """What standard errors are made from."""

    factor: Factor
    centre: Vector
    weight: float
    residual_squares: Vector
    total_squares: Vector


class LeastSquares(NamedTuple):
    """A solution, with a row of slopes and an intercept for each target."""

    slopes: Matrix
    intercepts: Vector
    n_iter: int
    spread: Spread | None = None
    """From the direct solver."""
    residual: float | None = None
    """From the iterative solver: the share of the normal equations that is left unmet."""


def solve_directly(
    rows: RowSource, fit_intercept: bool, alphas: Iterable[float], precision: float = 0.0
) -> Iterator[LeastSquares]:
    """Yield the solution of least norm for each alpha.

    Refinement is left out where the relative error is expected to be below `precision`.
    """
    width = rows.shape[1]
    weight, origin, offset, gram = found = scatter(rows)
    centre, means = Centre(origin[:width], offset[:width]), found.mean
    if not fit_intercept:
        gram += weight * np.outer(means, means)
        centre, means = no_centre(width), np.zeros(len(means))
    require_finite(gram)
    cross, total_squares = gram[width:, :width], gram.diagonal()[width:].copy()

    for alpha in alphas:
        factor = factor_rows(rows, centre, weight, gram[:width, :width], alpha)
        slopes = factor.solve(cross)
        intercepts = means[width:] - slopes @ centre.point
        unexplained = total_squares - np.vecdot(slopes, cross)
        spread = Spread(factor, centre.point, weight, unexplained, total_squares)
        fit = LeastSquares(slopes, intercepts, 1, spread)
        # Least squares is asked for its last digits; a penalty has changed the first ones.
        tolerable = max(precision, 1e-10 if alpha else 1e-13) / EPSILON
        near_perfect = not alpha and (total_squares > tolerable * unexplained).any()
        if near_perfect or factor.condition > tolerable:
            fit = _refined(rows, fit, spread, alpha, fit_intercept)
        yield _of_least_norm(fit, spread)


def solve_wide(
    rows: LocalRows, fit_intercept: bool, alphas: Sequence[float], precision: float
) -> list[LeastSquares] | None:
    """Solve dense rows in their own span; None if that would take too large a copy."""
    products = RowProducts.of(rows.X, rows.weights, fit_intercept)
    fits = {
        alpha: LeastSquares(*model, n_iter=1)
        for alpha in alphas
        if alpha and (model := products.ridge(np.asarray(rows.y), alpha))
    }
    if rest := [alpha for alpha in alphas if alpha not in fits]:
        if not (space := products.space()):
            return None
        square = rows._replace(X=space.coordinates)
        for alpha, fit in zip(
            rest, solve_directly(square, fit_intercept, rest, precision), strict=True
        ):
            slopes, intercepts = space.expand(fit.slopes, fit.intercepts)
            fits[alpha] = fit._replace(slopes=slopes, intercepts=intercepts)
    return [fits[alpha] for alpha in alphas]


def _refined(
    rows: RowSource, fit: LeastSquares, spread: Spread, alpha: float, fit_intercept: bool
) -> LeastSquares:
    factor = spread.factor
    slopes, intercepts, n_iter = fit.slopes, fit.intercepts, fit.n_iter
    lengths = np.sqrt(np.einsum("ij,ij->j", factor.triangle, factor.triangle))

    def size(vectors: Matrix) -> Vector:
        return np.abs(vectors[:, factor.columns] * lengths).max(axis=1, initial=0.0)

    while True:
        sums = residual_sums(rows, slopes, intercepts)
        residual_total = sums[:, -2] * fit_intercept
        gradient = sums[:, :-2] - np.outer(residual_total, spread.centre) - alpha * slopes
        step = factor.solve(gradient)
        shift = residual_total / spread.weight
        slopes, intercepts = slopes + step, intercepts + (shift - step @ spread.centre)
        n_iter += 1
        # The step itself is wrong by this share at most.
        error = min(1.0, EPSILON * factor.condition) * size(step)
        if (error <= EPSILON * size(slopes)).all() or n_iter > _MOST_REFINEMENTS:
            squares = sums[:, -1] - np.vecdot(step, gradient) - shift * residual_total
            spread = spread._replace(residual_squares=squares.clip(0))
            return LeastSquares(slopes, intercepts, n_iter, spread)


def _of_least_norm(fit: LeastSquares, spread: Spread) -> LeastSquares:
    if not len(null := spread.factor.null[spread.factor.combined]):
        return fit
    null = null / np.abs(null).max(axis=1, keepdims=True)
    # Moving by combinations of the null vectors themselves keeps the scores in any units.
    excess = np.linalg.lstsq(null.T, fit.slopes.T)[0].T @ null
    intercepts = fit.intercepts + excess @ spread.centre
    return fit._replace(slopes=fit.slopes - excess, intercepts=intercepts)
