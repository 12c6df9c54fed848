"""k-means and k-medians: k centres, and each row in the cluster of the nearest."""

import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from hornbook._estimator.base import Estimator, fitted, fitting
from hornbook._estimator.inputs import (
    check_features,
    check_weights,
    refuse_non_finite,
    weights_or_ones,
)
from hornbook._estimator.on_dask import Collection, is_dask
from hornbook._estimator.parameters import ARRAY, SEED, Rule, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Numbers, Record, Scalar, require
from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook.cluster._centres.lloyd import Partition, Solution, lloyd
from hornbook.cluster._centres.local_search import local_search
from hornbook.cluster._centres.means import Means, label_and_count, mean_partition, rows_of
from hornbook.cluster._centres.medians import Medians
from hornbook.cluster._centres.nearest import (
    MANHATTAN,
    SQUARED,
    Metric,
    all_distances,
    refuse_overflow,
)
from hornbook.cluster._centres.sampling import sample_size, stand_in
from hornbook.cluster._centres.screening import label_and_measure, label_rows
from hornbook.cluster._centres.seeding import Seeder
from hornbook.cluster._centres.tally import NO_LABELS, count, variation_in
from hornbook.cluster.variation import Variation

_VARIATION: dict[str, Field] = {
    "total": Scalar(float),
    "within": Numbers("clusters"),
    "between": Scalar(float),
    "shares": Numbers("clusters"),
}


