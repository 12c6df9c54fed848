"""The facts of docs/theory.md that no learner's own tests state."""

import re
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

from hornbook import AdaBoost, KMeans, KMedians, linkage
from tests.support import two_blobs

DOCS = Path(__file__).parent.parent / "docs"


def test_the_page_points_to_tests_that_exist():
    pointers = re.findall(r"\[`(test_\w+)`\]\((.+?)\)", (DOCS / "theory.md").read_text("utf-8"))
    assert pointers
    for name, path in pointers:
        assert f"def {name}(" in (DOCS / path).read_text("utf-8"), name


def test_each_vote_minimises_its_normaliser():
    X, y = two_blobs(0, 100, 3, 1)
    model, signs = AdaBoost(n_estimators=8).fit(X, y), 2 * y - 1
    stages = pairwise([np.zeros(len(y)), *model.staged_decision_function(X)])
    for (before, after), vote in zip(stages, model.estimator_weights_, strict=True):
        weights, agreement = np.exp(-signs * before), signs * np.sign(after - before)
        best = minimize_scalar(lambda a, w=weights, g=agreement: w @ np.exp(-a * g))
        assert vote == pytest.approx(best.x, abs=1e-6)


UPDATES = {
    "single": lambda ac, bc, ab, a, b, c: min(ac, bc),
    "complete": lambda ac, bc, ab, a, b, c: max(ac, bc),
    "average": lambda ac, bc, ab, a, b, c: (a * ac + b * bc) / (a + b),
    "ward": lambda ac, bc, ab, a, b, c: ((a + c) * ac + (b + c) * bc - c * ab) / (a + b + c),
}


@pytest.mark.parametrize("method", UPDATES)
def test_distances_and_sizes_are_enough_to_merge(method):
    X, sizes = default_rng(0).normal(size=(12, 3)), dict.fromkeys(range(12), 1)
    distance = np.zeros((23, 23))
    distance[:12, :12] = cdist(X, X) ** 2 / 2 if method == "ward" else cdist(X, X)
    for new, (a, b, height, _) in enumerate(linkage(X, method), start=12):
        a, b = int(a), int(b)
        assert distance[a, b] == pytest.approx(height**2 / 2 if method == "ward" else height)
        merged = sizes.pop(a), sizes.pop(b)
        for c, size in sizes.items():
            known = distance[a, c], distance[b, c], distance[a, b]
            distance[new, c] = distance[c, new] = UPDATES[method](*known, *merged, size)
            assert distance[new, c] >= min(known[:2])
        sizes[new] = sum(merged)


@pytest.mark.parametrize("learner", [KMeans, KMedians])
def test_lloyds_loop_falls_and_ends(learner):
    X = default_rng(0).integers(20, size=(300, 2)).astype(float)
    model = learner(6, init=X[:6], tol=0).fit(X)
    assert (np.diff(model.inertia_history_) <= 0).all()
    assert 2 < model.n_iter_ < model.max_iter


def test_the_weighted_median_has_the_least_manhattan_cost():
    x, weights = default_rng(0).integers(1, 30, size=(2, 15)).astype(float)
    (centre,) = KMedians(1).fit(x[:, None], sample_weight=weights).cluster_centers_[0]
    assert weights @ abs(x - centre) == min(weights @ abs(x - other) for other in range(31))


def test_the_least_j_never_rises_with_k():
    X = default_rng(0).normal(size=(5, 2))

    def cost(labels):
        clusters = (X[np.equal(labels, label)] for label in set(labels))
        return sum(((rows - rows.mean(axis=0)) ** 2).sum() for rows in clusters)

    partitions = list(product(range(5), repeat=5))
    least = [min(cost(each) for each in partitions if len(set(each)) == k) for k in range(1, 6)]
    assert (np.diff(least) < 0).all()
    assert least[-1] == 0
    assert KMeans(2, n_init=10, random_state=0).fit(X).inertia_ == pytest.approx(least[1])
