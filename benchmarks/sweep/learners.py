"""The sweep's learners: each one's peer, how much data that can bear, and how to judge it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.case import OURS, named

N_CLUSTERS, N_MEDIAN_STEPS, N_EDGES = 8, 10, 40


# A loss takes the model, the training and test rows, and the predictions for the latter. It
# gives an objective, or one value for each test row.
def errors(model, train, test, predictions):
    return predictions != test.labels


def squared_errors(model, train, test, predictions):
    return (predictions - test.target) ** 2


def _total(values, train):
    return values.sum() if train.weights is None else values @ train.weights


def least_squares(model, train, test, predictions):
    residuals = train.X @ model.coef_ + model.intercept_ - train.target
    penalty = getattr(model, "alpha", 0) * model.coef_ @ model.coef_
    # An exact fit leaves only rounding, which is not worth comparing.
    return max(_total(residuals**2, train) + penalty, 1e-12 * train.target.var())


def log_loss(model, train, test, predictions):
    scores = train.X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    own = scores[np.arange(len(scores)), model.classes_.searchsorted(train.labels)]
    return _total(np.logaddexp.reduce(scores, axis=1) - own, train) + (model.coef_**2).sum() / 2


def hinge_loss(model, train, test, predictions):
    if len(model.classes_) > 2:
        return errors(model, train, test, predictions)
    slopes = model.coef_[0]
    margins = (2 * train.labels - 1) * (train.X @ slopes + model.intercept_[0])
    return _total(np.maximum(0, 1 - margins), train) + slopes @ slopes / 2


def training_error(model, train, test, predictions):
    return _total(model.predict(train.X) != train.labels, train)


def excess_over_guessing(model, train, test, predictions):
    guessing = _total(train.labels != np.bincount(train.labels, train.weights).argmax(), train)
    return max(training_error(model, train, test, predictions) / guessing, 1)


def distances(model, train, test, predictions):
    return np.linalg.norm(train.X[predictions[1]] - test.X[:, None], axis=2).sum()


def scatter(metric):
    def loss(model, train, test, predictions):
        return _total(cdist(train.X, model.cluster_centers_, metric).min(axis=1), train)

    return loss


def heights(model, train, test, predictions):
    return model.distances_.sum()


class ScipyMedians:
    def __init__(self, n_clusters, init, max_iter):
        self.init, self.max_iter = init, max_iter

    def fit(self, X, y):
        X, self.cluster_centers_ = np.asarray(X), self.init.copy()
        for _ in range(self.max_iter):
            labels, before = self.predict(X), self.cluster_centers_.copy()
            for cluster in np.unique(labels):
                self.cluster_centers_[cluster] = np.median(X[labels == cluster], axis=0)
            if np.array_equal(before, self.cluster_centers_):
                break
        return self

    def predict(self, X):
        return cdist(
            named("sklearn.utils.check_array")(X), self.cluster_centers_, "cityblock"
        ).argmin(axis=1)


class KernelAverage:
    """Gaussian weights, with the best of five bandwidths by leave-one-out error."""

    def fit(self, X, y):
        self.X, self.y = named("sklearn.utils.check_X_y")(X, y)
        squares = self._squares(self.X)
        np.fill_diagonal(squares, np.inf)
        self.bandwidth = min(
            np.geomspace(0.1, 4, 5),
            key=lambda width: np.mean((self._means(squares, width) - y) ** 2),
        )
        return self

    def predict(self, X):
        return self._means(self._squares(X), self.bandwidth)

    def _squares(self, X):
        return named("sklearn.metrics.euclidean_distances")(X, self.X, squared=True)

    def _means(self, squares, width):
        return (
            named("sklearn.utils.extmath.softmax")(-0.5 / width**2 * squares, copy=False) @ self.y
        )


def standardised(X, sample):
    spread = sample.std(axis=0)
    return (X - sample.mean(axis=0)) / np.where(spread > 0, spread, 1)


def as_symbols(X, sample):
    return np.digitize(standardised(X[:, :6], sample[:, :6]), [-0.7, 0, 0.7])


def first_centres(X):
    return {"init": np.unique(X[:200], axis=0)[::2][:N_CLUSTERS].astype(float)}


@dataclass(frozen=True)
class Learner:
    ours: str
    peer: str
    y: str | None
    """The field of `Rows` that it learns."""
    loss: Callable[..., Any]
    cells: int
    """It gets as many rows as hold this many cells, but at least 200."""
    rows: int = 2_000_000
    queries: int = 100_000
    tolerance: float = 1e-6
    shared: dict[str, Any] = field(default_factory=dict)
    our_own: dict[str, Any] = field(default_factory=dict)
    peers_own: dict[str, Any] = field(default_factory=dict)
    start: Callable[[Any], dict[str, Any]] = lambda X: {}
    """Parameters that depend on the training rows."""
    prepare: Callable[[Any, Any], Any] = lambda X, sample: X
    predict: str | None = "predict"
    scores: str | None = None
    takes_weights: bool = True
    most_classes: int = 26
    is_lazy: bool = False
    """Whether its fit is timed with one query."""
    exponent: int = 1
    """The method's time grows as this power of the rows."""

    def build(self, contestant, X):
        if contestant == OURS:
            return named(f"hornbook.{self.ours}")(**self.shared, **self.our_own, **self.start(X))
        path = f"{__name__}.{self.peer}" if "." not in self.peer else f"sklearn.{self.peer}"
        return named(path)(**self.shared, **self.peers_own, **self.start(X))


