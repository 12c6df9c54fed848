"""How many clusters? The least J never rises with k, so J alone cannot say.

k-means is run for each k, and three measures rank the results: the silhouette, the gap
statistic, and the jump in Ward's merging cost. A k can be chosen only if its clusters are real
in two senses. They must be tighter than those of structureless data, and the rows must thin out
between them: k-means slices one long tail into tight pieces too. If no k passes, the answer is 1.
The work is done on a sample, so its cost does not grow with the rows. In a wide table the centres
are sought along the leading principal axes, near which the best ones lie, and the variation
along the other axes counts in full toward every J.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.utils import check_array

from hornbook._estimator.on_dask import refuse_dask
from hornbook._estimator.parameters import N_JOBS, NONE, check_value, whole
from hornbook._runtime.arrays import Indices, Matrix
from hornbook._runtime.threads import parallel_map, using_threads
from hornbook.cluster.agglomerative import linkage
from hornbook.cluster.kmeans import KMeans

_SILHOUETTE_ROWS = 2000
_WIDENING_LIMITS = (20, 40, 60)
_AXES_FOR_A_CLUSTER = 2
_LEAST_GAP_ERROR = 0.01
_NEGLIGIBLE = 1e-12
"""Costs are floored at this part of the total, so that exact copies give finite evidence."""


class Evidence(NamedTuple):
    """What speaks for one number of clusters. Measures that need two are None for k = 1."""

    k: int
    cost: float
    """The least J found with up to k clusters."""
    ward_jump: float | None
    """The cost of Ward's merge down from k clusters, over that of the merge down to k."""
    silhouette: float | None
    """From -1 to 1: how much nearer the rows are to their own cluster than to the next."""
    gap: float
    """The logarithm of J on uniform data of the same covariance, less that of J."""
    gap_error: float
    valley: float | None
    """By how many standard errors the rows thin out between clusters, beyond uniform data's."""

    @property
    def is_clear(self) -> bool:
        """Whether the clusters are marked, tighter than chance, and apart."""
        tightness, valley = self.gap / max(self.gap_error, _LEAST_GAP_ERROR), self.valley or 0
        if (self.silhouette or 0) < 0.25 and (self.ward_jump or 0) < 2:
            return False  # Any real table is lumpier than uniform noise, as its categories are.
        if self.gap > 1:  # A few rows cannot show a deep valley, but this leaves little doubt.
            return tightness > 4 and valley > 1
        # Many k are tried, so two standard errors on each count are not quite enough.
        return min(tightness, valley) > 2 and tightness + valley > 6.5


@dataclass(frozen=True, eq=False)
class Choice:
    """The result of `choose_k`.

    Attributes
    ----------
    k : int
        1 if there are no clear clusters.
    runner_up : int or None
        The best other k above 1, if the data allows one.
    evidence : list of Evidence
        For k = 1, 2, and so on.
    rows : ndarray
        The positions of the rows that were used: all, or a sample.
    linkage_matrix : ndarray
        Ward's tree of those rows.
    """

    k: int
    runner_up: int | None
    evidence: list[Evidence]
    rows: Indices
    linkage_matrix: Matrix

    def __repr__(self) -> str:
        return f"Choice(k={self.k}, runner_up={self.runner_up})"


