"""Least squares, with its standard errors and intervals, and ridge regression."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from hornbook._estimator.base import Setting, fitted
from hornbook._estimator.inputs import check_features, weights_or_ones
from hornbook._estimator.parameters import ARRAY, Rule, check_value, one_of, real
from hornbook._estimator.profile import Profile
from hornbook._estimator.settings import varied
from hornbook._estimator.state import Field, Maybe, Numbers, Record, Scalar
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.linear._factor import Factor
from hornbook.linear._least_squares import Spread
from hornbook.linear._least_squares_model import LeastSquaresModel
from hornbook.linear.summary import (
    PENALISED,
    TOO_WIDE,
    Summary,
    check_level,
    intervals,
    with_intercept,
)

_NO_FREEDOM = (
    "No standard errors: the rows (the sum of their weights) must outnumber the coefficients."
)


class LinearRegression(LeastSquaresModel):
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
        **LeastSquaresModel._state,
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


class Ridge(LeastSquaresModel):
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
    _rules: ClassVar[Mapping[str, Rule]] = {**LeastSquaresModel._rules, "alpha": real() | ARRAY}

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
