"""Nearest neighbours, and the base of every model that searches for them.

Neighbours are exact, and ordered by (distance, row number). Fitting copies the rows; the
search builds a kd-tree or packs them for a scan when the queries come.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from hornbook._estimator.base import Estimator, fitted, fitting
from hornbook._estimator.inputs import check_features, check_weights
from hornbook._estimator.parameters import (
    NONE,
    Rule,
    check_value,
    one_of,
    real,
    whole,
)
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Maybe, Numbers, Scalar, require
from hornbook._estimator.stored_rows import Rows, StoredRows, checked_copy
from hornbook._numerics.search.metrics import METRICS
from hornbook._numerics.search.shortlist import Neighbours
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector

_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_RADIUS = real(0, np.inf, "[]")


class NeighbourModel(Estimator):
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
        """Keep a copy of X, whose cells need not have been checked."""
        is_minkowski = self.metric == "minkowski"
        self.effective_metric_ = _MINKOWSKI[self.p or 2] if is_minkowski else METRICS[self.metric]
        self.rows_ = checked_copy(self, X)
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


class NearestNeighbors(NeighbourModel):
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
    _rules: ClassVar[Mapping[str, Rule]] = {**NeighbourModel._rules, "radius": _RADIUS}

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
        self._store(check_features(self, X, reset=True, scan=False), None)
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
