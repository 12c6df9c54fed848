"""Nearest neighbours, and the classifier and regressor that consult them.

Neighbours are exact, and ordered by (distance, row number). Fitting copies the rows; the
search builds a kd-tree or packs them for a scan when the queries come.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from hornbook._estimator.base import Classifier, Estimator, Regressor, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, check_targets, check_weights
from hornbook._estimator.labels import check_labels
from hornbook._estimator.parameters import (
    CLASS_WEIGHT,
    NONE,
    Rule,
    check_value,
    one_of,
    real,
    whole,
)
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Maybe, Numbers, Scalar, require
from hornbook._estimator.stored_rows import Rows, StoredRows, Targets, own_copy
from hornbook._numerics.search.metrics import METRICS
from hornbook._numerics.search.shortlist import Neighbours
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.neighbors._votes import class_shares, neighbour_weights, weighted_means

_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_RADIUS = real(0, np.inf, "[]")
_VOTE_WEIGHTS = one_of("uniform", "distance") | Rule(callable, "a function") | NONE


class _NeighbourModel(Estimator):
    """Stores rows and finds the nearest of them."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_neighbors": whole(1),
        "metric": one_of("minkowski", *METRICS),
        "p": Rule(lambda p: np.isscalar(p) and p in _MINKOWSKI, "1, 2 or inf") | NONE,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "rows_": Rows(),
        "row_weights_": Maybe(Numbers("rows")),
        "effective_metric_": Scalar(str),
    }
    _holds_training_rows = True

    n_neighbors: int
    metric: str
    p: float | None

    def _store(self, X: Array, row_weights: Vector | None) -> None:
        is_minkowski = self.metric == "minkowski"
        self.effective_metric_ = _MINKOWSKI[self.p or 2] if is_minkowski else METRICS[self.metric]
        self.rows_ = own_copy(X)
        self.row_weights_ = None if row_weights is None else row_weights.copy()
        self._index_rows()

    def _restore(self) -> None:
        require(self.effective_metric_ in METRICS, "effective_metric_ is not a metric")
        self.row_weights_ = check_weights(getattr(self, "row_weights_", None), len(self.rows_))
        self._index_rows()

    def _index_rows(self) -> None:
        self.n_samples_fit_ = len(self.rows_)
        self._stored = StoredRows(self.rows_, self.effective_metric_, self.row_weights_)

    def _queries(self, X: Any) -> Array | None:
        return None if X is None else check_features(self, X, reset=False)

    def _nearest(self, X: Any, n_neighbors: int | None = None) -> Neighbours:
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        check_value("n_neighbors", count, whole(1))
        return self._stored.nearest(self._queries(X), int(count))

    @fitted
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Matrix, Indices] | Indices:
        """Return the distances and the numbers of the nearest training rows, nearest first.

        Without X, each training row is a query and is not its own neighbour.
        """
        distances, rows = self._nearest(X, n_neighbors)
        return (distances, rows) if return_distance else rows

    @fitted
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a sparse matrix of ones or, by `mode`, of distances."""
        distances, rows = self._nearest(X, n_neighbors)
        return self._graph(distances, rows, np.arange(0, rows.size + 1, rows.shape[1]), mode)

    def _graph(self, distances: Array, rows: Indices, starts: Indices, mode: str) -> Any:
        from scipy.sparse import csr_matrix

        check_value("mode", mode, one_of("connectivity", "distance"))
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        return csr_matrix((values, rows.ravel(), starts), (len(starts) - 1, self.n_samples_fit_))


class NearestNeighbors(_NeighbourModel):
    """Exact nearest neighbours, ordered by distance and then by row number.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
        The default of `radius_neighbors`.
    metric : {"minkowski", "euclidean", "manhattan", "chebyshev", "cosine"}, default="minkowski"
    p : {1, 2, inf}, default=2
        The power of the Minkowski metric.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    rows_ : ndarray
        A copy of the training rows.
    n_samples_fit_ : int
    effective_metric_ : str

    Examples
    --------
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0.0], [1.0], [3.0]])
    >>> model.kneighbors([[2.0]])
    (array([[1., 1.]]), array([[1, 2]]))
    """

    profile = Profile(
        kind="unsupervised",
        loss="none",
        shape="Voronoi cells",
        fitting="stores the rows",
        prediction="the k nearest rows",
        complexity="k",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {**_NeighbourModel._rules, "radius": _RADIUS}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        metric: str = "minkowski",
        p: float | None = 2,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.metric = metric
        self.p = p
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows of X."""
        self._store(check_features(self, X, reset=True), None)
        return self

    @fitted
    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> tuple[Array, Array] | Array:
        """Return, for each query, the distances and numbers of the rows within `radius`.

        They come nearest first, whatever `sort_results` says.
        """
        distances, rows, starts = self._within(X, radius)

        def by_query(values: Array) -> Array:
            return np.fromiter(np.split(values, starts[1:-1]), object, len(starts) - 1)

        return (by_query(distances), by_query(rows)) if return_distance else by_query(rows)

    @fitted
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = True,
    ) -> Any:
        """Return `radius_neighbors` as a sparse matrix of ones or, by `mode`, of distances."""
        return self._graph(*self._within(X, radius), mode)

    def _within(self, X: Any, radius: float | None) -> tuple[Vector, Indices, Indices]:
        radius = self.radius if radius is None else radius
        check_value("radius", radius, _RADIUS)
        return self._stored.within(self._queries(X), float(radius))


class _NeighbourPredictor(_NeighbourModel):
    """Predicts from the targets of the nearest rows."""

    _rules: ClassVar[Mapping[str, Rule]] = {**_NeighbourModel._rules, "weights": _VOTE_WEIGHTS}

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
        X = check_features(self, X, reset=True)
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
        X = check_features(self, X, reset=True)
        self.targets_ = check_targets(self, y, len(X), several=True).copy()
        self._store(X, check_weights(sample_weight, len(X)))
        return self

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the neighbours' mean target. With None, leave each training row out in turn."""
        return self._consult(self._nearest(X), self.weights)

    def _combine(self, rows: Indices, weights: Matrix) -> Array:
        return weighted_means(self.targets_[rows], weights)