def choose_k(
    X: Any,
    max_k: int | None = None,
    *,
    max_rows: int = 5000,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Choice:
    """Choose the number of compact clusters in X, and give the evidence.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Distances are Euclidean, so scale columns of unlike units first.
    max_k : int, optional
        The largest k to try. By default 20, and then 40 and 60 while the evidence still rises.
    max_rows : int
        Of more rows than this, a random sample is used.
    random_state : int or None
    n_jobs : int or None

    Returns
    -------
    Choice

    Examples
    --------
    >>> noise = np.random.default_rng(0).uniform(size=(150, 2))
    >>> choose_k(noise).k, choose_k(noise + 3 * np.tile([[0, 0], [1, 0], [0, 1]], (50, 1))).k
    (1, 3)
    """
    check_value("max_k", max_k, whole(1) | NONE)
    check_value("max_rows", max_rows, whole(2))
    check_value("random_state", random_state, whole(0) | NONE)
    check_value("n_jobs", n_jobs, N_JOBS)
    refuse_dask("choose_k", X)
    X = check_array(X, dtype=(np.float64, np.float32), ensure_min_samples=2, input_name="X")
    random = np.random.default_rng(random_state)
    rows = sample_rows(len(X), max_rows, random)
    with using_threads(n_jobs):
        n_axes = _AXES_FOR_A_CLUSTER * max(max_k or 0, _WIDENING_LIMITS[0])
        study = _Study(X[rows].astype(np.float64), n_axes, random)
        evidence = [study.one_cluster()]
        for limit in [max_k] if max_k else _WIDENING_LIMITS:
            # Unless asked, leave a few rows for each cluster.
            last = min(limit, study.most_clusters, limit if max_k else max(2, len(rows) // 3))
            evidence += parallel_map(study.examine, range(len(evidence) + 1, last + 1))
            if not _still_rising(evidence):
                break
    costs = np.minimum.accumulate([entry.cost for entry in evidence]).tolist()
    evidence = [entry._replace(cost=cost) for entry, cost in zip(evidence, costs, strict=True)]
    ranked = _ranked(evidence[1:])
    k = next((entry.k for entry in ranked if entry.is_clear), 1)
    runner_up = next((entry.k for entry in ranked if entry.k != k), None)
    return Choice(k, runner_up, evidence, rows, study.tree)


def sample_rows(n_rows: int, most: int, random: np.random.Generator) -> Indices:
    """Return the positions of all the rows or, if there are more than `most`, of a sample."""
    return (
        np.sort(random.choice(n_rows, most, replace=False)) if n_rows > most else np.arange(n_rows)
    )


def count_distinct(X: Matrix) -> int:
    """Return the number of different rows."""
    return len({row.tobytes() for row in X + 0.0})  # The sum turns -0 into 0.


def leading_axes(centred: Matrix, count: int) -> Matrix:
    """Return the first principal axes as columns, from the smaller of the two Gram matrices."""
    size = min(centred.shape)
    is_tall = size == centred.shape[1]
    gram = centred.T @ centred if is_tall else centred @ centred.T
    vectors: Matrix = eigh(gram, subset_by_index=(size - count, size - 1))[1][:, ::-1]
    return vectors if is_tall else np.linalg.qr(centred.T @ vectors).Q


def _ranked(splits: list[Evidence]) -> list[Evidence]:
    """Sort by the sum of the three measures, each in units of its own range, best first."""
    if not splits:
        return []
    measures = np.array([(e.silhouette, e.gap, math.log(e.ward_jump or 1)) for e in splits])
    spans = np.ptp(measures, axis=0)
    # The gap counts half, as on real tables it goes on rising with k.
    scores = measures / np.where(spans > 0, spans, 1) @ [1, 0.5, 1]
    return [splits[place] for place in np.argsort(-scores, kind="stable")]


def _still_rising(evidence: list[Evidence]) -> bool:
    """Say whether, at the end of the range, the gap still grows and the silhouette holds up."""
    last, earlier = evidence[-1], evidence[: 3 * len(evidence) // 4]
    return (
        last.is_clear
        and last.gap > max(entry.gap for entry in earlier) + 2 * last.gap_error
        and (last.silhouette or 0) > 0.9 * max(entry.silhouette or 0 for entry in earlier)
    )


class _Study:
    """Rows, with all that the values of k share."""

    def __init__(self, X: Matrix, n_axes: int, random: np.random.Generator) -> None:
        X = X - np.median(X, axis=0)
        self._seed = int(random.integers(1 << 31))
        self._total = KMeans(1, random_state=0).fit(X).inertia_
        self.most_clusters = min(count_distinct(X), len(X) - 1)
        self.tree = linkage(X, "ward")
        self._X, self._unrounded, self._unexplained = X, _unrounded(X, random), 0.0
        if min(X.shape) > n_axes + 1:
            centred = X - X.mean(axis=0)
            axes = leading_axes(centred, n_axes)
            self._X, self._unrounded = X @ axes, self._unrounded @ axes
            self._unexplained = float(np.square(centred - centred @ axes @ axes.T).sum())
        self._references = list(_uniform_twins(self._X, random))
        self._judged = sample_rows(len(X), _SILHOUETTE_ROWS, random)
        self._distances = _distances(X[self._judged])

    def one_cluster(self) -> Evidence:
        """Return the evidence for k = 1, where the references have the same J by design."""
        return Evidence(1, self._total, None, None, 0.0, 0.0, None)

    def examine(self, k: int) -> Evidence:
        """Cluster the rows and the references, and measure the result."""
        model = KMeans(k, tol=1e-4, random_state=self._seed)
        by_chance = np.empty(len(self._references))
        valleys = []  # k-means seeks out the chance gaps in any sample.
        for index, twin in enumerate(self._references):
            by_chance[index] = math.log(model.fit(twin).inertia_ + self._unexplained)
            if index < 4:
                valleys.append(_valley(twin, model))
        cost = model.fit(self._X).inertia_ + self._unexplained
        floor = _NEGLIGIBLE * self._total
        merge_from, merge_to = np.maximum(self.tree[[1 - k, -k], 2] ** 2 / 2, floor)
        return Evidence(
            k,
            cost,
            ward_jump=float(merge_from / merge_to),
            silhouette=_silhouette(self._distances, model.labels_[self._judged]),
            gap=float(by_chance.mean() - math.log(max(cost, floor))),
            gap_error=float(by_chance.std(ddof=1) * math.sqrt(1 + 1 / len(by_chance))),
            valley=_valley(self._unrounded, model) - max(0.0, sum(valleys) / len(valleys)),
        )


def _uniform_twins(X: Matrix, random: np.random.Generator) -> Iterator[Matrix]:
    """Yield uniform boxes with the variances of X along its principal axes.

    Matching variances, not ranges, keeps one wild row from setting the shape of the box.
    """
    lengths = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    for _ in range(int(np.clip(10_000 // len(X), 5, 12))):
        box = random.uniform(size=(len(X), len(lengths)))
        box -= box.mean(axis=0)
        yield box * (lengths / np.linalg.norm(box, axis=0))


def _unrounded(X: Matrix, random: np.random.Generator) -> Matrix:
    """Spread out the values of columns such as ratings and counts, whose steps are no valleys."""
    steps = np.zeros(X.shape[1])
    for index, column in enumerate(X.T):
        gaps = np.diff(np.unique(column))
        if len(gaps) >= 3 and np.median(gaps) < 1.01 * gaps.min():
            steps[index] = gaps.min()
    return X + steps * random.uniform(-0.5, 0.5, X.shape)


def _distances(X: Matrix) -> Matrix:
    """Return the distances between rows about the origin, to eight digits of their spread."""
    squares = X @ X.T
    halves = squares.diagonal() / 2
    squares -= halves
    squares -= halves[:, None]
    squares *= -2
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _silhouette(distances: Matrix, labels: Indices) -> float:
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    is_own = labels[:, None] == np.arange(len(sizes))
    sums = distances @ is_own
    inside = sums[is_own] / np.maximum(sizes[labels] - 1, 1)
    outside = np.where(is_own, np.inf, sums / sizes).min(axis=1)
    counts = (sizes[labels] > 1) & (outside > 0)  # A row on its own scores 0.
    return float(
        ((outside - inside)[counts] / np.maximum(inside, outside)[counts]).sum() / len(labels)
    )


def _valley(X: Matrix, model: KMeans) -> float:
    """Count rows along the line from each centre to the nearest other: at its ends, and midway."""
    labels, centres = model.labels_, model.cluster_centers_
    apart = _distances(centres) + np.diag(np.full(len(centres), np.inf))
    pairs = {tuple(sorted(pair)) for pair in enumerate(apart.argmin(axis=1).tolist())}
    at_ends = midway = 0
    for first, second in pairs:
        line = centres[second] - centres[first]
        along = (X[(labels == first) | (labels == second)] - centres[first]) @ line / (line @ line)
        start, middle, end = (int((np.abs(along - at) < 0.2).sum()) for at in (0, 0.5, 1))
        at_ends += min(start, end)
        midway += middle
    return float((at_ends - midway) / math.sqrt(max(1, at_ends + midway)))