def namesake(path, *arguments, **keywords):
    return Learner(path.rpartition(".")[2], path, *arguments, **keywords)


PROBABILITIES = {"scores": "predict_proba"}
SEEDED = {"random_state": 0}
TREE = "tree.DecisionTreeClassifier"
NEIGHBOURS = {"cells": 400_000, "queries": 1000, "takes_weights": False, "is_lazy": True}
SVM = {"cells": 300_000, "queries": 500, "prepare": standardised, "scores": "decision_function"}
LINEAR_SVM = {**SVM, "tolerance": 1e-3}

LEARNERS = {
    "GaussianNB": namesake(
        "naive_bayes.GaussianNB", "labels", errors, 4_000_000, prepare=standardised, **PROBABILITIES
    ),
    "LogisticRegression": namesake(
        "linear_model.LogisticRegression", "labels", log_loss, 4_000_000, **PROBABILITIES
    ),
    # By default the peer stops far short of the optimum. Here it goes on about as far as we do.
    "LogisticRegression-converged": namesake(
        "linear_model.LogisticRegression",
        "labels",
        log_loss,
        2_400_000,
        prepare=standardised,
        peers_own={"tol": 1e-8, "max_iter": 10_000},
        predict=None,
    ),
    "LinearRegression": namesake(
        "linear_model.LinearRegression", "target", least_squares, 4_000_000
    ),
    "Ridge": namesake("linear_model.Ridge", "target", least_squares, 4_000_000),
    "DecisionTreeClassifier": namesake(
        TREE, "labels", errors, 150_000, shared=SEEDED, **PROBABILITIES
    ),
    "DecisionTreeRegressor": namesake(
        "tree.DecisionTreeRegressor", "target", squared_errors, 150_000, shared=SEEDED
    ),
    "DecisionStump": Learner(
        "DecisionStump",
        TREE,
        "labels",
        training_error,
        1_000_000,
        peers_own={"max_depth": 1},
        most_classes=2,
    ),
    "AdaBoost": Learner(
        "AdaBoost",
        "ensemble.AdaBoostClassifier",
        "labels",
        errors,
        25_000,
        queries=5000,
        **PROBABILITIES,
    ),
    "KNeighborsClassifier": namesake(
        "neighbors.KNeighborsClassifier", "labels", errors, **NEIGHBOURS, **PROBABILITIES
    ),
    "KNeighborsRegressor": namesake(
        "neighbors.KNeighborsRegressor", "target", squared_errors, **NEIGHBOURS
    ),
    "NearestNeighbors": namesake(
        "neighbors.NearestNeighbors", None, distances, **NEIGHBOURS, predict="kneighbors"
    ),
    "NadarayaWatson": Learner(
        "NadarayaWatson",
        "KernelAverage",
        "target",
        squared_errors,
        400_000,
        rows=2100,
        queries=1000,
        takes_weights=False,
        exponent=2,
        prepare=standardised,
    ),
    "SVC": namesake("svm.SVC", "labels", errors, rows=2500, exponent=2, **SVM),
    "SVC-linear": namesake(
        "svm.SVC", "labels", hinge_loss, rows=1500, shared={"kernel": "linear"}, **LINEAR_SVM
    ),
    "SVC-liblinear": Learner(
        "SVC",
        "svm.LinearSVC",
        "labels",
        hinge_loss,
        rows=20_000,
        most_classes=2,
        **LINEAR_SVM,
        our_own={"kernel": "linear"},
        peers_own={"loss": "hinge", **SEEDED},
    ),
    # Both end in a local optimum, from starts of their own.
    "KMeans": namesake(
        "cluster.KMeans",
        None,
        scatter("sqeuclidean"),
        2_000_000,
        tolerance=0.02,
        shared={"n_clusters": N_CLUSTERS, **SEEDED},
        scores="transform",
    ),
    "KMedians": Learner(
        "KMedians",
        "ScipyMedians",
        None,
        scatter("cityblock"),
        300_000,
        tolerance=0.02,
        shared={"n_clusters": N_CLUSTERS, "max_iter": N_MEDIAN_STEPS},
        start=first_centres,
        takes_weights=False,
    ),
    # Ties may be merged in another order.
    **{
        f"linkage-{method}": namesake(
            "cluster.AgglomerativeClustering",
            None,
            heights,
            300_000,
            rows=2500,
            tolerance=0.02,
            shared={"linkage": method},
            peers_own={"compute_distances": True},
            predict=None,
            takes_weights=False,
            exponent=2,
        )
        for method in ("ward", "single", "average", "complete")
    },
    "PredictionSuffixTree": Learner(
        "PredictionSuffixTree",
        TREE,
        "labels",
        excess_over_guessing,
        1_000_000,
        prepare=as_symbols,
        our_own={"max_edges": N_EDGES},
        peers_own={"max_leaf_nodes": N_EDGES + 1, "criterion": "entropy"},
        **PROBABILITIES,
    ),
}
