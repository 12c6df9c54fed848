"""Kernel regression: the prediction is a mean of the targets, weighted by nearness.

Fitting keeps the rows and, unless it is given, chooses the bandwidth. The work is in
predicting, at O(rows x columns) a query or less.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hornbook._estimator.base import Regressor, Setting, fitted, fitting
from hornbook._estimator.inputs import (
    check_features,
    check_targets,
    check_weights,
    refuse_non_finite,
)
from hornbook._estimator.parameters import ARRAY, Rule, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Numbers, require
from hornbook._runtime.arrays import Array, Vector
from hornbook.neighbors._bandwidth import choose_bandwidth
from hornbook.neighbors._coordinates import Training
from hornbook.neighbors._smoother import Method, Smoother
from hornbook.neighbors._smoothing_sums import KERNELS

_NUMBER = real(ends="()")


class NadarayaWatson(Regressor):
    """Kernel regression: ŷ(x) = Σ K(uᵢ) yᵢ / Σ K(uᵢ), where uᵢ = ‖(x − xᵢ) / bandwidth‖.

    Where no row has any weight, the prediction is the mean of the nearest rows.

    Parameters
    ----------
    kernel : {"gaussian", "epanechnikov", "tricube", "box"}, default="gaussian"
        K(u) is exp(−u²/2), or for u ≤ 1 one of 1 − u², (1 − u³)³ and 1.
    bandwidth : "loo", float or array of shape (n_features,), default="loo"
        In the columns' units; a column whose bandwidth is infinite is ignored. "loo" is the
        multiple of each column's standard deviation with the least leave-one-out error,
        rows that agree in X and y being left out together.
    degree : {0, 1}, default=0
        0 fits a constant around each query, and 1 a plane, which is less biased at the edges.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,)
        The bandwidth of each column.
    rows_, targets_, weights_ : ndarray
        A copy of the training rows of non-zero weight.

    Examples
    --------
    >>> from hornbook import NadarayaWatson
    >>> model = NadarayaWatson(bandwidth=0.1).fit([[0], [1], [2], [3]], [10, 20, 30, 40])
    >>> model.predict([[0.5], [8]])
    array([15., 40.])
    """

    profile = Profile(
        kind="discriminative",
        loss="squared error, weighted by nearness",
        shape="any smooth curve",
        fitting="keep the rows; bandwidth by leave-one-out",
        prediction="kernel-weighted mean of the targets",
        complexity="bandwidth",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "kernel": one_of(*KERNELS),
        "bandwidth": one_of("loo") | _NUMBER | ARRAY,
        "degree": Rule(lambda value: whole(0).allows(value) and value <= 1, "0 or 1"),
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "bandwidth_": Numbers("features"),
        "rows_": Numbers("rows", "features"),
        "targets_": Numbers("rows"),
        "weights_": Numbers("rows"),
    }
    _holds_training_rows = True

    def __init__(
        self,
        *,
        kernel: str = "gaussian",
        bandwidth: str | float | ArrayLike = "loo",
        degree: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.degree = degree
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows of X, their targets y and their weights, and settle the bandwidth."""
        X = check_features(self, X, reset=True)
        y = check_targets(self, y, len(X))
        weights = check_weights(sample_weight, len(X))
        weights = np.ones(len(X)) if weights is None else weights
        kept = np.flatnonzero(weights)
        self.rows_ = X.take(kept, axis=0).astype(np.float64, copy=False)
        self.targets_, self.weights_ = y[kept], weights[kept]
        training = self._training()
        if isinstance(self.bandwidth, str):
            self.bandwidth_ = choose_bandwidth(training, self._method())
        else:
            self.bandwidth_ = self._given_bandwidth()
        self._prepare(training)
        return self

    @fitted
    def predict(self, X: Any) -> Vector:
        """Return the local fit at each row of X."""
        # The smoother meets a NaN or an infinity as it places the rows.
        X = check_features(self, X, reset=False, scan=False)
        try:
            return self._smoother.predict(X, self._multiple, self._method())[:, 0]
        except ValueError:
            refuse_non_finite(self, X)
            raise

    def _method(self) -> Method:
        return Method(self.kernel, self.degree)

    def _given_bandwidth(self) -> Vector:
        given = np.asarray(self.bandwidth, dtype=np.float64)
        if given.shape not in {(), (self.n_features_in_,)} or not (given > 0).all():
            raise ValueError(
                f"bandwidth must be one positive number, or one for each of the "
                f"{self.n_features_in_} columns, not {self.bandwidth!r}."
            )
        return np.full(self.n_features_in_, given)

    def _training(self) -> Training:
        return Training.of(self.rows_, self.targets_, self.weights_)

    def _prepare(self, training: Training) -> None:
        widths, self._multiple = self.bandwidth_, np.ones(1)
        if widths.min() == widths.max() < np.inf:
            widths, self._multiple = np.ones_like(widths), widths[:1]
        self._smoother = Smoother(training, widths)

    def _restore(self) -> None:
        require(len(self.rows_) > 0, "rows_ is empty")
        for values in (self.rows_, self.targets_, self.weights_):
            require(np.isfinite(values).all(), "a training row is not finite")
        require((self.weights_ > 0).all(), "weights_ is not positive")
        require((self.bandwidth_ > 0).all(), "bandwidth_ is not positive")
        self._prepare(self._training())

    def __getstate__(self) -> dict[str, Any]:
        # The panels are as wide as this CPU's registers, so they must not travel to another.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_smoother"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._prepare(self._training())

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        unfitted = clone(self)
        models = [copy(unfitted).set_params(**setting) for setting in settings]
        sharing: dict[Method, list[int]] = defaultdict(list)
        for index, model in enumerate(models):
            model._check_parameters()
            if _NUMBER.allows(model.bandwidth):
                sharing[model._method()].append(index)
        outputs: dict[int, Array] = {}
        if sharing:
            smoother = unfitted.set_params(bandwidth=1.0).fit(X, y)._smoother
            X_test = check_features(unfitted, X_test, reset=False)
        for method, indices in sharing.items():
            bandwidths = np.array([models[index].bandwidth for index in indices], np.float64)
            fits = smoother.predict(X_test, bandwidths, method)
            outputs.update(zip(indices, fits.T, strict=True))
        for index, model in enumerate(models):
            yield outputs[index] if index in outputs else model.fit(X, y).predict(X_test)
