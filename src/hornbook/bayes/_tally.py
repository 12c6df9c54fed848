"""All that naive Bayes needs to know of its training rows.

That is each class's weight, its moments in each column, and the weight of each category.
One O(rows x columns) pass gathers them, and the tallies of two sets of rows merge.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.moments import MERGE_COST, Moments, block_moments, merge_moments
from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector


class Tally(NamedTuple):
    """Sums over rows, each with the classes along its first axis."""

    class_count: Vector
    moments: Moments
    category_count: Matrix
    """The tables of the categorical columns, side by side: see `table_slices`."""

    def weighted(self, factors: Vector) -> "Tally":
        """Return the tally with each class's rows weighted by its factor."""
        by_class = factors[:, None]
        weight, mean, scatter = self.moments
        moments = Moments(weight * by_class, mean, scatter * by_class)
        return Tally(self.class_count * factors, moments, self.category_count * by_class)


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
    return Tally(class_count, block_moments(block, n_classes), np.hstack(tables))


def merge_tallies(first: Tally, second: Tally) -> Tally:
    """Return the tally of two sets of rows with the same classes and categories."""
    return Tally(
        first.class_count + second.class_count,
        merge_moments(first.moments, second.moments),
        first.category_count + second.category_count,
    )


def rearranged(tally: Tally, like: Tally, classes: Indices, categories: Indices) -> Tally:
    """Return `tally` in the larger shape of `like`, its entries moved to the places given."""

    def moved(values: Array) -> Array:
        larger = np.zeros((len(like.class_count), *values.shape[1:]))
        larger[classes] = values
        return larger

    category_count = np.zeros(like.category_count.shape)
    category_count[:, categories] = moved(tally.category_count)
    return Tally(moved(tally.class_count), Moments(*map(moved, tally.moments)), category_count)
