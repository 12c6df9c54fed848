"""Partitions by squared Euclidean distance, whose best centres are the clusters' means."""

import operator

import numpy as np

from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.threads import parallel_reduce
from hornbook.cluster._centres.lloyd import Step
from hornbook.cluster._centres.mapped import spare_bytes
from hornbook.cluster._centres.nearest import SQUARED
from hornbook.cluster._centres.screening import label_rows
from hornbook.cluster._centres.searches import BLOCK_MULTIPLE, Search, quickest_search
from hornbook.cluster._centres.tally import NO_LABELS, anchors_near, count, read


class Means:
    """A partition of any source of rows. A step is a pure pass, which may run anywhere."""

    metric = SQUARED
    panels: Array | None = None
    labels: Indices | None = None

    def __init__(self, rows: RowSource) -> None:
        self.rows = rows
        self._anchors, self._mean_cost = np.empty((0, 0)), 0.0

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre."""
        if is_new := len(centres) != len(self._anchors):
            self._anchors = anchors_near(centres, self._mean_cost or _low_guess(centres))
        step, is_worn = read(self._tally(centres, is_new), self._anchors, centres)
        if is_worn or not self._mean_cost:
            self._mean_cost = step.cost / step.sizes.sum()
        if is_worn:
            step, is_worn = self._recount(centres, anchors_near(centres, self._mean_cost))
        if is_worn:  # That cost was mere rounding.
            step, _ = self._recount(centres, centres)
        return step

    def _recount(self, centres: Matrix, anchors: Matrix) -> tuple[Step, bool]:
        self._anchors = anchors
        return read(self._tally(centres, is_afresh=True), anchors, centres)

    def _tally(self, centres: Matrix, is_afresh: bool) -> Matrix:
        return self.rows.reduce(label_and_count, operator.iadd, centres, self._anchors)


def _low_guess(centres: Matrix) -> float:
    """Guess the mean cost before any is known."""
    return float(np.square(centres - centres[0]).sum()) / (4096 * len(centres))


def label_and_count(block: Block, centres: Matrix, anchors: Matrix) -> Matrix:
    """Return the tally of a block's rows by their nearest centres."""
    return count(block.X, block.weights, NO_LABELS, label_rows(SQUARED, block.X, centres), anchors)


class _RememberingMeans(Means):
    """A partition of rows in memory, whose step counts only the rows that change cluster."""

    def __init__(self, rows: LocalRows, search: Search) -> None:
        super().__init__(rows)
        X, weights = frozen(rows.X, rows.X.dtype), rows.weights
        self._search, self.panels, self.labels = search, search.panels, np.empty(len(X), np.int32)
        is_uniform = weights.strides == (0,)
        self._blocks = [
            (cut, X[cut], frozen(weights[:1] if is_uniform else weights[cut]), self.labels[cut])
            for cut in rows.cuts()
        ]
        self._sums = np.empty((0, 0))

    def _tally(self, centres: Matrix, is_afresh: bool) -> Matrix:
        relabel = self._search.towards(centres)

        def recount(block: tuple[slice, Array, Vector, Indices]) -> Matrix:
            rows, X, weights, labels = block
            before = NO_LABELS if is_afresh else labels.copy()
            relabel(rows, labels)
            return count(X, weights, before, labels, self._anchors)

        if len(self._blocks) == 1:
            change = recount(self._blocks[0])
        else:
            change = parallel_reduce(recount, self._blocks, operator.iadd)
        self._sums = change if is_afresh else self._sums + change
        return self._sums


def rows_of(X: Array, weights: Vector, n_centres: int) -> LocalRows:
    """Cut X into blocks that each outweigh a tally, even when the bounds spare most rows."""
    n_rows, n_columns = X.shape
    work = n_rows * (n_centres * n_columns + 256)
    n_blocks = min(max(work >> 26, X.size >> 20), n_rows // (64 * n_centres))
    n_blocks = max(n_blocks, 1 + (X.size >> 23))
    if work > 1 << 25 or X.size > 1 << 20:
        n_blocks += n_blocks % 2
    block_rows = -(-n_rows // (n_blocks * BLOCK_MULTIPLE)) * BLOCK_MULTIPLE
    return LocalRows(X, None, weights, block_rows=block_rows, dtype=X.dtype)


def mean_partition(X: Array, weights: Vector, n_centres: int) -> Means:
    """Return the quickest partition for X; if X is mapped from a file, in bounded memory."""
    most_bytes = spare_bytes(X) - 4 * len(X) - (0 if X.flags.c_contiguous else X.nbytes)
    if most_bytes > 0:
        X = frozen(X, X.dtype)
    rows, search = rows_of(X, weights, n_centres), quickest_search(X, n_centres, most_bytes)
    return Means(rows) if search is None else _RememberingMeans(rows, search)
