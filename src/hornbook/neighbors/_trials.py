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
    """Rows that are each predicted from the others."""

    training: Training
    stakes: Vector
    """The weight of each row's error."""
    marks: Vector
    """Rows that agree in X and in this are left out together."""

    @classmethod
    def unmerged(cls, training: Training) -> "Trials":
        """Return the trials of rows of which none agree by chance."""
        return cls(training, training.weights, training.y)


def may_agree_by_chance(training: Training) -> bool:
    """Rule that out quickly for most tables."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _may_tie(training.y) and _may_tie(training.X.sum(axis=1))


def merged_trials(training: Training) -> Trials:
    """Merge the rows that agree. Of those that do by chance, all but one are then never tried."""
    X, y, weights, *_ = training
    place, target = _first_equals(_row_bytes(X)), _first_equals(y)
    group = _first_equals(place * len(y) + target)
    counts = np.bincount(group)
    first = counts.nonzero()[0]
    merged, place, target = np.bincount(group, weights)[first], place[first], target[first]

    is_chance = (np.bincount(place)[place] > 1) & (np.bincount(target)[target] > 1)
    one_row = np.minimum(merged / counts[first], training.unit_weight)
    twins = (is_chance & (merged > 1.5 * one_row)).nonzero()[0]
    rows = np.concatenate([first, first[twins]])
    weights = np.concatenate([merged, (merged - one_row)[twins]])
    weights[twins] = one_row[twins]
    stakes = np.concatenate([merged, np.zeros(len(twins))], dtype=np.float64)
    training = Training.of(X.take(rows, axis=0), y[rows], weights)
    return Trials(training, stakes, np.arange(len(rows), dtype=np.float64))


def _may_tie(values: Vector) -> bool:
    values = np.sort(values)
    return not (values[1:] > values[:-1]).all()


def _row_bytes(X: Matrix) -> Array:
    X = np.add(X, 0.0, order="C")  # Makes -0.0 and 0.0 the same bytes.
    return X.view(np.dtype((np.void, X.itemsize * X.shape[1]))).ravel()


def _first_equals(values: Array) -> Indices:
    """Return where each value first occurs."""
    order = values.argsort(kind="stable")
    return order[values[order].searchsorted(values)]
