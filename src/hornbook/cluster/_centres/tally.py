"""Sums of each cluster's gaps from an anchor near its centre, so that an offset costs no digits.

The mean and the cost both follow from those sums, and a row that changes cluster is simply
taken from one and added to another.
"""

import math

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES32, bits, load, lowest_bit
from hornbook.cluster._centres.lloyd import Step
from hornbook.cluster.variation import Variation

# A tally has a row for each cluster: the weighted sum of the gaps, and then these.
_SQUARES, _WEIGHT, _COUNT, _LOST_SQUARES, _LOST_WEIGHT = _TOTALS = range(-5, 0)
_N_TOTALS = len(_TOTALS)
NO_LABELS: Indices = np.empty(0, np.int32)


def anchors_near(centres: Matrix, mean_cost: float) -> Matrix:
    """Round the centres to a binary grid, on which the gaps of whole numbers add up exactly."""
    if not 0 < mean_cost < math.inf:
        return centres
    grid = math.ldexp(1.0, math.frexp(mean_cost / centres.shape[1])[1] // 2 - 4)
    return np.rint(centres / grid) * grid


def count(X: Array, weights: Vector, before: Indices, labels: Indices, anchors: Matrix) -> Matrix:
    """Return the change in the tally from the labels `before`; with none, the whole tally.

    A single weight stands for every row's.
    """
    tally = np.zeros((len(anchors), anchors.shape[1] + _N_TOTALS))
    _count(X, weights, before, labels, anchors, tally)
    return tally


@jit(allocates=False, sums=True)
def _count(
    X: Array, weights: Vector, before: Indices, labels: Indices, anchors: Matrix, tally: Matrix
) -> None:
    n_columns = X.shape[1]
    for first in range(0, len(X), LANES32):
        moved = (1 << min(LANES32, len(X) - first)) - 1
        if first + LANES32 <= len(before):
            moved = bits(load(before, first) != load(labels, first))
        while moved:
            row = np.uint64(first + lowest_bit(moved))
            moved &= moved - 1
            weight = weights[row if len(weights) > 1 else np.uint64(0)]
            if weight == 0 or (len(before) and before[row] == labels[row]):
                continue
            cluster, sign = np.uint64(labels[row]), 1.0
            while True:  # Into the new cluster, and then out of any old one.
                squares = 0.0
                for column in range(n_columns):
                    gap = X[row, column] - anchors[cluster, column]
                    tally[cluster, column] += sign * weight * gap
                    squares += gap * gap
                tally[cluster, _SQUARES] += sign * weight * squares
                tally[cluster, _WEIGHT] += sign * weight
                tally[cluster, _COUNT] += sign
                if sign < 0:
                    tally[cluster, _LOST_SQUARES] += weight * squares
                    tally[cluster, _LOST_WEIGHT] += weight
                if sign < 0 or not len(before):
                    break
                cluster, sign = np.uint64(before[row]), -1.0


def read(tally: Matrix, anchors: Matrix, centres: Matrix) -> tuple[Step, bool]:
    """Return what a tally says of the `centres`, and whether it must be counted afresh.

    It must if it is worn: rounded at sizes so large that what is left lacks digits.
    """
    sizes, means = np.zeros(len(centres)), centres.copy()
    cost, fall, is_worn = _read(tally, anchors, sizes, means)
    return Step(cost, sizes, means, fall), is_worn


@jit(allocates=False)
def _read(
    tally: Matrix, anchors: Matrix, sizes: Vector, centres: Matrix
) -> tuple[float, float, bool]:
    """Fill in the `sizes`, and move the `centres` to the means. The cost is that before."""
    cost = fall = all_squares = 0.0
    is_worn = False
    for cluster in range(len(tally)):
        sums = tally[cluster]
        size = sums[_WEIGHT]
        all_squares += sums[_SQUARES] + sums[_LOST_SQUARES]
        is_worn |= sums[_COUNT] > 0 and size < sums[_LOST_WEIGHT] / 1024
        if sums[_COUNT] > 0 and size > 0:
            sizes[cluster] = size
            offset_cost, lag = _offset_costs(centres[cluster], anchors[cluster], sums, size)
            cost, fall = cost + sums[_SQUARES] + offset_cost, fall + lag
            for column in range(centres.shape[1]):
                anchor, gaps = anchors[cluster, column], sums[column]
                # Whichever form rounds just once on whole numbers, so that ties stay ties.
                whole = 0.0 if abs(gaps) < 1e-6 * size * abs(anchor) else anchor
                centres[cluster, column] = (anchor - whole) + (size * whole + gaps) / size
    return cost, fall, is_worn or cost < all_squares / 64


@jit(inline=True, sums=True)
def _offset_costs(centre: Vector, anchor: Vector, gaps: Vector, size: float) -> tuple[float, float]:
    """Return how much more a cluster costs at its centre than at its anchor, and than at best."""
    over_anchor = over_mean = 0.0
    for column in range(len(centre)):
        offset = centre[column] - anchor[column]
        lag = offset - gaps[column] * (1 / size)
        over_anchor += offset * (size * offset - 2 * gaps[column])
        over_mean += lag * lag
    return over_anchor, size * over_mean


def sizes_and_shifts(tally: Matrix) -> tuple[Vector, Matrix]:
    """Return each cluster's weight in a fresh tally, and the way from its anchor to its mean."""
    sizes = tally[:, _WEIGHT].copy()
    return sizes, tally[:, :-_N_TOTALS] / np.where(sizes > 0, sizes, 1)[:, None]


def variation_in(tally: Matrix, anchors: Matrix) -> Variation:
    """Return the variation of the rows in a fresh tally."""
    sizes, shifts = sizes_and_shifts(tally)
    squares = tally[:, _SQUARES] / np.where(sizes > 0, sizes, 1)
    within = np.abs(squares - np.einsum("ij,ij->i", shifts, shifts))
    return Variation.of_clusters(sizes, (anchors - anchors[sizes.argmax()]) + shifts, within)
