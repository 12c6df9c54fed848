"""Rehearsals that compile every kernel ahead of its first real use.

A kernel is compiled for each combination of argument types, and which kernels run depends on
the shape of the data. So each family is put to work on small tables of every shape that
changes its method, in both precisions, and with every option that changes a type.
"""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import hornbook
from hornbook._numerics.search.goals import CheapestMerge, Nearest, NearestOutside
from hornbook._numerics.search.index import NeighbourIndex, Request
from hornbook._numerics.tile import AbsoluteGap, LargestGap, SquaredGap
from hornbook._runtime.arrays import Array
from hornbook.analysis.comparison.learners import LEARNERS, Scales, settings_of

_PRECISIONS = (np.float64, np.float32)
_METRICS = ("euclidean", "manhattan", "chebyshev")
_USES = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")

_SMALL, _NARROW, _TALL, _WIDE = (150, 4), (20_000, 2), (2500, 48), (100, 400)


def _table(shape: tuple[int, int], dtype: type = np.float64) -> Array:
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def _tables(*shapes: tuple[int, int]) -> Iterator[Array]:
    return (_table(shape, dtype) for shape, dtype in product(shapes, _PRECISIONS))


def _sparse_table() -> Any:
    X = _table(_WIDE)
    return sparse.csr_array(np.where(X > 1, X, 0))[:, ::-1]  # Unsorted columns need a check.


def _rehearse(estimator: Any, X: Any) -> Any:
    """Fit to two classes and to three, or to numbers, and apply each model in every way."""
    signal = np.sin(3 * (X @ np.ones(X.shape[1])))
    targets = [signal > 0, np.digitize(signal, [-0.5, 0.5])]
    if not is_classifier(estimator):
        targets = [signal]
    elif not estimator.__sklearn_tags__().classifier_tags.multi_class:
        targets = targets[:1]
    queries = [rows.astype(dtype) for rows in (X[:1], X) for dtype in _PRECISIONS]
    if not sparse.issparse(X):
        queries += [np.asfortranarray(rows) for rows in queries[2:]]
    for y in targets:
        model = clone(estimator).fit(X, y)
        for use, rows in product(_USES, queries):
            if hasattr(model, use):
                getattr(model, use)(rows)
    return model


def _bayes() -> None:
    for X in _tables(_SMALL):
        _rehearse(hornbook.GaussianNB(), X)


def _linear_models() -> None:
    for X in [*_tables(_SMALL, _TALL, _WIDE), _sparse_table()]:
        _rehearse(hornbook.LinearRegression(), X)
        _rehearse(hornbook.Ridge(), X)
        _rehearse(hornbook.LogisticRegression(), X)
    long_indexed = _sparse_table()
    long_indexed.indices, long_indexed.indptr = (
        array.astype(np.int64) for array in (long_indexed.indices, long_indexed.indptr)
    )
    for X in [*_tables(_SMALL), long_indexed]:
        _rehearse(hornbook.LogisticRegression(l1_ratio=0.5), X)
    _rehearse(hornbook.LinearRegression(), _sparse_table().T.tocsr())
    # Columns that are all but dependent call for extended precision.
    _rehearse(hornbook.LinearRegression(), np.vander(np.linspace(1, 2, 50), 9))


def _trees() -> None:
    for X in _tables(_SMALL):
        _rehearse(hornbook.DecisionTreeClassifier(ccp_alpha=0.01), X)
        _rehearse(hornbook.DecisionTreeRegressor(max_leaf_nodes=5), X)
    levels = np.digitize(_table(_WIDE), [-1, 0, 1])
    for tree in (hornbook.DecisionTreeClassifier, hornbook.DecisionTreeRegressor):
        for categories, n_drawn in product((None, [0]), (None, 1)):
            _rehearse(tree(categorical_features=categories, max_features=n_drawn), levels)


def _boosting() -> None:
    for X in _tables(_SMALL):
        _rehearse(hornbook.DecisionStump(), X)
        _rehearse(hornbook.AdaBoost(n_estimators=3), X)
    _rehearse(hornbook.AdaBoost(votes="joint"), _table(_SMALL))
    X = _table((250_000, 40))  # Enough for threads to share a round.
    hornbook.DecisionStump(n_jobs=2).fit(X, X[:, 0] > 0)


