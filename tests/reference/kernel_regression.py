"""Kernel regression, one query at a time."""

import numpy as np

KERNELS = {
    "gaussian": lambda squared: np.exp((squared.min() - squared) / 2),
    "epanechnikov": lambda squared: np.maximum(1 - squared, 0),
    "tricube": lambda squared: np.maximum(1 - squared**1.5, 0) ** 3,
    "box": lambda squared: squared <= 1 + 1e-13,
}


def local_fit(X, y, weights, query, bandwidth, kernel="gaussian", degree=0):
    squared = (((X - query) / bandwidth) ** 2).sum(axis=1)
    nearness = KERNELS[kernel](squared) * weights
    if not nearness.any():
        return np.average(y, weights=weights * (squared <= squared.min() * (1 + 1e-13)))
    if degree == 0:
        return np.average(y, weights=nearness)
    root = np.sqrt(nearness)
    return np.linalg.lstsq(np.c_[root, root[:, None] * (X - query)], root * y)[0][0]


def predict(X, y, weights, queries, **setting):
    return np.array([local_fit(X, y, weights, query, **setting) for query in queries])


def leave_one_out_error(X, y, **setting):
    errors = []
    for row, target in zip(X, y, strict=True):
        others = (row != X).any(axis=1) | (y != target)
        errors.append(
            local_fit(X[others], y[others], np.ones(others.sum()), row, **setting) - target
        )
    return np.mean(np.square(errors))
