"""Trees by the definition: every split is tried, and its impurity computed afresh."""

from itertools import combinations

import numpy as np


def loss(y, weights, criterion):
    """A node's impurity times its weight."""
    total = weights.sum()
    if criterion == "squared_error":
        y = y - y[0]
        return weights @ (y - weights @ y / total) ** 2
    shares = np.bincount(y, weights) / total
    shares = shares[shares > 0]
    return total * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))


def threshold_splits(column):
    """The rows that go left, by rising threshold, with the missing rows right and then left."""
    is_missing = np.isnan(column)
    for value in np.unique(column[~is_missing]):
        yield column <= value
        if is_missing.any():
            yield (column <= value) | is_missing


def subset_splits(column):
    column = np.nan_to_num(column, nan=-1)
    levels = np.unique(column)
    for size in range(1, len(levels)):
        for subset in combinations(levels[1:], size):
            yield np.isin(column, subset)


def splits(X, y, weights, criterion, min_leaf=1, categorical=(), min_weight=0):
    """Every allowed (gain, feature, rows that go left), in the order that settles ties."""
    whole = loss(y, weights, criterion)
    for feature, column in enumerate(X.T):
        for left in (subset_splits if feature in categorical else threshold_splits)(column):
            sides = left, ~left
            if all(side.sum() >= min_leaf and weights[side].sum() >= min_weight for side in sides):
                gain = whole - sum(loss(y[side], weights[side], criterion) for side in sides)
                yield gain, feature, left


def grow(X, y, weights, criterion, rows=None, **limits):
    """The (feature, rows) of each node in preorder; a leaf's feature is -2."""
    rows = np.arange(len(y)) if rows is None else rows
    found = list(splits(X[rows], y[rows], weights[rows], criterion, **limits))
    if not found or len(set(y[rows])) == 1:
        return [(-2, rows.tolist())]
    least = max(gain for gain, _, _ in found) - 1e-11 * loss(y[rows], weights[rows], criterion)
    _, feature, left = next(split for split in found if split[0] >= least)
    below = (grow(X, y, weights, criterion, rows[side], **limits) for side in (left, ~left))
    return [(feature, rows.tolist()), *next(below), *next(below)]


def cheapest_subtree(tree, alpha, node=0):
    """The least cost, and the fewest leaves that have it."""
    weights = tree.weighted_n_node_samples
    as_leaf = tree.impurity[node] * weights[node] / weights[0] + alpha, 1
    if tree.children_left[node] < 0:
        return as_leaf
    children = tree.children_left[node], tree.children_right[node]
    cost, leaves = np.sum([cheapest_subtree(tree, alpha, child) for child in children], axis=0)
    return as_leaf if as_leaf[0] <= cost + 1e-13 else (cost, leaves)