def _searches() -> None:
    """Search by each method. The learners would reach some only on rare data."""
    terms = (SquaredGap(), AbsoluteGap(), LargestGap())
    aims = [*product(terms, (Nearest(), NearestOutside())), (SquaredGap(), CheapestMerge())]
    for (term, goal), X in product(aims, _tables(_NARROW, (150, 20))):
        tags = np.arange(1.0, len(X) + 1)
        # Groups far apart defeat the float32 filter.
        for rows in (X, X + (1e6 * (tags[:, None] % 2)).astype(X.dtype)):
            index = NeighbourIndex(rows, term)
            for queries in (index.rows[:1], index.rows[:150]):
                index.search(Request(queries, 5, np.inf, goal, tags, tags[: len(queries)]))


def _neighbours() -> None:
    for X, metric in product(_tables(_SMALL, (150, 20)), _METRICS):
        _rehearse(hornbook.KNeighborsClassifier(metric=metric), X)
        hornbook.NearestNeighbors(metric=metric).fit(X).radius_neighbors(X)
    for X in _tables(_SMALL, _NARROW):
        _rehearse(hornbook.NadarayaWatson(bandwidth=0.1), X)
    _rehearse(hornbook.NadarayaWatson(), _table(_SMALL))


def _svms() -> None:
    for X in [*_tables(_SMALL, _NARROW, _TALL, _WIDE), _sparse_table()]:
        _rehearse(hornbook.SVC(kernel="linear"), X)
    # At an extreme C the solver keeps to float64.
    for kernel, cost in product(("rbf", "poly"), (1.0, 1e-13)):
        for X in _tables(_SMALL, _WIDE, (2500, 4)):
            _rehearse(hornbook.SVC(kernel=kernel, C=cost), X)
    for X in _tables(_SMALL):
        _rehearse(hornbook.SVC(kernel="precomputed"), X @ X.T)


def _centres() -> None:
    for X in _tables(_SMALL, (30_000, 12), (4000, 128)):
        for learner in (hornbook.KMeans, hornbook.KMedians):
            # Whole numbers tie, and ties call for the exact kernels.
            _rehearse(learner(40, max_iter=3, random_state=0), X.round()).score(X)


def _linkages() -> None:
    for metric, method in product(_METRICS, ("ward", "single", "average", "complete")):
        if method != "ward" or metric == "euclidean":
            large = (_NARROW, (2500, 20)) if method in ("ward", "single") else ()
            for X in _tables(_SMALL, _WIDE, *large):
                model = hornbook.AgglomerativeClustering(linkage=method, metric=metric)
                model.fit(X).predict(X[:9])


def _sequences() -> None:
    words = ["hornbook", "primer", "slate"] * 10
    model = hornbook.PredictionSuffixTree().fit(*hornbook.sequence.contexts(words, 3))
    hornbook.sequence.bits_per_symbol(model, words)
    # Symbols far apart are hashed.
    _rehearse(hornbook.PredictionSuffixTree(max_edges=9), _table(_SMALL).round())


REHEARSALS: dict[str, Callable[[], None]] = {
    "naive Bayes": _bayes,
    "linear models": _linear_models,
    "trees": _trees,
    "boosting": _boosting,
    "searches": _searches,
    "neighbours and kernel regression": _neighbours,
    "support vector machines": _svms,
    "k-means and k-medians": _centres,
    "linkages": _linkages,
    "suffix trees": _sequences,
}


def warm_up(progress: Callable[[str], None]) -> None:
    """Compile every kernel, or load it from the cache."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for number, (name, rehearse) in enumerate(REHEARSALS.items(), 1):
            progress(f"Preparing {name} ({number} of {len(REHEARSALS)})")
            rehearse()


def warm_late_learners() -> None:
    """Compile the classifiers that a comparison tunes last, as it uses them on a small table."""
    X = _table(_SMALL)
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    learners = sorted(LEARNERS["classification"], key=lambda learner: learner.cost)
    for learner in learners[len(learners) // 2 :]:
        settings = settings_of(learner.grid(Scales(X.shape[1], 1.0, len(X))), wide=False)
        list(learner.build({})._tuning_path(X, y, X, settings))
