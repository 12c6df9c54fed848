"""From a list of merges to SciPy's linkage matrix, and from that to flat clusters."""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit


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
def find_root(parents: Indices, item: int) -> int:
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


def linkage_matrix(merges: Merges) -> Matrix:
    """Return the merges by height, each as (cluster, cluster, height, size)."""
    order = stable_order(merges.heights)
    n_rows = len(order) + 1
    matrix = np.empty((n_rows - 1, 4))
    matrix[:, 2] = merges.heights.take(order)
    # Merges come in no spatial order, so the smaller the forest, the more of it is in cache.
    dtype: Any = np.int32 if n_rows < 1 << 30 else np.int64
    parents, numbers = np.arange(n_rows, dtype=dtype), np.arange(n_rows, dtype=dtype)
    _number_clusters(merges.pairs.take(order, axis=0), parents, numbers, matrix)
    return matrix


@jit(allocates=False)
def _number_clusters(pairs: Indices, parents: Indices, numbers: Indices, matrix: Matrix) -> None:
    n_rows = len(parents)
    for step in range(len(pairs)):
        one, other = find_root(parents, pairs[step, 0]), find_root(parents, pairs[step, 1])
        kept, gone = (one, other) if numbers[one] > numbers[other] else (other, one)
        matrix[step, 0], matrix[step, 1] = numbers[gone], numbers[kept]
        parents[gone], numbers[kept] = kept, n_rows + step
    for step in range(len(pairs)):
        left, right = int(matrix[step, 0]) - n_rows, int(matrix[step, 1]) - n_rows
        matrix[step, 3] = (matrix[left, 3] if left >= 0 else 1.0) + (
            matrix[right, 3] if right >= 0 else 1.0
        )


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
