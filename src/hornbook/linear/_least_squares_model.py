"""What least squares and ridge share: the fit, and the choice of its solver.

The shape of X picks the solver: the Gram matrix of the columns if there are few, the span
of the rows if the data is wide, and conjugate gradients if it is sparse with many columns.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning

from hornbook._estimator.base import Regressor, fitted, fitting
from hornbook._estimator.inputs import check_features, check_targets, check_weights, weights_or_ones
from hornbook._estimator.on_dask import Collection
from hornbook._estimator.parameters import FLAG, NONE, Rule, real, whole
from hornbook._estimator.state import Field, Maybe, Numbers, Scalar, require
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook.linear._base import LinearModel
from hornbook.linear._conjugate import NormalEquations, solve_if_quicker
from hornbook.linear._least_squares import LeastSquares, Spread, solve_directly, solve_wide
from hornbook.linear.summary import (
    Summary,
    with_intercept,
)

_WIDEST_SPARSE_GRAM = 1000


class LeastSquaresModel(MultiOutputMixin, Regressor, LinearModel):
    """What least squares and ridge share, which is all but the penalty."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "fit_intercept": FLAG,
        "tol": real(0, 1, "()"),
        "max_iter": whole(1) | NONE,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "_slopes": Numbers("targets", "features"),
        "_intercepts": Numbers("targets"),
        "_y_is_vector": Scalar(bool),
        "n_iter_": Scalar(int),
        "normal_residual_": Maybe(Scalar(float)),
    }

    fit_intercept: bool
    tol: float
    max_iter: int | None

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X and to y, which is a vector or has a column for each target."""
        # The Gram matrix skips rows of no weight, so it would not show up a NaN there.
        X = check_features(self, X, reset=True, scan=sample_weight is not None)
        y = check_targets(self, y, X.shape[0], several=True)
        weights = weights_or_ones(check_weights(sample_weight, len(y)), len(y))
        return self._fit_rows(LocalRows(X, y.reshape(len(y), -1), weights), y.shape[1:])

    def _fit_collection(self, data: Collection) -> Self:
        return self._fit_rows(data.rows, data.target_shape)

    def _fit_rows(self, rows: RowSource, target_shape: tuple[int, ...]) -> Self:
        n_targets, width = math.prod(target_shape), rows.shape[1]
        self._slopes, self._intercepts = np.empty((n_targets, width)), np.empty(n_targets)
        fits = []
        for alpha, group in _groups(self._alphas(n_targets), width):
            chosen = rows if len(group) == n_targets else rows.changed(partial(_only, group))
            (fit,) = self._solve(chosen, [alpha])
            self._slopes[group], self._intercepts[group] = fit.slopes, fit.intercepts
            fits.append(fit)
        self._y_is_vector = not target_shape
        self.n_iter_ = max(fit.n_iter for fit in fits)
        residuals = [fit.residual for fit in fits if fit.residual is not None]
        self.normal_residual_ = max(residuals, default=None)
        self._keep_spread([fit.spread for fit in fits if fit.spread], rows.shape)
        self._restore()
        return self

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the fitted value of each row, with a column for each target if y had them."""
        return self._predict(check_features(self, X, reset=False, scan=False))

    def _predict(self, X: Any) -> Array:
        slopes = np.atleast_2d(self.coef_)
        intercepts = np.full(len(slopes), self.intercept_)
        predictions = self._scores(X, slopes, intercepts)
        return predictions[:, 0] if np.ndim(self.coef_) == 1 else predictions

    def _alphas(self, n_targets: int) -> Vector:
        return np.zeros(n_targets)

    def _keep_spread(self, spreads: list[Spread], shape: tuple[int, ...]) -> None:
        """Keep what standard errors need, if the model has any."""

    def _solve(
        self, rows: RowSource, alphas: Sequence[float], precision: float = 0.0
    ) -> list[LeastSquares]:
        if not all(alphas):
            self._refuse_vanishing(rows.extremes)
        with self._watching_for_non_finite(rows.extremes):
            if fits := _solve_exactly(rows, self.fit_intercept, alphas, precision):
                return fits
            max_iter = self.max_iter or 10_000
            equations = NormalEquations.of(rows, self.fit_intercept)
            fits = [equations.solve(alpha, self.tol, max_iter) for alpha in alphas]
        if (worst := max(fit.residual or 0.0 for fit in fits)) > self.tol:
            warnings.warn(
                f"{type(self).__name__} stopped after {max_iter} steps with {worst:.1e} of the "
                f"normal equations unmet, above tol={self.tol:g}. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return fits

    def _restore(self) -> None:
        require(len(self._slopes) == 1 or not self._y_is_vector, "a vector y has several targets")
        self.coef_ = self._slopes[0] if self._y_is_vector else self._slopes
        self.intercept_ = self._intercepts[0] if self._y_is_vector else self._intercepts

    def _target_index(self, target: int | None) -> int:
        n_targets = len(self._slopes)
        if target is None and n_targets == 1:
            return 0
        if target is None or not (whole(0).allows(target) and target < n_targets):
            raise ValueError(f"Say which target to summarise: target=0 to {n_targets - 1}.")
        return int(target)

    def _coefficient_table(self, index: int, level: float, reason: str) -> Summary:
        terms = with_intercept(self.fit_intercept, "intercept", self._feature_names())
        values = with_intercept(self.fit_intercept, self._intercepts[index], self._slopes[index])
        unknown = np.full(len(terms), np.nan)
        return Summary(type(self).__name__, terms, np.array(values), unknown, level, {}, reason)


def _solve_exactly(
    rows: RowSource, fit_intercept: bool, alphas: Sequence[float], precision: float
) -> list[LeastSquares] | None:
    """Return a solution for each alpha, or None if the rows allow only an iteration to `tol`."""
    n_rows, width = rows.shape
    if issparse(rows.extremes) and width > _WIDEST_SPARSE_GRAM:
        return None
    if isinstance(rows, LocalRows) and issparse(rows.X):
        alpha, *others = alphas
        if alpha and not others and (fit := solve_if_quicker(rows, fit_intercept, alpha)):
            return [fit]
        if n_rows < width and not any(alphas):  # Ridge keeps more digits on the columns.
            rows = rows._replace(X=rows.X.toarray())
    if width <= n_rows or issparse(rows.extremes):
        return list(solve_directly(rows, fit_intercept, alphas, precision))
    if isinstance(rows, LocalRows):
        return solve_wide(rows, fit_intercept, alphas, precision)
    return None


def _groups(alphas: Vector, n_columns: int) -> Iterator[tuple[float, Indices]]:
    """Yield the targets that share a pass: of one alpha, and too few to swell the Gram matrix."""
    most = max(64, n_columns)
    for alpha in sorted(set(alphas.tolist())):
        sharing = np.flatnonzero(alphas == alpha)
        for start in range(0, len(sharing), most):
            yield alpha, sharing[start : start + most]


def _only(targets: Indices, rows: LocalRows) -> LocalRows:
    return rows._replace(y=np.asarray(rows.y)[:, targets])
