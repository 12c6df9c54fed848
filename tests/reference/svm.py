"""The SVM from its definition: dense kernel matrices, and a general quadratic programme solver."""

from fractions import Fraction
from itertools import combinations
from types import SimpleNamespace

import clarabel
import numpy as np
from scipy import sparse


def rbf(gamma):
    return lambda X, Y: np.exp(-gamma * ((X[:, None] - Y[None]) ** 2).sum(axis=2))


def polynomial(coefficients):
    return lambda X, Y: sum(c * (X @ Y.T) ** power for power, c in enumerate(coefficients))


def optimum(kernel, signs, costs, has_bias=True):
    """The optimal objective, from the dual problem."""
    n = len(signs)
    costs = np.broadcast_to(costs, n)
    equalities = signs[None][: int(has_bias)]
    capped = np.isfinite(costs)
    constraints = np.vstack([equalities, -np.eye(n), np.eye(n)[capped]])
    limits = np.concatenate([np.zeros(len(equalities) + n), costs[capped]])
    cones = [clarabel.ZeroConeT(len(equalities)), clarabel.NonnegativeConeT(n + capped.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    curvature = sparse.csc_matrix(np.triu(kernel * np.outer(signs, signs)))
    solver = clarabel.DefaultSolver(
        curvature, -np.ones(n), sparse.csc_matrix(constraints), limits, cones, settings
    )
    return -solver.solve().obj_val


def primal_and_dual(model, X, y, kernel, weights=1.0):
    """Both objectives of a two-class model with scikit-learn's attributes."""
    signs = np.where(y == model.classes_[1], 1.0, -1.0)
    coefficients = model.dual_coef_[0]
    scores = kernel(X, X[model.support_]) @ coefficients
    half_norm = coefficients @ scores[model.support_] / 2
    shortfalls = np.maximum(0, 1 - signs * (scores + model.intercept_[0]))
    loss = model.C * np.sum(weights * shortfalls) if np.isfinite(model.C) else 0.0
    return half_norm + loss, np.abs(coefficients).sum() - half_norm


def exact_gap(model, X, y):
    """The duality gap of a two-class linear model, in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    slopes = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    X, slopes, coefficients = exact(X), exact(slopes[0]), exact(model.dual_coef_[0])
    shortfalls = 1 - (2 * y - 1) * (X @ slopes + Fraction(model.intercept_[0]))
    primal = slopes @ slopes / 2 + Fraction(model.C) * np.maximum(0, shortfalls).sum()
    # The coefficients sum to zero only to rounding, which an offset would magnify.
    combination = coefficients @ (X[model.support_] - X[0] * model.fit_intercept)
    return float(1 - (abs(coefficients).sum() - combination @ combination / 2) / primal)


def summed_over_pairs(model, X, y, kernel):
    """Both objectives of a one-against-one model, summed over its pairs of classes."""
    n_classes = len(model.classes_)
    labels = y[model.support_]
    totals = np.zeros(2)
    for intercept, (first, second) in zip(
        model.intercept_, combinations(range(n_classes), 2), strict=True
    ):
        classes = model.classes_[[second, first]]
        coefficients = np.zeros(len(y))
        for label, row in zip(classes, (first, second - 1), strict=True):
            coefficients[model.support_[labels == label]] = model.dual_coef_[row, labels == label]
        rows = np.isin(y, classes)
        support = np.flatnonzero(coefficients[rows])
        pair = SimpleNamespace(
            C=model.C,
            classes_=classes,
            support_=support,
            dual_coef_=[coefficients[rows][support]],
            intercept_=[intercept],
        )
        totals += primal_and_dual(pair, X[rows], y[rows], kernel)
    return totals
