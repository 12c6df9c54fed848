"""Naive Bayes."""

import numpy as np

from benchmarks.case import OURS, SKLEARN, Case, calls, fits
from benchmarks.data import two_classes

PATHS = {OURS: "hornbook.GaussianNB", SKLEARN: "sklearn.naive_bayes.GaussianNB"}


def table():
    X, y = two_classes(500_000, 50)
    return X, y, X


def log_loss(data, probabilities):
    return -np.log(probabilities[np.arange(len(probabilities)), data[1]]).mean()


CASES = [
    Case(
        key="bayes-fit",
        title="naive Bayes, 500,000 x 50, fit",
        data=table,
        contestants={name: fits(path) for name, path in PATHS.items()},
        loss=lambda data, model: log_loss(data, model.predict_proba(data[0])),
        loss_name="log loss",
        target=10,
    ),
    Case(
        key="bayes-probabilities",
        title="naive Bayes, 500,000 x 50, probabilities",
        data=table,
        contestants={name: calls(path, "predict_proba") for name, path in PATHS.items()},
        loss=log_loss,
        loss_name="log loss",
        target=10,
    ),
]
