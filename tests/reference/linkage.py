"""Merging costs straight from their definitions, with no update formula."""

import numpy as np

from tests.reference.neighbors import distances


def heights_to_others(method, X, table, labels, cluster):
    """The height at which `cluster` would merge with each label; infinite for unused labels."""
    inside, n_labels = labels == cluster, 2 * len(X)
    sizes = np.bincount(labels, minlength=n_labels)
    if method == "ward":
        gaps = X - X[inside][0]
        sums = np.column_stack([np.bincount(labels, column, n_labels) for column in gaps.T])
        means = sums / np.maximum(sizes, 1)[:, None]
        weights = sizes * sizes[cluster] / (sizes + sizes[cluster])
        heights = np.sqrt(2 * weights * np.square(means - means[cluster]).sum(axis=1))
    elif method == "average":
        heights = np.bincount(labels, table[inside].mean(axis=0), n_labels) / np.maximum(sizes, 1)
    else:
        pick, start = (np.minimum, np.inf) if method == "single" else (np.maximum, 0.0)
        heights = np.full(n_labels, start)
        pick.at(heights, labels, pick.reduce(table[inside]))
    heights[sizes == 0] = heights[cluster] = np.inf
    return heights


def replay(matrix, X, method, metric="euclidean"):
    """For each merge: its true height, the least height then on offer, and its true size."""
    table, labels, steps = distances(X, X, metric), np.arange(len(X)), []
    between = np.full((2 * len(X), 2 * len(X)), np.inf)
    for row in range(len(X)):
        between[row] = heights_to_others(method, X, table, labels, row)
    for new, pair in enumerate(matrix[:, :2].astype(int), len(X)):
        labels[np.isin(labels, pair)] = new
        steps.append((between[tuple(pair)], between.min(), np.sum(labels == new)))
        between[pair], between[:, pair] = np.inf, np.inf
        between[new] = between[:, new] = heights_to_others(method, X, table, labels, new)
    return np.array(steps).T
