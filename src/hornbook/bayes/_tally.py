"""All that naive Bayes needs to know of its training rows.

That is each class's weight, its moments in each column, the weight of each category, and
which columns hold only two values. One O(rows x columns) pass gathers them, and the tallies
of two sets of rows merge.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.moments import MERGE_COST, Moments, block_moments, merge_moments
from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, bits, count_bits, load, store, where


class Tally(NamedTuple):
    """Sums over rows, with the classes along their first axis."""

    class_count: Vector
    moments: Moments
    category_count: Matrix
    """The tables of the categorical columns, side by side: see `table_slices`."""
    first_values: Matrix
    """Each column's first three distinct values, in all classes; NaN where it has fewer."""

    @property
    def steps(self) -> Vector:
        """The gap between the values of each column that has exactly two; elsewhere zero."""
        first, second, third = self.first_values
        with np.errstate(over="ignore"):
            return np.where(np.isnan(third) & ~np.isnan(second), np.abs(second - first), 0.0)

    def weighted(self, factors: Vector) -> "Tally":
        """Return the tally with each class's rows weighted by its factor."""
        by_class = factors[:, None]
        weight, mean, scatter = self.moments
        moments = Moments(weight * by_class, mean, scatter * by_class)
        category_count = self.category_count * by_class
        return Tally(self.class_count * factors, moments, category_count, self.first_values)


def table_slices(n_categories: Indices) -> dict[int, slice]:
    """Return where each categorical column's table lies. Other columns have -1 categories."""
    columns = np.flatnonzero(n_categories >= 0).tolist()
    sizes = n_categories[columns]
    spans = zip(columns, sizes.tolist(), sizes.cumsum().tolist(), strict=True)
    return {column: slice(end - size, end) for column, size, end in spans}


def tally_rows(rows: RowSource, n_classes: int, n_categories: Indices) -> Tally:
    """Tally rows whose targets are class codes, and whose categories are codes too."""
    size = n_classes * (MERGE_COST * rows.shape[1] + int(n_categories.clip(min=0).sum()))
    return rows.reduce(_tally_block, merge_tallies, n_classes, n_categories, summary_size=size)


def _tally_block(block: Block, n_classes: int, n_categories: Indices) -> Tally:
    tables: list[Array] = [np.empty((n_classes, 0))]
    for column in np.flatnonzero(n_categories >= 0):
        size = n_categories[column]
        # fmin sends missing cells to a spare category, which is then dropped.
        cells = np.fmin(block.X[:, column], size).astype(np.intp) * n_classes + block.y
        counts = np.bincount(cells, block.weights, (size + 1) * n_classes)
        tables.append(counts.reshape(-1, n_classes)[:size].T)
    class_count = np.asarray(np.bincount(block.y, block.weights, n_classes), np.float64)
    moments, values = block_moments(block, n_classes), _first_values(block.X, block.weights)
    return Tally(class_count, moments, np.hstack(tables), values)


def merge_tallies(first: Tally, second: Tally) -> Tally:
    """Return the tally of two sets of rows with the same classes and categories."""
    return Tally(
        first.class_count + second.class_count,
        merge_moments(first.moments, second.moments),
        first.category_count + second.category_count,
        _first_values(frozen(np.vstack([first.first_values, second.first_values])), np.ones(6)),
    )


def rearranged(tally: Tally, like: Tally, classes: Indices, categories: Indices) -> Tally:
    """Return `tally` in the larger shape of `like`, its entries moved to the places given."""

    def moved(values: Array) -> Array:
        larger = np.zeros((len(like.class_count), *values.shape[1:]))
        larger[classes] = values
        return larger

    category_count = np.zeros(like.category_count.shape)
    category_count[:, categories] = moved(tally.category_count)
    moments = Moments(*map(moved, tally.moments))
    return Tally(moved(tally.class_count), moments, category_count, tally.first_values)


def _first_values(X: Matrix, weights: Vector) -> Matrix:
    values = np.full((3, X.shape[1] + LANES64), np.nan)
    _note_values(X, frozen(weights), values)
    return values[:, : X.shape[1]]


@jit(allocates=False)
def _note_values(X: Matrix, weights: Vector, values: Matrix) -> None:
    """Fill the NaN among `values` with new values of each column, until all have three."""
    width, stride = X.shape[1], values.shape[1]
    n_open = width
    for row in range(len(X)):
        for column in range(0, width if weights[row] else 0, LANES64):
            cells = load_first(X, row * width + column, width - column)
            first, second = load(values, column), load(values, stride + column)
            third = load(values, 2 * stride + column)
            is_new = (cells == cells) & (cells != first) & (cells != second) & (third != third)
            if bits(is_new):
                is_second = is_new & (first == first) & (second != second)
                is_third = is_new & (second == second)
                store(values, column, where(first != first, cells, first))
                store(values, stride + column, where(is_second, cells, second))
                store(values, 2 * stride + column, where(is_third, cells, third))
                n_open -= count_bits(bits(is_third))
        if not n_open:
            return
