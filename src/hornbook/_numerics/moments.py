"""Weighted means and variances of each column within groups of rows, in a form that merges.

One pass sums the deviations from an anchor, a value of the group itself, so an offset
costs no digits and a constant column has a variance of exactly zero. If the anchor proves
to be an outlier, the pass is repeated about the mean. Missing cells are skipped, and an
infinite cell shows as a scatter that is not finite. A block costs O(rows x columns).
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.rows import Block, LocalRows
from hornbook._runtime.arrays import Array, Index, Indices, Matrix, Vector, frozen, ratio
from hornbook._runtime.jit import jit

MERGE_COST = 16
"""What a block spends on each entry of its moments, in reads of a cell."""
# How far the squares about the anchor may exceed those about the mean: two digits lost.
_TOLERATED_CANCELLATION = 100.0


class Moments(NamedTuple):
    """One entry for each group and column. Where no cell was seen, all three are zero."""

    weight: Matrix
    """The total weight of the cells that are present."""
    mean: Matrix
    scatter: Matrix
    """The weighted sum of squared deviations from the mean."""

    @property
    def variance(self) -> Matrix:
        """The scatter for each unit of weight."""
        return ratio(self.scatter, self.weight)

    def pooled(self) -> "Moments":
        """Return the moments of all the groups together, as one group."""
        weight = self.weight.sum(axis=0, keepdims=True)
        anchor = np.take_along_axis(self.mean, self.weight.argmax(axis=0, keepdims=True), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = np.where(self.weight > 0, self.mean - anchor, 0.0)
            shift = ratio((self.weight * gaps).sum(axis=0), weight)
            scatter = self.scatter + self.weight * (gaps - shift) ** 2
            return Moments(weight, anchor + shift, scatter.sum(axis=0, keepdims=True))


def grouped_moments(
    X: Array, groups: Indices | None = None, n_groups: int = 1, weights: Vector | None = None
) -> Moments:
    """Return the moments of the rows of each group, or of all rows, on the threads allowed."""
    groups = np.broadcast_to(np.int32(0), len(X)) if groups is None else groups
    weights = np.broadcast_to(1.0, len(X)) if weights is None else weights
    rows, size = LocalRows(X, groups, weights), MERGE_COST * n_groups * X.shape[1]
    return rows.reduce(block_moments, merge_moments, n_groups, summary_size=size)


def block_moments(block: Block, n_groups: int) -> Moments:
    """Return the moments of a block whose `y` holds each row's group."""
    groups = frozen(block.y, np.int32)
    mean = np.full((n_groups, block.X.shape[1]), np.nan)
    for _ in range(2):
        weight, scatter = np.zeros(mean.shape), np.zeros(mean.shape)
        if _centre(block.X, groups, block.weights, weight, mean, scatter):
            break
    return Moments(weight, mean, scatter)


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the moments of two sets of rows together, group by group."""
    weight = first.weight + second.weight
    share = ratio(second.weight, weight)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = second.mean - first.mean
        # Stepping from the heavier side keeps a light, distant part from costing digits.
        mean = np.where(
            share <= 0.5, first.mean + share * gap, second.mean - ratio(first.weight, weight) * gap
        )
        between = first.weight * share * gap * gap
        return Moments(weight, mean, first.scatter + second.scatter + between)


@jit
def _centre(
    X: Matrix, groups: Indices, weights: Vector, weight: Matrix, anchor: Matrix, scatter: Matrix
) -> bool:
    """Sum the moments, move `anchor` to the mean, and return whether the scatter is accurate.

    An anchor that is NaN is taken from the first cell present.
    """
    n_groups, n_columns = anchor.shape
    sums = np.zeros((n_groups, n_columns))
    is_anchored = np.zeros((n_groups, 1))
    for row in range(len(X)):
        group: Index = np.uint32(groups[row])
        row_weight = weights[row]
        if row_weight == 0:
            continue
        if not is_anchored[group, 0]:
            is_anchored[group, 0] = 1
            for column in range(n_columns):
                if anchor[group, column] != anchor[group, column]:
                    anchor[group, column] = X[row, column]
                    if X[row, column] != X[row, column]:
                        is_anchored[group, 0] = 0
        for column in range(n_columns):
            value = X[row, column]
            deviation = value - anchor[group, column]
            deviation = deviation if value == value else 0.0
            weight[group, column] += row_weight if value == value else 0.0
            sums[group, column] += row_weight * deviation
            scatter[group, column] += row_weight * deviation * deviation

    is_accurate = True
    for group in range(n_groups):
        for column in range(n_columns):
            if weight[group, column] == 0:
                anchor[group, column] = 0.0
                continue
            shift = sums[group, column] / weight[group, column]
            squares = scatter[group, column]
            anchor[group, column] += shift
            scatter[group, column] = abs(squares - shift * sums[group, column])
            if squares > _TOLERATED_CANCELLATION * scatter[group, column]:
                is_accurate = False
    return is_accurate
