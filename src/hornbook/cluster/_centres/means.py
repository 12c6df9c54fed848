"""Partitions by squared Euclidean distance, whose best centres are the clusters' means.

A tally holds, for each cluster, sums of its rows' gaps from an anchor near its centre. The
mean and the cost both follow from those sums, and a row that changes cluster is simply
taken from one and added to another. So a step reads only the rows whose labels are in doubt.
"""

import math
import mmap
import operator
from typing import NamedTuple, cast

import numpy as np

from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._numerics.tile import pack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook.cluster._centres.bounds import Bounds, Move, doubtful_rows
from hornbook.cluster._centres.lloyd import Partition, Step
from hornbook.cluster._centres.nearest import SQUARED, nearest
from hornbook.cluster._centres.screening import Screen, relabel, worth_screening

# A tally has a row for each cluster: the weighted sum of the gaps, and then these.
_SQUARES, _WEIGHT, _COUNT, _LOST_SQUARES, _LOST_WEIGHT = _TOTALS = range(-5, 0)
_N_TOTALS = len(_TOTALS)
_NO_LABELS: Indices = np.empty(0, np.int32)
_WIDE = 48
_MAPPED_BOUNDS_BYTES = 1 << 27


@jit(inline=True, sums=True)
def _enter(tally: Matrix, anchors: Matrix, label: int, X: Array, row: int, weight: float) -> None:
    """Add a row to a cluster or, with its weight negated, take it out."""
    cluster = np.uint64(label)
    squares = 0.0
    for column in range(X.shape[1]):
        gap = X[row, column] - anchors[cluster, column]
        tally[cluster, column] += weight * gap
        squares += gap * gap
    tally[cluster, _SQUARES] += weight * squares
    tally[cluster, _WEIGHT] += weight
    tally[cluster, _COUNT] += 1.0 if weight > 0 else -1.0
    if weight < 0:
        tally[cluster, _LOST_SQUARES] -= weight * squares
        tally[cluster, _LOST_WEIGHT] -= weight


@jit(sums=True)
def _tally(X: Array, weights: Vector, before: Indices, labels: Indices, anchors: Matrix) -> Matrix:
    """Return the change in the tally from the labels `before`; with none, the whole tally."""
    tally = np.zeros((len(anchors), X.shape[1] + _N_TOTALS))
    for row in range(len(X)):
        if (len(before) and before[row] == labels[row]) or weights[row] == 0:
            continue
        if len(before):
            _enter(tally, anchors, before[row], X, row, -weights[row])
        _enter(tally, anchors, labels[row], X, row, weights[row])
    return tally


@jit(allocates=False)
def _read(
    tally: Matrix, anchors: Matrix, centres: Matrix, sizes: Vector, means: Matrix
) -> tuple[float, bool]:
    """Fill in the clusters' `sizes` and `means`, and return their cost at the `centres`.

    Also say if the tally is worn: rounded at sizes so large that what is left lacks digits.
    """
    cost = all_squares = 0.0
    is_worn = False
    for cluster in range(len(tally)):
        size = tally[cluster, _WEIGHT]
        all_squares += tally[cluster, _SQUARES] + tally[cluster, _LOST_SQUARES]
        is_worn |= tally[cluster, _COUNT] > 0 and size < tally[cluster, _LOST_WEIGHT] / 1024
        if tally[cluster, _COUNT] > 0 and size > 0:
            sizes[cluster] = size
            cost += tally[cluster, _SQUARES]
            for column in range(centres.shape[1]):
                offset = centres[cluster, column] - anchors[cluster, column]
                cost += offset * (size * offset - 2 * tally[cluster, column])
            for column in range(centres.shape[1]):
                anchor, gaps = anchors[cluster, column], tally[cluster, column]
                # Whichever form rounds just once on whole numbers, so that ties stay ties.
                whole = 0.0 if abs(gaps) < 1e-6 * size * abs(anchor) else anchor
                means[cluster, column] = (anchor - whole) + (size * whole + gaps) / size
    return cost, is_worn or cost < all_squares / 64


def _step(tally: Matrix, anchors: Matrix, centres: Matrix) -> tuple[Step, bool]:
    """Return what a tally says, and whether it is worn and must be counted afresh."""
    sizes, means = np.zeros(len(centres)), centres.copy()
    cost, is_worn = _read(tally, anchors, centres, sizes, means)
    return Step(cost, sizes, means), is_worn


