"""Support vector machines: linear and RBF fits, prediction, and a sparse text-like matrix."""

from itertools import combinations

import numpy as np
from scipy import sparse

from benchmarks.case import OURS, SKLEARN, Case, calls, fits
from benchmarks.data import numeric_table, two_classes
from benchmarks.text import documents


def linear_objective(data, model):
    """½‖w‖² + Σ hinge, at C = 1."""
    X, y = data
    weights = np.ravel(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    margins = (2 * y - 1) * (X @ weights + np.ravel(model.intercept_)[0])
    return weights @ weights / 2 + np.maximum(0, 1 - margins).sum()


def rbf_objective(data, model):
    """The same in the kernel's space, summed over the pairs, from the model's attributes."""
    from sklearn.metrics.pairwise import rbf_kernel

    X, y = data
    gamma, n_classes = 1 / (X.shape[1] * X.var()), len(model.classes_)
    # With two classes, scikit-learn's layout favours the second; with more, the first.
    flip = -1 if n_classes == 2 else 1
    labels, total = y[model.support_], 0.0
    for pair, (first, second) in enumerate(combinations(range(n_classes), 2)):
        coefficients = np.where(labels == first, model.dual_coef_[second - 1], 0)
        coefficients += np.where(labels == second, model.dual_coef_[first], 0)
        support, coefficients = model.support_[coefficients != 0], coefficients[coefficients != 0]
        rows = np.flatnonzero((y == first) | (y == second))
        scores = np.zeros(len(y))
        for part in np.array_split(rows, len(rows) // 1000 + 1):
            scores[part] = rbf_kernel(X[part], X[support], gamma=gamma) @ coefficients
        margins = flip * np.where(y[rows] == first, 1, -1) * (scores[rows] + model.intercept_[pair])
        total += coefficients @ scores[support] / 2 + model.C * np.maximum(0, 1 - margins).sum()
    return total


def held_out():
    X, y = two_classes(40_000, 25)
    return X[:20_000], y[:20_000], X[20_000:], y[20_000:]


def rbf_contestants(make, *arguments, **parameters):
    peers = {SKLEARN: "sklearn.svm.SVC", "intelex": "sklearnex.svm.SVC"}
    return {OURS: make("hornbook.SVC", *arguments, **parameters)} | {
        name: make(path, *arguments, cache_size=2000, **parameters) for name, path in peers.items()
    }


CASES = [
    Case(
        "svm-linear",
        "linear SVM, 100,000 x 50",
        lambda: two_classes(100_000, 50),
        {
            OURS: fits("hornbook.SVC", kernel="linear"),
            SKLEARN: fits("sklearn.svm.LinearSVC", loss="hinge", random_state=0),
            "Snap ML": fits("snapml.SupportVectorMachine", fit_intercept=True, n_jobs=2),
        },
        linear_objective,
        "objective",
        target=4,
    ),
    Case(
        "svm-rbf",
        "RBF SVM fit, 20,000 x 25, C = 10",
        lambda: two_classes(20_000, 25),
        rbf_contestants(fits, C=10),
        rbf_objective,
        "objective",
        target=4,
        tolerance=1e-4,
    ),
    Case(
        "svm-rbf-predict",
        "RBF SVM prediction, 20,000 rows",
        held_out,
        rbf_contestants(calls, "predict", C=10),
        lambda data, labels: np.mean(labels != data[3]),
        "error",
        tolerance=2e-3,
    ),
    Case(
        "svm-letter",
        "RBF SVM fit, letter, 26 classes",
        lambda: numeric_table("letter", "lettr"),
        rbf_contestants(fits),
        rbf_objective,
        "objective",
        target=4,
        tolerance=1e-4,
    ),
    Case(
        "svm-sparse",
        "linear SVM without bias, sparse 200,000 x 1,000,000",
        documents,
        {
            OURS: fits("hornbook.SVC", kernel="linear", fit_intercept=False),
            SKLEARN: fits(
                "sklearn.svm.LinearSVC", loss="hinge", fit_intercept=False, tol=0.1, random_state=0
            ),
        },
        linear_objective,
        "objective",
        tolerance=1e-4,
        group="scale",
    ),
]
