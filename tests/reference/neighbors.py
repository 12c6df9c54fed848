"""Neighbours by a stable sort of directly computed distances."""

import numpy as np


def distances(queries, X, metric="euclidean"):
    queries, X = np.asarray(queries, np.float64), np.asarray(X, np.float64)
    if metric == "cosine":
        queries, X = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (queries, X))
        return 1 - queries @ X.T
    total = np.zeros((len(queries), len(X)))
    for column in range(X.shape[1]):
        gap = np.abs(queries[:, column, None] - X[:, column])
        if metric == "chebyshev":
            total = np.maximum(total, gap)
        else:
            total += gap * gap if metric == "euclidean" else gap
    return np.sqrt(total) if metric == "euclidean" else total


def nearest(queries, X, k, metric="euclidean"):
    table = distances(queries, X, metric)
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def vote_weights(found, weights):
    if weights == "uniform":
        return np.ones(len(found))
    return 1.0 * (found == 0) if found[0] == 0 else 1 / found


def classify(queries, X, y, k, weights, row_weights):
    classes, labels, shares = np.unique(y), [], []
    for found, rows in zip(*nearest(queries, X, k), strict=True):
        say = vote_weights(found, weights) * row_weights[rows]
        votes = {label: say[y[rows] == label].sum() / say.sum() for label in classes}
        top = max(votes.values())
        labels.append(next(label for label in y[rows] if votes[label] >= top * (1 - 1e-12)))
        shares.append(list(votes.values()))
    return np.array(labels), np.array(shares)


def regress(queries, X, y, k, weights, row_weights):
    return np.array(
        [
            np.average(y[rows], axis=0, weights=vote_weights(found, weights) * row_weights[rows])
            for found, rows in zip(*nearest(queries, X, k), strict=True)
        ]
    )
