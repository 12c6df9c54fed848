"""Hierarchical clustering: start from single rows, and keep merging the two closest clusters."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import check_array

from hornbook._estimator.base import Estimator, fitted, fitting
from hornbook._estimator.inputs import check_features
from hornbook._estimator.on_dask import refuse_dask
from hornbook._estimator.parameters import N_JOBS, NONE, Rule, check_value, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Maybe, Numbers, Scalar, require
from hornbook._estimator.stored_rows import Rows, StoredRows, own_copy
from hornbook._numerics.search.metrics import METRICS
from hornbook._runtime.arrays import Array, Indices, Matrix
from hornbook._runtime.threads import blocks, using_threads
from hornbook.cluster._linkage.chain import RULES
from hornbook.cluster._linkage.dendrogram import (
    clusters_at_largest_jump,
    cut_labels,
    is_dendrogram,
)
from hornbook.cluster._linkage.solve import link_distances, link_points

_METHOD = one_of(*RULES)
_METRIC = one_of(*METRICS, "precomputed")


def linkage(
    X: Any, method: str = "single", metric: str = "euclidean", *, n_jobs: int | None = None
) -> Matrix:
    """Merge the two closest clusters until one is left, and return SciPy's linkage matrix.

    Parameters
    ----------
    X : array-like
        Points, one a row. A vector is read as SciPy's condensed distances.
    method : {"single", "complete", "average", "ward"}, default="single"
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}, default="euclidean"
        With "precomputed", X is a square matrix of distances. Ward's must be Euclidean.
    n_jobs : int, optional
        Threads; all cores by default.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        Row i merges two clusters, at a height, into cluster n + i, of the size given last.

    Examples
    --------
    >>> linkage([[0.0], [1.0], [5.0]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    check_value("method", method, _METHOD)
    check_value("metric", metric, _METRIC)
    check_value("n_jobs", n_jobs, N_JOBS)
    refuse_dask("linkage", X)
    X = check_array(X, dtype=(np.float64, np.float32), ensure_2d=False, input_name="X")
    with using_threads(n_jobs):
        return _link(X, method, metric)


def _link(X: Array, method: str, metric: str) -> Matrix:
    if X.ndim == 1 or metric == "precomputed":
        return link_distances(X, _check_distances(X), method)
    if method == "ward" and METRICS[metric] != "euclidean":
        raise ValueError(f"Ward's linkage needs Euclidean distances, not metric={metric!r}.")
    return link_points(X, method, metric)


def _check_distances(distances: Array) -> int:
    """Return the number of rows that a square or condensed matrix describes."""
    if distances.min() < 0:
        raise ValueError("Negative values in data: distances cannot be negative.")
    if distances.ndim == 1:
        n_rows = math.isqrt(2 * len(distances)) + 1
        if len(distances) != math.comb(n_rows, 2):
            raise ValueError(
                f"A vector is read as condensed distances, but {len(distances)} is not the number "
                "of pairs of any set of rows. For points of one column, pass X.reshape(-1, 1)."
            )
        return n_rows
    if distances.shape[0] != distances.shape[1]:
        raise ValueError(f"Precomputed distances must be square, not of shape {distances.shape}.")
    rounding = 1e-5 * distances.max()
    for rows in blocks(len(distances), len(distances), multiple=64):
        upper, lower = distances[rows, rows.start :], distances[rows.start :, rows]
        if np.abs(upper - lower.T).max() > rounding:
            raise ValueError("Precomputed distances must be symmetric.")
    return len(distances)


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Flat clusters, cut from the tree of merges that `linkage` builds.

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=2
        "auto" cuts at the largest relative jump among the last √n merging costs.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}, default="euclidean"
    linkage : {"ward", "complete", "average", "single"}, default="ward"
    distance_threshold : float, optional
        With ``n_clusters=None``, make only the merges that are lower than this.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    labels_ : ndarray
        Clusters are numbered in the order of their first rows.
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        In SciPy's form. `children_` and `distances_` are its pairs and its heights.
    merge_costs_ : ndarray of shape (n - 1,)
        For Ward's linkage the rise in the sum of squares, height² / 2; otherwise the height.
    rows_ : ndarray or None
        A copy of the training rows, for `predict`.

    Examples
    --------
    >>> model = AgglomerativeClustering(2).fit([[0.0], [1.0], [5.0], [7.0]])
    >>> model.labels_, model.cut(3), model.predict([[4.0]])
    (array([0, 0, 1, 1]), array([0, 0, 1, 2]), array([1]))
    >>> model.merge_costs_.round(2)
    array([ 0.5 ,  2.  , 30.25])
    """

    profile = Profile(
        kind="clustering",
        loss="the linkage's merging cost",
        shape="nested clusters",
        fitting="greedy merges",
        prediction="cluster of the nearest row",
        complexity="number of clusters",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_clusters": whole(1) | one_of("auto") | NONE,
        "metric": _METRIC,
        "linkage": _METHOD,
        "distance_threshold": real(0, np.inf, "[]") | NONE,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "rows_": Maybe(Rows()),
        "linkage_matrix_": Numbers("merges", 4),
        "n_clusters_": Scalar(int),
    }

    def __init__(
        self,
        n_clusters: int | str | None = 2,
        *,
        metric: str = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the whole tree of merges, and cut it. `y` is ignored."""
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        X = check_features(self, X, reset=True)
        if not isinstance(self.n_clusters, str | None):
            _check_count(self.n_clusters, len(X))
        self.linkage_matrix_ = _link(X, self.linkage, self.metric)
        self.rows_ = None if self.metric == "precomputed" else own_copy(X)
        self.n_clusters_ = self._count_clusters(self.linkage_matrix_[:, 2])
        self._derive()
        return self

    @fitted
    def cut(self, n_clusters: int) -> Indices:
        """Return the training rows' labels for another number of clusters, without refitting."""
        _check_count(n_clusters, self.n_leaves_)
        return cut_labels(self.linkage_matrix_, int(n_clusters))

    @fitted
    def predict(self, X: Any) -> Indices:
        """Return the cluster of each row's nearest training row.

        With precomputed distances, X holds the distances to the training rows.
        """
        X = check_features(self, X, reset=False)
        nearest = X.argmin(axis=1) if self._stored is None else self._stored.nearest(X, 1).rows
        return self.labels_[nearest.ravel()]

    def _count_clusters(self, heights: Array) -> int:
        if self.n_clusters is None:
            return 1 + int(np.count_nonzero(heights >= self.distance_threshold))
        if isinstance(self.n_clusters, str):
            return clusters_at_largest_jump(heights)
        return int(self.n_clusters)

    def _restore(self) -> None:
        self.rows_ = getattr(self, "rows_", None)
        require((self.rows_ is None) == (self.metric == "precomputed"), "rows_ belies the metric")
        n_rows = self.n_features_in_ if self.rows_ is None else len(self.rows_)
        is_whole = len(self.linkage_matrix_) == n_rows - 1 and is_dendrogram(self.linkage_matrix_)
        require(is_whole, "linkage_matrix_ is not a tree of the rows")
        require(1 <= self.n_clusters_ <= n_rows, "n_clusters_ is out of range")
        self._derive()

    def _derive(self) -> None:
        matrix = self.linkage_matrix_
        self.n_leaves_, self.n_connected_components_ = len(matrix) + 1, 1
        self.children_, self.distances_ = matrix[:, :2].astype(np.intp), matrix[:, 2].copy()
        with np.errstate(over="ignore"):
            is_ward = self.linkage == "ward"
            self.merge_costs_ = self.distances_**2 / 2 if is_ward else self.distances_
        self.labels_ = cut_labels(matrix, self.n_clusters_)
        self._stored = None if self.rows_ is None else StoredRows(self.rows_, self.metric, None)

    @property
    def _holds_training_rows(self) -> bool:  # type: ignore[override]
        return self.metric != "precomputed"


def _check_count(n_clusters: int, n_rows: int) -> None:
    check_value("n_clusters", n_clusters, whole(1))
    if n_clusters > n_rows:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
