"""Least squares and logistic regression, on dense tables and on text."""

import numpy as np

from benchmarks.case import OURS, SKLEARN, Case, fits
from benchmarks.data import noisy_surface, numeric_table, two_classes
from benchmarks.text import documents

OUR_LOGISTIC = "hornbook.LogisticRegression"
THEIR_LOGISTIC = "sklearn.linear_model.LogisticRegression"
INTELEX_LOGISTIC = "sklearnex.linear_model.LogisticRegression"
UNFINISHED = "stops at 100 steps, short of the optimum"


def squared_error(data, model):
    X, y = data
    return np.mean((X @ model.coef_ + model.intercept_ - y) ** 2)


def logistic_objective(data, model):
    """With C = 1, computed from the coefficients alone."""
    X, y = data
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    return losses.sum() + (model.coef_**2).sum() / 2


CASES = [
    Case(
        key="least-squares",
        title="Least squares, 500,000 x 50",
        data=lambda: noisy_surface(500_000, 50),
        contestants={
            OURS: fits("hornbook.LinearRegression"),
            SKLEARN: fits("sklearn.linear_model.LinearRegression"),
            "scikit-learn Ridge(0)": fits("sklearn.linear_model.Ridge", alpha=0),
            "intelex": fits("sklearnex.linear_model.LinearRegression"),
        },
        loss=squared_error,
        loss_name="mean squared error",
    ),
    Case(
        key="logistic",
        title="Logistic regression, 500,000 x 50, tol 1e-6",
        data=lambda: two_classes(500_000, 50),
        contestants={
            OURS: fits(OUR_LOGISTIC, tol=1e-6),
            SKLEARN: fits(THEIR_LOGISTIC, tol=1e-6),
            "intelex": fits(INTELEX_LOGISTIC, tol=1e-6),
        },
        loss=logistic_objective,
        loss_name="objective",
        target=3,
    ),
    Case(
        key="logistic-letter",
        title="Multinomial logistic regression, letter, 26 classes",
        data=lambda: numeric_table("letter", "lettr"),
        contestants={
            OURS: fits(OUR_LOGISTIC),
            SKLEARN: fits(THEIR_LOGISTIC, solver="newton-cholesky"),
            "scikit-learn lbfgs": fits(THEIR_LOGISTIC, caveat=UNFINISHED),
            "intelex": fits(INTELEX_LOGISTIC, caveat=UNFINISHED),
        },
        loss=logistic_objective,
        loss_name="objective",
    ),
    Case(
        key="logistic-text",
        title="Sparse logistic regression, 200,000 x 1,000,000",
        data=documents,
        # liblinear penalises an intercept, so only without one is the objective the same.
        contestants={
            OURS: fits(OUR_LOGISTIC, fit_intercept=False, tol=1e-4),
            SKLEARN: fits(
                THEIR_LOGISTIC, fit_intercept=False, solver="liblinear", dual=True, tol=1
            ),
        },
        loss=logistic_objective,
        loss_name="objective",
        tolerance=1e-8,
        group="scale",
    ),
]
