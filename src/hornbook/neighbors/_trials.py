"""What leaving one row out means when rows repeat.

A copy that is left in predicts its twin perfectly, so rows that agree in X and y are left out
together. But where X and y both take few values, rows agree by chance, and leaving all of them
out would set each against just the rows that disagree with it. That is taken to be so if their X
also comes with another y, and their y with another X. Then only one of them is left out.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook.neighbors._coordinates import Training


class Trials(NamedTuple):
    """Rows that are each predicted from all the others."""

    training: Training
    stakes: Vector
    """The weight of each row's error."""
    has_chance_twins: bool


def may_agree_by_chance(training: Training) -> bool:
    """Rule that out quickly for most tables."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _has_ties(training.y) and _has_ties(np.nan_to_num(training.X.sum(axis=1)))


def trials(training: Training) -> Trials:
    """Merge the rows that agree. Of those that do by chance, all but one are then never tried."""
    X, y, weights, *_ = training
    place, target = _numbered(_row_bytes(X)), _numbered(y)
    _, first, group = np.unique(place * len(y) + target, return_index=True, return_inverse=True)
    order = first.argsort()
    first, merged = first[order], np.bincount(group, weights)[order]
    place, target = place[first], target[first]

    is_chance = (np.bincount(place)[place] > 1) & (np.bincount(target)[target] > 1)
    one_row = np.minimum(merged / np.bincount(group)[order], training.unit_weight)
    twins = np.flatnonzero(is_chance & (merged > 1.5 * one_row))
    rows = np.append(first, first[twins])
    weights = np.append(merged, (merged - one_row)[twins])
    weights[twins] = one_row[twins]
    stakes = np.concatenate([merged, np.zeros(len(twins))], dtype=np.float64)
    return Trials(Training.of(X[rows], y[rows], weights), stakes, len(twins) > 0)


def _has_ties(values: Vector) -> bool:
    values = np.sort(values)
    return bool((values[1:] == values[:-1]).any())


def _row_bytes(X: Matrix) -> Array:
    X = np.add(X, 0.0, order="C")  # Makes -0.0 and 0.0 the same bytes.
    return X.view(np.dtype((np.void, X.itemsize * X.shape[1]))).ravel()


def _numbered(values: Array) -> Indices:
    """Give equal values one number."""
    return np.sort(values).searchsorted(values)
