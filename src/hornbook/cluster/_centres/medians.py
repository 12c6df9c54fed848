"""The partition by Manhattan distance, whose best centres are coordinate-wise medians.

Each column is sorted once. One sweep of that order then finds the weighted median of every
cluster at once, so the medians cost O(n p) a step. Where a whole interval is best, as between
the two middle values of an even number, the median is its midpoint.
"""

import numpy as np

from hornbook._numerics.columns import ROW, Columns
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._numerics.tile import pack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.cluster._centres.lloyd import Step
from hornbook.cluster._centres.nearest import MANHATTAN, nearest


@jit
def _sweep(
    values: Vector, order: Indices, labels: Indices, weights: Vector, sizes: Vector, medians: Vector
) -> None:
    """Write the median of each cluster that has rows. No `weights` means that all are 1."""
    # Sums of weights in another order round differently, so "half" is a narrow band.
    lower_half, upper_half = sizes * (0.5 - 1e-13), sizes * (0.5 + 1e-13)
    passed = np.zeros(len(sizes))
    for place in range(len(values)):
        row = np.uint64(order[place] & ROW)
        cluster = np.uint64(labels[row])
        before = passed[cluster]
        after = before + (weights[row] if len(weights) else 1.0)
        passed[cluster] = after
        # One test, seldom true: either half alone would be a branch that cannot be predicted.
        if min(after - lower_half[cluster], upper_half[cluster] - before) >= 0:
            if before < lower_half[cluster]:
                medians[cluster] = values[row]
            if after > upper_half[cluster]:
                medians[cluster] = (medians[cluster] + values[row]) / 2


class Medians:
    """A partition of rows in memory."""

    metric = MANHATTAN

    def __init__(self, X: Array, weights: Vector) -> None:
        self._weights, self.panels = frozen(weights), pack(X)
        self._unequal_weights = self._weights[: 0 if (self._weights == 1).all() else None]
        self._columns = frozen(X.T)
        self._column_blocks = blocks(X.shape[1], 4 * len(X))
        self._orders = Columns(X, None).sorted_entries()
        self.rows: RowSource = LocalRows(X, None, weights)
        self.labels: Indices = np.empty(0, np.int32)

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre."""
        labels, costs, _ = nearest(MANHATTAN, self.panels, len(self._weights), centres)
        sizes = np.bincount(labels, self._weights, len(centres)).astype(np.float64)
        medians = centres.T.copy()

        def sweep(columns: slice) -> None:
            for column in range(columns.start, columns.stop):
                values, order = self._columns[column], self._orders[column]
                _sweep(values, order, labels, self._unequal_weights, sizes, medians[column])

        parallel_map(sweep, self._column_blocks)
        self.labels = labels
        return Step(float(costs.dot(self._weights)), sizes, medians.T.copy())
