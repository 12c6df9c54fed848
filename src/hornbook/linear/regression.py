"""Least squares and ridge regression.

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

from hornbook._estimator.base import Regressor, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, check_targets, check_weights, weights_or_ones
from hornbook._estimator.on_dask import Collection
from hornbook._estimator.parameters import ARRAY, FLAG, NONE, Rule, check_value, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.settings import varied
from hornbook._estimator.state import Field, Maybe, Numbers, Record, Scalar, require
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.linear._base import LinearModel
from hornbook.linear._conjugate import NormalEquations, solve_if_quicker
from hornbook.linear._factor import Factor
from hornbook.linear._least_squares import LeastSquares, Spread, solve_directly, solve_wide
from hornbook.linear.summary import (
    PENALISED,
    TOO_WIDE,
    Summary,
    check_level,
    intervals,
    with_intercept,
)

_WIDEST_SPARSE_GRAM = 1000
_NO_FREEDOM = (
    "No standard errors: the rows (the sum of their weights) must outnumber the coefficients."
)


class _LeastSquaresModel(MultiOutputMixin, Regressor, LinearModel):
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


class LinearRegression(_LeastSquaresModel):
    """Least squares: the maximum-likelihood linear fit under Gaussian noise.

    Parameters
    ----------
    fit_intercept : bool, default=True
    tol : float, default=1e-6
    max_iter : int, optional
        These apply only to sparse data of over 1,000 columns. Its iteration ends when
        `normal_residual_` is below `tol`, or after `max_iter` steps (by default 10,000).
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        If columns are dependent, the solution of least norm.
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The number of independent columns beside the intercept; None after iteration.
    n_iter_ : int
    normal_residual_ : float or None
        After that iteration, the share of the normal equations that is left unmet.

    Examples
    --------
    >>> from hornbook import LinearRegression
    >>> seconds = [[1.7e9], [1.7e9 + 1], [1.7e9 + 2]]
    >>> LinearRegression().fit(seconds, [1, 3, 5]).coef_
    array([2.])
    """

    profile = Profile(
        kind="discriminative",
        loss="squared error",
        shape="a hyperplane",
        fitting="solve the normal equations",
        prediction="a weighted sum of the columns",
        complexity="the number of columns",
    )
    _state: ClassVar[Mapping[str, Field]] = {
        **_LeastSquaresModel._state,
        "rank_": Maybe(Scalar(int)),
        "_spread": Maybe(
            Record(
                Spread,
                {
                    "factor": Record(
                        Factor,
                        {
                            "columns": Numbers("rank", dtype=np.int64, below="features"),
                            "triangle": Numbers("rank", "rank"),
                            "null": Numbers("dependent", "features"),
                            "condition": Scalar(float),
                        },
                    ),
                    "centre": Numbers("features"),
                    "weight": Scalar(float),
                    "residual_squares": Numbers("targets"),
                    "total_squares": Numbers("targets"),
                },
            )
        ),
    }

    _spread: Spread | None = None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _keep_spread(self, spreads: list[Spread], shape: tuple[int, ...]) -> None:
        self.rank_ = len(spreads[0].factor.columns) if spreads else None
        self._spread = None
        if spreads and shape[1] <= shape[0]:
            self._spread = spreads[0]._replace(
                residual_squares=np.concatenate([part.residual_squares for part in spreads]),
                total_squares=np.concatenate([part.total_squares for part in spreads]),
            )

    @fitted
    def summary(self, level: float = 0.95, target: int | None = None) -> Summary:
        """Return the coefficients with standard errors, t, p and intervals, and σ and R².

        A sample weight counts as that many rows. With several targets, name one by its index.
        """
        index, spread = self._target_index(target), self._spread
        if spread is None or (freedom := self._freedom(spread)) <= 0:
            return self._coefficient_table(index, level, _NO_FREEDOM if spread else TOO_WIDE)
        width = self.n_features_in_
        residual, total = spread.residual_squares[index], spread.total_squares[index]
        variances = with_intercept(
            self.fit_intercept,
            self._leverages(spread, np.zeros((1, width)))[0],
            spread.factor.variances(np.eye(width), np.zeros(width)),
        )
        sigma = np.sqrt(residual / freedom)
        errors = sigma * np.sqrt(np.where(np.isinf(variances), np.nan, variances))
        unexplained = residual / total if total else np.nan
        facts = {
            "rows": spread.weight,
            "degrees_of_freedom": freedom,
            "sigma": sigma,
            "r_squared": 1 - unexplained,
            "adjusted_r_squared": 1 - unexplained * (spread.weight - self.fit_intercept) / freedom,
        }
        table = self._coefficient_table(index, level, "")
        return Summary(table.title, table.terms, table.coefficients, errors, level, facts)

    @fitted
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Array:
        """Return the lower and upper end of an interval for each row, along the last axis.

        The interval holds a new observation with probability `level` or, if `kind` is
        ``"mean"``, the true regression function. It is infinite for a row that breaks a
        dependence among the training columns, of which the data says nothing.
        """
        check_level(level)
        check_value("kind", kind, one_of("prediction", "mean"))
        spread = self._spread
        if spread is None or (freedom := self._freedom(spread)) <= 0:
            raise ValueError(_NO_FREEDOM if spread else TOO_WIDE)
        X = check_features(self, X, reset=False)

        def leverages(rows: slice) -> Vector:
            return self._leverages(spread, X[rows].toarray() if issparse(X) else X[rows])

        variances = np.concatenate(parallel_map(leverages, blocks(*X.shape))) + (kind != "mean")
        noise = np.maximum(spread.residual_squares / freedom, np.finfo(np.float64).tiny)
        predictions = self._predict(X)
        errors = np.sqrt(np.outer(variances, noise)).reshape(predictions.shape)
        return intervals(predictions, errors, freedom, level)

    def _freedom(self, spread: Spread) -> float:
        return spread.weight - len(spread.factor.columns) - self.fit_intercept

    def _leverages(self, spread: Spread, X: Array) -> Vector:
        return spread.factor.variances(X, spread.centre) + self.fit_intercept / spread.weight


class Ridge(_LeastSquaresModel):
    """Least squares with the penalty ``alpha * ‖coef‖²``, which spares the intercept.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept, tol, max_iter, n_jobs
        As in `LinearRegression`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, normal_residual_
        As in `LinearRegression`.

    Examples
    --------
    >>> from hornbook import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    profile = LinearRegression.profile._replace(
        loss="squared error + alpha ‖w‖²", complexity="alpha, which shrinks the weights"
    )
    _rules: ClassVar[Mapping[str, Rule]] = {**_LeastSquaresModel._rules, "alpha": real() | ARRAY}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @fitted
    def summary(self, target: int | None = None) -> Summary:
        """Return the coefficients, and the reason why they have no standard errors."""
        reason = f"{PENALISED} LinearRegression gives them."
        return self._coefficient_table(self._target_index(target), 0.95, reason)

    def _alphas(self, n_targets: int) -> Vector:
        alphas = np.asarray(self.alpha, dtype=np.float64)
        if alphas.shape not in ((), (1,), (n_targets,)):
            raise ValueError(f"alpha has {alphas.size} values, but y has {n_targets} targets.")
        if not (np.isfinite(alphas).all() and alphas.min() >= 0):
            raise ValueError("Ridge's alpha must be finite and not negative.")
        return np.full(n_targets, alphas)

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Solve for every alpha from one Gram matrix."""
        if y.ndim > 1 or any(setting.keys() - {"alpha"} for setting in settings):
            yield from super()._tuning_path(X, y, X_test, settings)
            return
        alphas = [varied(self, **setting)._alphas(1)[0] for setting in settings]
        rows = LocalRows(X, y[:, None].astype(np.float64), weights_or_ones(None, len(y)))
        # Held-out scores cannot tell eight right digits from more.
        fits = self._solve(rows, alphas, precision=1e-8)
        slopes = np.concatenate([fit.slopes for fit in fits])
        intercepts = np.concatenate([fit.intercepts for fit in fits])
        yield from self._scores(X_test, slopes, intercepts).T
