"""What leaving one row out means when rows repeat.

A copy that is left in predicts its twin perfectly, so rows that agree in X and y are left out
together. But where X and y both take few values, rows agree by chance, and leaving all of them
out would set each against just the rows that disagree with it. That is taken to be so if their X
also comes with another y, and their y with another X. Then only one of them is left out.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector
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
    place, target = _group_numbers(X), _group_numbers(y[:, None])
    group = _group_numbers(np.c_[place, target])
    first = np.unique(group, return_index=True)[1]
    place, target, merged = place[first], target[first], np.bincount(group, weights)

    is_chance = (np.bincount(place)[place] > 1) & (np.bincount(target)[target] > 1)
    one_row = np.minimum(merged / np.bincount(group), training.unit_weight)
    twins = np.flatnonzero(is_chance & (merged > 1.5 * one_row))
    rows, weights = np.r_[first, first[twins]], np.r_[merged, (merged - one_row)[twins]]
    weights[twins] = one_row[twins]
    stakes = np.r_[merged, np.zeros(len(twins))]
    return Trials(Training.of(X[rows], y[rows], weights), stakes, len(twins) > 0)


def _has_ties(values: Vector) -> bool:
    values = np.sort(values)
    return bool((values[1:] == values[:-1]).any())


def _group_numbers(table: Matrix) -> Indices:
    """Give equal rows one number, counting in the order in which they first come."""
    table = np.add(table, 0.0, order="C")  # Makes -0.0 and 0.0 the same bytes.
    as_bytes = table.view(np.dtype((np.void, table.itemsize * table.shape[1]))).ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first.argsort().argsort()[group]