def _anchors_near(centres: Matrix, mean_cost: float) -> Matrix:
    """Round the centres to a binary grid, on which the gaps of whole numbers add up exactly."""
    if not 0 < mean_cost < math.inf:
        return centres
    grid = math.ldexp(1.0, math.frexp(mean_cost / centres.shape[1])[1] // 2 - 4)
    return np.rint(centres / grid) * grid


class PackedMeans:
    """A partition of rows so few that it is quickest to search them all each step."""

    metric = SQUARED

    def __init__(self, X: Array, weights: Vector) -> None:
        self._X, self._weights = frozen(X), frozen(weights)
        self._total_weight = float(self._weights.sum())
        self.panels = pack(X)
        self.rows: RowSource = rows_of(self._X, self._weights, 1)
        self.labels = _NO_LABELS
        self._tally = self._anchors = np.empty((0, 0))

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre."""
        X, weights, before = self._X, self._weights, self.labels
        self.labels, costs, _ = nearest(SQUARED, self.panels, len(X), centres)
        cost = float(costs.dot(weights))
        if len(centres) == len(self._tally):
            self._tally += _tally(X, weights, before, self.labels, self._anchors)
            step, is_worn = _step(self._tally, self._anchors, centres)
            if not is_worn:
                return Step(cost, step.sizes, step.better_centres)
        self._anchors = _anchors_near(centres, cost / self._total_weight)
        self._tally = _tally(X, weights, _NO_LABELS, self.labels, self._anchors)
        step, _ = _step(self._tally, self._anchors, centres)
        return Step(cost, step.sizes, step.better_centres)


class _Pass(NamedTuple):
    screen: Screen
    anchors: Matrix
    bounds: Bounds | None
    move: Move | None
    """None while the bounds hold nothing yet."""
    is_recount: bool


def _assign_block(block: Block, task: _Pass) -> Matrix:
    n_rows = len(block.X)
    bounds = task.bounds.part(block.start, n_rows) if task.bounds else Bounds.unknown(n_rows)
    before = _NO_LABELS if task.is_recount else bounds.labels.copy()
    if task.move is None:
        rows: Indices = np.arange(n_rows, dtype=np.int32)
    else:
        rows = doubtful_rows(block.X, task.move, bounds)
    relabel(block.X, rows, task.screen, bounds)
    return _tally(block.X, block.weights, before, bounds.labels, task.anchors)


class BlockMeans:
    """A partition of any source of rows, by one pass a step.

    Local rows may `keep_bounds`: each then remembers its label and its bounds. Otherwise a
    pass is a pure function of the centres, and may run anywhere.
    """

    metric, panels = SQUARED, None

    def __init__(self, rows: RowSource, keep_bounds: bool = False) -> None:
        self.rows, self._keep_bounds = rows, keep_bounds
        self._bounds: Bounds | None = None
        self._centres = self._tally = self._anchors = np.empty((0, 0))

    @property
    def labels(self) -> Indices | None:
        """The labels of the last step, if the rows keep bounds."""
        return self._bounds.labels if self._bounds else None

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre."""
        is_new = len(centres) != len(self._centres)
        if is_new:
            self._anchors = centres
            if self._keep_bounds:
                n_rows, n_columns = self.rows.shape
                self._bounds = Bounds.unknown(n_rows, _n_lower_bounds(n_columns, len(centres)))
        step, is_worn = self._pass(centres, is_recount=is_new or not self._keep_bounds)
        if is_worn:
            self._anchors = _anchors_near(centres, step.cost / step.sizes.sum())
            step, _ = self._pass(centres, is_recount=True)
        return step

    def _pass(self, centres: Matrix, is_recount: bool) -> tuple[Step, bool]:
        move = None
        if self._bounds and len(centres) == len(self._centres):
            move = Move.of(self._centres, centres, self._bounds, cast(LocalRows, self.rows).dtype)
        task = _Pass(Screen.of(centres), self._anchors, self._bounds, move, is_recount)
        tally = self.rows.reduce(_assign_block, operator.iadd, task)
        self._tally = tally if is_recount else self._tally + tally
        self._centres = centres
        return _step(self._tally, self._anchors, centres)


def _n_lower_bounds(n_columns: int, n_centres: int) -> int:
    """One for each centre, where distances are dear and the bounds take no more room than X."""
    return n_centres if n_columns >= max(_WIDE, n_centres) else 1


def rows_of(X: Array, weights: Vector, n_centres: int) -> LocalRows:
    """Cut X into blocks that each outweigh a tally, even when the bounds spare most rows."""
    n_rows, n_columns = X.shape
    work = n_rows * (n_centres * n_columns + 256)
    n_blocks = min(max(work >> 26, X.size >> 19), n_rows // (64 * n_centres))
    n_blocks = max(n_blocks, 1 + (X.size >> 23))
    if work > 1 << 23:
        n_blocks += n_blocks % 2
    return LocalRows(X, None, weights, block_rows=-(-n_rows // n_blocks), dtype=X.dtype)


def mean_partition(X: Array, weights: Vector, n_centres: int) -> Partition:
    """Return the quickest partition for X; if X is mapped from a file, in bounded memory."""
    n_rows, n_columns = X.shape
    if not worth_screening(n_rows, n_columns, n_centres):
        return PackedMeans(X, weights)
    if _is_mapped(X):
        bounds_bytes = 4 * n_rows * (2 + _n_lower_bounds(n_columns, n_centres))
        return BlockMeans(rows_of(X, weights, n_centres), bounds_bytes <= _MAPPED_BOUNDS_BYTES)
    return BlockMeans(rows_of(frozen(X, X.dtype), weights, n_centres), keep_bounds=True)


def _is_mapped(array: object) -> bool:
    if isinstance(array, np.ndarray):
        return _is_mapped(array.base)
    return isinstance(array, mmap.mmap)
