"""A vote of stumps as a sum of step functions, one a feature.

In that form a prediction costs one binary search for each feature used, however many
stumps there are.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.boosting._rounds import Stumps

_ROWS_ABREAST = 128


class StepFunction(NamedTuple):
    """What one feature adds to the vote. With several classes, each value is one a class."""

    feature: int
    thresholds: Vector
    values: Array
    """``values[i]`` holds above ``thresholds[i - 1]`` and up to ``thresholds[i]``."""
    missing: Array


class StepTable(NamedTuple):
    """All the step functions. Each has a row for each step, then one for missing values."""

    features: Indices
    first: Indices
    """Each function's first row, and at the end the number of rows."""
    thresholds: Vector
    """The upper end of each step."""
    values: Matrix
    intercept: Vector

    def functions(self) -> list[StepFunction]:
        """Return the functions one by one."""
        values = self.values[:, 0] if len(self.intercept) == 1 else self.values
        return [
            StepFunction(
                feature, self.thresholds[low : end - 2], values[low : end - 1], values[end - 1]
            )
            for feature, (low, end) in zip(
                self.features.tolist(), pairwise(self.first), strict=True
            )
        ]

    def votes(self, X: Array) -> Matrix:
        """Return the vote on each row of a checked matrix, for each two-class problem."""
        votes = np.empty((len(X), len(self.intercept)))
        votes[:] = self.intercept
        table = StepTable(*(frozen(array, array.dtype) for array in self))

        def add(rows: slice) -> None:
            _add_steps(table, frozen(X[rows]), votes[rows], np.empty(_ROWS_ABREAST, np.int64))

        cost = X.shape[1] + len(self.features) * (4 + len(self.intercept))
        parallel_map(add, blocks(len(X), cost))
        return votes


def step_table(stumps: Stumps, votes: Matrix) -> StepTable:
    """Sum stumps, which have a row for each two-class problem, weighted by their votes."""
    left_values = votes * stumps.direction
    is_constant = stumps.is_constant()
    intercept = np.sum(-left_values, axis=1, where=is_constant)
    problem, number = np.nonzero(~is_constant)
    order = np.lexsort((stumps.threshold[problem, number], stumps.feature[problem, number]))
    problem, number = problem[order], number[order]
    feature, threshold, _, missing_left = stumps.at((problem, number))
    left_value = left_values[problem, number]

    is_new_feature, is_new_step = np.ones((2, len(feature)), np.bool_)
    is_new_feature[1:] = feature[1:] != feature[:-1]
    is_new_step[1:] = is_new_feature[1:] | (threshold[1:] != threshold[:-1])
    function = np.cumsum(is_new_feature) - 1
    row = np.cumsum(is_new_step) - 1 + 2 * function
    first = np.append(row[is_new_feature], is_new_step.sum() + 2 * is_new_feature.sum())

    thresholds, values = np.full(first[-1], np.inf), np.zeros((first[-1], len(votes)))
    thresholds[row] = threshold
    np.add.at(values, (first[function], problem), left_value)
    np.add.at(values, (row + 1, problem), -2 * left_value)
    for low, end in pairwise(first.tolist()):
        np.add.accumulate(values[low : end - 1], out=values[low : end - 1])
    when_missing = np.where(missing_left, left_value, -left_value)
    np.add.at(values, (first[function + 1] - 1, problem), when_missing)
    return StepTable(feature[is_new_feature], first, thresholds, values, intercept)


@jit(allocates=False)
def _add_steps(table: StepTable, X: Matrix, votes: Matrix, steps: Indices) -> None:
    """Search for many rows abreast, so that their waits overlap."""
    features, first, thresholds, values, _ = table
    for start in range(0, len(X), len(steps)):
        rows, sums = X[start : start + len(steps)], votes[start : start + len(steps)]
        for function in range(len(features)):
            feature, missing = np.uint64(features[function]), first[function + 1] - 1
            for row in range(len(rows)):
                steps[row] = first[function]
            count = missing - first[function]
            while count > 1:
                half = count >> 1
                for row in range(len(rows)):
                    limit = thresholds[np.uint64(steps[row] + half - 1)]
                    steps[row] += half * (rows[row, feature] > limit)
                count -= half
            for row in range(len(rows)):
                is_missing = rows[row, feature] != rows[row, feature]
                step = np.uint64(missing if is_missing else steps[row])
                if values.shape[1] == 1:
                    sums[row, 0] += values[step, 0]
                else:
                    for problem in range(values.shape[1]):
                        sums[row, problem] += values[step, problem]
