"""The partition by Manhattan distance, whose best centres are coordinate-wise medians.

One sweep of a sorted column finds the weighted median of every cluster at once, so the medians
cost O(n p) a step. Where a whole interval is best, as between the two middle values of an even
number, the median is its midpoint.

A column is sorted when one of its medians first moves. Until then it is enough to weigh the
rows on either side of each centre, and in a column of mostly one value that is all it takes.
"""

import numpy as np

from hornbook._numerics.columns import ROW, Columns
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.cluster._centres.lloyd import Step
from hornbook.cluster._centres.nearest import MANHATTAN, nearest
from hornbook.cluster._centres.packing import packed

# Sums of weights in another order round differently, so "half" is a narrow band.
_UNDER_HALF, _OVER_HALF = 0.5 - 1e-13, 0.5 + 1e-13
# The rows of the sweep's scratch, which has a column for each cluster.
_LOWER_HALF, _UPPER_HALF, _PASSED = range(3)


@jit(allocates=False)
def _weigh_sides(X: Array, labels: Indices, weights: Vector, centres: Matrix, sides: Array) -> None:
    """Add up the weight below each centre and above it, column by column."""
    for row in range(len(X)):
        cluster, weight = np.uint64(labels[row]), weights[row]
        for column in range(X.shape[1]):
            cell, centre = X[row, column], centres[cluster, column]
            sides[0, cluster, column] += weight if cell < centre else 0.0
            sides[1, cluster, column] += weight if cell > centre else 0.0


@jit(allocates=False)
def _sweep(
    X: Array,
    columns: Indices,
    orders: Indices,
    labels: Indices,
    weights: Vector,
    scratch: Matrix,
    medians: Matrix,
) -> None:
    """Write the medians of each cluster that has rows. No `weights` means that all are 1."""
    lower_half, upper_half, passed = scratch[_LOWER_HALF], scratch[_UPPER_HALF], scratch[_PASSED]
    for index in range(len(columns)):
        column, order = columns[index], orders[index]
        for each in range(len(passed)):
            passed[each] = 0
        for place in range(len(X)):
            row = np.uint64(order[place] & ROW)
            cluster = np.uint64(labels[row])
            before = passed[cluster]
            after = before + (weights[row] if len(weights) else 1.0)
            passed[cluster] = after
            # One test, seldom true: either half alone would be a branch that cannot be predicted.
            if min(after - lower_half[cluster], upper_half[cluster] - before) >= 0:
                if before < lower_half[cluster]:
                    medians[cluster, column] = X[row, column]
                if after > upper_half[cluster]:
                    medians[cluster, column] = (medians[cluster, column] + X[row, column]) / 2


class Medians:
    """A partition of rows in memory."""

    metric = MANHATTAN

    def __init__(self, X: Array, weights: Vector) -> None:
        self._X, self._weights, self.panels = frozen(X, X.dtype), frozen(weights), packed(X)
        self._unequal_weights = self._weights[: 0 if (self._weights == 1).all() else None]
        self._unsorted, self._sorted = np.arange(X.shape[1]), np.arange(0)
        self._orders: Indices = np.empty((0, 0), np.int32)
        self._medians = np.empty((0, 0))
        self.rows: RowSource = LocalRows(X, None, weights)
        self.labels: Indices = np.empty(0, np.int32)

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre."""
        labels, costs, _ = nearest(MANHATTAN, self.panels, len(self._weights), centres)
        sizes = np.bincount(labels, self._weights, len(centres)).astype(np.float64)
        is_same = centres is self._medians and np.array_equal(labels, self.labels)
        self.labels, self._medians = labels, centres.copy()
        if not is_same:
            self._sort_where_needed(centres, sizes)
            self._sweep_sorted(sizes)
        return Step(float(costs.dot(self._weights)), sizes, self._medians)

    def _sort_where_needed(self, centres: Matrix, sizes: Vector) -> None:
        X, unsorted = self._X, self._unsorted
        if not len(unsorted):
            return
        sides = np.zeros((2, *centres.shape))
        _weigh_sides(X, self.labels, self._weights, centres, sides)
        halves = np.where(sizes > 0, _UNDER_HALF * sizes, np.inf)
        moves = (sides.max(axis=0) >= halves[:, None]).any(axis=0)[unsorted]
        if 4 * np.count_nonzero(~moves) < X.shape[1]:  # Too few would be left to repay weighing.
            moves[:] = True
        columns, self._unsorted = unsorted[moves], unsorted[~moves]
        if len(columns):
            some = X if len(columns) == X.shape[1] else X.take(columns, axis=1)
            orders = Columns(some, None).sorted_entries()
            self._orders = np.concatenate([self._orders, orders]) if len(self._sorted) else orders
            self._sorted = np.concatenate([self._sorted, columns])

    def _sweep_sorted(self, sizes: Vector) -> None:
        X, labels, weights = self._X, self.labels, self._unequal_weights

        def sweep(part: slice) -> None:
            scratch = np.outer([_UNDER_HALF, _OVER_HALF, 0], sizes)
            columns, orders = self._sorted[part], self._orders[part]
            _sweep(X, columns, orders, labels, weights, scratch, self._medians)

        parallel_map(sweep, blocks(len(self._sorted), 4 * len(X)))
