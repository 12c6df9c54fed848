"""The classifier and the regressor that consult a query's nearest rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from hornbook._estimator.base import Classifier, Regressor, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, check_targets, check_weights
from hornbook._estimator.labels import check_labels
from hornbook._estimator.parameters import (
    CLASS_WEIGHT,
    NONE,
    Rule,
    check_value,
    one_of,
    whole,
)
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Numbers
from hornbook._estimator.stored_rows import Targets
from hornbook._numerics.search.shortlist import Neighbours
from hornbook._runtime.arrays import Array, Indices, Matrix
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.neighbors._votes import class_shares, neighbour_weights, weighted_means
from hornbook.neighbors.nearest import NeighbourModel

_VOTE_WEIGHTS = one_of("uniform", "distance") | Rule(callable, "a function") | NONE


class _NeighbourPredictor(NeighbourModel):
    """Predicts from the targets of the nearest rows."""

    _rules: ClassVar[Mapping[str, Rule]] = {**NeighbourModel._rules, "weights": _VOTE_WEIGHTS}

    weights: str | Callable[[Matrix], Array] | None

    def _combine(self, rows: Indices, weights: Matrix) -> Array:
        raise NotImplementedError

    def _consult(self, found: Neighbours, weighting: Any) -> Array:
        def consult(part: slice) -> Array:
            weights = neighbour_weights(found.distances[part], weighting)
            if self.row_weights_ is not None:
                weights = weights * self.row_weights_[found.rows[part]]
            return self._combine(found.rows[part], weights)

        if callable(weighting):
            return consult(slice(None))
        n_queries, count = found.rows.shape
        return np.concatenate(parallel_map(consult, blocks(n_queries, 4 * count)))

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Search once, for the largest k: the order is total, so smaller lists are prefixes."""
        if any(setting.keys() - {"n_neighbors", "weights"} for setting in settings):
            yield from super()._tuning_path(X, y, X_test, settings)
            return
        counts = [setting.get("n_neighbors", self.n_neighbors) for setting in settings]
        weightings = [setting.get("weights", self.weights) for setting in settings]
        for count, weighting in zip(counts, weightings, strict=True):
            check_value("n_neighbors", count, whole(1))
            check_value("weights", weighting, _VOTE_WEIGHTS)
        model = clone(self).fit(X, y)
        distances, rows = model._nearest(X_test, max(counts, default=1))
        for count, weighting in zip(counts, weightings, strict=True):
            yield model._consult(Neighbours(distances[:, :count], rows[:, :count]), weighting)


class KNeighborsClassifier(_NeighbourPredictor, Classifier):
    """The class with the most votes among the k nearest rows.

    A tied vote goes to the class of the nearest neighbour among the tied classes.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", a vote is one over the distance; exact matches outvote all others.
    metric : {"minkowski", "euclidean", "manhattan", "chebyshev", "cosine"}, default="minkowski"
    p : {1, 2, inf}, default=2
        The power of the Minkowski metric.
    class_weight : dict or "balanced", optional
        Multiplies each class's votes.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    classes_ : ndarray
    rows_, codes_ : ndarray
        A copy of the training rows, and each one's position in `classes_`.
    n_samples_fit_ : int
    effective_metric_ : str

    Examples
    --------
    >>> model = KNeighborsClassifier(2).fit([[0.0], [10.0]], ["near", "far"])
    >>> model.predict([[0.1]])
    array(['near'], dtype='<U4')
    """

    profile = Profile(
        kind="discriminative",
        loss="0-1 loss, locally",
        shape="piecewise linear, any shape",
        fitting="stores the rows",
        prediction="vote of the k nearest rows",
        complexity="k",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        **_NeighbourPredictor._rules,
        "class_weight": CLASS_WEIGHT,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        **_NeighbourPredictor._state,
        "codes_": Numbers("rows", dtype=np.int32, below="classes"),
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Matrix], Array] | None = "uniform",
        metric: str = "minkowski",
        p: float | None = 2,
        class_weight: str | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.p = p
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows. A weight multiplies a row's vote, and 0 leaves the row out."""
        X = check_features(self, X, reset=True, scan=False)
        self.classes_, self.codes_, row_weights = check_labels(self, y, sample_weight, len(X))
        self._store(X, row_weights)
        return self

    @fitted
    def predict_proba(self, X: Any) -> Matrix:
        """Return each class's share of the vote. With None, leave each training row out in turn."""
        return self._consult(self._nearest(X), self.weights)

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the class with the largest share of the vote."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _combine(self, rows: Indices, weights: Matrix) -> Matrix:
        return class_shares(self.codes_[rows], weights, len(self.classes_))


class KNeighborsRegressor(_NeighbourPredictor, Regressor):
    """The mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", a weight is one over the distance; exact matches take all the weight.
    metric : {"minkowski", "euclidean", "manhattan", "chebyshev", "cosine"}, default="minkowski"
    p : {1, 2, inf}, default=2
        The power of the Minkowski metric.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    rows_, targets_ : ndarray
        Copies of the training rows and their targets.
    n_samples_fit_ : int
    effective_metric_ : str

    Examples
    --------
    >>> model = KNeighborsRegressor(2).fit([[0.0], [1.0], [5.0]], [10.0, 20.0, 90.0])
    >>> model.predict([[0.2]])
    array([15.])
    """

    profile = Profile(
        kind="discriminative",
        loss="squared error, locally",
        shape="piecewise constant",
        fitting="stores the rows",
        prediction="mean of the k nearest rows",
        complexity="k",
    )
    _state: ClassVar[Mapping[str, Field]] = {**_NeighbourPredictor._state, "targets_": Targets()}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Matrix], Array] | None = "uniform",
        metric: str = "minkowski",
        p: float | None = 2,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.p = p
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows. A weight multiplies a row's say, and 0 leaves the row out."""
        X = check_features(self, X, reset=True, scan=False)
        self.targets_ = check_targets(self, y, len(X), several=True).copy()
        self._store(X, check_weights(sample_weight, len(X)))
        return self

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the neighbours' mean target. With None, leave each training row out in turn."""
        return self._consult(self._nearest(X), self.weights)

    def _combine(self, rows: Indices, weights: Matrix) -> Array:
        return weighted_means(self.targets_[rows], weights)