class _Centres(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """What k-means and k-medians share: all but the distance and the kind of centre."""

    _metric: ClassVar[Metric]
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_clusters": whole(1),
        "init": one_of("local-search", "k-means++", "random")
        | ARRAY
        | Rule(callable, "a function"),
        "n_init": whole(1) | one_of("auto"),
        "max_iter": whole(1),
        "tol": real(),
        "empty_clusters": one_of("relocate", "drop"),
        "random_state": SEED,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "cluster_centers_": Numbers("clusters", "features"),
        "inertia_history_": Numbers("steps"),
        "variation_": Record(Variation, _VARIATION),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "local-search",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        empty_clusters: str = "relocate",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.empty_clusters = empty_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `y` is ignored."""
        X = check_features(self, X, reset=True, scan=callable(self.init))
        weights = weights_or_ones(check_weights(sample_weight, len(X)), len(X))
        try:
            best, labels = self._best_run(X, self._partition(X, weights))
        except ValueError:  # A search shows up any row that is not finite.
            refuse_non_finite(self, X)
            raise
        self.labels_ = label_rows(self._metric, X, best.centres) if labels is None else labels
        rows = rows_of(X, weights, self.n_clusters)._replace(y=self.labels_)
        self._adopt(best, rows.reduce(_count_labelled, operator.iadd, best.centres))
        return self

    @fitted
    def predict(self, X: Any) -> Indices:
        """Return each row's nearest centre, the first of them on a tie."""
        return self._measured(label_rows, X)

    @fitted
    def transform(self, X: Any) -> Matrix:
        """Return each row's distance from each centre."""
        return self._measured(all_distances, X)

    @fitted
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of X at the centres, so that more is better."""
        rows: RowSource
        if is_dask(X):
            from hornbook._estimator.on_dask.survey import survey

            rows = survey(self, X, None, sample_weight, reset=False).rows
        else:
            X = check_features(self, X, reset=False)
            weights = weights_or_ones(check_weights(sample_weight, len(X)), len(X))
            rows = rows_of(X, weights, self.n_clusters_)
        return -rows.reduce(_block_cost, float.__add__, self._metric, self.cluster_centers_)

    def _measured(self, measure: Callable[[Metric, Array, Matrix], Array], X: Any) -> Array:
        X = check_features(self, X, reset=False, scan=False)
        try:
            return measure(self._metric, X, self.cluster_centers_)
        except ValueError:
            refuse_non_finite(self, X)
            raise

    def _partition(self, X: Array, weights: Vector) -> Partition:
        raise NotImplementedError

    def _best_run(self, X: Any, partition: Partition) -> tuple[Solution, Indices | None]:
        """Return the run of least cost, and its labels if the partition still holds them."""
        if (n_rows := partition.rows.shape[0]) < self.n_clusters:
            raise ValueError(f"n_samples={n_rows} should be >= n_clusters={self.n_clusters}.")
        best, labels = None, None
        with np.errstate(over="ignore", invalid="ignore"):
            for start in self._starts(X, partition):
                found = lloyd(
                    partition, start, self.max_iter, self.tol, self.empty_clusters == "drop"
                )
                _check_range(partition.rows.extremes, found.costs[0])
                labels = None  # Each run overwrites the last one's.
                if best is None or found.costs[-1] < best.costs[-1]:
                    best, labels = found, partition.labels
        assert best is not None
        return best, labels

    def _adopt(self, best: Solution, tally: Matrix) -> None:
        refuse_overflow(np.isfinite(tally).all().item())  # Medians need no squares until now.
        self.cluster_centers_, self.inertia_history_ = best.centres, np.array(best.costs)
        self.variation_ = variation_in(tally, best.centres)
        self._restore()
        self._warn_if_short(best)

    def _starts(self, X: Any, partition: Partition) -> Iterator[Matrix]:
        """Yield the starting centres of each run."""
        k, n_runs = self.n_clusters, self.n_init
        if not (isinstance(self.init, str) or callable(self.init)):
            yield self._checked_start(self.init)
            return
        if isinstance(n_runs, str):
            n_runs = 1 if self.init in ("local-search", "k-means++") else 10
        if callable(self.init):
            state = check_random_state(self.random_state)
            for _ in range(n_runs):
                yield self._checked_start(self.init(X, k, random_state=state))
            return

        random, rows = _generator(self.random_state), partition.rows
        if is_large := rows.shape[0] > 2 * sample_size(rows.shape[1], k):
            X, weights = stand_in(rows, self._metric, k, random)
        else:  # So few rows are their own sample.
            X, _, weights, *_ = rows.thinned(1)
        if is_large or not isinstance(rows, LocalRows):
            partition = self._partition(X, weights)
        seeder = Seeder(self._metric, X, weights, random, partition.panels)
        for _ in range(n_runs):
            if self.init == "random":
                yield seeder.random_rows(k)
            elif self.init == "k-means++":
                yield seeder.plus_plus(k)
            else:
                yield local_search(partition, seeder, k)

    def _checked_start(self, centres: Any) -> Matrix:
        start: Matrix = check_array(
            centres, dtype=np.float64, order="C", copy=True, input_name="init"
        )
        if start.shape != (expected := (self.n_clusters, self.n_features_in_)):
            raise ValueError(
                f"The shape of the initial centers {start.shape} does not match the numbers "
                f"of clusters and features {expected}."
            )
        return start

    def _warn_if_short(self, solution: Solution) -> None:
        if not solution.converged:
            fall = 1 - solution.costs[-1] / (solution.costs[-2] or 1)
            problem = (
                f"{type(self).__name__} stopped after max_iter={self.max_iter} steps, the last of "
                f"which lowered the cost by {fall:.1e} of itself. Raise max_iter or tol."
            )
        elif (n_found := np.count_nonzero(solution.sizes)) < self.n_clusters_:
            problem = (
                f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
                f"({self.n_clusters}): X has too few distinct rows."
            )
        else:
            return
        warnings.warn(problem, ConvergenceWarning, stacklevel=5)

    def _restore(self) -> None:
        centres, history = self.cluster_centers_, self.inertia_history_
        require(
            len(centres) and np.isfinite(centres).all(), "cluster_centers_ is empty or not finite"
        )
        require(len(history), "inertia_history_ is empty")
        self.cluster_centers_ = np.require(centres, requirements=["C", "W"])
        self.n_clusters_ = self._n_features_out = len(centres)
        self.inertia_, self.n_iter_ = float(history[-1]), len(history) - 1


class KMeans(_Centres):
    """Clusters of least J, the sum of squared distances of the rows from their centres.

    Lloyd's iteration gives each row to its nearest centre and moves each centre to the mean
    of its rows, until J stops falling. However it is accelerated, the labels are Lloyd's.

    Parameters
    ----------
    n_clusters : int
    init : {"local-search", "k-means++", "random"}, array or function
        The default draws more centres than are wanted, and merges and regroups them.
        An array holds the starting centres; a function of ``(X, n_clusters, random_state)``
        returns them.
    n_init : int or "auto"
        Runs from different starts, of which the best is kept. "auto" is 1, or 10 for
        "random" and for a function.
    max_iter : int
        The most steps in a run.
    tol : float
        A run ends when a step lowers J by no more than this part of J.
    empty_clusters : {"relocate", "drop"}
        A centre left without rows moves to the row farthest from its centre, or is removed.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads; None is all cores. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    n_clusters_ : int
        Less than `n_clusters` if some were dropped.
    labels_ : ndarray of shape (n_samples,)
        A lazy Dask array if X is a Dask collection.
    inertia_ : float
        J.
    inertia_history_ : ndarray of shape (n_iter_ + 1,)
        J at the start and after each step.
    n_iter_ : int
    variation_ : Variation
        `total`, `within` each cluster and `between`, with the clusters' `shares`.

    Examples
    --------
    >>> model = KMeans(2, init=[[0], [1]]).fit([[0], [1], [10], [13]])
    >>> model.cluster_centers_.tolist(), model.labels_.tolist(), model.inertia_
    ([[0.5], [11.5]], [0, 0, 1, 1], 5.0)
    """

    profile = Profile(
        kind="clustering",
        loss="squared distance from the centre",
        shape="convex cells",
        fitting="Lloyd's iteration with means",
        prediction="the nearest centre",
        complexity="the number of clusters",
    )
    _metric = SQUARED

    def _partition(self, X: Array, weights: Vector) -> Partition:
        return mean_partition(X, weights, self.n_clusters)

    def _fit_collection(self, data: Collection) -> Self:
        best, _ = self._best_run(data.X, Means(data.rows))
        self._adopt(
            best, data.rows.reduce(label_and_count, operator.iadd, best.centres, best.centres)
        )
        self.__dict__.pop("labels_", None)  # An earlier fit's would travel with the model.
        self.labels_ = self.predict(data.X)
        return self


class KMedians(_Centres):
    """Clusters of least J₁, the sum of Manhattan distances of the rows from their centres.

    The loop, the parameters and the attributes are those of `KMeans`. Each centre moves to the
    weighted median of its rows, column by column, so a few wild rows do not drag it away.

    Examples
    --------
    >>> KMedians(1).fit([[1, 5], [2, 90], [3, 7]]).cluster_centers_.tolist()
    [[2.0, 7.0]]
    """

    profile = KMeans.profile._replace(
        loss="Manhattan distance from the centre",
        shape="star-shaped cells",
        fitting="Lloyd's iteration with medians",
    )
    _metric = MANHATTAN

    def _partition(self, X: Array, weights: Vector) -> Partition:
        return Medians(X, weights)


def _generator(seed: int | np.random.RandomState | None) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = check_random_state(seed).randint(1 << 31)
    return np.random.default_rng(seed)


def _check_range(X: Array, cost: float) -> None:
    """Refuse values whose squares float64 cannot hold: all distances would look alike."""
    refuse_overflow(cost < np.inf)
    if cost < 1e-290 and 0 < max(float(X.max()), -float(X.min())) < 1e-140:
        raise ValueError("The distances in X underflow float64. Rescale X first.")


def _count_labelled(block: Block, centres: Matrix) -> Matrix:
    labels = block.y.copy()  # Read-only labels would compile the kernel again.
    return count(block.X, block.weights, NO_LABELS, labels, centres)


def _block_cost(block: Block, metric: Metric, centres: Matrix) -> float:
    return float(block.weights @ label_and_measure(metric, block.X, centres)[1])
