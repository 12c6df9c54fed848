"""Logistic regression, for two classes or several."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbook._estimator.base import Classifier, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, weights_or_ones
from hornbook._estimator.labels import check_labels, codes_among, require_two_classes, weigh_classes
from hornbook._estimator.on_dask import Collection
from hornbook._estimator.parameters import CLASS_WEIGHT, FLAG, Rule, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.settings import varied
from hornbook._estimator.state import Field, Maybe, Numbers, Record, Scalar, require
from hornbook._numerics.posterior import (
    Finish,
    put_log_probabilities,
    put_probabilities,
    put_winners,
)
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Array, Matrix
from hornbook._text import printable
from hornbook.linear._base import LinearModel
from hornbook.linear._log_loss import class_weights, n_scores
from hornbook.linear._logistic_path import Inference, LogisticFit, logistic_path
from hornbook.linear._newton import Limits
from hornbook.linear._penalty import Penalty
from hornbook.linear.summary import PENALISED, TOO_WIDE, Summary, with_intercept

_SEPARATED = (
    "The classes are perfectly separated, in some rows or all, so no optimum exists: the "
    "likelihood rises for ever as coefficients grow. Use a finite C."
)


class LogisticRegression(Classifier, LinearModel):
    """Logistic regression: binary, or multinomial for three classes or more.

    Minimises ``C * Σ log loss + (1 - l1_ratio) / 2 * ‖coef‖² + l1_ratio * ‖coef‖₁``.
    The intercept is not penalised, and the columns need no scaling for the fit to converge.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty; ``inf`` for no penalty.
    l1_ratio : float, default=0.0
        0 for the squared penalty, 1 for the lasso, and between them the elastic net.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    tol : float, default=1e-6
        The fit ends when `newton_decrement_` is below it.
    max_iter : int, default=1000
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray
        The classes whose rows have any weight.
    objective_ : float
        The value minimised; without a penalty, the summed log loss.
    newton_decrement_ : float
        √(gᵀH⁻¹g / objective). The objective lies above its minimum by about the share
        ``newton_decrement_ ** 2 / 2``.
    separated_ : bool
        Whether an unpenalised fit found the classes separated, so that it has no optimum.
    n_iter_ : ndarray of shape (1,)

    Examples
    --------
    >>> from hornbook import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [3]]).round(2)
    array([[0.5 , 0.5 ],
           [0.19, 0.81]])
    """

    profile = Profile(
        kind="discriminative",
        loss="log loss",
        shape="a hyperplane",
        fitting="Newton's method on a convex objective",
        prediction="the class of highest linear score",
        complexity="C, which holds the weights small",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "C": real(0, math.inf, "(]"),
        "l1_ratio": real(0, 1, "[]"),
        "fit_intercept": FLAG,
        "class_weight": CLASS_WEIGHT,
        "tol": real(0, 1),
        "max_iter": whole(1),
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "coef_": Numbers("scores", "features"),
        "intercept_": Numbers("scores"),
        "objective_": Scalar(float),
        "newton_decrement_": Scalar(float),
        "separated_": Scalar(bool),
        "n_iter_": Numbers(1, dtype=np.int64),
        "_inference": Maybe(
            Record(
                Inference,
                {
                    "standard_errors": Numbers("contrasts", "terms"),
                    "weight": Scalar(float),
                    "null_loss": Scalar(float),
                },
            )
        ),
    }

    _inference: Inference | None = None

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X and their labels y."""
        X = check_features(self, X, reset=True, scan=False)
        self.classes_, (fit,) = self._solve(X, y, sample_weight, [self.C])
        return self._adopt(fit)

    def _fit_collection(self, data: Collection) -> Self:
        rows, totals = data.rows, np.ones(len(self.classes_))
        if data.is_weighted or self.class_weight is not None:
            totals = class_weights(rows, len(self.classes_))
        self.classes_, rows = weigh_classes(self, self.classes_, totals, rows)
        if math.inf == self.C:
            self._refuse_vanishing(rows.extremes)
        with self._watching_for_non_finite(rows.extremes):
            (fit,) = self._path(rows, len(self.classes_), [self.C])
        self._warn_if_short(fit, stacklevel=4)
        return self._adopt(fit)

    def _adopt(self, fit: LogisticFit) -> Self:
        self.coef_, self.intercept_ = fit.slopes, fit.intercepts
        self.objective_ = float(fit.objective * (self.C if math.inf > self.C else 1))
        self.newton_decrement_, self.separated_ = fit.decrement, bool(fit.separated)
        self.n_iter_ = np.array([max(1, fit.n_iter)], np.int64)
        self._inference = fit.inference
        return self

    @fitted
    def decision_function(self, X: Any) -> Array:
        """Return each class's linear score or, for two classes, the second's log odds."""
        X = check_features(self, X, reset=False, scan=False)
        scores = self._scores(X, np.asarray(self.coef_), np.asarray(self.intercept_))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @fitted
    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        finish = _put_signs if len(self.classes_) == 2 else put_winners
        return self.classes_.take(self._from_scores(X, finish, (), np.intp))

    @fitted
    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each of `classes_`."""
        return self._from_scores(X, put_probabilities, self.classes_.shape)

    @fitted
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the probabilities, which stay finite where those reach 0."""
        return self._from_scores(X, put_log_probabilities, self.classes_.shape)

    @fitted
    def summary(self, level: float = 0.95) -> Summary:
        """Return the coefficients with, if ``C=inf``, standard errors, z, p and intervals.

        Each class is set against the first. A row's weight counts as that many rows.
        """
        values = np.column_stack([self.coef_, self.intercept_])
        values = values if len(values) == 1 else values[1:] - values[0]
        first, *others = (printable(str(label)) for label in self.classes_)
        terms = with_intercept(self.fit_intercept, "intercept", self._feature_names())
        if len(others) > 1:
            terms = [f"{label}: {term}" for label in others for term in terms]
        title = f"LogisticRegression: log odds of {others[0] if len(others) == 1 else 'each class'}"
        title += f" against {first}"

        def column(table: Matrix) -> Array:
            return np.ravel(
                [with_intercept(self.fit_intercept, row[-1], row[:-1]) for row in table]
            )

        if self._inference is None:
            reason = _SEPARATED if self.separated_ else TOO_WIDE
            if math.inf > self.C:
                reason = f"{PENALISED} Fit with C=inf to get them."
            return Summary(title, terms, column(values), column(values * np.nan), level, {}, reason)
        errors, weight, null_loss = self._inference
        facts = {
            "rows": weight,
            "log_likelihood": -self.objective_,
            "pseudo_r_squared": 1 - self.objective_ / null_loss,
        }
        return Summary(title, terms, column(values), column(errors), level, facts)

    def _from_scores(
        self, X: Any, finish: Finish, row_shape: tuple[int, ...], dtype: type = np.float64
    ) -> Array:
        X = check_features(self, X, reset=False, scan=False)
        slopes, intercepts = np.asarray(self.coef_), np.asarray(self.intercept_)
        if len(slopes) != n_scores(len(self.classes_)):
            raise ValueError("The rows of coef_ do not fit classes_.")
        outputs = np.empty((X.shape[0], *row_shape), dtype)
        return self._map_scores(X, slopes, intercepts, finish, outputs)

    def _solve(
        self, X: Any, y: Any, sample_weight: Any, strengths: Sequence[float]
    ) -> tuple[Array, list[LogisticFit]]:
        """Return the classes, and a fit for each value of C."""
        n_rows = X.shape[0]
        classes, codes, weights = labelled = check_labels(self, y, sample_weight, n_rows)
        require_two_classes(self, labelled)
        if weights is not None and not (present := np.bincount(codes, weights) > 0).all():
            classes, codes = classes[present], codes_among(present)[codes]
        weights = weights_or_ones(weights, n_rows)
        if math.inf in strengths:
            self._refuse_vanishing(X)

        with self._watching_for_non_finite(X):
            rows = LocalRows(X, codes, weights, dtype=X.dtype)
            fits = self._path(rows, len(classes), strengths)
        for fit in fits:
            self._warn_if_short(fit, stacklevel=5)
        return classes, fits

    def _path(
        self, rows: RowSource, n_classes: int, strengths: Sequence[float]
    ) -> list[LogisticFit]:
        penalties = [Penalty((1 - self.l1_ratio) / C, self.l1_ratio / C) for C in strengths]
        limits = Limits(self.tol, self.max_iter)
        return logistic_path(rows, n_classes, self.fit_intercept, penalties, limits)

    def _warn_if_short(self, fit: LogisticFit, stacklevel: int) -> None:
        if fit.separated:
            warnings.warn(_SEPARATED, ConvergenceWarning, stacklevel=stacklevel)
        elif not fit.converged:
            cure = "Raise max_iter." if fit.n_iter >= self.max_iter else "Rounding allows no more."
            warnings.warn(
                f"LogisticRegression stopped short after {fit.n_iter} steps, with a Newton "
                f"decrement of {fit.decrement:.1e} (tol={self.tol:g}). {cure}",
                ConvergenceWarning,
                stacklevel=stacklevel,
            )

    def _restore(self) -> None:
        n_classes = len(self.classes_)
        require(n_classes >= 2, "there are fewer than two classes")
        require(len(self.coef_) == n_scores(n_classes), "coef_ misfits classes_")
        if self._inference is not None:
            errors, _, null_loss = self._inference
            fits = errors.shape == (n_classes - 1, self.n_features_in_ + 1) and null_loss > 0
            require(fits, "the standard errors do not fit coef_")

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Go from the strongest penalty to the weakest, starting each fit from the last."""
        if any(setting.keys() - {"C"} for setting in settings):
            yield from super()._tuning_path(X, y, X_test, settings)
            return
        strengths = [varied(self, **setting).C for setting in settings]
        rising = sorted(set(strengths))
        classes, path = self._solve(X, y, None, rising)
        for C in strengths:
            slopes, intercepts, *_ = path[rising.index(C)]
            outputs = np.empty((X_test.shape[0], len(classes)))
            yield self._map_scores(X_test, slopes, intercepts, put_probabilities, outputs)


def _put_signs(scores: Matrix, winners: Array) -> None:
    np.greater(scores[0], 0.0, out=winners)
