"""From a list of merges to SciPy's linkage matrix, and from that to flat clusters."""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook._runtime.scalars import pick


class Merges(NamedTuple):
    """Each merge names one row from each of its two clusters.

    No merge is lower than those that formed its clusters, and on a tie it comes after them.
    """

    pairs: Indices
    heights: Vector


def empty_merges(n_rows: int) -> Merges:
    """Return room for all the merges of `n_rows` rows."""
    return Merges(np.empty((n_rows - 1, 2), np.int64), np.empty(n_rows - 1))


@jit(inline=True)
def find_root(parents: Indices, item: Any) -> Any:
    """Return the root of an item in a union-find forest, halving the path to it."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


def stable_order(values: Vector) -> Indices:
    """Return the stable argsort of non-negative numbers, several times sooner than NumPy does.

    A vectorised sort of the leading bits, with the positions beneath them, all but finishes.
    """
    position_bits = (1 << len(values).bit_length()) - 1
    order = np.abs(values).view(np.int64)
    order &= ~position_bits
    order |= np.arange(len(values))
    order.sort()
    order &= position_bits
    return order.take(np.argsort(values.take(order), kind="stable"))


def in_order(merges: Merges, keys: Vector) -> Merges:
    """Return the merges in the stable order of some non-negative `keys`."""
    if (keys[1:] >= keys[:-1]).all():
        return merges
    order = stable_order(keys)
    return Merges(merges.pairs.take(order, axis=0), merges.heights.take(order))


def linkage_matrix(merges: Merges, names: Indices | None = None) -> Matrix:
    """Return the merges by height, each as (cluster, cluster, height, size).

    If the solver had the rows in another order, `names` holds their own numbers.
    """
    pairs, heights = in_order(merges, merges.heights)
    n_rows = len(pairs) + 1
    matrix = np.empty((n_rows - 1, 4))
    # Merges come in no spatial order, so the smaller the forest, the more of it is in cache.
    dtype: Any = np.int32 if n_rows < 1 << 30 else np.int64
    parents = np.arange(n_rows, dtype=dtype)
    clusters = np.ones((n_rows, 2), dtype)
    clusters[:, 0] = parents if names is None else names
    _number_clusters(pairs, heights, parents, clusters, matrix)
    return matrix


@jit(allocates=False)
def _number_clusters(
    pairs: Indices, heights: Vector, parents: Indices, clusters: Indices, matrix: Matrix
) -> None:
    """Fill in the matrix. `clusters` holds the number and the size of each root's cluster."""
    for step in range(len(pairs)):
        for side in range(2):
            coming = pairs[min(step + 24, len(pairs) - 1), side]
            prefetch(parents, coming)
            prefetch(clusters, 2 * parents[pairs[min(step + 12, len(pairs) - 1), side]])
        one, other = find_root(parents, pairs[step, 0]), find_root(parents, pairs[step, 1])
        numbers, sizes = (
            (clusters[one, 0], clusters[other, 0]),
            (clusters[one, 1], clusters[other, 1]),
        )
        matrix[step, 0], matrix[step, 1] = min(numbers[0], numbers[1]), max(numbers[0], numbers[1])
        matrix[step, 2], matrix[step, 3] = heights[step], sizes[0] + sizes[1]
        kept = pick(sizes[0] > sizes[1], one, other)
        parents[one] = parents[other] = kept
        clusters[kept, 0], clusters[kept, 1] = len(parents) + step, sizes[0] + sizes[1]


def is_dendrogram(matrix: Matrix) -> bool:
    """Tell whether every cluster but the last is merged exactly once, after it was formed."""
    children = matrix[:, :2]
    formed = len(matrix) + 1 + np.arange(len(matrix))
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(children.size))
    return each_once and bool((children < formed[:, None]).all())


def cut_labels(matrix: Matrix, n_clusters: int) -> Indices:
    """Undo the last merges until there are `n_clusters`, numbered in order of first row."""
    n_rows = len(matrix) + 1
    tops, labels = np.arange(2 * n_rows - n_clusters), np.empty(n_rows, np.int64)
    _label(frozen(matrix[: n_rows - n_clusters]), tops, np.full(len(tops), -1), labels)
    return labels


@jit(allocates=False)
def _label(matrix: Matrix, tops: Indices, label_of_top: Indices, labels: Indices) -> None:
    for step in range(len(matrix) - 1, -1, -1):
        tops[int(matrix[step, 0])] = tops[int(matrix[step, 1])] = tops[len(labels) + step]
    n_labels = 0
    for row in range(len(labels)):
        if label_of_top[tops[row]] < 0:
            label_of_top[tops[row]] = n_labels
            n_labels += 1
        labels[row] = label_of_top[tops[row]]


def clusters_at_largest_jump(heights: Vector) -> int:
    """Return the clusters left before the largest relative jump among the last √n heights."""
    last = heights[-max(2, math.ceil(math.sqrt(len(heights) + 1))) :]
    falling = last[last > 0][::-1]
    if len(falling) < 2:
        return len(falling) + 1
    return int(np.argmin(falling[1:] / falling[:-1])) + 2
